"""Long-run averages under a limit, against HiGHS on the occupancy program; and sample paths."""

from functools import partial

import mdp_models as models
import mdp_peers as peers
import numpy as np
from itlearn import mdp
from rows import Race
from scipy import sparse
from scipy.optimize import linprog


def highs_solve(model, horizon, limit=None):
    """The optimum from state 0 with `costs` at most `limit`, by the program over occupancies.

    `horizon` is "discounted", "total" (until the last state) or "average". The last is right when
    every state can reach every state that some policy keeps returning to.
    """
    pairs, discount = len(model.state), model.discount if horizon == "discounted" else 1
    leaving = sparse.csr_matrix((np.ones(pairs), (model.state, np.arange(pairs))))
    flow, supply = (leaving - discount * model.transitions.T).tocsr(), np.eye(1, model.states)[0]
    if horizon == "total":
        flow, supply = flow[:-1], supply[:-1]
    if horizon == "average":
        flow = sparse.vstack([np.ones((1, pairs)), flow[1:]])
    limits = (None, None) if limit is None else (model.costs[None], [limit])
    tight = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
    return lambda: -linprog(-model.rewards, *limits, flow, supply, options=tight).fun


def limited_average(make, limit, building):
    model, criterion = make(), mdp.Constrained(maximize="reward", at_most={"cost": limit})
    build = partial(model.built, with_costs=True, average=True)
    built = build()
    return (
        lambda: mdp.solve(build() if building else built, criterion),
        highs_solve(model, "average", limit),
        lambda ours, theirs: ours.converged and abs(ours.objective / theirs - 1) <= 3e-6,
    )


def sample_paths(runs, steps):
    """QuantEcon draws only the states, of a chain that it has built beforehand."""
    model = models.tandem(fee=0.002)
    built = model.built(average=True)
    actions = mdp.solve(built).actions
    chain = peers.peer("quantecon").MarkovChain(model.transitions[model.starts[:-1] + actions])
    queued = model.costs[model.starts[:-1]]
    return (
        lambda: mdp.simulate(built, actions, steps, runs=runs, rng=0).states,
        lambda: chain.simulate_indices(steps + 1, 0, runs, random_state=0),
        lambda ours, theirs: abs(queued[ours].mean() / queued[theirs].mean() - 1) < 0.05,
    )


LIMITED = {
    "inventory": (partial(models.inventory, 400, 0), 0.16, 100, 50),
    "tandem": (models.tandem, 8, 3, 2),
}

ROWS = [
    *(
        Race(
            f"MDP {job}, {name}, average with a limit: HiGHS",
            target,
            partial(limited_average, make, limit, job != "solve"),
        )
        for name, (make, limit, *targets) in LIMITED.items()
        for job, target in zip(("solve", "build and solve"), targets, strict=True)
    ),
    Race("MDP simulate, one run of 1e6: QuantEcon", 1, partial(sample_paths, 1, 10**6)),
    Race("MDP simulate, 1000 runs of 1000: QuantEcon", 1, partial(sample_paths, 1000, 1000)),
]

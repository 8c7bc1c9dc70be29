"""Building, evaluating and solving MDPs. Every timed call starts cold, from the built model."""

from functools import partial

import mdp_baselines as peers
import numpy as np
from itlearn import mdp
from rows import Gauge, Race, best_times, in_draws, in_fresh_process, peak_growth
from scipy import sparse

PROBLEMS = {
    "dense 1000": partial(peers.dense, 1000),
    "Garnet 2000": partial(peers.garnet, 2000),
    "Garnet 100,000": partial(peers.garnet, 100_000),
    "grid 100": partial(peers.grid, 100),
    "grid 300": partial(peers.grid, 300),
    "shuffled grid 300": partial(peers.grid, 300, shuffled=True),
}


def built(problem, costs=None):
    rewards = problem.rewards if costs is None else np.vstack([[problem.rewards], costs])
    return mdp.MDP(problem.moves, rewards, problem.discount)


def within(error):
    return lambda ours, theirs: np.abs(ours - theirs).max() <= error


def passes_to_build(name):
    """One pass is NumPy copying the arrays, which a model that owns its data cannot avoid."""
    problem = PROBLEMS[name]()
    moves = problem.moves
    arrays = [moves.data, moves.indices, moves.indptr] if sparse.issparse(moves) else [moves]
    (ours, _), (copying, _) = best_times(
        lambda: built(problem), lambda: [array.copy() for array in (*arrays, problem.rewards)]
    )
    return ours / copying


def evaluation(name, in_place=False):
    problem = PROBLEMS[name]()
    states, actions = problem.rewards.shape
    model, policy = built(problem), np.random.default_rng(1).dirichlet(np.ones(actions), states)
    return (
        lambda: mdp.evaluate(model, policy, atol=1e-8).values,
        lambda: peers.scipy_evaluate(problem, policy, in_place=in_place),
        within(2e-8),
    )


def control(name):
    problem = PROBLEMS[name]()
    ours = partial(mdp.solve, built(problem), atol=1e-6)
    if problem.slow:
        # Storm's precision is relative to the values, which reach 500.
        agree = lambda a, b: within(1e-4)(-a.values, np.array(b.get_value_vector()))  # noqa: E731
        return ours, peers.storm_control(problem), agree
    return ours, peers.quantecon_control(problem), lambda a, b: within(1e-6)(a.values, b.v)


def limited(problem, count):
    def returns_of_best(costs, weights):
        return mdp.solve(built(problem, costs), mdp.Weighted(weights), atol=1e-6).returns

    costs, budgets = peers.binding_costs(problem, count, returns_of_best)
    return costs, budgets, mdp.Constrained(maximize=0, at_most=dict(enumerate(budgets, 1)))


def constrained(name, count):
    problem = PROBLEMS[name]()
    costs, budgets, criterion = limited(problem, count)
    return (
        partial(mdp.solve, built(problem, costs), criterion, atol=1e-6),
        partial(peers.quantecon_constrained, problem, costs, budgets),
        lambda ours, optimum: ours.converged and abs(ours.objective - optimum) <= 2e-6,
    )


def thesis_problem(states):
    moves = peers.dense(states).moves.reshape(states, 10, states)
    rewards = np.random.default_rng(1).random((2, states, 10))
    criterion = mdp.Constrained(maximize=0, at_least={1: 3})
    return moves, rewards, partial(mdp.solve, mdp.MDP(moves, rewards, 0.8), criterion, rng=0)


def epd(states, steps):
    """Our side includes the history and the certificate."""
    moves, rewards, solve = thesis_problem(states)
    method = mdp.ARNPG(steps, step_size=1, dual_step_size=1)
    return (
        lambda: solve(method=method).history.returns[-1],
        lambda: peers.numpy_epd(moves, rewards, 0.8, 3, steps),
        within(1e-7),
    )


def draws_a_transition():
    method = mdp.ARNPG(300, step_size=0.2, dual_step_size=1, rollouts=20)
    run = partial(thesis_problem(20)[2], method=method)
    return in_draws(run, run().history.transitions)


def print_memory_share():
    problem = peers.garnet(10**6)
    costs, _, criterion = limited(problem, 1)
    rewards, moves = np.vstack([[problem.rewards], costs]), problem.moves
    results = []
    growth = peak_growth(
        lambda: results.append(mdp.solve(mdp.MDP(moves, rewards, 0.99), criterion))
    )
    assert results[0].converged and results[0].multipliers[0] > 0
    print(growth / (moves.data.nbytes + moves.indices.nbytes + moves.indptr.nbytes))


ROWS = [
    *(
        Gauge(f"MDP build, {name}: passes over the data", 3, partial(passes_to_build, name))
        for name in ("dense 1000", "Garnet 100,000", "grid 300")
    ),
    Race("MDP EPD steps, S = 20: NumPy", 10, partial(epd, 20, 5000)),
    Race("MDP EPD steps, S = 500: NumPy", 2, partial(epd, 500, 100)),
    Gauge("MDP EPD sampled, S = 20: draws for each transition", 3, draws_a_transition),
    *(
        Race(f"MDP evaluate, {name}: SciPy", target, partial(evaluation, name))
        for name, target in (("dense 1000", 2), ("Garnet 100,000", 4), ("grid 300", 1.5))
    ),
    # With no spare copy, both sides are bound by reading the transitions once.
    Race("MDP evaluate, dense 1000: SciPy in place", 1, partial(evaluation, "dense 1000", True)),
    *(
        Race(f"MDP control, {name}: {rival}", target, partial(control, name))
        for name, rival, target in (
            ("dense 1000", "QuantEcon", 1.5),
            ("Garnet 100,000", "QuantEcon", 3),
            ("grid 300", "Storm", 2),
            ("shuffled grid 300", "Storm", 2),
        )
    ),
    *(
        Race(f"MDP constrained, {name}, {limits}: QuantEcon", 5, partial(constrained, name, count))
        for name in ("Garnet 2000", "Garnet 100,000", "grid 100")
        for count, limits in ((1, "1 limit"), (3, "3 limits"))
    ),
    Gauge(
        "MDP memory, Garnet 1e6, 1 limit: times its transitions",
        2,
        lambda: in_fresh_process("import rows_mdp; rows_mdp.print_memory_share()")[0],
    ),
]

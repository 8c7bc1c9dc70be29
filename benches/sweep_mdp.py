"""The sweep of MDP models, solvers and their pictures."""

import numpy as np
import scipy.sparse as sp
from itlearn import mdp
from sweeps import ROWS, STATES, call, picture, uniform


def arrays(states, actions, discount=0.95):
    rng, pairs = np.random.default_rng(0), states * actions
    entries = rng.dirichlet(np.ones(3), pairs).ravel(), rng.integers(states, size=3 * pairs)
    transitions = sp.csr_array((*entries, 3 * np.arange(pairs + 1)), shape=(pairs, states))
    return transitions, rng.random((2, states, actions)), discount


def control():
    limit = mdp.Constrained(maximize=0, at_least={1: 0.5}, per_step=True)
    for actions, sizes in (2, STATES), (1000, (2, 50, 1000)):
        jobs = {
            "evaluate": lambda model, policy: mdp.evaluate(model, policy).occupancy,
            "evaluate, a solution's frame": lambda model, _: mdp.evaluate(
                model, mdp.solve(model, mdp.MaxMin()).to_pandas()
            ),
            "stationary": mdp.stationary,
            "simulate, 100 runs of 1000": lambda *given: mdp.simulate(*given, 1000, runs=100),
            "npg_step": lambda model, policy: mdp.npg_step(model, policy, [1, 1], step_size=1),
            "solve, Weighted": lambda model, _: mdp.solve(model, mdp.Weighted([1, 1])),
            "solve, MaxMin": lambda model, _: mdp.solve(model, mdp.MaxMin()),
            "solve, ProportionalFair": lambda model, _: mdp.solve(model, mdp.ProportionalFair()),
            "solve, Constrained": lambda model, _: mdp.solve(model, limit),
            "ARNPG(20)": lambda model, _: mdp.solve(model, limit, method=mdp.ARNPG(20)),
            "guarantee": lambda model, _: mdp.guarantee(model, limit, 100),
            "pareto_front, tol 1e-3": lambda model, _: mdp.pareto_front(model, tol=1e-3),
        }
        yield (
            f"MDP, {actions} actions",
            sizes,
            lambda n, actions=actions: call(mdp.MDP, *arrays(n, actions)),
        )
        for name, job in jobs.items():
            yield (
                f"{name}, {actions} actions",
                sizes,
                lambda n, job=job, actions=actions: call(
                    job, mdp.MDP(*arrays(n, actions)), np.full((n, actions), 1 / actions)
                ),
            )
    yield (
        "MDP, dense float32",
        (5, 100, 2000),
        lambda n: call(mdp.MDP, np.full((n, 2, n), 1 / n, np.float32), uniform(n, 2), 0.9),
    )
    yield (
        "solve, discount 0.99999",
        STATES,
        lambda n: call(mdp.solve, mdp.MDP(*arrays(n, 2, 0.99999)), mdp.Weighted([1, 0])),
    )


def horizons():
    def model(states, actions=2, **horizon):
        transitions, rewards, _ = arrays(states, actions)
        # A rare way to state 0 from everywhere leaves no dead end.
        home = sp.csr_array(np.ones((states * actions, 1))) @ sp.eye(1, states)
        return mdp.MDP(0.99 * transitions + 0.01 * home, -rewards, **horizon)

    def listed(states):
        transitions, rewards, _ = arrays(states, 2)
        return *np.divmod(np.arange(2 * states), 2), transitions, rewards.reshape(2, -1), 0.95

    def again(model, start):
        return mdp.solve(model.replace(rewards=model.rewards * 1.01), weighted, start=start)

    weighted = mdp.Weighted([1, 1])
    jobs = {
        "solve, Weighted": lambda model: mdp.solve(model, weighted),
        "solve, MaxMin": lambda model: mdp.solve(model, mdp.MaxMin()),
        "evaluate": lambda model: mdp.evaluate(model, np.zeros(model.num_states)).occupancy,
    }
    for horizon in {"horizon": 20}, {"goal": 0}, {"average": True}:
        for name, job in jobs.items():
            yield (
                f"{name}, {next(iter(horizon))}",
                STATES,
                lambda n, job=job, horizon=horizon: call(job, model(n, **horizon)),
            )
    yield "MDP.from_pairs", STATES, lambda n: call(mdp.MDP.from_pairs, *listed(n))
    yield (
        "MDP.from_periods and solve, by periods",
        (2, 100, 10_000),
        lambda n: call(
            lambda days: mdp.solve(mdp.MDP.from_periods(days), weighted), [model(20, horizon=1)] * n
        ),
    )
    yield (
        "replace, and solve with start",
        STATES,
        lambda n: call(again, before := model(n, discount=0.95), mdp.solve(before, weighted)),
    )


def pictures():
    def model(states):
        return mdp.MDP(*arrays(states, 2))

    yield (
        "plot.convergence",
        ROWS,
        lambda n: picture("convergence", mdp.solve(model(5), mdp.MaxMin(), method=mdp.ARNPG(n))),
    )
    yield (
        "plot.pareto_front",
        (5, 100, 2000),
        lambda n: picture("pareto_front", mdp.pareto_front(model(n))),
    )


TOPICS = [control, horizons, pictures]

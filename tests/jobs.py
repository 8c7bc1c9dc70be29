"""A job from each area. Each builds its input for a size, and returns the call."""

import pickle
from functools import partial

import numpy as np
import scipy.sparse as sp
from itlearn import bandits, info, mdp

GOAL = {"epsilon": 0.5, "delta": 0.05}


def uniform(*shape):
    return np.random.default_rng(0).random(shape)


def gaussian(n):
    return bandits.Gaussian(uniform(n), variances=uniform(n)[::-1])


def identify(method, m=3):
    return lambda n: partial(
        bandits.identify, gaussian(n), m or n // 2, **GOAL, method=method, max_pulls=3 * n, rng=0
    )


def experiment(n):
    def first_round():
        live = bandits.Experiment(n, bandits.Bounded(0, 1), **GOAL, rng=0)
        live.tell_tickets(live.ask(size=n).tickets()[0], uniform(n))
        return pickle.loads(pickle.dumps(live)).result().upper

    return first_round


def chain(n):
    states, rng = n // 8, np.random.default_rng(0)
    entries = (
        np.full(8 * states, 0.25),
        rng.integers(states, size=8 * states),
        4 * np.arange(2 * states + 1),
    )
    return sp.csr_array(entries, shape=(2 * states, states)), rng.random((2, states, 2)), 0.5


def solve(criterion, method=None):
    return lambda n: partial(
        lambda model: mdp.solve(model, criterion, method=method, tol=1e-2).returns,
        mdp.MDP(*chain(n)),
    )


JOBS = {
    "Categorical": lambda n: partial(bandits.Categorical, [0, 1], uniform(n, 2)),
    "Empirical": lambda n: partial(bandits.Empirical, uniform(2, n)),
    "Ladder": identify(bandits.Ladder()),
    "Ladder, half the arms": identify(bandits.Ladder(), m=None),
    "VMedElim": identify(bandits.VMedElim()),
    "LUCB": identify(bandits.LUCB()),
    "Experiment": experiment,
    "certify": lambda n: partial(bandits.certify, uniform(2, n), bandits.Bounded(0, 1)),
    "optimal_allocation": lambda n: partial(bandits.optimal_allocation, gaussian(n), epsilon=0.9),
    "instance_lower_bound": lambda n: partial(
        bandits.instance_lower_bound, gaussian(n), 5, delta=0.1
    ),
    "worst_case_complexity": lambda n: partial(
        bandits.worst_case_complexity, uniform(n), n // 3, **GOAL
    ),
    "worst_case_lower_bound": lambda n: partial(
        bandits.worst_case_lower_bound, uniform(n), 3, **GOAL
    ),
    "dual_optimum": lambda n: partial(
        bandits.dual_optimum, np.arange(22), 10 if n > 1e6 else 4, delta=0.1, tol=0.01
    ),
    "column_information": lambda n: partial(
        info.column_information, uniform(n // 64, 32), np.arange(n // 64) % 2
    ),
    "mutual_information": lambda n: partial(info.mutual_information, *uniform(2, n // 4)),
    "MDP": lambda n: partial(lambda *arrays: repr(mdp.MDP(*arrays)), *chain(n)),
    "evaluate": lambda n: partial(
        lambda model: mdp.evaluate(model, np.zeros(n // 8)).occupancy, mdp.MDP(*chain(n))
    ),
    "solve": solve(mdp.MaxMin()),
    "ARNPG": solve(mdp.MaxMin(), mdp.ARNPG(2)),
}

"""The sequential methods' time for a pull with its stopping test, and how studies scale."""

from contextlib import contextmanager
from functools import partial

import itlearn
import numpy as np
from itlearn import bandits
from rows import Gauge, Race, best_times, in_draws


@contextmanager
def threads(count):
    before = itlearn.get_num_threads()
    itlearn.set_num_threads(count)
    try:
        yield
    finally:
        itlearn.set_num_threads(before)


def means(arms):
    return [0.3, 0.21, 0.2, 0.19, 0.18] if arms == 5 else [0.6, *np.linspace(0.5, 0.1, arms - 1)]


def draws_a_pull(method, family, arms, runs, max_pulls=None):
    """Whole runs on one thread, set-up included. `growth=0` makes every pull a decision."""
    goal = {"epsilon": 0, "runs": runs, "max_pulls": max_pulls, "rng": 0}
    study = partial(bandits.simulate, family(means(arms)), [method(growth=0)], **goal)
    with threads(1):
        return in_draws(study, study().total_pulls.sum())


def top_two_growth(family, epsilon):
    """The time for each arm among 16,000, over that among 4,000. Quadratic time would give 4."""
    goal = {"epsilon": epsilon, "method": bandits.TopTwo(), "rng": 0, "progress": False}
    arms = (family(np.linspace(0.1, 0.9, count)) for count in (16_000, 4000))
    (many, _), (few, _) = best_times(*(partial(bandits.identify, each, **goal) for each in arms))
    return many / few / 4


def two_threads_against_one():
    arms = bandits.Bernoulli(means(5))
    methods = [bandits.TrackAndStop(), bandits.TopTwo(), bandits.LUCB(), bandits.Racing()]

    def study(count):
        with threads(count):
            return bandits.simulate(arms, methods, epsilon=0, runs=50, rng=0).total_pulls

    return partial(study, 2), partial(study, 1), np.array_equal


ROWS = [
    Gauge(
        f"{method.__name__}, {arms:,} {family.__name__} arms: draws for each pull",
        target,
        partial(draws_a_pull, method, family, arms, *size),
    )
    for method, family, arms, target, *size in (
        (bandits.TopTwo, bandits.Gaussian, 5, 6, 50),
        (bandits.TopTwo, bandits.Gaussian, 100, 30, 10),
        (bandits.TopTwo, bandits.Gaussian, 10_000, 600, 1, 3_000_000),
        (bandits.LUCB, bandits.Bernoulli, 5, 50, 50),
        (bandits.LUCB, bandits.Bernoulli, 100, 300, 10),
        (bandits.TrackAndStop, bandits.Bernoulli, 5, 200, 20),
        (bandits.TrackAndStop, bandits.Bernoulli, 100, 3000, 2),
    )
]
ROWS += [
    Gauge(
        f"TopTwo, 16,000 {family.__name__} arms: time for each arm / that at 4,000",
        1.5,
        partial(top_two_growth, family, epsilon),
    )
    for family, epsilon in ((bandits.Gaussian, 0.2), (bandits.Bernoulli, 0.1))
]
ROWS += [Race("simulate, four methods: two threads against one", 1.8, two_threads_against_one)]

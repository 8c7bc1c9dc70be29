"""Regret within a fixed budget against sequential halving in NumPy, and a simulator's overhead."""

import time
from functools import partial

import numpy as np
from itlearn import bandits
from rows import DATA, Gauge, Race, Unavailable

BUDGET = 20_000


def numpy_halving(draw_sums, arms, m, budget, rng):
    """Karnin, Koren and Somekh (2013), keeping earlier data, with ties drawn by lot."""
    left, totals = np.arange(arms), np.zeros(arms)
    for stages in range(int(np.ceil(np.log2(arms / m))), 0, -1):
        each = max(budget // stages // len(left), 1)
        totals[left] += draw_sums(left, each, rng)
        budget, left = budget - each * len(left), rng.permutation(left)
        keep = max((len(left) + 1) // 2, m)
        left = left[np.argpartition(-totals[left], keep - 1)[:keep]]
    return left


def counts(name, columns):
    if not (DATA / name).exists():
        raise Unavailable(f"{name} is not in {DATA}")
    return np.loadtxt(DATA / name, delimiter=",", skiprows=1, usecols=columns)


def captions():
    votes = np.random.default_rng(0).permutation(counts("caption_559_klucb.csv", (1, 2, 3)))
    shares, values = votes / votes.sum(axis=1, keepdims=True), np.array([0, 0.5, 1])
    arms = bandits.Categorical(values, votes)
    return arms, lambda left, each, rng: rng.multinomial(each, shares[left]) @ values


def click_rates():
    shown, clicks = counts("open_bandit_random_clicks.csv", (2, 3)).T
    rates = clicks / shown
    return bandits.Bernoulli(rates), lambda left, each, rng: rng.binomial(each, rates[left])


def gaussian(means):
    def draw_sums(left, each, rng):
        return each * means[left] + np.sqrt(each) * rng.standard_normal(len(left))

    return bandits.Gaussian(means), draw_sums


def normal_means(seed):
    return gaussian(np.random.default_rng(seed).normal(0, 0.1, 100))


def regret_ratio(build, runs):
    (arms, draw_sums), rng = build(), np.random.default_rng(0)
    chosen = [numpy_halving(draw_sums, len(arms), 1, BUDGET, rng)[0] for _ in range(runs)]
    study = bandits.simulate(arms, [None], max_pulls=BUDGET, runs=runs, rng=0)
    return study.regret.mean() / (arms.means.max() - arms.means[chosen].mean())


def million_arms(method):
    (arms, draw_sums), budget = gaussian(np.random.default_rng(0).random(10**6)), 10**10
    rng = np.random.default_rng(0)
    return (
        lambda: bandits.identify(arms, 10, max_pulls=budget, method=method, rng=0).selected,
        lambda: numpy_halving(draw_sums, len(arms), 10, budget, rng),
        lambda ours, theirs: abs(arms.means[ours].mean() - arms.means[theirs].mean()) < 0.01,
    )


def nanoseconds_a_reward(noise, arms, paired=False, **goal):
    """The time of a run outside the user's function, for each reward."""
    means, inside = np.linspace(0.4, 0.6, arms), []

    def draw(pulled, _):
        start = time.perf_counter()
        rewards = means[pulled] + rng.uniform(-0.4, 0.4, len(pulled))
        inside.append(time.perf_counter() - start)
        return rewards

    simulator, times = bandits.Simulator(draw, arms, noise, paired=paired), []
    for _ in range(3):
        inside, rng, start = [], np.random.default_rng(0), time.perf_counter()
        pulls = bandits.identify(simulator, rng=0, **goal).total_pulls
        times.append((time.perf_counter() - start - sum(inside)) / pulls)
    return 1e9 * min(times)


RANGE, UNKNOWN = bandits.Bounded(0, 1), bandits.UnknownVariance()
ROWS = [
    *(
        Gauge(f"Fixed budget, {name}: regret over halving's", target, partial(regret_ratio, *how))
        for name, target, *how in (
            ("5,012 captions", 1.1, captions, 500),
            ("80 click rates", 1.1, click_rates, 3000),
            ("100 normal means, the best two close", 1.1, partial(normal_means, 1), 3000),
            ("100 normal means, the best one clear", 0.5, partial(normal_means, 3), 3000),
            ("1,000 means on [0, 1]", 1.1, partial(gaussian, np.linspace(0, 1, 1000)), 2000),
        )
    ),
    *(
        Race(f"Fixed budget, {kind.__name__} on a million arms", 1, partial(million_arms, kind()))
        for kind in (bandits.OptimisticHalving, bandits.SequentialHalving)
    ),
    *(
        Gauge(f"Simulator, {name}: ns a reward", 100, partial(nanoseconds_a_reward, *how, **goal))
        for name, *how, goal in (
            ("300 bounded arms", RANGE, 300, {"epsilon": 1e-3}),
            ("300 arms of unknown variance", UNKNOWN, 300, {"epsilon": 1e-3}),
            ("300 paired arms", UNKNOWN, 300, True, {"epsilon": 1e-3}),
            ("a budget on 100,000 arms", RANGE, 10**5, {"max_pulls": 4 * 10**6}),
        )
    ),
]

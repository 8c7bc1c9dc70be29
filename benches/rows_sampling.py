"""`pull` and `sample_means` on a million arms, against the NumPy expression for the same draws."""

from functools import partial

import numpy as np
from itlearn import bandits
from rows import Race

N = 10**6


def gaussian(rng):
    mean, variance = rng.random(N), 10 ** rng.uniform(-1, 1, N)
    deviation = np.sqrt(variance)
    return (
        bandits.Gaussian(mean, variances=variance),
        lambda i: mean[i] + deviation[i] * rng.standard_normal(N),
        lambda t: mean + np.sqrt(variance / t) * rng.standard_normal(N),
    )


def bernoulli(rng):
    p = rng.random(N)
    return bandits.Bernoulli(p), lambda i: rng.random(N) < p[i], lambda t: rng.binomial(t, p) / t


def poisson(rng):
    mean = rng.uniform(0, 20, N)
    return (
        bandits.Poisson(mean),
        lambda i: rng.poisson(mean[i]),
        lambda t: rng.poisson(mean * t) / t,
    )


def exponential(rng):
    mean = rng.uniform(0.1, 2, N)
    return (
        bandits.Exponential(mean),
        lambda i: mean[i] * rng.standard_exponential(N),
        lambda t: mean * rng.standard_gamma(t) / t,
    )


def categorical(rng):
    values, weights = np.array([0, 0.5, 1]), rng.dirichlet(np.ones(3), N)
    first, second = weights[:, 0].copy(), weights[:, :2].sum(axis=1)

    def pull(i):
        u = rng.random(N)
        return values[(u > first[i]).view(np.int8) + (u > second[i])]

    return (
        bandits.Categorical(values, weights),
        pull,
        lambda t: rng.multinomial(t, weights) @ values / t,
    )


def empirical(rng):
    table = rng.random((N, 10))
    return (
        bandits.Empirical(table),
        lambda i: table[i, rng.integers(0, 10, N)],
        lambda t: np.einsum("ij,ij->i", rng.multinomial(t, np.full(10, 0.1)), table) / t,
    )


def same_moments(ours, theirs):
    return np.allclose([ours.mean(), ours.std()], [theirs.mean(), theirs.std()], rtol=0.02)


def race_pull(family):
    rng = np.random.default_rng(0)
    (arms, baseline, _), indices = family(rng), rng.integers(0, N, N)
    return lambda: arms.pull(indices, rng=rng), lambda: baseline(indices), same_moments


def race_sample_means(family):
    rng = np.random.default_rng(0)
    (arms, _, baseline), counts = family(rng), np.ceil(10 ** rng.uniform(0, 5, N)).astype(np.int64)
    return lambda: arms.sample_means(counts, rng=rng), lambda: baseline(counts), same_moments


TARGETS = {gaussian: 5, bernoulli: 3, poisson: 2, exponential: 2, categorical: 2, empirical: 2}
ROWS = [
    Race(f"{call}, 1e6 {family.__name__.title()} arms", target, partial(race, family))
    for call, race in (("pull", race_pull), ("sample_means", race_sample_means))
    for family, target in TARGETS.items()
]

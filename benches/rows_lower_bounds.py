"""Scoreboard rows for allocations, lower bounds and divergences."""

import numpy as np
from itlearn import bandits, info
from numpy_dual import dual_ascent
from rows import Gauge, Race, in_draws
from scipy.special import rel_entr


def allocation_draws(family, arms):
    """For each arm, except at five arms, where it is for the whole call."""
    few = arms == 5
    means = [0.3, 0.21, 0.2, 0.19, 0.18] if few else np.r_[0.6, np.linspace(0.5, 0.1, arms - 1)]
    built, calls = family(means), max(1, 5000 // arms)
    return in_draws(
        lambda: [bandits.optimal_allocation(built) for _ in range(calls)],
        calls * (1 if few else arms),
    )


def bernoulli_divergence():
    p, q = np.random.default_rng(0).random((2, 10**6))
    return (
        lambda: info.kl_bernoulli(p, q),
        lambda: rel_entr(p, q) + rel_entr(1 - p, 1 - q),
        lambda ours, theirs: np.allclose(ours, theirs, rtol=1e-12, atol=1e-15),
    )


def log_uniform_bound():
    variances = 10 ** np.random.default_rng(0).uniform(-1, 1, 10**6)
    return lambda: bandits.worst_case_lower_bound(variances, 10, epsilon=0.1, delta=0.05)


def bracket_excess():
    low, high = log_uniform_bound()().dual_bracket
    return high / low - 1


def enumeration():
    variances = np.arange(1.0, 21)
    return (
        lambda: bandits.dual_optimum(variances, 8, delta=0.05, tol=1e-6),
        dual_ascent(variances, 8, delta=0.05, tol=1e-6),
        lambda ours, theirs: ours.low <= theirs[1] and theirs[0] <= ours.high,
    )


ROWS = [
    *(
        Gauge(
            f"w*, {family.__name__}, {arms:,} arms: draws {'a call' if arms == 5 else 'an arm'}",
            1000 if arms == 5 else per_arm,
            lambda family=family, arms=arms: allocation_draws(family, arms),
        )
        for family, per_arm in [(bandits.Bernoulli, 25), (bandits.Gaussian, 3)]
        for arms in (5, 10**4, 10**6)
    ),
    Gauge("Dual bracket, 1e6 arms: draws an arm", 10, lambda: in_draws(log_uniform_bound(), 10**6)),
    Gauge("Dual bracket, 1e6 arms: upper / lower - 1", 0.001, bracket_excess),
    Race("Dual enumerated, n = 20, m = 8", 10, enumeration),
    Race("kl_bernoulli, 1e6 pairs", 3, bernoulli_divergence),
]

"""Scoreboard rows for allocations, lower bounds and divergences."""

import numpy as np
from itlearn import bandits, info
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
    Race("kl_bernoulli, 1e6 pairs", 3, bernoulli_divergence),
]

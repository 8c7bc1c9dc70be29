"""Constant arms that tie for the m-th place, against the definition of a right answer."""

import itertools

import numpy as np
import pytest
from itlearn import bandits, info
from pytest import approx
from scipy.optimize import linprog

BOUNDS = bandits.instance_lower_bound, bandits.arm_by_arm_lower_bound


@pytest.mark.parametrize(
    ("means", "variances", "m", "bound", "time"),
    [
        # One rival cannot make two tied arms wrong.
        ([1, 1, 0.99], [0, 0, 1], 2, 0, 0),
        ([1, 1, 1], [0, 0, 1], 2, 0, 0),
        # Two can, so the easier one is ruled out; of three alike, each gets half the evidence.
        ([1, 1, 0.99, 0], [0, 0, 1, 1], 2, 2, 2),
        ([1, 1, 0, 0, 0], [0, 0, 1, 1, 1], 2, 3, 3),
        # A noisy arm in the tie counts as one of the two.
        ([1, 1, 1, 0], [0, 0, 1, 1], 2, 2, 2),
        # The two constant arms are a right answer, whatever the best arm's exact mean.
        ([1.01, 1, 1, 0], [1, 0, 0, 1], 2, 2, 2),
        # One better arm is needed, and either will do.
        ([3, 2, 1, 1], [1, 1, 0, 0], 3, 0, 0.5),
        ([2, 1, 1, 0], [1, 0, 0, 0], 3, 0.5, 0.5),
        # Here noisy arms can break the tie.
        ([1, 1, 1, 1], [0, 0, 1, 1], 2, np.inf, np.inf),
        ([2, 1, 1, 1], [1, 0, 0, 1], 2, np.inf, np.inf),
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_values_by_hand(means, variances, m, bound, time, sign):
    arms = bandits.Gaussian(sign * np.array(means), variances=variances)
    for function in BOUNDS:
        found = function(arms, m, delta=0.1, minimize=sign < 0)
        assert found == approx(bound * info.kl_bernoulli(0.1, 0.9))
    allocation = bandits.optimal_allocation(arms, m, minimize=sign < 0)
    assert allocation.characteristic_time == approx(time)


def test_it_matches_a_linear_program_over_the_sets_that_could_overtake():
    rng = np.random.default_rng(0)
    for _ in range(20):
        m, gaps, variances = rng.integers(2, 6), rng.uniform(0.1, 1, 6), rng.uniform(0.5, 2, 6)
        sets = [np.isin(range(6), arms) for arms in itertools.combinations(range(6), m)]
        best = linprog(np.ones(6), -(sets * gaps**2 / (2 * variances)), -np.ones(len(sets)))
        arms = bandits.Gaussian(np.r_[np.zeros(m), -gaps], variances=np.r_[np.zeros(m), variances])
        found = bandits.optimal_allocation(arms, m)
        assert found.characteristic_time == approx(best.fun)
        assert found.weights[m:] * best.fun == approx(best.x, abs=1e-7)


def test_no_bound_exceeds_what_a_method_spends():
    rng = np.random.default_rng(1)
    for _ in range(40):
        m, variances = rng.integers(2, 5), rng.integers(2, size=6)
        means = np.where(variances, rng.choice([0, 0.99, 1.01, 2], 6) + rng.random(6) / 1e3, 1)
        arms = bandits.Gaussian(means, variances=variances)
        runs = bandits.simulate(arms, [None], m=m, epsilon=0, runs=10, max_pulls=10**12, rng=0)
        for function in BOUNDS:
            assert function(arms, m, delta=0.05) <= runs.total_pulls.mean()


def test_an_allocation_that_is_not_known_is_refused():
    arms = bandits.Gaussian([2, 1, 1, 0], variances=[1, 0, 0, 1])
    with pytest.raises(ValueError, match="instance_lower_bound"):
        bandits.optimal_allocation(arms, 3)
    assert bandits.instance_lower_bound(arms, 3, delta=0.1) == approx(
        info.kl_bernoulli(0.1, 0.9) / 2
    )

"""Theorem 10's parts, against brute force, and the pull counts, against real runs."""

import itertools
import math

import numpy as np
import pytest
from itlearn import bandits
from scipy import stats


def test_the_groups_and_terms():
    variances = np.array([16, 1, 1, 1.9, 0, 2, 4, 4])
    found = bandits.worst_case_complexity(variances, 1, epsilon=0.5, delta=0.05)
    assert [group.tolist() for group in found.groups] == [[1, 2, 3], [5], [6, 7], [0]]
    assert (found.g_m.tolist(), found.g_l.tolist()) == ([1, 2, 3], [0, 5, 6, 7])
    assert found.entropy == pytest.approx(stats.entropy([16, 1, 1.9, 2, 4, 4]))
    assert found.terms == pytest.approx((4 * 29.9 * np.log(20), 0, 4 * 26 * found.entropy))
    many = bandits.worst_case_complexity([2] * 7, 3, epsilon=1, delta=0.05)
    assert many.total == pytest.approx(14 * np.log(20) + 14 * np.log(3))


def test_the_reduced_set_has_the_most_entropy():
    rng = np.random.default_rng(0)
    for _ in range(100):
        variances = 2 ** rng.uniform(0, 3, 11)
        found = bandits.worst_case_complexity(variances, 1, epsilon=1, delta=0.05)
        choices = (itertools.combinations(group, min(2, len(group))) for group in found.groups)
        sets = np.array([sum(choice, ()) for choice in itertools.product(*choices)])
        assert found.entropy == pytest.approx(stats.entropy(variances[sets], axis=1).max())
        assert found.entropy == pytest.approx(stats.entropy(variances[found.g_r]))


@pytest.mark.parametrize("k", [3, 4])
def test_the_dissertations_example_3_11_to_3_15(k):
    depth, n = math.ceil(math.log2(k)), 2 ** (k * k)
    large = np.repeat(0.5 ** np.arange(depth), 2 ** np.arange(depth))
    variances = np.r_[large, np.full(n - len(large), depth / k / n)]
    found = bandits.worst_case_complexity(variances, 2**k, epsilon=1, delta=0.05)
    assert variances[found.g_m].sum() == pytest.approx((n - 2**depth + 1) / n * depth / k)
    assert variances[found.g_l].sum() == depth
    assert found.entropy == pytest.approx(stats.entropy(large), rel=0.2)
    simpler = np.log(20) + min(stats.entropy(variances), k * np.log(2))
    assert found.total < variances.sum() * simpler


def test_reference_counts():
    pulls = bandits.worst_case_complexity([1] * 10, 2, epsilon=0.1, delta=0.05).pulls
    expected = {
        "WNElim": 42390,
        "shortlist": 1473525,
        "VMedElim": 6629389,
        "AdaptedMedElim": 1359890,
    }
    assert {name: pulls[name] for name in expected} == {k: (v, v) for k, v in expected.items()}


@pytest.mark.parametrize("seed", range(30))
def test_runs_stay_in_the_range_and_reach_its_ends(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 80)
    m, variances = rng.integers(1, 2 + n // 3), 2 ** rng.uniform(0, 3, n) * (rng.random(n) > 0.1)
    pulls = bandits.worst_case_complexity(variances, m, epsilon=0.3, delta=0.1).pulls
    rank = 100.0 * stats.rankdata(variances, method="ordinal")
    for name, (low, high) in pulls.items():
        totals = []
        for means in (-rank, rng.random(n), rank):
            arms, goal = (
                bandits.Gaussian(means, variances=variances),
                {"epsilon": 0.3, "delta": 0.1},
            )
            if name == "shortlist":
                totals.append(bandits.shortlist(arms, m, **goal, rng=0).total_pulls)
            else:
                method = getattr(bandits, name)()
                totals.append(bandits.identify(arms, m, **goal, method=method, rng=0).total_pulls)
        assert low <= totals[0] <= low + n
        assert low <= totals[1] <= high
        assert high - n <= totals[2] <= high


def test_refusals():
    with pytest.raises(ValueError, match="give a positive one"):
        bandits.worst_case_complexity([1, 2, 3], 1, epsilon=0, delta=0.05)
    with pytest.raises(ValueError, match="raise epsilon"):
        bandits.worst_case_complexity([1, 2, 3], 1, epsilon=1e-200, delta=0.05)

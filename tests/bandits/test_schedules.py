"""The fixed-schedule methods, against computed totals and a plain version."""

import math

import numpy as np
import pytest
from itlearn.bandits import (
    AdaptedMedElim,
    Bernoulli,
    Gaussian,
    MedElim,
    Poisson,
    VMedElim,
    WNElim,
    identify,
    shortlist,
)
from support import shortfall

SCHEDULES = [WNElim(), MedElim(), VMedElim(), AdaptedMedElim()]


@pytest.mark.parametrize(
    ("variances", "m", "epsilon", "delta", "expected"),
    [
        ([1] * 10, 2, 0.1, 0.05, [42390, 1473525, 6629389, 1359890]),
        ([1] * 6 + [4] * 3 + [16], 1, 0.5, 0.1, [4394, 99387, 263816, 93898]),
        (0.5 ** np.arange(1, 9), 2, 0.1, 0.05, [3476, 73550, 16100, 73550]),
    ],
)
def test_reference_totals(variances, m, epsilon, delta, expected):
    arms = Gaussian(-100.0 * np.arange(len(variances)), variances=variances)
    goal = {"epsilon": epsilon, "delta": delta, "rng": 0}
    methods = WNElim(), VMedElim(), AdaptedMedElim()
    results = [identify(arms, m, method=method, **goal) for method in methods]
    results.insert(1, shortlist(arms, m, **goal))
    assert [result.total_pulls for result in results] == expected
    assert [result.pulls.sum() for result in results] == expected
    assert results[1].selected.tolist() == list(range(2 * m))


def plain_pulls(method, means, v, m, epsilon, delta):
    """Each arm's pulls, when the means are so far apart that every round ranks them truly."""
    pulls = np.zeros(len(v), int)

    def play(arms, log, accuracy, keep):
        pulls[arms] += np.ceil(8 * v[arms] * log / accuracy**2).astype(int)
        return arms[np.argsort(-means[arms])[:keep]]

    def halve(arms):
        level = 1
        while len(arms) > 2 * m:
            log = math.log(m / (delta / 8 / 2**level))
            arms = play(arms, log, epsilon / 6 * 0.75**level, max(len(arms) // 2, 2 * m))
            level += 1
        return arms

    arms = np.arange(len(v))
    if method == AdaptedMedElim():
        running, heights = np.cumsum(np.sort(v)[::-1]), [len(v)]
        while heights[-1] > m:
            heights.append(max(m, (running <= running[-1] / 2 ** len(heights)).sum()))
        ratio = min(np.divide(heights[1:], heights[:-1]))
        for level, height in enumerate(heights[1:], 1):
            risk = ratio * delta / 2**level / (1 + ratio if m == 1 else 1)
            arms = play(arms, math.log(m / risk), epsilon / 3 * 0.75**level, height)
        return pulls
    share = 1 if method == WNElim() else 2
    if method != WNElim():
        groups = np.floor(np.log2(v / v.min())) * (method == VMedElim())
        arms = np.concatenate([halve(arms[groups == group]) for group in np.unique(groups)])
    play(arms, np.log(v[arms].sum() / (delta / share * v[arms])), epsilon / share, m)
    return pulls


@pytest.mark.parametrize("method", SCHEDULES)
@pytest.mark.parametrize(
    ("n", "m", "decades"),
    [(3, 2, 1), (50, 1, 3), (700, 13, 12), (40_000, 10, 2), (40_000, 9000, 1)],
)
def test_every_arm_gets_the_pulls_of_the_plain_version(method, n, m, decades):
    rng = np.random.default_rng(n)
    means, variances = 100.0 * rng.permutation(n), 10 ** rng.uniform(-decades, 0, n)
    result = identify(Gaussian(means, variances=variances), m, epsilon=0.7, method=method, rng=0)
    np.testing.assert_array_equal(result.pulls, plain_pulls(method, means, variances, m, 0.7, 0.05))
    assert result.selected.tolist() == np.argsort(-means)[:m].tolist()
    assert (abs(result.means - means) < 6 * np.sqrt(variances / result.pulls) + 1e-8).all()


@pytest.mark.parametrize("method", SCHEDULES)
@pytest.mark.parametrize("p", [0, 0.5])
def test_a_million_equal_arms(method, p):
    result = identify(Bernoulli(np.full(10**6, p)), 10, epsilon=0.1, method=method, rng=0)
    assert shortfall(np.full(10**6, p), result.selected, 10) == 0
    assert result.total_pulls == result.pulls.sum()
    if p == 0:
        assert result.selected.tolist() == list(range(10))


@pytest.mark.parametrize("method", SCHEDULES)
@pytest.mark.parametrize("constant_share", [0.02, 0.6, 1])
def test_arms_without_variance_are_pulled_once(method, constant_share):
    rng = np.random.default_rng(0)
    means, constant = rng.permutation(300) * 1.0, rng.random(300) < constant_share
    result = identify(Gaussian(means, variances=~constant), 5, epsilon=0.5, method=method, rng=0)
    assert (result.pulls[constant] == 1).all()
    assert (result.lower[constant] == means[constant]).all()
    assert means[result.selected].tolist() == [299, 298, 297, 296, 295]


@pytest.mark.parametrize("method", SCHEDULES)
def test_choosing_every_arm_takes_no_pulls(method):
    result = identify(Gaussian([3, 1, 2]), 3, epsilon=0.1, method=method)
    assert (result.selected.tolist(), result.total_pulls, result.epsilon) == ([0, 1, 2], 0, 0)
    assert result.certified
    assert result.means.mask.all()


def test_a_short_list_is_returned_whole():
    result = shortlist(Gaussian([3, 1, 2]), 2, epsilon=0.1)
    assert (result.selected.tolist(), result.total_pulls) == ([0, 1, 2], 0)


@pytest.mark.parametrize("method", SCHEDULES)
def test_what_they_cannot_serve_points_to_the_ladder(method):
    with pytest.raises(ValueError, match="Ladder"):
        identify(Poisson([1, 2]), epsilon=0.1, method=method)
    with pytest.raises(ValueError, match="Ladder"):
        identify(Gaussian([1, 2]), epsilon=0, method=method)

"""Confidence and deviation bounds, against exact tails and 60-digit arithmetic."""

import itertools

import mpmath
import numpy as np
import pytest
from itlearn import info
from scipy import stats
from support import exact_divergence


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "exponential"])
@pytest.mark.parametrize("outward", [-1, 1])
def test_the_true_limit_is_within_rounding_of_ours(family, outward):
    means = [1e-200, 1e-9, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1 - 1e-9, 1.0]
    means += {"bernoulli": [0.0], "poisson": [0.0, 1e6, 1e100], "exponential": [1e6]}[family]
    levels = [1e-40, 1e-20, 1e-9, 1e-4, *np.geomspace(1e-3, 30, 25), 300]
    bound = info.kl_upper_bound if outward > 0 else info.kl_lower_bound
    top = 1 if family == "bernoulli" else np.inf
    with mpmath.workdps(260):
        for mean, level in itertools.product(means, levels):
            limit = bound(mean, level, family=family)
            # Far out the limit is an exponential, which magnifies the rounding of the level.
            slack = 1e-14 * limit * (1 + abs(np.log(limit) - np.log(mean)) if limit * mean else 1)
            inside, outside = (
                np.clip(limit + way * outward * (slack + 1e-299), 0, top) for way in (-1, 1)
            )
            assert outward * (inside - mean) <= 0 or exact_divergence(family, mean, inside) <= level
            assert outside in (0, top) or exact_divergence(family, mean, outside) >= level


@pytest.mark.parametrize(
    ("family", "ends"),
    [
        ("bernoulli", (0, 1)),
        ("poisson", (0, np.inf)),
        ("exponential", (0, np.inf)),
        ("gaussian", (-np.inf, np.inf)),
    ],
)
def test_levels_of_zero_and_infinity(family, ends):
    for bound, end in zip((info.kl_lower_bound, info.kl_upper_bound), ends, strict=True):
        assert bound(0.3, [0, np.inf], family=family).tolist() == [0.3, end]


def test_intervals_cover_at_their_rate():
    n, means = 40, np.linspace(0, 1, 201)[:, None]
    successes = np.arange(n + 1)
    lower, upper = info.kl_interval(successes / n, n, delta=0.1)
    missed = (stats.binom.pmf(successes, n, means) * ((means < lower) | (means > upper))).sum(1)
    assert 0.02 < missed.max() <= 0.1
    radius = np.sqrt(2 * 4 * np.log(40) / 100)
    assert info.kl_interval(1, 100, family="gaussian", variance=4) == pytest.approx(
        (1 - radius, 1 + radius)
    )


@pytest.mark.parametrize("n", [1, 10, 300, 10_000])
def test_the_two_deviation_bounds_enclose_the_exact_tail(n):
    mean, count = np.linspace(0, 1, 11)[:, None], np.unique(np.linspace(0, n, 23).round())
    x = count / n
    tail = np.where(x >= mean, stats.binom.sf(count - 1, n, mean), stats.binom.cdf(count, n, mean))
    best = info.deviation_lower_bound(mean, x, n)
    assert np.all(best <= tail * (1 + 1e-9))
    assert np.all(tail <= info.chernoff_bound(mean, x, n) * (1 + 1e-9) + 1e-300)
    for epsilon in np.geomspace(1e-3, 1, 30):
        assert np.all(info.deviation_lower_bound(mean, x, n, epsilon=epsilon) <= best * (1 + 1e-6))


def test_deviation_bounds_by_hand():
    kl = 0.7 * np.log(0.7 / 0.5) + 0.3 * np.log(0.3 / 0.5)
    expected = np.exp(-(100 * kl + np.log(2)) / (1 - np.exp(-2)))
    assert info.deviation_lower_bound(0.5, [0.6, 0.4], 100, epsilon=0.1) == pytest.approx(expected)
    assert info.chernoff_bound(0.5, 0.7, 100) == pytest.approx(np.exp(-100 * kl))
    assert stats.poisson.sf(29, 20) < info.chernoff_bound(2, 3, 10, family="poisson") < 0.12
    assert stats.gamma.sf(20, 10) < info.chernoff_bound(1, 2, 10, family="exponential") < 0.05


def test_change_of_measure():
    assert np.log(info.change_of_measure_bound(0, 0.05) / 0.05) == pytest.approx(2.7867688595)
    rng = np.random.default_rng(0)
    delta = rng.uniform(0.001, 0.9, 10_000)
    p, q = 1 - delta * rng.random(10_000), rng.random(10_000) ** 8
    ratio = info.change_of_measure_bound(info.kl_bernoulli(p, q), delta) / q
    assert 0.99 < ratio.max() <= 1 + 1e-12


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="family is 'normal'"):
        info.kl_upper_bound(0, 1, family="normal")
    with pytest.raises(ValueError, match=r"level\[1\] is -1.0"):
        info.kl_lower_bound(0.5, [1, -1])
    with pytest.raises(ValueError, match=r"n is 0\.0"):
        info.kl_interval(0.5, 0)

"""w* and T*, against reference values, slow plain solvers and the optimality conditions."""

import pickle

import cvxpy as cp
import itlearn
import mpmath
import numpy as np
import pytest
from itlearn import info
from itlearn.bandits import (
    Bernoulli,
    Categorical,
    Exponential,
    Gaussian,
    Poisson,
    arm_by_arm_lower_bound,
    instance_lower_bound,
    optimal_allocation,
)
from support import exact_divergence

FAMILIES = {"bernoulli": Bernoulli, "poisson": Poisson, "exponential": Exponential}


@pytest.mark.parametrize(
    ("arms", "epsilon", "time", "weights"),
    [
        (Bernoulli([0.5, 0.45, 0.43, 0.4]), 0, 989.7921403, [0.4165238712, 0.3902639059]),
        (Bernoulli([0.3, 0.21, 0.2, 0.19, 0.18]), 0, 326.6421124, [0.3358851131, 0.2514993862]),
        (Bernoulli([1, 0.5, 0]), 0, 4.792031243, [0.5676658567, 0.3676728986]),
        (Gaussian([1, 0.8, 0.5, 0], variances=[1, 4, 0.25, 2]), 0, 456.1666966, [0.3289541761]),
        (Poisson([3, 2, 1, 0]), 0, 21.39473843, [0.4495776515, 0.4779026884, 0.0566663938]),
        (Exponential([3, 2, 1]), 0, 51.21456923, [0.4447655193, 0.5075472183]),
        (Bernoulli([0.5, 0.45, 0.43, 0.4]), 0.1, 132.4939425, [0.3774649592, 0.2992368157]),
        (Bernoulli([0.6, 0.6, 0.4]), 0.05, 774.9346385, [0.5018298616, 0.4879544181]),
        (Bernoulli([0.95, 0.9, 0.5]), 0.1, 25.27349945, [0.7071211272, 0.2777229860]),
        (Gaussian([1, 0.999, 0.999], variances=[1, 0.01, 1]), 0.1, 463.2272501, [0.4720026952]),
        (Bernoulli([1, 1, 0.5]), 0.1, 9.491221581, [1, 0, 0]),
        (Bernoulli([0, 0, 0]), 0.1, 18.98244316, [0, 0.5, 0.5]),
        (Poisson([0, 0, 0]), 0.1, 20, [0, 0.5, 0.5]),
        (Bernoulli([0.5, 0.2, 0.5]), 0, np.inf, [0.5, 0, 0.5]),
        (Gaussian([0.5, 0.2, 0.5]), 0, np.inf, [0.5, 0, 0.5]),
        (Gaussian([1, 0], variances=[0, 3]), 0, 6, [0, 1]),
        (Gaussian([1, 0], variances=[3, 0]), 0, 6, [1, 0]),
        (Gaussian([1, 1], variances=0), 0, 0, [0.5, 0.5]),
        (Bernoulli([0.9, 0.1]), 1, 0, [0.5, 0.5]),
        (Poisson([4]), 0, 0, [1]),
    ],
)
def test_reference_values(arms, epsilon, time, weights):
    found = optimal_allocation(arms, epsilon=epsilon)
    assert found.characteristic_time == pytest.approx(time, rel=1e-9)
    assert found.weights[: len(weights)] == pytest.approx(weights, abs=1e-10)
    assert found.weights.sum() == pytest.approx(1, abs=1e-14)


def cheapest_alternative(family, leader, rival, weights, shift):
    """The two divergences at the best alternative, by bisection of the slope."""
    leader, rival, shift = map(mpmath.mpf, (leader, rival, shift))
    top = 1 if family == "bernoulli" else mpmath.inf
    low, high = sorted([leader, rival - shift])
    low, high = max(low, 0, -shift), min(high, top, top - shift)

    def parts(y):
        return exact_divergence(family, leader, y), exact_divergence(family, rival, y + shift)

    def variance(y):
        return {"bernoulli": y * (1 - y), "poisson": y, "exponential": y * y}[family]

    for _ in range(170):
        y = (low + high) / 2
        slope = weights[0] * (y - leader) / variance(y)
        slope += weights[1] * (y + shift - rival) / variance(y + shift)
        low, high = (low, y) if slope > 0 else (y, high)
    return parts(y)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("minimize", [False, True])
def test_the_optimality_conditions_hold(family, minimize):
    rng = np.random.default_rng(0)
    for trial in range(24):
        means = [
            rng.random(4),
            0.4 + 1e-9 * rng.random(4),
            10 ** rng.uniform(-12, 0, 4),
            1 - 10 ** rng.uniform(-12, 0, 4),
        ][trial % 4]
        epsilon = [0, 1e-10, 0.02][trial % 3]
        found = optimal_allocation(FAMILIES[family](means), epsilon=epsilon, minimize=minimize)
        best, weights = np.argmin(means) if minimize else np.argmax(means), found.weights
        shift, shares = -epsilon if minimize else epsilon, 0
        with mpmath.workdps(60):
            for rival in set(range(4)) - {best}:
                pair = weights[[best, rival]]
                own, other = cheapest_alternative(family, means[best], means[rival], pair, shift)
                information = pair[0] * own + pair[1] * other
                assert float(information) * found.characteristic_time == pytest.approx(1, rel=1e-11)
                shares += own / other
        if 1e-20 < weights[best] < 1 - 1e-15:
            assert float(shares) == pytest.approx(1, rel=1e-10)


@pytest.mark.parametrize("family", FAMILIES)
def test_wild_instances_converge(family):
    rng = np.random.default_rng(1)
    for _ in range(3000):
        size = rng.choice([2, 3, 9, 200])
        small = 10 ** rng.uniform(rng.choice([-25, -9, -2]), 0, size)
        means = [small, 1 - small, rng.random() * (1 - small), small.round(1)][rng.integers(4)]
        means = np.maximum(means, 1e-20) if family == "exponential" else means
        epsilon = rng.choice([0, 10 ** rng.uniform(-20, 0), rng.random()])
        arms, minimize = FAMILIES[family](means), bool(rng.integers(2))
        found = optimal_allocation(arms, epsilon=epsilon, minimize=minimize)
        assert found.characteristic_time > 0
        assert found.weights.min() >= 0
        assert found.weights.sum() == pytest.approx(1)


def conic_time(means, variances, top, epsilon=0.0):
    rest = [arm for arm in range(len(means)) if arm not in top]
    u, noisy = cp.Variable(len(means), nonneg=True), np.flatnonzero(variances)
    pairs = [u[i] + u[rest] <= (means[i] - means[rest] + epsilon) ** 2 / 2 for i in top]
    return cp.Problem(cp.Minimize(variances[noisy] @ cp.inv_pos(u[noisy])), pairs).solve(
        cp.CLARABEL
    )


def test_top_m_matches_a_conic_solver():
    arms = Gaussian([1, 0.8, 0.5, 0.3, 0], variances=[1, 4, 0.25, 2, 1])
    assert optimal_allocation(arms, 2).characteristic_time == pytest.approx(173.4812181, rel=1e-9)
    rng = np.random.default_rng(2)
    for trial in range(60):
        n = rng.integers(3, 30)
        m = rng.integers(2, n)
        means = np.sort(rng.random(n).round(rng.choice([1, 9])))[::-1] + (np.arange(n) < m) / 2
        variances = [np.ones(n), 10 ** rng.uniform(-2, 2, n), rng.integers(3, size=n)][trial % 3]
        order = rng.permutation(n)
        found = optimal_allocation(Gaussian(means[order], variances=variances[order]), m)
        expected = conic_time(means, variances, range(m))
        assert found.characteristic_time == pytest.approx(expected, rel=1e-5)


def test_top_m_weights_achieve_their_time_and_obey_symmetry():
    rng = np.random.default_rng(3)
    for trial in range(400):
        n = rng.integers(3, 300)
        m = rng.integers(2, n)
        means = np.sort([rng.random(n), np.linspace(0, 1, n), rng.random(n) ** 9][trial % 3])[::-1]
        means[m:] -= means[m] - means[m - 1] + rng.choice([1e-9, 0.01, 1, 100])
        variances = 10 ** (rng.choice([0, 1, 6]) * rng.uniform(-1, 1, n))
        found = optimal_allocation(Gaussian(means, variances=variances), m)
        noise = variances / found.weights
        needed = 2 * (noise[:m, None] + noise[m:]) / (means[:m, None] - means[m:]) ** 2
        assert needed.max() == pytest.approx(found.characteristic_time, rel=1e-9)
        mirror = optimal_allocation(Gaussian(means, variances=variances), n - m, minimize=True)
        assert mirror.characteristic_time == pytest.approx(found.characteristic_time, rel=1e-11)
        assert mirror.weights == pytest.approx(found.weights, abs=1e-10)


def test_the_fastest_gaussian_arm_need_not_be_the_best():
    rng = np.random.default_rng(4)
    for trial in range(12):
        means = np.sort(rng.random(12)) * 0.3
        variances = np.sort(10 ** rng.uniform(-3, 1, 12)) * (rng.random(12) > trial % 2 / 5)
        expected = min(conic_time(means, variances, [arm], 1.0) for arm in range(12))
        found = optimal_allocation(Gaussian(means, variances=variances), epsilon=1)
        assert found.characteristic_time == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("family", [Gaussian, *FAMILIES.values()])
def test_many_arms_give_the_same_bits_everywhere(family):
    arms = family(np.r_[np.linspace(0.1, 0.5, 50_001), 0.6])
    expected = optimal_allocation(arms)
    for level in set(itlearn.build_info()["simd_available"]) - {"scalar"}:
        itlearn.set_simd_level(level)
        itlearn.set_num_threads(3)
        assert np.array_equal(optimal_allocation(arms).weights, expected.weights)
    assert np.array_equal(pickle.loads(pickle.dumps(expected)).weights, expected.weights)
    weak = arm_by_arm_lower_bound(arms, delta=0.05)
    assert weak < instance_lower_bound(arms, delta=0.05) < 1.1 * weak


def test_lower_bounds():
    information = info.kl_bernoulli(0.1, 0.9)
    means = np.array([0.5, 0.45, 0.43, 0.4])
    arms = Bernoulli(means)
    assert instance_lower_bound(arms, delta=0.1) == pytest.approx(989.7921403 * information)
    for m, goals in [(1, [0.45, 0.5, 0.5, 0.5]), (2, [0.43, 0.43, 0.45, 0.45])]:
        expected = information * np.sum(1 / info.kl_bernoulli(means, goals))
        assert arm_by_arm_lower_bound(arms, m, delta=0.1) == pytest.approx(expected)
    assert instance_lower_bound(arms, 2, delta=0.1) == pytest.approx(expected)
    mirror = instance_lower_bound(Bernoulli(1 - means), 2, delta=0.1, minimize=True)
    assert mirror == pytest.approx(expected)
    two = Gaussian([1, 0])
    assert instance_lower_bound(two, epsilon=0.5, delta=0.1) == pytest.approx(
        information * 8 / 2.25
    )
    assert arm_by_arm_lower_bound(two, epsilon=0.5, delta=0.1) == pytest.approx(
        information * 4 / 2.25
    )
    assert instance_lower_bound(arms, 4, delta=0.1) == instance_lower_bound(arms, delta=0.7) == 0
    assert instance_lower_bound(Poisson([1, 2, 2, 3]), 2, delta=0.1) == np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: optimal_allocation(Gaussian([1, 2, 3]), 2, epsilon=0.1), "m > 1 unless"),
        (lambda: instance_lower_bound(Gaussian([1, 2, 3]), 2, epsilon=0.1, delta=0.1), "m > 1"),
        (lambda: instance_lower_bound(Gaussian([1, 2]), epsilon=1, delta=0.1), "several right"),
        (lambda: optimal_allocation(Poisson([1, 2, 3]), 2), "needs Gaussian arms"),
        (lambda: optimal_allocation(Gaussian([1, 2]), 3), "m is 3"),
        (lambda: optimal_allocation(Gaussian([1, 2]), epsilon=np.nan), "epsilon is NaN"),
        (lambda: optimal_allocation(Gaussian([0, 1e-200])), "orders of magnitude"),
        (lambda: instance_lower_bound(Gaussian([1, 2]), delta=0), "delta is 0"),
        (lambda: optimal_allocation([0.5, 0.4]), r"such as Bernoulli\(means\)"),
        (lambda: optimal_allocation(Categorical([0, 1], [[1, 1]])), "give Gaussian"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()

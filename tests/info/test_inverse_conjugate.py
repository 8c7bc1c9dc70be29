"""`inverse_conjugate` against closed forms, and against KL inversion."""

import math
import pickle

import numpy as np
import pytest
from itlearn import info
from itlearn.info import inverse_conjugate

ETAS = np.array([0, 1e-9, 0.01, 0.5, 3, 1e4, 1e12, np.inf])


@pytest.mark.parametrize(
    "cgf",
    [
        lambda t: np.log(np.cosh(t)),
        lambda t: math.log(math.cosh(t)),
        lambda t: np.logaddexp(t, -t) - np.log(2),
        info.SampleCGF([3, 5, 5, 3]),
        info.SampleCGF([-1, 1, 99], weights=[2, 2, 0]),
        info.BoundedCGF(-1, 1, mean=0),
    ],
)
def test_a_fair_sign_whose_infimum_is_not_attained(cgf):
    found = inverse_conjugate(cgf, [0, 0.01, 0.1, 0.5, np.log(2), 1, 1e9, np.inf])
    assert found == pytest.approx([0, 0.141185141, 0.439589252, 0.903622508, 1, 1, 1, 1], abs=1e-9)


@pytest.mark.parametrize("variance", [1e-40, 0.3, 1e40])
def test_sub_gaussian_at_any_scale(variance):
    for cgf in (info.SubGaussianCGF(variance), lambda t: variance * t**2 / 2):
        found = inverse_conjugate(cgf, ETAS)
        assert found == pytest.approx(np.sqrt(2 * variance * ETAS), rel=1e-10, abs=0)


@pytest.mark.parametrize(
    "cgf",
    [
        info.SubGammaCGF(2, 3),
        lambda t: t**2 / (1 - 3 * t),
        lambda t: t**2 / np.abs(1 - 3 * t),
        lambda t: t**2 / (1 - 3 * t) if t < 1 / 3 else math.inf,
        lambda t: np.where(t < 1 / 3, t**2 / (1 - 3 * t), np.nan),
        info.FunctionCGF(lambda t: t**2 / (1 - 3 * t), limit=1 / 3),
    ],
)
def test_a_finite_domain_whatever_the_formula_does_beyond_it(cgf):
    assert inverse_conjugate(cgf, ETAS) == pytest.approx(2 * np.sqrt(ETAS) + 3 * ETAS, rel=1e-9)


def test_a_least_at_the_end_of_the_domain():
    for cgf in (info.FunctionCGF(np.square, limit=2), lambda t: np.where(t <= 2, t * t, np.inf)):
        assert inverse_conjugate(cgf, [1, 100]) == pytest.approx([2, 52], rel=1e-10)


def test_it_inverts_the_divergence_of_an_exponential_family():
    etas = np.array([1e-6, 0.02, 0.7, 30])
    rise = inverse_conjugate(lambda t: 4 * (np.expm1(t) - t), etas)
    assert info.kl_poisson(4 + rise, 4) == pytest.approx(etas, rel=1e-8)
    rise = inverse_conjugate(lambda t: -math.log(1 - t) - t, etas)
    assert info.kl_exponential(1 + rise, 1) == pytest.approx(etas, rel=1e-8)
    for mean in (1e-20, 0.01, 0.4):
        rise = inverse_conjugate(info.BoundedCGF(0, 1, mean=mean), etas[:3])
        assert info.kl_bernoulli(mean + rise, mean) == pytest.approx(etas[:3], rel=1e-7)


def test_the_gaussian_pair():
    def cgf(t):
        return np.log(np.cosh(0.675 * t)) + np.log(np.cosh(0.225 * t)) + 0.405 * t**2

    assert inverse_conjugate(cgf, 0.1) == pytest.approx(0.512051160, abs=1e-9)


def test_each_class_agrees_with_its_own_values():
    values = np.random.default_rng(0).exponential(size=50)
    for cgf in (info.SubGammaCGF(2, 0.5), info.BoundedCGF(-1, 2), info.SampleCGF(values)):
        t = np.geomspace(1e-3, 1e7, 40_001)
        etas = np.array([0.01, 1, 5])
        on_a_grid = ((etas[:, None] + cgf(t)) / t).min(axis=1)
        assert inverse_conjugate(pickle.loads(pickle.dumps(cgf)), etas) == pytest.approx(
            on_a_grid, rel=1e-6
        )
    direct = np.log(np.mean(np.exp(2 * (values - values.mean()))))
    assert info.SampleCGF(values)(2) == pytest.approx(direct)
    assert inverse_conjugate(info.BoundedCGF(0, 1), 0.3) == pytest.approx(np.sqrt(0.15))
    assert inverse_conjugate(info.SampleCGF([7, 7]), ETAS).tolist() == [0] * len(ETAS)
    assert inverse_conjugate(lambda t: 0.0, [0, 2]).tolist() == [0, 0]


def test_arrays_take_no_more_calls_than_one_number():
    def calls(eta):
        made = []
        result = inverse_conjugate(lambda t: made.append(1) or t**2, eta)
        assert np.shape(result) == np.shape(eta)
        return len(made)

    assert calls(np.linspace(0, 1, 6000).reshape(2, -1)) == calls(0.5) < 100
    assert type(inverse_conjugate(info.SubGaussianCGF(), 1)) is float
    assert inverse_conjugate(np.square, []).shape == (0,)


def test_batches_broadcast():
    values, etas = np.random.default_rng(0).random((3, 7)), np.array([[0.1], [0.6]])
    singly = [[inverse_conjugate(info.SampleCGF(row), eta) for row in values] for (eta,) in etas]
    assert inverse_conjugate(info.SampleCGF(values), etas) == pytest.approx(np.array(singly))


@pytest.mark.parametrize(
    ("cgf", "eta", "message"),
    [
        (np.square, [0.1, -1], r"eta\[1\] is -1"),
        (np.square, np.nan, "eta is nan"),
        (np.exp, 1, "centred"),
        (lambda t: t * t - t, 1, "centred"),
        (1.0, 1, "give a function"),
        (info.SubGaussianCGF, 1, "call it"),
        (info.SubGaussianCGF([1, 2]), [1, 2, 3], "broadcast"),
    ],
)
def test_bad_input(cgf, eta, message):
    with pytest.raises((ValueError, TypeError), match=message):
        inverse_conjugate(cgf, eta)

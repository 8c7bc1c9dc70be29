"""Data that contradict the stated noise, or a finished answer."""

import warnings

import numpy as np
import pytest
from itlearn import bandits
from itlearn.bandits import Experiment, SubGaussian

CLICKS = bandits.BernoulliNoise()


@pytest.mark.parametrize(
    ("noise", "honest", "wild"),
    [
        (
            SubGaussian(1),
            lambda rng, level: rng.normal(level, 1, 2),
            lambda rng: rng.normal(0, 3, 2),
        ),
        (
            bandits.PoissonNoise(),
            lambda rng, level: rng.poisson(level, 2),
            lambda rng: rng.negative_binomial(1, 0.05, 2),
        ),
    ],
)
def test_one_reward_of_each_arm_at_a_time_can_refute_the_noise(noise, honest, wild):
    rng, live = np.random.default_rng(0), Experiment(2, noise, epsilon=0, delta=1e-9)
    for step in range(3000):
        live.tell([0, 1], honest(rng, step % 100))
    assert live.result().status == "running"
    for _ in range(3000):
        live.tell([0, 1], wild(rng))
    with pytest.warns(bandits.UncertifiedWarning, match="change places"):
        assert live.result().status == "refuted"


@pytest.mark.parametrize("method", [None, bandits.Ladder()], ids=repr)
@pytest.mark.parametrize(
    ("noise", "draw", "message"),
    [
        (SubGaussian(1), lambda rng, n: rng.normal(0, 2, n), "variance.*allows 1.*UnknownVariance"),
        (bandits.PoissonNoise(), lambda rng, n: rng.negative_binomial(2, 0.4, n), "overdispersed"),
    ],
)
def test_data_that_refute_the_noise_are_not_certified(noise, draw, message, method):
    live, rng = Experiment(["a", "b"], noise, epsilon=0.1, method=method), np.random.default_rng(0)
    live.tell(["a", "b"] * 1000, draw(rng, 2000) + [0, 3] * 1000)
    with pytest.warns(bandits.UncertifiedWarning, match=message):
        result = live.result()
    assert (result.certified, result.status, result.selected[0]) == (False, "refuted", "b")


@pytest.mark.parametrize("method", [None, bandits.Ladder()], ids=repr)
def test_later_data_can_refute_an_answer_that_still_stands(method):
    live = Experiment(["a", "b"], CLICKS, epsilon=0.1, method=method)
    live.tell_sums(["a", "b"], 100, [80, 20])
    assert live.done
    live.tell_sums(["a", "b"], 1000, [500, 550])
    assert live.result().certified
    live.tell_sums(["a", "b"], 10_000, [2000, 8000])
    with pytest.warns(bandits.UncertifiedWarning, match="'b' is now better"):
        result = live.result()
    assert (result.certified, result.selected[0]) == (False, "a")


@pytest.mark.parametrize("mean", [0.02, 1, 50])
@pytest.mark.parametrize("size", [3, 30, 300])
def test_true_assumptions_are_not_refuted(mean, size):
    """A table of 20,000 arms shares one risk of under 1e-4, and stands for as many runs of one."""
    rng, shape = np.random.default_rng(0), (size, 20_000)
    for noise, scores in (
        (SubGaussian(mean), rng.normal(0, mean**0.5, shape)),
        (bandits.PoissonNoise(), rng.poisson(mean, shape)),
        (bandits.ExponentialNoise(), rng.exponential(mean, shape)),
    ):
        worst = np.argsort(-scores.var(axis=0) / scores.mean(axis=0).clip(mean))[:20]
        assert all(bandits.certify(scores[:, [arm]], noise).status == "proved" for arm in worst)


def test_a_trend_between_periods_is_no_excess_variance():
    live, rng = Experiment(2, SubGaussian(1), epsilon=0.01), np.random.default_rng(0)
    with warnings.catch_warnings(action="error"):
        for day in range(20):
            live.tell([0, 1] * 100, rng.normal(50 * day, 1, 200))
        assert live.result().status == "running"

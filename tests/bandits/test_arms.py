import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from itlearn import bandits
from itlearn.bandits import Bernoulli, Categorical, Empirical, Exponential, Gaussian, Poisson

KINDS = [
    (Gaussian([1, 2], variances=[3, 0]), [1, 2], bandits.SubGaussian([3, 0])),
    (Gaussian([1, 2]), [1, 2], bandits.SubGaussian(1)),
    (Bernoulli([0.5, 1]), [0.5, 1], bandits.BernoulliNoise()),
    (Poisson([0, 7]), [0, 7], bandits.PoissonNoise()),
    (Exponential([4, 5]), [4, 5], bandits.ExponentialNoise()),
    (Categorical([5, 1], [[30, 10], [0.5, 0.5]]), [4, 3], bandits.Bounded(1, 5)),
    (Empirical([[1, 2, 6], [-1]]), [3, -1], bandits.Bounded(-1, 6)),
    (Empirical(np.eye(2), noise=bandits.BernoulliNoise()), [0.5, 0.5], bandits.BernoulliNoise()),
    (Empirical(pd.DataFrame({"a": [1, 2, 3], "b": [0, 0, 6]})), [2, 2], bandits.Bounded(0, 6)),
]


@pytest.mark.parametrize(("arms", "means", "noise"), KINDS)
def test_arms_describe_themselves_and_pickle(arms, means, noise):
    copy = pickle.loads(pickle.dumps(arms))
    for each in (arms, copy):
        assert (len(each), each.means.tolist(), each.noise) == (2, means, noise)
    assert copy.sample_means(9, rng=1).tolist() == arms.sample_means(9, rng=1).tolist()
    assert repr(copy) == f"{type(arms).__name__}(2 arms)"


def test_arms_own_their_data():
    means, variances = np.zeros(3), np.zeros(3)
    arms = Gaussian(means, variances=variances)
    means[:], variances[:] = 5, 5
    assert not arms.pull([0, 1, 2]).any()
    for array in (arms.means, arms.variances, arms.noise.variances):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


@pytest.mark.parametrize(
    "means",
    [
        (0, 1, 2),
        range(3),
        [0, np.float32(1), Decimal(2)],
        np.arange(3, dtype=">f2"),
        np.array([2, 9, 1, 9, 0], np.uint8)[::-2],
        np.frombuffer(b"\0" + np.arange(3.0).tobytes(), offset=1),
        np.ma.masked_array([0, 1, 2]),
        pd.Series([0, 1, 2], index=[5, 4, 3], dtype="Int64"),
        pl.Series([0, 1, 2]),
    ],
)
def test_any_container_of_numbers_works(means):
    arms = Gaussian(means, variances=0)
    assert arms.pull(means).tolist() == [0, 1, 2]


def test_pull_keeps_the_shape_of_its_indices():
    arms = Gaussian([5, 6], variances=0)
    assert arms.pull(1) == 6
    assert arms.pull([]).shape == (0,)
    assert arms.pull(np.array([[0, 0], [1, 0]]).T).tolist() == [[5, 6], [5, 5]]


def test_a_generator_moves_on_and_a_seed_repeats():
    arms, rng = Gaussian([0]), np.random.default_rng(7)
    assert arms.pull(0, rng=7) == arms.pull(0, rng=rng) != arms.pull(0, rng=rng)
    assert arms.pull(0) != arms.pull(0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Gaussian([0, np.nan]), r"means\[1\] is NaN"),
        (lambda: Gaussian(np.r_[np.zeros(50_000), -np.inf, np.nan]), r"means\[50000\] is -inf"),
        (lambda: Gaussian([0, None]), r"means\[1\] is NaN"),
        (lambda: Gaussian(pd.Series([0, None], dtype="Int64")), r"means\[1\] is NaN"),
        (lambda: Gaussian(np.ma.masked_equal([1, 2], 2)), r"means\[1\] is NaN"),
        (lambda: Gaussian([10**400]), r"means\[0\] is too large"),
        (lambda: Gaussian([]), "means is empty"),
        (lambda: Gaussian([[1, 2]]), r"means has shape \(1, 2\)"),
        (lambda: Gaussian([[1], [2, 3]]), "different lengths"),
        (lambda: Gaussian(np.broadcast_to(0.0, 2**44)), "memory"),
        (lambda: Gaussian([0, 1], variances=[1, -2]), r"variances\[1\] is -2"),
        (lambda: Gaussian([0, 1], variances=np.inf), "variances is inf"),
        (lambda: Gaussian([0, 1], variances=[1]), "length 1 but there are 2"),
        (lambda: Bernoulli([0.5, 1.01]), r"means\[1\] is 1.01.*from 0 to 1"),
        (lambda: Poisson([-1]), r"means\[0\] is -1"),
        (lambda: Exponential([1, 0]), r"means\[1\] is 0.*positive"),
        (lambda: Categorical([0, 1], [[1, 1], [1, -1]]), r"weights\[1, 1\] is -1"),
        (lambda: Categorical([0, 1], [[1, 1], [0, 0]]), r"weights\[1\] is all zeros"),
        (lambda: Categorical([0, 1], [[1, 1, 1]]), "2 values"),
        (lambda: Empirical([[1], []]), r"samples\[1\] is empty"),
        (lambda: Empirical([]), "samples is empty"),
        (lambda: Empirical([[1], [2, np.nan]]), r"samples\[1\]\[1\] is NaN"),
        (lambda: Empirical([[0, 3]], noise=bandits.Bounded(0, 1)), r"samples\[0\]\[1\] is 3"),
        (lambda: bandits.Bounded(2, 1), "low is 2.0 and high is 1.0"),
        (lambda: Gaussian([0]).pull([0, 1]), r"indices\[1\] is 1"),
        (lambda: Gaussian([0]).pull([-1]), r"indices\[0\] is -1"),
        (lambda: Gaussian([0]).pull([0.5]), r"indices\[0\] is 0.5"),
        (lambda: Gaussian([0, 0]).sample_means([1, 0]), r"counts\[1\] is 0"),
        (lambda: Gaussian([0, 0]).sample_means([1]), "length 1 but there are 2"),
        (lambda: Gaussian([0]).sample_means(2**62 + 1), r"2\*\*62"),
        (lambda: Gaussian([0]).sample_means(1e30), r"2\*\*63"),
        (lambda: Gaussian([0]).pull(0, rng=-1), "rng is -1"),
    ],
)
def test_bad_values_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Gaussian(["1.5"]), r"means\[0\] is '1.5'; convert text"),
        (lambda: Gaussian([1j]), r"means\[0\] is 1j"),
        (lambda: Gaussian(None), "means is None"),
        (lambda: Gaussian([0, 1]).pull([True, False]), "booleans"),
        (lambda: Empirical([[1]], noise=1.0), "noise is 1.0"),
    ],
)
def test_bad_types_are_named(call, message):
    with pytest.raises(TypeError, match=message):
        call()

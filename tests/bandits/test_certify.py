import numpy as np
import pandas as pd
import polars as pl
import pytest
from itlearn import bandits
from itlearn.bandits import Bounded, certify
from support import data_file, shortfall

RNG = np.random.default_rng(0)
TABLE = np.where(RNG.random((400, 3)) < 0.2, np.nan, RNG.random((400, 3)) < [0.3, 0.8, 0.7])
COLUMNS = dict(zip(["plain", "<b>bold</b>", "terse"], TABLE.T, strict=True))


@pytest.mark.parametrize(
    "scores",
    [
        TABLE.tolist(),
        np.asfortranarray(TABLE),
        np.repeat(TABLE, 2, axis=1)[:, ::2].astype(np.float32),
        np.ma.masked_equal(np.nan_to_num(TABLE, nan=9).astype(int), 9),
        COLUMNS,
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).astype("Int64"),
        pd.DataFrame(COLUMNS).astype("boolean"),
        pl.DataFrame(COLUMNS).fill_nan(None).cast(pl.Int8),
        pl.DataFrame(COLUMNS).fill_nan(None).cast(pl.Boolean),
    ],
    ids=lambda scores: type(scores).__name__,
)
def test_every_form_of_a_table_gives_one_answer(scores):
    result = certify(scores, Bounded(0, 1), absent="random")
    named = not isinstance(scores, list | np.ndarray)
    assert result.selected.tolist() == ["<b>bold</b>" if named else 1]
    assert result.names.tolist() == list(COLUMNS) if named else result.names is None
    assert result.pulls.tolist() == (~np.isnan(TABLE)).sum(axis=0).tolist()
    np.testing.assert_allclose(result.means, np.nanmean(TABLE, axis=0))
    assert 0 < result.epsilon == certify(TABLE, Bounded(0, 1), absent="random").epsilon < 0.2
    assert (result.certified, result.method) == (True, bandits.Pairwise())


def test_minimizing_mirrors_maximizing():
    low, high = certify(TABLE, Bounded(0, 1), minimize=True), certify(-TABLE, Bounded(-1, 0))
    assert low.selected.tolist() == high.selected.tolist() == [0]
    assert low.epsilon == pytest.approx(high.epsilon)


def test_the_epsilon_holds_when_arms_share_their_noise():
    """The ten best arms are all unlucky together, which independent arms never are."""
    means, rng, wrong = np.repeat([0.3, 0], 10), np.random.default_rng(0), 0
    for _ in range(1000):
        scores = means + rng.normal(size=(4, 1)) * np.repeat([1, 0], 10)
        result = certify(scores, bandits.SubGaussian(np.repeat([1, 0], 10)), 10, delta=0.1)
        wrong += shortfall(means, result.selected, 10) > result.epsilon
    assert wrong <= 100


def test_enough_rows_prove_the_exact_answer():
    assert certify(np.tile(TABLE, (30, 1)), Bounded(0, 1), absent="random").epsilon == 0


def test_an_empty_column_is_bounded_only_by_the_noise():
    scores = np.c_[np.full(400, np.nan), TABLE]
    result = certify(scores, Bounded(0, 1), absent="random")
    assert (result.selected[0], result.means.mask[0], result.upper[0]) == (2, True, 1)
    assert 0.2 < result.epsilon <= 1
    unbounded = certify(scores, bandits.SubGaussian(1), absent="random")
    assert (unbounded.certified, unbounded.status, unbounded.epsilon) == (False, "no data", np.inf)


def test_real_clicks_with_many_items_never_clicked():
    table = pd.read_csv(data_file("open_bandit_random_clicks.csv"))
    shown, clicks = table.iloc[:, -2], table.iloc[:, -1]
    scores = {item: np.arange(shown[item]) < clicks[item] for item in table.index}
    result = certify(scores, bandits.BernoulliNoise())
    np.testing.assert_allclose(result.means, clicks / shown)
    assert clicks[result.selected[0]] > 0
    assert result.epsilon < 0.1


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ([[0, 1], [1, 7]], r"scores\[1, 1\] is 7"),
        (pd.DataFrame({"a": [0, 1], "id": [1, 2]}), r"scores\[1, 'id'\] is 2"),
        (pd.DataFrame({"a": [0, 1], "item": ["x", "y"]}), r"scores\['item'\]\[0\] is 'x'"),
        (pd.DataFrame([[0, 1]], columns=["a", "a"]), "repeats a column name"),
        ([[0, np.inf]], "inf"),
        ([0, 1], "two-dimensional"),
        (np.empty((0, 2)), "no score"),
        ({}, "no score"),
    ],
)
def test_bad_tables_are_named(scores, message):
    with pytest.raises((ValueError, TypeError), match=message):
        certify(scores, Bounded(0, 1))

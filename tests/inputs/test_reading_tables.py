"""Wide and long tables read alike from every library."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from itlearn._inputs import read_long, read_wide

READERS = [pd.read_csv, pl.read_csv, pyarrow.csv.read_csv]
SCORES = pd.DataFrame(np.random.default_rng(0).random((20, 2)), columns=["a", "b"])


@pytest.mark.parametrize(
    "form", [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda x: pa.table(x).to_pylist()]
)
def test_wide(form):
    table = read_wide("scores", form({"a": [1, None], "b": [0.5, 2]}))
    assert (table.names, table.rows) == (["a", "b"], None)
    np.testing.assert_array_equal(table.values, [[1, 0.5], [np.nan, 2]])


def test_paired_columns_are_joined_by_label():
    columns = {"a": pd.Series({"p": 1, "q": 2}), "b": {"r": 5, "p": 3}}
    table = read_wide("scores", columns, paired=True)
    assert table.rows == ["p", "q", "r"]
    np.testing.assert_array_equal(table.values.T, [[1, 2, np.nan], [3, np.nan, 5]])
    assert read_wide("scores", columns).values.T.tolist() == [[1, 2], [5, 3]]


@pytest.mark.parametrize("read", READERS)
def test_a_saved_index_is_no_data(read):
    shuffled = SCORES.sample(frac=1, random_state=0)
    for text in (
        shuffled.to_csv(),
        shuffled.to_csv(index_label="id"),
        SCORES.to_csv(index_label="q"),
    ):
        with pytest.raises(ValueError, match="make it the index"):
            read_wide("scores", read(io.BytesIO(text.encode())))


@pytest.mark.parametrize("read", READERS)
def test_a_trailing_comma_is_no_column(read):
    assert read_wide("scores", read(io.BytesIO(b"a,b,\n1,2,\n"))).names == ["a", "b"]


def test_a_wrong_separator_is_named():
    # With decimal commas, pandas makes an index of all but the last digits.
    with pytest.raises(ValueError, match="separator"):
        read_wide("scores", pd.read_csv(io.StringIO("a;b\n1,5;2,25\n")))


@pytest.mark.parametrize("read", READERS)
def test_long(read):
    text = b",Model,score\n0,b,1\n1,a ,\n,,\n2,a,3\n"
    table = read_long(
        "log", read(io.BytesIO(text)), labels={"arm": "model"}, numbers={"score": "score"}
    )
    assert table.labels["arm"].labels == ["b", "a"]
    assert table.labels["arm"].codes.tolist() == [0, 1, 1]
    np.testing.assert_array_equal(table.numbers["score"], [1, np.nan, 3])


def test_long_columns_may_be_an_index_or_be_reordered():
    log = pd.DataFrame({"arm": ["a", "b"], "score": [1, 2]})
    for form in log.set_index("arm"), {"arm": log.arm, "score": log.score[::-1]}:
        table = read_long("log", form, labels={"arm": "arm"}, numbers={"score": "score"})
        assert table.numbers["score"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pl.LazyFrame({"arm": [1]}), "collect"),
        ({"arm": ["a", None], "score": [1, 2]}, "empty in row 1"),
        ({"arm": ["a"], "score": [1, 2]}, "lengths"),
        ({"arm;score": ["a;1"]}, "separator"),
        ({"arm": ["a"], "reward": [1]}, "score="),
    ],
)
def test_faults_in_long_tables(table, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read_long("log", table, labels={"arm": "arm"}, numbers={"score": "score"})

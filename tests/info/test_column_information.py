"""`column_information` against `mutual_information` and scikit-learn."""

import itlearn
import numpy as np
import pandas as pd
import polars as pl
import pytest
from itlearn.info import column_information, mutual_information
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectKBest, mutual_info_classif, mutual_info_regression
from wild import sweep

X, LABEL = make_classification(900, 6, n_informative=3, n_classes=3, shuffle=False, random_state=0)


def test_matches_scikit_learn():
    for y, peer in (
        (LABEL, mutual_info_classif),
        (np.sin(X[:, 0]) + X[:, 1], mutual_info_regression),
    ):
        ours = np.maximum(column_information(X, y, ranks=False), 0)
        assert ours == pytest.approx(peer(X, y, n_neighbors=5, random_state=0), abs=1e-9)


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("given", [None, X[:, 1]])
def test_each_column_gets_its_mutual_information(frame, given):
    columns = {
        "plain": X[:, 0],
        "constant": np.ones(900),
        "rounded": X[:, 0].round(1),
        "text": np.where(X[:, 2] > 0, "up", "down"),
        "sparse": np.maximum(X[:, 3], 0),
    }
    expected = [mutual_information(x, LABEL, given=given, k=3) for x in columns.values()]
    for threads in 1, 3:
        itlearn.set_num_threads(threads)
        assert column_information(frame(columns), LABEL, given=given, k=3).tolist() == expected


def test_it_is_a_score_func_for_dense_and_sparse_tables():
    table = np.c_[X[:, 5], np.maximum(LABEL + X[:, 5] / 9, 0.5) - 0.5, X[:, 5] ** 2]
    for held in table, sparse.csr_matrix(table), sparse.coo_array(table):
        assert SelectKBest(column_information, k=1).fit(held, LABEL).get_support(True) == [1]
        assert column_information(held, LABEL).tolist() == column_information(table, LABEL).tolist()


def test_only_whole_rows_are_copies():
    doubled, labels = np.tile(X, (2, 1)), np.tile(LABEL, 2)
    with pytest.raises(ValueError, match="repeats="):
        column_information(doubled, labels)
    dropped = column_information(doubled, labels, repeats="drop")
    assert dropped.tolist() == column_information(X, LABEL).tolist()
    doubled[:, 5] = np.random.default_rng(0).random(1800)
    kept = column_information(doubled, labels, repeats="keep")
    assert column_information(doubled, labels).tolist() == kept.tolist()


def test_the_target_follows_the_index_and_progress_counts_columns():
    heard, target = [], pd.Series(LABEL)[::-1]
    found = column_information(pd.DataFrame(X), target, progress=lambda *x: heard.append(x))
    assert (found.tolist(), heard[-1]) == (column_information(X, LABEL).tolist(), (6, 6))


@pytest.mark.parametrize("function", [column_information, mutual_information])
def test_wild_arguments(function):
    first = "X" if function is column_information else "x"
    valid = {first: X[::15, :2], "y": LABEL[::15], "given": X[::15, 2], "k": 3}
    sweep(function, valid, trials=400)

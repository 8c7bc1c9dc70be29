"""`estimate` against exact answers, and on data as people hold it."""

import multiprocessing
import pickle
import runpy
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from itlearn import generalization as gen
from pytest import approx
from scipy import sparse, stats
from sklearn.base import ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier
from support import ROOT, run_python


def blobs(size, rng):
    y = rng.integers(2, size=size)
    return rng.standard_normal((size, 3)) + y[:, None], y


X, Y = blobs(80, np.random.default_rng(0))


def nearest(X, y):
    return lambda points: y[np.abs(points[:, :1] - X[:, 0]).argmin(axis=1)]


def average(X, y):
    return lambda points: np.full(len(points), y.mean())


def coins(size, rng):
    return rng.random((size, 1)), rng.integers(2, size=size)


def random_scores(X, y, random_state=None):
    return np.random.default_rng(random_state).random(X.shape[1])


def close(measured, truth):
    return abs(measured.value - truth) <= 3.5 * measured.stderr


@pytest.mark.parametrize("n", [30, 600])
def test_a_memoriser_of_noise(n):
    found = gen.estimate_sampled(nearest, coins, n=n, runs=9000 // n, rng=0)
    assert found.train_loss.value == 0
    assert close(found.gap, 0.5)
    assert found.gap.stderr == approx(0.5 / np.sqrt(9000), rel=0.4)
    # Only test points err, so each error reveals its selector.
    assert found.information.value == approx(found.gap.value * np.log(2))
    assert found.bounds["loss-difference"].value == approx(np.sqrt(2 * found.information.value))
    assert found.neighbours is None
    assert not found.shared_data


def test_against_exact_enumeration_with_honest_errors():
    def majority(X, y):
        return lambda points: np.full(len(points), int(y.sum() >= 2))

    exact = gen.finite_problem(
        [0.5, 0.5], lambda z: np.eye(2)[int(sum(z) >= 2)], 1 - np.eye(2), n=3
    )
    # Only the test point errs with chance 3/8, and only the training point with chance 1/8.
    bound = np.sqrt(np.log(2) - stats.entropy([3, 1]))
    found = [gen.estimate_sampled(majority, coins, n=3, runs=150, rng=seed) for seed in range(40)]
    for truth, estimates in [
        (exact.true_gap, [each.gap for each in found]),
        (bound, [each.bounds["loss-difference"] for each in found]),
    ]:
        scores = [(measured.value - truth) / measured.stderr for measured in estimates]
        assert abs(np.mean(scores)) < 0.5
        assert 0.7 < np.std(scores) < 1.3


def test_a_continuous_loss_and_the_neighbour_estimates_on_the_gaussian_mean():
    def sample(size, rng):
        return np.zeros((size, 1)), rng.standard_normal(size)

    settings = {"loss": "squared", "loss_range": (0, 16), "clip": True, "runs": 4000, "rng": 0}
    found = gen.estimate_sampled(average, sample, n=5, parameters=lambda f: f([0]), **settings)
    exact = gen.gaussian_mean(5)
    assert close(found.gap, exact.true_gap)
    assert found.gap.value < found.bounds["loss-difference"].value < 16 * 0.3
    neighbours = found.neighbours
    assert neighbours.resolved
    assert neighbours.information.value == approx(exact.information, abs=0.015)
    assert neighbours.conditional_information.value == approx(
        exact.conditional_information, abs=0.012
    )
    assert neighbours.imi.value == approx(16 * np.sqrt(neighbours.information.value / 2))


def test_a_range_too_wide_for_the_rounding_still_bounds_the_gap():
    found = gen.estimate(
        LinearRegression(),
        X[:, 1:],
        X[:, 0],
        n=8,
        runs=30,
        loss="absolute",
        loss_range=(0, 1e4),
        rng=0,
    )
    assert 0 < found.gap.value < found.bounds["loss-difference"].value < 2


@pytest.mark.parametrize(("rows", "n"), [(41, None), (41, 3), (1200, None)])
def test_runs_draw_distinct_rows_uniformly(rows, n):
    seen = []

    def spy(X, y):
        seen.append(X[:, 0].tolist())
        assert (X[:, 0] == y).all()
        return lambda points: np.where(np.isin(points[:, 0], X), points[:, 0], -1)

    found = gen.estimate(spy, np.arange(rows)[:, None], np.arange(rows), n=n, runs=300, rng=0)
    assert found.n == (n or rows // 2)
    assert (found.train_loss.value, found.test_loss.value) == (0, 1)
    assert {len(set(each)) for each in seen} == {found.n}
    assert stats.chisquare(np.bincount(np.ravel(seen), minlength=rows)).pvalue > 1e-3


def test_groups_stay_on_one_side():
    points, labels = coins(60, np.random.default_rng(0))
    rows = np.random.default_rng(1).permutation(np.repeat(np.arange(60), np.arange(60) % 3 + 4))
    apart = range(len(rows))
    leaky = gen.estimate(nearest, points[rows], labels[rows], groups=apart, runs=40, rng=0)
    found = gen.estimate(nearest, points[rows], labels[rows], groups=rows, runs=40, rng=0)
    assert leaky.gap.value < 0.1
    assert (found.n, found.train_loss.value, found.gap.value) == (30, 0, approx(0.5, abs=0.1))
    names = pd.DataFrame({"site": [f"s{row % 7}" for row in rows], "patient": rows // 7})
    names.loc[::2, "site"] += " "
    assert gen.estimate(nearest, points[rows], labels[rows], groups=names, runs=40, rng=0) == found


@pytest.mark.parametrize(
    "learner",
    [
        ExtraTreeClassifier(),
        make_pipeline(StandardScaler(), BaggingClassifier(ExtraTreeClassifier(), 2)),
        make_pipeline(FunctionTransformer(lambda X: X), ExtraTreeClassifier()),
        GridSearchCV(Pipeline([("m", RidgeClassifier())]), {"m": [ExtraTreeClassifier()]}, cv=2),
        GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 5]}, cv=KFold(2, shuffle=True)),
        make_pipeline(SelectKBest(random_scores, k=1), RidgeClassifier()),
        lambda X, y, rng: nearest(X + rng.random(X.shape), y),
    ],
)
def test_one_seed_gives_one_answer(learner):
    first, other = (gen.estimate(learner, X, Y, runs=6, rng=seed) for seed in (0, 1))
    with ThreadPoolExecutor(2) as threads:
        assert gen.estimate(learner, X, Y, runs=6, rng=0, executor=threads) == first != other
    assert not hasattr(learner, "classes_")


def test_workers_get_the_callers_configuration():
    by_name = make_column_transformer(("passthrough", ["x0"]))
    learner = make_pipeline(StandardScaler(), by_name, RidgeClassifier())
    with sklearn.config_context(transform_output="pandas"), ThreadPoolExecutor(1) as pool:
        here, there = (gen.estimate(learner, X, Y, runs=3, rng=0, executor=e) for e in (None, pool))
    assert here == there


def test_an_executor_that_is_shut_down_ends_the_call():
    pool, submitted = ThreadPoolExecutor(1), threading.Event()

    def closing(X, y):
        submitted.wait()
        pool.shutdown(wait=False, cancel_futures=True)
        return nearest(X, y)

    with pytest.raises(RuntimeError, match="shut down"):
        gen.estimate(closing, X, Y, runs=2, executor=pool, progress=lambda *_: submitted.set())


def test_without_a_range_it_gives_the_gap_alone():
    data, settings = (X[:, 1:], X[:, 0]), {"loss": "squared", "runs": 20, "rng": 0}
    alone = gen.estimate(LinearRegression(), *data, **settings)
    bounded = gen.estimate(LinearRegression(), *data, loss_range=(0, 100), **settings)
    assert (alone.gap, alone.test_loss) == (bounded.gap, bounded.test_loss)
    assert (len(alone.bounds), alone.information, alone.neighbours) == (0, None, None)
    assert "bound" not in repr(alone)
    with pytest.raises(KeyError, match="loss_range"):
        alone.bounds["loss-difference"]


def test_pandas_rows_are_matched_by_label():
    frame = pd.DataFrame(X, [f"row {row}" for row in range(80)])
    y, groups = pd.Series(Y, frame.index), pd.Series(np.arange(80) // 2, frame.index)

    def run(y, groups):
        return gen.estimate(RidgeClassifier(), frame, y, groups=groups, runs=3, rng=0)

    assert run(y.sort_values(), groups[::-1]) == run(Y, groups.to_numpy())


def test_processes_progress_and_pickling():
    heard = []
    here = gen.estimate(
        RidgeClassifier(), X, Y, runs=24, rng=0, progress=lambda *r: heard.append(r)
    )
    assert heard == [(run + 1, 24) for run in range(24)]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        there = gen.estimate(RidgeClassifier(), X, Y, runs=24, rng=0, executor=pool)
    assert there == here
    assert pickle.loads(pickle.dumps(there)).neighbours == here.neighbours is not None
    assert "this data set only" in repr(here)


def test_every_way_of_holding_the_same_data_gives_one_answer():
    def run(X, y):
        found = gen.estimate(DecisionTreeClassifier(max_depth=2), X, y, runs=4, rng=0)
        return found.gap, found.bounds

    expected, words = run(X, Y), np.array(["NA", "yes"])[Y]
    frame = pd.DataFrame(X, columns=["a", "b", "größe"], index=np.arange(80) // 2 + 500)
    polars = pl.DataFrame(X, schema=["a", "b", "c"])
    for held in (
        X.tolist(),
        np.asfortranarray(X),
        sparse.coo_array(X),
        frame,
        frame.convert_dtypes(),
        polars,
        pa.table(dict(zip("abc", X.T, strict=True))),
    ):
        assert run(held, Y) == expected
    for held in [
        Y.tolist(),
        Y[:, None],
        Y == 1,
        Y.astype(float),
        Y.astype(object),
        words,
        words.tolist(),
        pd.Series(Y, frame.index, dtype="Int64"),
        pd.Series(Y == 1, frame.index, dtype="boolean"),
        pd.Series(words, frame.index, dtype="category"),
        pd.DataFrame({"y": words}, frame.index),
        pa.array(words).dictionary_encode(),
        pl.Series(words),
        pl.DataFrame({"y": Y}),
    ]:
        assert run(frame, held) == expected


def test_text_and_named_columns_reach_the_learner_as_they_are():
    words = np.array(["007 red", "1e3 blue"])[Y].tolist()
    found = gen.estimate(make_pipeline(CountVectorizer(), MultinomialNB()), words, Y, runs=3, rng=0)
    assert found.test_loss.value == 0
    encoder = make_column_transformer((OneHotEncoder(), ["word"]))
    for frame in (pd.DataFrame, pl.DataFrame):
        table = frame(
            {"word": words, "gaps": np.where(Y, X[:, 0], np.nan), "note": ["a", None] * 40}
        )
        found = gen.estimate(make_pipeline(encoder, LogisticRegression()), table, Y, runs=20, rng=0)
        assert found.test_loss.value == 0
        assert np.isfinite(found.neighbours.imi.value)


def test_a_learner_that_overwrites_its_input_harms_nothing():
    def careless(X, y):
        predictor = nearest(X.copy(), y.copy())
        X[:], y[:] = 0, 0
        return lambda points: (predictor(points), points.fill(0))[0]

    data = X.copy()
    assert gen.estimate(careless, data, Y, runs=5, rng=0) == gen.estimate(
        nearest, X, Y, runs=5, rng=0
    )
    gen.estimate(make_pipeline(StandardScaler(copy=False), RidgeClassifier()), data, Y, runs=2)
    assert (data == X).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": X[:, 0]}, "continuous value"),
        ({"learner": average}, "a prediction has the continuous value"),
        ({"learner": lambda X, y: lambda p: ["a"] * len(p)}, "must predict the labels"),
        ({"learner": lambda X, y: lambda p: np.ones((len(p), 2))}, "predicted shape"),
        ({"learner": lambda X, y: None}, "must return a function"),
        ({"learner": LogisticRegression}, "give an instance"),
        ({"learner": DecisionTreeRegressor()}, "learner is a regressor"),
        ({"loss": "squared", "clip": True}, "loss_range"),
        ({"loss": lambda y, p: y + np.inf}, "too large to average"),
        ({"groups": "rows"}, "copies"),
        ({"groups": [None, *range(79)]}, "groups is missing"),
        ({"X": pd.DataFrame(X), "y": pd.Series(Y)[::-1]}, "by label or by position"),
        ({"X": pd.DataFrame(X)[1:], "y": pd.Series(Y, range(2, 82))[1:]}, "is no row of X"),
        ({"loss": "squared", "loss_range": (0, 0.5)}, "outside loss_range"),
        ({"loss": lambda y, p: np.mean(y != p), "loss_range": (0, 1)}, "not their mean"),
        ({"y": pd.Series([None, *Y[1:]], dtype="Int64")}, "row 0"),
        ({"y": Y[1:]}, "y has 79 rows"),
        ({"n": 41}, "at most half"),
        ({"groups": np.arange(80) // 8, "n": 20}, "there are 10 groups"),
        ({"runs": 1}, "at least 2"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gen.estimate(**{"learner": nearest, "X": X, "y": Y} | change)


def test_a_regressor_may_be_given_the_zero_one_loss_by_name():
    found = gen.estimate(DecisionTreeRegressor(), X, Y, loss="zero-one", runs=2, rng=0)
    assert found.train_loss.value == 0


def test_unresolved_neighbour_estimates_print_no_bounds():
    found = gen.estimate(RidgeClassifier(), X, Y, runs=20, rng=0).neighbours
    assert "resolved=False" in repr(found)
    assert "imi=" not in repr(found)


def test_the_logistic_regression_study():
    study = runpy.run_path(str(ROOT / "examples/papers/logistic_regression.py"))["study"]
    found, neighbours = study(25, runs=3000)
    assert close(found.gap, 0.02495)
    assert close(found.bounds["loss-difference"], 0.0482)
    assert close(neighbours.information, 0.051)


def test_the_example_finds_that_deeper_trees_overfit_more(capsys):
    runpy.run_path(str(ROOT / "examples/generalization_gap.py"))
    gaps = [float(line.split()[3]) for line in capsys.readouterr().out.splitlines()]
    assert 0 < gaps[0] < gaps[1] < gaps[2]


def test_ctrl_c_stops_each_long_call():
    code = """
        import os, signal, threading, numpy as np
        from concurrent.futures import ThreadPoolExecutor
        from itlearn import generalization as gen
        signal.signal(signal.SIGINT, signal.default_int_handler)
        data = np.zeros((10, 1)), np.zeros(10)
        blind = lambda X, y: lambda points: points[:, 0]
        for call in (
            lambda: gen.estimate(blind, *data, runs=10**7),
            lambda: gen.estimate(blind, *data, runs=10**7, executor=ThreadPoolExecutor(1)),
            lambda: gen.estimate_sgld(
                lambda w, z: z, lambda size, rng: rng.random(size), 0,
                n=5, step_size=1, noise=1, steps=10**6, loss_range=(0, 1),
            ),
        ):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                call()
            except KeyboardInterrupt:
                print("stopped", end=" ")
    """
    assert run_python(code) == "stopped stopped stopped"


@pytest.mark.parametrize("n", [20, 75])
@pytest.mark.parametrize("hold", [np.asarray, pd.DataFrame])
def test_a_precomputed_kernel_gives_what_its_features_give(n, hold):
    from sklearn.datasets import load_iris
    from sklearn.svm import SVC

    X, y = load_iris(return_X_y=True)
    settings = {"n": n, "runs": 6, "rng": 0}
    found = gen.estimate(SVC(kernel="precomputed"), hold(X @ X.T), y, **settings)
    assert found.gap == gen.estimate(SVC(kernel="linear"), X, y, **settings).gap
    with pytest.raises(ValueError, match="square matrix with a row"):
        gen.estimate(SVC(kernel="precomputed"), X, y, **settings)


def test_a_learner_with_a_mixin_but_no_base_estimator_is_an_ordinary_learner():
    class Majority:
        def fit(self, X, y):
            self.label = np.bincount(y).argmax()
            return self

        def predict(self, X):
            return np.full(len(X), self.label)

    class Mixed(ClassifierMixin, Majority):
        pass

    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 2)), rng.integers(2, size=60)
    plain, mixed = (gen.estimate(kind(), X, y, n=15, runs=6, rng=0) for kind in (Majority, Mixed))
    assert mixed.gap == plain.gap

"""The dual problem, against its primal, reference values and plain enumeration."""

import itertools
import math
import pickle
import sys

import cvxpy as cp
import itlearn
import numpy as np
import pandas as pd
import pytest
from itlearn import bandits, info
from scipy import optimize, stats
from support import run_python

C = 2.7867688595
HALVES = 0.5 ** np.arange(1, 9)


@pytest.mark.parametrize(
    ("variances", "m", "optimum", "without_least"),
    [
        ([1] * 5, 2, 13.91966416, 10.43974812),
        ([1, 2, 3, 4, 5], 2, 41.04834347, 36.40761895),
        ([1, 1, 1, 4, 4, 4, 16], 3, 84.10327890, 79.15716141),
        (HALVES, 3, 2.755938420, 2.714537800),
    ],
)
def test_reference_values(variances, m, optimum, without_least):
    found = bandits.dual_optimum(variances, m, delta=0.05, tol=1e-10)
    assert (found.low, found.high) == pytest.approx((optimum, optimum), rel=1e-9)
    bound = bandits.worst_case_lower_bound(variances, m, epsilon=0.1, delta=0.05)
    assert bound.dual_bracket == pytest.approx((47.5 * without_least,) * 2, rel=2e-8)
    assert pickle.loads(pickle.dumps(bound)) == bound


def primal(variances, m, epsilon, delta):
    """Problem (3.20) as printed."""
    arms, worst = range(len(variances)), cp.Variable()
    theta = (1 - delta) * variances / (2 * epsilon**2)
    risk = delta * math.exp(stats.entropy([delta, 1 - delta]) / (1 - delta))
    constraints = []
    for cut in arms:
        others = [arm for arm in arms if arm != cut]
        pulls = {
            F: cp.Variable(len(arms), nonneg=True) for F in itertools.combinations(others, m - 1)
        }
        constraints += [
            cp.sum(t[[j for j in others if j not in F]]) <= worst for F, t in pulls.items()
        ]
        for M in itertools.combinations(others, m):
            terms = [-pulls[tuple(j for j in M if j != i)][i] / theta[i] for i in M]
            constraints.append(cp.log_sum_exp(cp.hstack(terms)) <= math.log(risk))
    return cp.Problem(cp.Minimize(worst), constraints).solve(cp.CLARABEL)


@pytest.mark.parametrize(("n", "m", "delta"), [(3, 1, 0.1), (6, 2, 0.24), (7, 3, 0.01)])
def test_the_bracket_holds_the_primal(n, m, delta):
    variances = 10 ** np.random.default_rng(n).uniform(-1, 1, n)
    bound = bandits.worst_case_lower_bound(variances, m, epsilon=1, delta=delta)
    assert bound.dual_bracket == pytest.approx((primal(variances, m, 1, delta),) * 2, rel=1e-6)


def test_count_vectors():
    variances = np.repeat([1, 10, 100], [10**6, 1000, 10])
    found = bandits.dual_optimum(variances, 100, delta=0.05, tol=1e-9)
    assert found.route == "count vectors"
    assert (found.low, found.high) == pytest.approx((7472385.12,) * 2, rel=2e-9)
    repeated = np.repeat([0.0, 1, 3, 7], [1, 5, 2, 4])
    apart = bandits.dual_optimum(repeated + 1e-12 * np.arange(12), 5, delta=0.1)
    assert apart.route == "enumeration"
    assert bandits.dual_optimum(repeated, 5, delta=0.1).low == pytest.approx(apart.low, rel=1e-7)


def test_every_route_brackets_the_enumerated_optimum():
    rng = np.random.default_rng(0)
    for _ in range(60):
        n = rng.integers(2, 13)
        m, delta = rng.integers(1, n + 1), rng.choice([1e-9, 0.05, 0.249])
        variances = 10 ** (rng.choice([0.1, 1, 3, 12]) * rng.uniform(-1, 1, n))
        variances *= rng.random(n) > 0.1
        exact = bandits.dual_optimum(variances, m, delta=delta, tol=1e-6)
        quick = bandits.dual_optimum(variances, m, delta=delta, tol=1e9)
        assert exact.low <= exact.high <= exact.low * (1 + 1.1e-6)
        assert quick.low <= exact.high
        assert exact.low <= quick.high


@pytest.mark.parametrize(
    ("variances", "m", "ratio", "route"),
    [
        (10 ** np.random.default_rng(0).uniform(-1, 1, 10**6), 10, 1.00003, "bracket"),
        (10 ** np.random.default_rng(0).uniform(-1, 1, 10**5), 5000, 1.15, "bracket"),
        (1 / np.arange(1, 1001) ** 2, 100, 1.14, "head and tail"),
        (0.5 ** np.arange(1, 1001), 100, 1.0012, "head and tail"),
    ],
    ids=["log-uniform", "large m", "squares", "halves"],
)
def test_large_problems_get_a_narrow_bracket(variances, m, ratio, route):
    found = bandits.dual_optimum(variances, m, delta=0.05)
    assert found.route == route
    assert found.low <= found.high <= ratio * found.low


def test_nearly_equal_variances_bracket_the_closed_form():
    n, m = 60_000, 20_000
    found = bandits.dual_optimum(1 + 1e-12 * np.random.default_rng(0).random(n), m, delta=0.05)
    exact = (n - m + 1) * (C + math.log(m))
    assert exact * 0.999 < found.low < exact * (1 + 1e-9) < found.high * (1 + 2e-9)


def test_one_answer_on_any_number_of_threads():
    expected = bandits.dual_optimum(np.arange(1, 19), 7, delta=0.05, tol=1e-4)
    for level in set(itlearn.build_info()["simd_available"]) - {"scalar"}:
        itlearn.set_simd_level(level)
        itlearn.set_num_threads(3)
        assert bandits.dual_optimum(np.arange(1, 19), 7, delta=0.05, tol=1e-4) == expected


def test_the_lifting_bound():
    equal = bandits.worst_case_lower_bound([3] * 1000, 10, epsilon=0.1, delta=0.05)
    assert equal.value == pytest.approx(600 * 991 * info.kl_bernoulli(1 / 991, 0.95), rel=1e-9)
    assert equal.value > 2 * equal.dual_bracket[1]
    variances = np.array([0.1, 1, 2, 3, 9])
    least = optimize.minimize(
        lambda scores: (
            variances[1:] @ info.kl_bernoulli(np.exp(scores) / np.exp(scores).sum(), 0.9)
        ),
        np.zeros(4),
    )
    unequal = bandits.worst_case_lower_bound(variances, 2, epsilon=1, delta=0.1)
    assert unequal.lifting_bound == pytest.approx(2 * least.fun, rel=1e-5)
    assert unequal.value == max(unequal.lifting_bound, unequal.dual_bracket[0])
    assert bandits.worst_case_lower_bound([0, 0, 0], 1, epsilon=1, delta=0.1).value == 0


def plain_value(variances, m, assignment):
    total = 0
    for M in itertools.combinations(range(len(variances)), m):
        parts = [assignment.get(tuple(j for j in M if j != i), 0) * variances[i] for i in M]
        total += sum(parts) * (C + stats.entropy(parts)) if sum(parts) else 0
    return total


@pytest.mark.parametrize("m", [1, 2, 4])
def test_the_value_of_an_assignment(m):
    rng = np.random.default_rng(m)
    variances = np.r_[0, rng.random(8)]
    sets = list(itertools.combinations(range(7), m - 1))[::2]
    assignment = dict(zip(sets, rng.dirichlet(np.ones(len(sets))), strict=True))
    value = bandits.dual_value(variances, m, assignment, delta=0.05)
    assert value == pytest.approx(plain_value(variances, m, assignment), rel=1e-10)
    assert value <= bandits.dual_optimum(variances, m, delta=0.05).high
    as_sets = {frozenset(key): weight for key, weight in assignment.items()}
    assert bandits.dual_value(variances, m, as_sets, delta=0.05) == value


def test_lemmas_11_and_12():
    variances, m = np.r_[np.linspace(1, 1.9, 8), 5, 9, 40, 41], 3
    complexity = bandits.worst_case_complexity(variances, m, epsilon=1, delta=0.05)

    def entropy_part(assignment):
        outside = sum(w * np.delete(variances, key).sum() for key, w in assignment.items())
        return bandits.dual_value(variances, m, assignment, delta=0.05) - C * outside

    product = bandits.product_assignment(variances, m)
    assert len(product) == 28
    assert product[0, 7] / product[0, 1] == pytest.approx(variances[7] / variances[1])
    assert entropy_part(product) >= complexity.terms[1] / 3
    uniform = bandits.uniform_assignment(variances, m)
    assert set(uniform) == set(itertools.combinations(range(6, 12), 2))
    assert list(uniform.values()) == pytest.approx([1 / 15] * 15)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ({(0, 1): 0.5}, "sum of assignment.* is 0.5"),
        ({}, "sum of assignment.* is 0"),
        ({(0, 1): 2, (0, 2): -1}, r"key \(0, 2\) has a weight that is negative"),
        ({(0,): 1}, "not a set of m - 1 = 2"),
        ({(0, 9): 1}, "outside 0 to 4"),
        ({(1, 1): 1}, "repeats an arm"),
        ({(0, 1): 0.5, (1, 0): 0.5}, "another order"),
        ({(0, 0.5): 1}, "whole number"),
        ([1.0], "give a dict"),
    ],
)
def test_bad_assignments(assignment, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bandits.dual_value([1] * 5, 3, assignment, delta=0.05)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"m": 3}, "below half"),
        ({"delta": 0.25}, "below 0.25"),
        ({"epsilon": 0}, "no finite bound"),
        ({"variances": [1, -1, 1]}, r"variances\[1\]"),
        ({"tol": np.nan}, "tol is NaN"),
    ],
)
def test_refusals(change, message):
    arguments = {"variances": [1] * 6, "m": 1, "epsilon": 1, "delta": 0.1} | change
    with pytest.raises(ValueError, match=message):
        bandits.worst_case_lower_bound(**arguments)


def test_assignments_too_large_to_list_are_refused():
    with pytest.raises(ValueError, match="too many to list"):
        bandits.product_assignment(np.ones(10**5), 1000)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_stops_every_long_call():
    code = """
        import os, signal, threading, time, numpy as np
        from itlearn import bandits
        signal.signal(signal.SIGINT, signal.default_int_handler)
        many = np.random.default_rng(0).random(10**7)
        arms, pairs = bandits.Gaussian(many), bandits.product_assignment(np.ones(3000), 2)
        calls = [
            lambda: bandits.dual_optimum(0.5 ** np.arange(22), 10, delta=0.05, tol=1e-12),
            lambda: bandits.worst_case_lower_bound(many, 10**6, epsilon=1, delta=0.05),
            lambda: bandits.worst_case_complexity(many, 10, epsilon=1, delta=0.05),
            lambda: bandits.dual_value(np.ones(3000), 2, pairs, delta=0.05),
            lambda: bandits.optimal_allocation(arms, 1000),
            lambda: bandits.SequentialTest().simulate(0.5, runs=9999, max_pulls=2**53),
        ]
        for call in calls:
            threading.Timer(0.03, os.kill, (os.getpid(), signal.SIGINT)).start()
            started = time.process_time()
            try:
                call()
            except KeyboardInterrupt:
                # Processor time, of two threads, so that a busy machine cannot fail the test.
                print(time.process_time() - started < 1, end=" ")
    """
    assert run_python(code, OMP_NUM_THREADS="2").split() == ["True"] * 6


@pytest.mark.parametrize("labels", ["abcdefg", [6, 5, 4, 3, 2, 1, 0]])
def test_assignments_name_arms_as_the_variances_do(labels):
    values = [1, 1.5, 1.7, 1.2, 1.1, 3, 9]
    named = pd.Series(values, list(labels))
    for make in bandits.product_assignment, bandits.uniform_assignment:
        plain, assignment = make(values, 2), make(named, 2)
        assert assignment == {(labels[arm],): weight for (arm,), weight in plain.items()}
        expected = bandits.dual_value(values, 2, plain, delta=0.05)
        for variances in named.sort_values(), named.to_dict():
            found = bandits.dual_value(variances, 2, assignment, delta=0.05)
            assert found == pytest.approx(expected)
    with pytest.raises(ValueError, match="no label"):
        bandits.dual_value(named, 2, {"zz": 1.0}, delta=0.05)

"""Finite problems: no bound is below the true gap, and the tables match a plain enumeration."""

import itertools
import math
import pickle
from collections import defaultdict

import numpy as np
import pytest
from itlearn import generalization as gen
from itlearn.info import SampleCGF, inverse_conjugate
from pytest import approx


def random_problem(seed):
    """Learners that overfit, from nearly blind to deterministic, so bounds are nearly tight."""
    rng = np.random.default_rng(seed)
    n, samples, hypotheses = rng.integers(1, 4), rng.integers(2, 4), rng.integers(2, 5)
    loss = rng.random((hypotheses, samples))
    loss = loss.round() if seed % 3 == 0 else loss
    pmf = rng.dirichlet(np.ones(samples))
    if seed % 7 == 6:
        pmf = np.r_[0, pmf[1:] / pmf[1:].sum()]
    emphasis, sharpness = rng.dirichlet(np.ones(n)), [0.01, 1, 10, 1e5][seed % 4]

    def kernel(data):
        risks = loss[:, data] @ emphasis
        odds = np.exp(-sharpness * (risks - risks.min()))
        return odds / odds.sum()

    return pmf, kernel, loss, int(n)


@pytest.mark.parametrize("seed", range(48))
def test_no_bound_is_below_the_gap_and_the_lemmas_hold(seed):
    pmf, kernel, loss, n = random_problem(seed)
    rng, count = np.random.default_rng(seed), len(loss)
    extras = {
        "reference": rng.dirichlet(np.ones(count), n),
        "chain": [0.7 * np.eye(count) + 0.3 * rng.dirichlet(np.ones(count), count)] * 2,
    }
    problem = gen.finite_problem(pmf, kernel, loss, n=n, **(extras if seed % 5 < 2 else {}))
    bounds, nats = problem.bounds, problem.information
    for name, bound in bounds.items():
        assert problem.true_gap - 1e-12 <= bound < np.inf, name
    assert (nats["icimi"] <= nats["cimi"] + 1e-14).all()
    assert (nats["icimi"] <= nats["imi"] + 1e-14).all()
    assert nats["cimi"].sum() - 1e-14 <= nats["cmi"] <= nats["mi"] + 1e-14
    assert nats["imi"].sum() <= nats["mi"] + 1e-14
    for rising in [
        ("icimi", "icimi-averaged", "icimi-bounded", "cimi-bounded", "cmi-bounded"),
        ("cimi", "cimi-averaged", "cimi-bounded"),
        ("cmi", "cmi-averaged", "cmi-bounded"),
        ("mi", "mi-bounded"),
        ("imi", "imi-bounded", "mi-bounded"),
        ("individual-kl", "individual-kl-shared-samples", "individual-kl-shared-both"),
        ("individual-kl", "individual-kl-shared-indices", "individual-kl-shared-both"),
        ("individual-mi", "individual-mi-joint"),
        ("chaining", "chaining-averaged"),
        ("loss-difference", "icimi-bounded"),
    ]:
        assert np.diff([bounds[name] for name in rising]).min() >= -1e-10, rising


def decoupled(outcomes, f):
    """I(X; Y | U) and Lemma 1's first bound, from (probability, x, y, u)."""
    tables = defaultdict(lambda: defaultdict(float))
    for chance, x, y, u in outcomes:
        tables[u][x, y] += chance
    information = bound = 0
    for u, table in tables.items():
        total, xs, ys = sum(table.values()), defaultdict(float), defaultdict(float)
        for (x, y), chance in table.items():
            xs[x] += chance / total
            ys[y] += chance / total
        nats = sum(p / total * math.log(p / total / xs[x] / ys[y]) for (x, y), p in table.items())
        values, weights = zip(*[(f(x, y, u), xs[x] * ys[y]) for x in xs for y in ys], strict=True)
        information += total * nats
        bound += total * inverse_conjugate(SampleCGF(values, weights=weights), max(nats, 0))
    return information, bound


def test_against_a_plain_enumeration_of_supersamples():
    rng = np.random.default_rng(0)
    pmf, kernel, loss = rng.dirichlet([2] * 3), rng.dirichlet([1] * 3, (3, 3)), rng.random((3, 3))
    problem = pickle.loads(pickle.dumps(gen.finite_problem(pmf, kernel, 5 * loss - 2)))
    cases = []
    for table in itertools.product(itertools.product(range(3), repeat=2), repeat=2):
        for picks, w in itertools.product(itertools.product((0, 1), repeat=2), range(3)):
            data = table[0][picks[0]], table[1][picks[1]]
            cases.append((pmf[np.ravel(table)].prod() / 4 * kernel[data][w], w, data, picks, table))

    def lead(w, pick, pair):
        return loss[w, pair[1 - pick]] - loss[w, pair[pick]]

    def mean_lead(w, picks, table):
        return (lead(w, picks[0], table[0]) + lead(w, picks[1], table[1])) / 2

    assert problem.true_gap == approx(5 * sum(p * mean_lead(w, r, t) for p, w, _, r, t in cases))
    expected = {
        "mi": [
            decoupled(
                [(p, w, z, 0) for p, w, z, _, _ in cases],
                lambda w, z, _: loss[w] @ pmf - loss[w, z].mean(),
            )
        ],
        "cmi": [decoupled([(p, w, r, t) for p, w, _, r, t in cases], mean_lead)],
        "imi": [
            decoupled([(p, w, z[i], 0) for p, w, z, _, _ in cases], lambda w, z, _: -loss[w, z])
            for i in (0, 1)
        ],
        "icimi": [decoupled([(p, w, r[i], t[i]) for p, w, _, r, t in cases], lead) for i in (0, 1)],
        "cimi": [
            decoupled(
                [(p, w, r[i], (t[i], t)) for p, w, _, r, t in cases],
                lambda w, r, u: lead(w, r, u[0]),
            )
            for i in (0, 1)
        ],
    }
    for name, pairs in expected.items():
        information, bounds = np.transpose(pairs)
        assert np.atleast_1d(problem.information[name]) == approx(information), name
        assert problem.bounds[name] == approx(5 * bounds.mean(), rel=1e-6), name


def test_a_memoriser_makes_the_bounds_tight_and_a_blind_learner_makes_them_zero():
    memoriser = gen.finite_problem([0.5, 0.5], np.eye(2), 1 - np.eye(2))
    assert memoriser.true_gap == approx(0.5)
    for name in ("mi", "imi", "cmi", "cimi", "icimi", "individual-kl"):
        assert memoriser.bounds[name] == approx(0.5), name
    difference = inverse_conjugate(SampleCGF([-1, 0, 0, 1]), np.log(2) / 2)
    assert memoriser.bounds["loss-difference"] == approx(difference)
    blind = gen.finite_problem([0.3, 0.7], lambda _: [0.1, 0.9], 1 - np.eye(2), n=3)
    assert max(blind.bounds.values()) < 1e-12
    narrow = gen.finite_problem([0.5, 0.5], np.eye(2), 1 - np.eye(2), reference=[1, 0])
    assert narrow.bounds["individual-kl"] == np.inf


def test_a_large_problem_is_refused_before_the_kernel_is_called():
    with pytest.raises(ValueError, match="outcomes to enumerate"):
        gen.finite_problem([0.5, 0.5], lambda _: 1 / 0, np.eye(2), n=10**9)
    with pytest.raises(ValueError, match=r"sum of kernel\[1\] is 0.9"):
        gen.finite_problem([0.5, 0.5], [[1, 0], [0.4, 0.5]], np.eye(2))


def test_rounding_does_not_choose_which_of_two_equal_bounds_is_shown():
    problem = gen.FiniteProblem(0.1, {"loose": 0.3, "first": 0.25 + 1e-16, "second": 0.25}, {})
    assert "the least first=0.25" in repr(problem)

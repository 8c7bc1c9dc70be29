"""The gradient methods: the printed rules, their theorems and the adaptive defaults."""

import itlearn
import numpy as np
import pytest
from itlearn import mdp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax

from . import models

LIMITED = mdp.Constrained(maximize=0, at_least={1: 3})
PRINTED = {"step_size": 1, "dual_step_size": 1}
GAME = mdp.Saddle(lambda v, w: v @ w, lambda v, w: (w, v))
LOGS = mdp.Concave(lambda v: np.log(v).sum(), np.reciprocal)
IMD = [[3.227400569, 3.362032151], [4.029995733, 4.181001016], [4.054740832, 4.252112507]]
OMDA = [[3.365700981, 3.523511782], [4.129030766, 4.133290656], [4.145291947, 4.145146584]]


@pytest.mark.parametrize(
    ("criterion", "method", "expected"),
    [
        (mdp.ProportionalFair(), mdp.ARNPG(100, step_size=1), IMD),
        (LOGS, mdp.ARNPG(100, alpha=0.2), IMD),
        (mdp.MaxMin(), mdp.ARNPG(100, **PRINTED), OMDA),
        (GAME, mdp.ARNPG(100, **PRINTED), OMDA),
        (
            LIMITED,
            mdp.ARNPG(100, **PRINTED),
            [[3.859286752, 3.353695187], [4.476683005, 3.004453227], [4.491274668, 2.999989039]],
        ),
        (
            LIMITED,
            mdp.ARNPG(100, step_size=0.5, dual_step_size=1, inner_steps=3, alpha=0.2),
            [[3.775893556, 3.292149421], [4.472300090, 3.005033211], [4.491174879, 2.999987402]],
        ),
        (
            LIMITED,
            mdp.NPGPD(100, **PRINTED),
            [[3.888495770, 2.698797938], [4.444554825, 3.334830702], [4.489705026, 3.028864875]],
        ),
        (
            LIMITED,
            mdp.CRPO(100, step_size=0.4, tolerance=0.01),
            [[2.524181580, 3.386493284], [4.395353891, 2.991666964], [4.486282105, 3.065434169]],
        ),
    ],
)
def test_printed_rules_match_independent_figures(criterion, method, expected):
    solution = mdp.solve(models.reference(), criterion, method=method)
    history = solution.history
    assert history.returns.shape == (101, 2)
    assert_allclose(history.returns[[1, 10, 100]], expected, rtol=0, atol=1e-9)
    assert_allclose(history.mixture_returns[-1], history.returns[1:].mean(axis=0))
    best = history.returns[history.objective.argmax()]
    assert_allclose(solution.returns, best if expected is IMD else history.mixture_returns[-1])
    optimum = mdp.solve(models.reference(), criterion, tol=1e-9).objective
    assert (
        optimum - solution.objective <= solution.gap <= max(optimum - solution.objective, 0) + 0.02
    )


@pytest.mark.parametrize(
    ("family", "states"),
    [("dense", 7), ("grid", 49), ("dense", 130), ("grid", 144), ("garnet", 200)],
)
def test_epd_equals_a_plain_loop_of_the_public_parts(family, states):
    model = models.random_model(getattr(models, family), states, 0.95, objectives=2)
    allowed = np.arange(model.allowed.size).reshape(states, -1) % 5 > 0
    model, criterion = (
        models.rebuilt(model, allowed=allowed),
        mdp.Constrained(maximize=0, at_least={1: 11}),
    )
    method = mdp.ARNPG(8, step_size=0.05, dual_step_size=0.1)
    rule, logits, expected = mdp.WeightRule(criterion, method, 2), np.where(allowed, 0, -np.inf), []
    for _ in range(9):
        values = models.true_values(model, np.exp(log_softmax(logits, axis=1)))
        expected.append(values.mean(axis=1))
        weights = rule.step(expected[-1])
        logits += np.tensordot(weights, model.rewards, 1) + 0.95 * models.cube(model) @ (
            weights @ values
        )
    assert_allclose(mdp.solve(model, criterion, method=method).history.returns, expected, rtol=1e-9)


def test_npg_step_is_the_pseudo_inverse_step():
    model, rng = models.random_model(models.dense, 4, 0.7, objectives=2), np.random.default_rng(0)
    logits, anchor = log_softmax(rng.normal(size=(2, 4, 3)), axis=2)

    def regularised(logits):
        logits = log_softmax(logits, axis=1)
        reward = model.rewards[0] - 2 * model.rewards[1] - 0.4 * (logits - anchor)
        return models.true_values(models.rebuilt(model, reward), np.exp(logits)).mean()

    nudges = 1e-5 * np.eye(12).reshape(12, 4, 3)
    gradient = [(regularised(logits + x) - regularised(logits - x)) / 2e-5 for x in nudges]
    scores = np.eye(12) - (np.eye(4)[:, :, None] * np.exp(logits)).reshape(4, 12).repeat(3, axis=0)
    fisher = scores.T * mdp.evaluate(model, np.exp(logits)).occupancy.ravel() @ scores
    moved = logits + 0.5 * (np.linalg.pinv(fisher, 1e-10) @ gradient).reshape(4, 3)
    found = mdp.npg_step(
        model, np.exp(logits), [1, -2], anchor=np.exp(anchor), alpha=0.4, step_size=0.5
    )
    assert_allclose(found, np.exp(log_softmax(moved, axis=1)), atol=1e-7)


@pytest.mark.parametrize("states", [10, 150])
def test_npg_steps_reach_the_soft_optimum_from_a_deterministic_start(states):
    model, values = models.random_model(models.garnet, states, 0.8), np.zeros(states)
    for _ in range(200):
        q = (model.rewards + 0.8 * models.cube(model) @ values) / 0.2
        values = 0.2 * np.log(np.exp(q).mean(axis=1))
    settings = {"anchor": np.full((states, 3), 1 / 3), "alpha": 0.2, "step_size": 1, "steps": 10}
    assert_allclose(
        mdp.npg_step(model, np.zeros(states), **settings), np.exp(log_softmax(q, axis=1)), atol=1e-9
    )
    with pytest.raises(ValueError, match=r"alpha is 0.3; .* at most 0.2"):
        mdp.npg_step(model, np.zeros(states), **settings | {"alpha": 0.3})
    with pytest.raises(ValueError, match=r"anchor\[0, 0\] is 0"):
        mdp.npg_step(model, np.zeros(states), **settings | {"anchor": np.ones(states)})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("theorem", [13, 14, 15])
def test_the_theorems_bounds_hold_where_they_say_something(theorem, seed):
    model = models.random_model(models.dense, 5, 0.4, objectives=2, seed=seed)
    level = mdp.solve(model, mdp.Weighted([1, 3])).returns[1] - 0.02
    limited = mdp.Constrained(maximize=0, at_least={1: level})
    criterion = {13: mdp.ProportionalFair(offset=1), 14: limited, 15: mdp.MaxMin()}[theorem]
    promise, optimum = mdp.guarantee(model, criterion, 3000), mdp.solve(model, criterion).objective
    solution = mdp.solve(model, criterion, method=promise.method)
    assert promise.theorem == theorem
    assert (
        optimum - solution.objective <= promise.gap < abs(optimum - solution.history.objective[0])
    )
    assert solution.violation <= promise.violation < 0.05
    assert solution.history.iterations[-1] >= 15 * 3000


def test_theorem_14_at_the_thesis_instance():
    method = mdp.guarantee(models.reference(), LIMITED, 300).method
    assert (method.alpha, method.step_size) == pytest.approx((500, 0.2 / 500))
    history = mdp.solve(models.reference(), LIMITED, method=method).history
    assert history.iterations[1] == np.ceil(5 * np.log(5 * 6 * 300 / (4 * np.log(10))) + 1)
    with pytest.raises(ValueError, match=r"within \[0, 1\]"):
        mdp.guarantee(
            models.rebuilt(models.reference(), 2 * models.reference().rewards), LIMITED, 9
        )


def test_epd_beats_the_baselines_at_the_thesis_settings():
    methods = (
        mdp.ARNPG(5000, **PRINTED),
        mdp.NPGPD(5000, **PRINTED),
        mdp.CRPO(5000, step_size=0.4, tolerance=0.01),
    )
    histories = [
        mdp.solve(models.reference(), LIMITED, method=method).history for method in methods
    ]
    errors = [
        np.maximum(abs(4.491560862 - h.mixture_objective), h.mixture_violation) for h in histories
    ]
    assert errors[0][-1] < min(errors[1][-1], errors[2][-1])
    assert np.log10(errors[0][5000] / errors[0][500]) == pytest.approx(-1, abs=0.1)


@pytest.mark.parametrize("discount", [0.5, 0.95, 0.999])
@pytest.mark.parametrize("family", [models.dense, models.garnet, models.grid])
def test_adaptive_steps_need_no_tuning(family, discount):
    plain, scales = models.random_model(family, 25, discount, objectives=2), np.array([1e6, 1e-3])
    model = models.rebuilt(plain, plain.rewards * scales[:, None, None])
    level = 0.97 * mdp.solve(model, mdp.Weighted([0, 1])).returns[1]
    for criterion in (
        mdp.Constrained(maximize=0, at_least={1: level}),
        mdp.MaxMin(scales),
        mdp.ProportionalFair(),
    ):
        solution, best = (mdp.solve(model, criterion, method=m) for m in (mdp.ARNPG(1000), None))
        size = 2 if isinstance(criterion, mdp.ProportionalFair) else best.objective
        assert best.objective - solution.objective <= solution.gap <= 1e-3 * size
        assert solution.violation <= 1e-6 * level


@pytest.mark.parametrize(
    "method", [mdp.ARNPG(60), mdp.NPGPD(60), mdp.CRPO(60), mdp.ARNPG(60, rollouts=50)]
)
def test_default_steps_are_free_of_scale_and_shift(method):
    model, scales = models.reference(), np.array([1e3, 1e-3])
    moved = models.rebuilt(model, (model.rewards + 7) * scales[:, None, None])
    plain = mdp.solve(model, LIMITED, method=method, rng=0)
    other = mdp.solve(moved, mdp.Constrained(maximize=0, at_least={1: 38e-3}), method=method, rng=0)
    assert_allclose(other.history.returns / scales - 35, plain.history.returns, atol=1e-6)
    assert abs(plain.objective - 4.491560862) < 0.2


@pytest.mark.parametrize("settings", [{"step_size": 1}, {"dual_step_size": 1}, {"inner_steps": 3}])
@pytest.mark.parametrize("criterion", [LIMITED, mdp.MaxMin(), GAME, LOGS])
def test_steps_that_are_partly_given(criterion, settings):
    solution = mdp.solve(models.reference(), criterion, method=mdp.ARNPG(200, **settings))
    assert solution.gap + solution.violation < 5e-3


def test_with_one_objective_the_gap_covers_unvisited_states():
    model = models.random_model(models.deterministic, 30, 0.9, initial=np.eye(30)[0])
    for steps in 2, 100:
        solution = mdp.solve(model, method=mdp.ARNPG(steps))
        assert (models.optimal_values(model) - solution.values).max() == pytest.approx(
            solution.gap, abs=1e-5
        )
        assert solution.converged == (steps == 100)


@pytest.mark.parametrize("step_size", [1e-12, None])
@pytest.mark.parametrize("family", [models.dense, models.garnet])
def test_rollouts_are_unbiased_and_their_noise_is_independent(family, step_size):
    model = models.random_model(family, 9, 0.8, objectives=3, initial=np.arange(9) / 36)
    model = models.rebuilt(model, model.rewards**4, allowed=np.arange(27).reshape(9, 3) % 4 > 0)
    method = mdp.ARNPG(2000, step_size=step_size, rollouts=30)
    history = mdp.solve(model, mdp.Weighted([1, 0, 1]), method=method, rng=0).history
    errors = history.estimates - history.returns
    assert (np.abs(errors.mean(axis=0)) < 4 * errors.std(axis=0) / 2000**0.5).all()
    assert abs(np.corrcoef(errors[1:, 0], errors[:-1, 0])[0, 1]) < 0.1
    assert history.transitions / (2001 * 30 * model.allowed.sum()) == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize("criterion", [LIMITED, mdp.MaxMin(), mdp.ProportionalFair()])
@pytest.mark.parametrize("inner_steps", [1, 2])
def test_sampled_runs_follow_the_exact_ones(criterion, inner_steps):
    settings = {"step_size": 0.2, "dual_step_size": 0.5, "inner_steps": inner_steps}
    runs = [
        mdp.solve(models.reference(), criterion, method=mdp.ARNPG(6, rollouts=n, **settings), rng=0)
        for n in (None, 2000)
    ]
    assert_allclose(runs[1].history.returns, runs[0].history.returns, atol=0.04)


def test_one_seed_gives_the_same_rollouts_on_any_threads():
    def run(threads, seed):
        itlearn.set_num_threads(threads)
        method = mdp.ARNPG(5, rollouts=100, **PRINTED)
        return mdp.solve(models.reference(), LIMITED, method=method, rng=seed).history.estimates

    assert_array_equal(run(1, 0), run(2, 0))
    assert_array_equal(run(1, 0), run(5, 0))
    assert (run(2, 0) != run(2, 1)).all()


def test_a_method_that_cannot_serve_names_one_that_can():
    with pytest.raises(ValueError, match="use ARNPG"):
        mdp.solve(models.reference(), mdp.MaxMin(), method=mdp.CRPO(5))

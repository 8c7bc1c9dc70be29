"""Each special path of the solvers, forced on models that are too small to take it unasked."""

from contextlib import contextmanager

import numpy as np
import pytest
from itlearn import _core, mdp
from numpy.testing import assert_allclose

from . import models, nasty
from .test_horizons import stock

# So that small matrices reach the methods for large ones.
LARGE = ["Small", "Profile", "Dense"]
GENERAL = [*LARGE, "Feedback"]
DISCOUNTED, TOTAL, AVERAGE = {"discount": 0.99}, {"discount": 1}, {"average": True}

# The paths to force, those to switch off, and the horizons that can take the former.
ROUTES = [
    (["SharedRows", "LocalSearch"], [], [DISCOUNTED]),
    (["SharedRows", "Screening"], ["WholeModel"], [DISCOUNTED, TOTAL, AVERAGE]),
    (["SharedRows", "ConsecutiveRows"], [], [DISCOUNTED]),
    (["Prefetching", "Richardson"], ["SharedRows"], [DISCOUNTED]),
    (["WholeModel"], [], [AVERAGE]),
    (["PatchedChain"], [], [DISCOUNTED]),
    (["LongRows"], [], [DISCOUNTED]),
    (["OptimisticSweeps"], ["SharedRows"], [TOTAL]),
    (["OrderedSweeps", "OverRelaxation"], ["SharedRows"], [DISCOUNTED]),
    (["Richardson", "LongRowKrylov"], [], [DISCOUNTED]),
    (["BlockSweeps", "Extrapolation"], ["WholeModel"], [DISCOUNTED, TOTAL]),
    (["ActionElimination"], [], [DISCOUNTED]),
    (["ExactRows"], [], [TOTAL]),
    (["Small"], [], [TOTAL, AVERAGE]),
    (["Proportional"], ["WholeModel"], [DISCOUNTED, TOTAL]),
    (["Profile"], ["Small", "Dense", "Feedback"], [DISCOUNTED, TOTAL, AVERAGE]),
    (["Dense"], ["Small", "Profile"], [DISCOUNTED, TOTAL]),
    (["Feedback"], LARGE, [DISCOUNTED, TOTAL, AVERAGE]),
    (["Krylov"], GENERAL, [DISCOUNTED, TOTAL, AVERAGE]),
    (["Anchored", "Extended"], ["Proportional"], [TOTAL]),
    (["Anchored"], ["WholeModel", "Proportional"], [DISCOUNTED]),
    # With nothing else left, the multifrontal method factorises.
    ([], [*GENERAL, "Krylov"], [DISCOUNTED, TOTAL, AVERAGE]),
    ([], ["ExactRows", "Proportional"], [TOTAL]),
    ([], ["ActionElimination"], [DISCOUNTED]),
]
EACH_ROUTE = pytest.mark.parametrize(
    ("forced", "disabled", "horizon"),
    [(forced, disabled, each) for forced, disabled, horizons in ROUTES for each in horizons],
    ids=lambda part: "+".join(part),
)


@contextmanager
def steering(forced, disabled=(), *, must_take=True):
    _core.steer_solver(forced, list(disabled))
    try:
        yield
    finally:
        taken = _core.steer_solver([], [])
    assert not must_take or set(taken) == set(forced)


def small_model(family, horizon):
    """A total gets costs, and a way to its last state from everywhere."""
    model = models.random_model(family, 40, 0.99)
    moves, rewards = models.cube(model).copy(), model.rewards
    if horizon == TOTAL:
        moves *= 0.99
        moves[..., -1] += 0.01
        rewards, horizon = -rewards, {"goal": model.num_states - 1}
    return mdp.MDP(models.sparse.csr_array(moves.reshape(-1, len(moves))), rewards, **horizon)


def plain_values(model, horizon):
    """By value iteration. For an average, each step stays put half of the time."""
    moves, values = models.cube(model), np.zeros(model.num_states)
    for _ in range(4000):
        last, values = values, (model.rewards + model.discount * moves @ values).max(axis=1)
        values = (values + last) / 2 if horizon == AVERAGE else values
        values[-1] *= horizon != TOTAL
    return 2 * (values - last) if horizon == AVERAGE else values


FAMILIES = [models.garnet, models.grid, models.machine, models.cycle, stock]
TRUTHS = {}


@EACH_ROUTE
def test_a_path_agrees_with_value_iteration(forced, disabled, horizon):
    with steering(forced, disabled):
        for family in FAMILIES:
            model, key = small_model(family, horizon), (family, str(horizon))
            if key not in TRUTHS:
                TRUTHS[key] = plain_values(model, horizon)
            best = mdp.solve(model, tol=1e-9)
            assert best.converged
            assert_allclose(best.values, TRUTHS[key], rtol=1e-7)
            assert_allclose(mdp.evaluate(model, best.actions).values, TRUTHS[key], rtol=1e-7)


@EACH_ROUTE
def test_a_path_claims_nothing_false_on_nasty_models(forced, disabled, horizon):
    with steering(forced, disabled, must_take=False):
        verdicts = [nasty.control_verdict(nasty.tangled(seed, 1, **horizon)) for seed in range(25)]
    assert set(verdicts) <= nasty.HONEST
    assert verdicts.count("unconverged") <= 1


@pytest.mark.parametrize(
    ("forced", "disabled"),
    [(["Extended"], []), (["Krylov"], GENERAL), (["Feedback"], LARGE), ([], [*GENERAL, "Krylov"])],
)
def test_each_method_finds_the_stationary_distribution_and_the_bias(forced, disabled):
    with steering(forced, disabled):
        for family in FAMILIES:
            model = small_model(family, AVERAGE)
            policy = np.random.default_rng(0).dirichlet(
                np.ones(model.num_actions), model.num_states
            )
            chain, eye = np.einsum("sa,sat->st", policy, models.cube(model)), np.eye(len(policy))
            limit = np.linalg.matrix_power((chain + eye) / 2, 2**18)
            reward = (policy * model.rewards).sum(axis=1)
            bias = np.linalg.solve(eye - chain + limit, reward - limit @ reward)
            assert_allclose(mdp.stationary(model, policy), model.initial @ limit, atol=1e-9)
            assert_allclose(mdp.evaluate(model, policy).bias, bias, atol=1e-6)


def test_one_order_of_elimination_serves_many_policies():
    model = models.random_model(models.grid, 144, 0.999, objectives=2)
    optimum = -models.linear_program(model, [1, 0], [[0, 1]], [600]).fun
    with steering(["SharedPlan"], ["Richardson", "SharedRows"]):
        best = mdp.solve(model, mdp.Constrained(maximize=0, at_least={1: 600}))
        again = mdp.evaluate(model, best.policy)
    assert_allclose([best.objective, again.returns[0]], optimum, rtol=2e-6)


def test_repeated_runs_of_rows_are_stored_once_and_unchanged():
    moves = np.tile(np.eye(12)[:5], (12, 1, 1))
    moves[7, 3] = np.eye(12)[11]
    with steering(["SharedRows", "RepeatedRuns"]):
        model = mdp.MDP(moves, np.zeros((12, 5)), 0.5)
    assert (model.transitions == moves).all()


@pytest.mark.parametrize("horizon", [DISCOUNTED, TOTAL, AVERAGE])
def test_birth_death_chains_are_solved_as_by_a_dense_solver(horizon):
    rng, eye = np.random.default_rng(0), np.eye(30)
    steps = np.arange(30)[:, None, None] + np.array([-1, 0, 1])
    moves = models.leading_to(steps.clip(0, 29), rng.dirichlet([9, 9, 9], (30, 1)))
    rewards, chain = -rng.random((30, 1)), horizon.get("discount", 1) * moves.toarray()
    if horizon == TOTAL:
        horizon, chain[0], rewards[0] = {"goal": 0}, 0, 0
    # For an average, adding the uniform distribution to each row leaves one solution.
    inverse = np.linalg.inv(eye - chain + (horizon == AVERAGE) / 30)
    with steering(["Tridiagonal"]):
        found = mdp.evaluate(mdp.MDP(moves, rewards, **horizon), np.zeros(30, int))
        visits, expected = found.occupancy[1:, 0], inverse.mean(axis=0)
    assert found.returns == pytest.approx(expected @ rewards[:, 0], rel=1e-9)
    assert_allclose(visits / visits.sum(), expected[1:] / expected[1:].sum(), rtol=1e-8)

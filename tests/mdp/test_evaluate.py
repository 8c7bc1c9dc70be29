"""Policy evaluation, against dense solves and closed forms."""

import itlearn
import numpy as np
import pytest
from itlearn import mdp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from . import models


def random_policy(model, seed=1):
    return np.random.default_rng(seed).dirichlet(np.ones(model.num_actions), model.num_states)


@pytest.mark.parametrize("discount", [0, 0.9, 0.999, 0.999999])
@pytest.mark.parametrize("states", [17, 300])
@pytest.mark.parametrize("family", models.FAMILIES)
def test_the_error_bound_holds_and_is_small(family, states, discount):
    model = models.random_model(family, states, discount)
    mixed = random_policy(model)
    for policy in mixed, mixed.argmax(axis=1):
        shares = mixed if policy.ndim == 2 else np.eye(model.num_actions)[policy]
        found, truth = mdp.evaluate(model, policy), models.true_values(model, shares)
        assert np.abs(found.values - truth).max() <= found.error_bound
        assert abs(found.returns - truth.mean()) <= found.error_bound
        # Near a discount of 1, rounding sets the limit on slow chains.
        assert found.error_bound <= max(1e-9, 1e-14 / (1 - discount)) * found.returns
        collected = (found.occupancy * model.rewards).sum() / (1 - discount)
        assert_allclose([found.occupancy.sum(), collected], [1, truth.mean()], rtol=1e-8)


@pytest.mark.parametrize(
    ("family", "states"),
    [
        ("grid", 40_000),
        ("clusters", 20_000),
        ("machine", 30_000),
        ("deterministic", 5_000),
        ("garnet", 30_000),
    ],
)
def test_large_chains_give_back_chosen_values_on_any_threads(family, states):
    model = models.random_model(getattr(models, family), states, 0.9999)
    truth = np.random.default_rng(2).normal(size=model.num_states).cumsum()
    later = (model.transitions @ truth).reshape(model.rewards.shape)
    model = models.rebuilt(model, truth[:, None] - model.discount * later)
    for policy in random_policy(model), np.zeros(model.num_states):
        results = []
        for threads in 1, 3:
            itlearn.set_num_threads(threads)
            found = mdp.evaluate(model, policy, atol=1e-6)
            assert np.abs(found.values - truth).max() <= found.error_bound <= 1e-6
            results.append((found.values, found.occupancy))
        assert_array_equal(results[0][0], results[1][0])
        assert_array_equal(results[0][1], results[1][1])
        assert_allclose((found.occupancy * model.rewards).sum() * 1e4, truth.mean(), atol=1e-5)


def test_a_long_cycle_matches_its_closed_form():
    states, discount = 100_000, 0.999999
    moves = sparse.csr_array(
        (np.ones(states), (np.arange(states) + 1) % states, np.arange(states + 1))
    )
    found = mdp.evaluate(mdp.MDP(moves, np.eye(states, 1), discount), np.zeros(states))
    truth = discount ** (-np.arange(states) % states) / (1 - discount**states)
    assert np.abs(found.values - truth).max() <= found.error_bound <= 1e-8


def test_every_simd_level_agrees():
    cases = [models.random_model(family, 200, 0.999) for family in (models.grid, models.dense_grid)]
    results = {}
    for level in itlearn._core.simd_levels():
        itlearn.set_simd_level(level)
        results[level] = [mdp.evaluate(model, random_policy(model)).values for model in cases]
    plain = results.pop("scalar")
    for values in results.values():
        assert_allclose(values, plain, rtol=1e-11)
        assert_array_equal(values, next(iter(results.values())))


def test_each_objective_has_its_own_tolerance():
    model = models.random_model(models.garnet, 400, 0.95, objectives=3)
    model = models.rebuilt(model, (model.rewards - 0.5) * np.array([1e-40, 1, 1e40])[:, None, None])
    found = mdp.evaluate(model, random_policy(model))
    errors = np.abs(found.values - models.true_values(model, random_policy(model))).max(axis=1)
    assert (errors <= found.error_bound).all()
    assert (found.error_bound <= 1e-9 * 5.2 * np.array([1e-40, 1, 1e40])).all()


@pytest.mark.parametrize("ruin", [-1e12, -1e25])
@pytest.mark.parametrize("family", [models.garnet, models.grid, models.river])
def test_a_ruinous_state_that_is_never_reached_spoils_no_other(family, ruin):
    plain = models.random_model(family, 400, 0.99)
    actions, policy = plain.num_actions, random_policy(plain)
    moves = sparse.block_diag([plain.transitions, np.ones((actions, 1))], format="csr")
    rewards = np.vstack([plain.rewards, np.full(actions, ruin)])
    model = mdp.MDP(moves, rewards, 0.99, initial=np.append(plain.initial, 0))
    found = mdp.evaluate(model, np.vstack([policy, policy[0]]))
    assert_allclose(found.values[:-1], models.true_values(plain, policy), rtol=1e-8)
    assert_allclose(mdp.solve(model).values[:-1], models.optimal_values(plain), rtol=1e-6)


def test_action_values_names_and_shapes():
    plain = models.reference()
    allowed = np.arange(200).reshape(20, 10) % 7 > 0
    model = models.rebuilt(plain, dict(zip("ab", plain.rewards, strict=True)), allowed=allowed)
    found = mdp.evaluate(model, allowed / allowed.sum(axis=1, keepdims=True))
    q = plain.rewards + 0.8 * np.einsum("sat,it->isa", plain.transitions, found.values)
    assert_allclose(found.q, np.where(allowed, q, -np.inf))
    assert found.named_returns == dict(zip("ab", found.returns, strict=True))
    assert_allclose(mdp.evaluate(plain, np.full((20, 10), 0.1)).returns, [2.508160838, 2.582609028])
    for rewards, shape in (plain.rewards[0], ()), (plain.rewards[:1], (1,)):
        found = mdp.evaluate(models.rebuilt(plain, rewards), np.zeros(20))
        assert np.shape(found.returns) == np.shape(found.error_bound) == shape
        assert (found.values.shape, found.q.shape) == ((*shape, 20), (*shape, 20, 10))
        assert found.occupancy.shape == (20, 10)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 1], r"policy\[1\] is 1; .* available there, \[0\]"),
        ([0, -1], r"policy\[1\] is -1"),
        ([0.5, 0], "whole number"),
        ([0, 0, 0], r"shape \(3,\)"),
        ([[1, 0], [0.5, 0.5]], r"policy\[1, 1\] is 0.5, and that action is unavailable"),
        ([[0.5, 0.4], [1, 0]], r"policy\[0\] sums to 0.9"),
        ([[np.nan, 1], [1, 0]], r"policy\[0, 0\] is NaN"),
    ],
)
def test_bad_policies(policy, message):
    model = mdp.MDP(np.full((2, 2, 2), 0.5), [[1, 2], [3, -np.inf]], 0.9)
    with pytest.raises(ValueError, match=message):
        mdp.evaluate(model, policy)

"""Optimal control, against plain policy iteration and known answers."""

import itlearn
import numpy as np
import pytest
from itlearn import mdp
from numpy.testing import assert_allclose, assert_array_equal

from . import models


def check_optimal(model, solution):
    best, own = models.optimal_values(model), models.true_values(model, solution.policy)
    assert solution.converged
    assert (best - own).max() <= solution.gap
    assert np.abs(solution.values - own).max() <= solution.error_bound
    assert abs(solution.objective - own @ model.initial) <= solution.error_bound


@pytest.mark.parametrize("discount", [0, 0.9, 0.999, 0.999999])
@pytest.mark.parametrize("states", [17, 200])
@pytest.mark.parametrize("family", models.FAMILIES)
def test_the_gap_holds_from_every_state(family, states, discount):
    model = models.random_model(family, states, discount)
    allowed = np.random.default_rng(1).random(model.rewards.shape) < 0.8
    allowed[:, 0] |= ~allowed.any(axis=1)
    for case in model, models.rebuilt(model, model.rewards - 2, allowed=allowed):
        solution = mdp.solve(case)
        check_optimal(case, solution)
        assert solution.gap <= 1e-6 * abs(solution.objective)
        assert not solution.policy[~case.allowed].any()


def test_putermans_example():
    moves = [[[0.5, 0.5], [0, 1]], [[0, 1], [0, 0]]]
    solution = mdp.solve(mdp.MDP(moves, [[5, 10], [-1, -np.inf]], 0.95))
    assert_allclose(solution.values, [-60 / 7, -20])
    assert solution.actions.tolist() == [0, 0]


@pytest.mark.parametrize("family", [models.garnet, models.grid])
@pytest.mark.parametrize("tol", [1e-1, 1e-3, 0])
def test_values_are_right_at_any_tolerance(family, tol):
    model = models.random_model(family, 400, 0.99)
    solution = mdp.solve(model, tol=tol)
    check_optimal(model, solution)
    assert solution.gap <= max(tol, 1e-11) * solution.objective


@pytest.mark.parametrize("family", [models.grid, models.cycle, models.garnet])
def test_ties_everywhere_do_not_make_it_cycle(family):
    model = models.random_model(family, 900, 0.9999)
    truth = 1000 * np.random.default_rng(0).random(900)
    rewards = truth[:, None] - model.discount * (model.transitions @ truth).reshape(900, -1)
    solution = mdp.solve(models.rebuilt(model, rewards), tol=0)
    assert np.abs(solution.values - truth).max() <= solution.error_bound + 1e-8 <= 1e-4


@pytest.mark.parametrize("family", [models.garnet, models.grid])
def test_a_huge_penalty_on_an_unused_action_loosens_nothing(family):
    model = models.random_model(family, 400, 0.99)
    banned = np.arange(model.num_actions) == 0
    solution = mdp.solve(models.rebuilt(model, np.where(banned, -1e30, model.rewards)))
    assert solution.gap <= 1e-6 * solution.objective
    check_optimal(models.rebuilt(model, np.where(banned, -np.inf, model.rewards)), solution)


@pytest.mark.parametrize(
    ("family", "states"),
    [("grid", 22_500), ("river", 20_000), ("garnet", 50_000), ("clusters", 5_000)],
)
def test_large_models_meet_bellmans_equation_on_any_threads(family, states):
    model = models.random_model(getattr(models, family), states, 0.999)
    if family in ("grid", "river"):
        model = models.rebuilt(
            model, np.zeros_like(model.rewards) - (np.arange(states) < states - 1)[:, None]
        )
    solutions = []
    for threads in 1, 3:
        itlearn.set_num_threads(threads)
        solutions.append(mdp.solve(model, atol=1e-6))
    values = solutions[0].values
    q = model.rewards + 0.999 * (model.transitions @ values).reshape(states, -1)
    assert solutions[0].gap <= 1e-6
    assert_allclose(
        [q.max(axis=1), (q * solutions[0].policy).sum(axis=1)], [values] * 2, rtol=0, atol=1e-9
    )
    assert_array_equal(values, solutions[1].values)


def test_costs_and_weighted_sums():
    model = models.random_model(models.garnet, 150, 0.95, objectives=2)
    best = models.optimal_values(models.rebuilt(model, 2 * model.rewards[0] - model.rewards[1]))
    solution = mdp.solve(model, mdp.Weighted([2, -1]))
    assert np.abs([2, -1] @ solution.values - best).max() <= solution.gap <= 1e-6 * 60
    least = -models.optimal_values(models.rebuilt(model, -model.rewards[1])).mean()
    assert mdp.solve(model, mdp.Minimize(1)).objective == pytest.approx(least)
    alone = mdp.solve(models.rebuilt(model, model.rewards[1]), mdp.Minimize(0))
    assert (alone.objective, alone.returns, alone.values.mean()) == pytest.approx((least,) * 3)
    with pytest.raises(ValueError, match="criterion is None and there are 2 objectives"):
        mdp.solve(model)

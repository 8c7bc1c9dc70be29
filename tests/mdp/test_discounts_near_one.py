"""Near a discount of 1, values are huge, and the differences that rank the actions are not."""

import numpy as np
import pytest
from itlearn import _core, mdp
from scipy import linalg, optimize, sparse

from . import models, nasty
from .test_paths import steering


def saving(points, interest):
    """The state is 2 * assets + shock, and the action is the next assets."""
    assets, shocks = np.linspace(1e-10, 20, points), np.array([[0.9, 0.1], [0.1, 0.9]])
    consumption = ((1 + interest) * assets[:, None] + [0.0956, 0.956]).reshape(-1, 1) - assets
    state, action = np.nonzero(consumption > 0)
    places = np.arange(2 * len(state)) // 2, (2 * action[:, None] + [0, 1]).ravel()
    moves = sparse.csr_array((shocks[state % 2].ravel(), places))
    return state, action, moves, np.log(consumption[state, action])


def wandering(seed, states=200):
    """Random steps along a line with hills of reward. Most policies have several closed classes."""
    rng, (state, action) = np.random.default_rng(seed), np.divmod(np.arange(2 * states), 2)
    targets = state.reshape(-1, 2, 1) + rng.integers(-1, 2, (states, 2, 2))
    moves = models.leading_to(targets.clip(0, states - 1), rng.dirichlet([1, 1], (states, 2)))
    return state, action, moves, np.sin(state / 100) + 0.01 * rng.random(2 * states)


def best_gains(state, _action, moves, rewards):
    """Each state's best long-run average, by the multichain linear program (Puterman, 9.3)."""
    own = sparse.csr_array((np.ones(len(state)), (np.arange(len(state)), state)))
    rows = sparse.block_array([[moves - own, None], [-own, moves - own]])
    cost, levels = np.repeat([1, 0], moves.shape[1]), np.r_[0 * rewards, -rewards]
    return optimize.linprog(cost, rows, levels, bounds=(None, None)).x[: moves.shape[1]]


@pytest.mark.parametrize(("points", "interest"), [(60, 0.03), (100, 0.03), (100, 0.04)])
def test_policies_with_several_classes_do_not_derail_the_search_on_the_whole_model(
    points, interest
):
    pairs = saving(points, interest)
    gains = best_gains(*pairs)
    for nines in range(9, 13):
        discount = 1 - 10.0**-nines
        # Only the blocks screen their choices, so this path shows whether they were needed.
        with steering(["Screening"], must_take=False):
            best = mdp.solve(mdp.MDP.from_pairs(*pairs, discount))
            assert not _core.steer_solver([], [])
        assert best.converged
        assert (1 - discount) * best.values == pytest.approx(gains, abs=1e-6)


def test_models_with_several_gains_converge_at_the_largest_discount():
    discount = 1 - 1e-12
    for seed in range(30):
        pairs = wandering(seed)
        best = mdp.solve(mdp.MDP.from_pairs(*pairs, discount, initial=np.eye(200)[0]))
        assert best.converged
        assert (1 - discount) * best.values == pytest.approx(best_gains(*pairs), abs=1e-4)


@pytest.mark.parametrize("discount", [0.9999, 0.99999, 1 - 1e-12])
def test_a_costly_class_that_no_run_enters_leaves_the_gap_small(discount):
    for seed in range(8):
        rng, ring = np.random.default_rng(seed), np.roll(np.eye(20), 1, axis=1)
        onward = rng.random((20, 1))
        moves = linalg.block_diag(1, onward * ring + (1 - onward) * ring.T)
        rewards = np.r_[1, -1e9 * rng.random(20)]
        model = mdp.MDP(moves[:, None], rewards[:, None], discount, initial=np.eye(21)[0])
        best = mdp.solve(model)
        assert best.gap <= 1e-6 * best.objective


@pytest.mark.parametrize("forced", [[], ["Anchored"]])
def test_the_blocks_match_exact_arithmetic_at_the_largest_discount(forced):
    with steering(forced, ["WholeModel"]):
        tangles = (nasty.tangled(seed, 1, discount=1 - 1e-12) for seed in range(150))
        assert {nasty.control_verdict(tangle) for tangle in tangles} == {"right"}


@pytest.mark.parametrize("cost", [1e9, 1e15])
def test_a_start_keeps_its_digits_beside_costly_states_that_lead_back_to_it(cost):
    discount, ring = 1 - 1e-11, np.roll(np.eye(12), 1, axis=1)
    for seed in range(4):
        rng, leak = np.random.default_rng(seed), 0.1 * (1 - discount) / cost
        onward = rng.random((12, 1))
        moves = linalg.block_diag(1, (onward * ring + (1 - onward) * ring.T) * (1 - 1e-13))
        moves[0, 1], moves[1:, 0] = leak, 1e-13
        rewards = np.r_[1, -cost * rng.random(12)]
        arguments = {"transitions": moves[:, None], "rewards": rewards[None, :, None]}
        arguments |= {"discount": discount, "initial": np.eye(13)[0]}
        assert nasty.control_verdict(arguments) == "right"


def test_a_start_keeps_its_digits_when_the_costly_states_have_nearly_tied_actions():
    discount, cost, ring = 1 - 1e-12, 1e20, np.roll(np.eye(4), 1, axis=1)[:, None]
    for seed in range(30):
        rng, moves = np.random.default_rng(seed), np.zeros((5, 2, 5))
        onward = rng.random((4, 2, 1))
        moves[1:, :, 1:] = (onward * ring + (1 - onward) * ring.T) * (1 - 1e-13)
        moves[0, :, :2], moves[1:, :, 0] = [1, 0.1 * (1 - discount) / cost], 1e-13
        rewards = np.r_[[[1, 0]], -cost * (1 + 1e-13 * rng.random((4, 2)))]
        arguments = {"transitions": moves, "rewards": rewards[None]}
        arguments |= {"discount": discount, "initial": np.eye(5)[0]}
        assert nasty.control_verdict(arguments) == "right"

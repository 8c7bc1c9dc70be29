"""Ragged pairs, shared rows, `replace`, warm starts and pickles."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from itlearn import mdp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import run_python
from wild import sweep

from . import models

HORIZONS = [{"discount": 0.95}, {"horizon": 7}, {"average": True}, {"goal": [0]}]


def saving(points, rough=0.0, seed=0):
    """Pairs whose action is the next asset level. `rough` rewards have many local peaks."""
    rng, assets = np.random.default_rng(seed), np.linspace(0, 5, points)
    spent = (1.02 * assets[:, None] + [0.3, 1.0]).reshape(-1, 1) - assets
    state, action = np.nonzero(spent > 0)
    shocks = np.array([[0.75, 0.25], [0.25, 0.75]])[state % 2]
    moves = models.leading_to(2 * action[:, None, None] + np.arange(2), shocks[:, None])
    rewards = np.log(spent[state, action]) - 3 + rough * rng.random(len(state))
    return state, action, sparse.csr_array(moves[:, : 2 * points]), rewards


def unshared(state, action, moves, rewards):
    """The same model, with each probability split in two at random so that no rows are equal."""
    split = moves.data * np.random.default_rng(0).integers(1, 2**20, moves.nnz) / 2**20
    entries = np.c_[split, moves.data - split].ravel(), moves.indices.repeat(2), 2 * moves.indptr
    return state, action, sparse.csr_array(entries, moves.shape), rewards


@pytest.mark.parametrize("horizon", HORIZONS)
@pytest.mark.parametrize("rough", [0, 1])
@pytest.mark.parametrize("points", [12, 230])
def test_sharing_rows_changes_no_answer(points, rough, horizon):
    lists = saving(points, rough)
    shared, plain = (mdp.MDP.from_pairs(*each, **horizon) for each in (lists, unshared(*lists)))
    assert shared._pairs.dynamics.probabilities().size <= 4 * points or points < 100
    assert plain._pairs.dynamics.row_of() is None
    found, expected = mdp.solve(shared, tol=1e-10), mdp.solve(plain, tol=1e-10)
    assert found.converged
    assert_allclose(found.values, expected.values, rtol=1e-9)
    assert_allclose(mdp.evaluate(shared, expected.policy).values, expected.values, rtol=1e-8)
    assert abs(shared.transitions - plain.transitions).max() < 1e-15


@pytest.mark.parametrize("horizon", HORIZONS)
@pytest.mark.parametrize("dense", [False, True])
def test_pairs_in_any_order_equal_the_padded_model(dense, horizon):
    state, action, moves, rewards = saving(30)
    rows = np.random.default_rng(0).permutation(len(state))[: 3 * len(state) // 4]
    rows = np.append(rows, np.setdiff1d(np.flatnonzero(action == 0), rows))
    listed = state[rows], action[rows], moves[rows].toarray() if dense else moves[rows]
    model = mdp.MDP.from_pairs(*listed, rewards[rows], **horizon)
    padded, table = np.zeros((60, 30, 60)), np.full((60, 30), -np.inf)
    padded[listed[:2]], table[listed[:2]] = moves[rows].toarray(), rewards[rows]
    expected = mdp.solve(mdp.MDP(padded, table, **horizon), tol=1e-10)
    assert model.num_pairs == len(rows)
    assert_array_equal(model.allowed, table > -np.inf)
    assert_allclose(mdp.solve(model, tol=1e-10).values, expected.values, rtol=1e-9)
    for rewards_again in 2 * rewards[rows], 2 * model.rewards:
        twice = mdp.solve(model.replace(rewards=rewards_again), tol=1e-10)
        assert_allclose(twice.values, 2 * expected.values, rtol=1e-9)


@pytest.mark.parametrize("horizon", [{"discount": 0.99}, {"average": True}])
def test_one_state_with_many_actions_among_states_with_few(horizon):
    rng, size = np.random.default_rng(0), 3000
    counts = np.r_[rng.integers(1, 4, size - 1), 2500]
    state, firsts = np.repeat(np.arange(size), counts), counts.cumsum() - counts
    action, rewards = np.arange(len(state)) - firsts[state], rng.random(len(state))
    moves = models.garnet(rng, len(state), 1)
    moves = sparse.csr_array((moves.data, moves.indices % size, moves.indptr), (len(state), size))
    best = mdp.solve(mdp.MDP.from_pairs(state, action, moves, rewards, **horizon))
    discount, values = horizon.get("discount", 1), np.zeros(size)
    for _ in range(200):
        rise = np.maximum.reduceat(rewards + discount * (moves @ values), firsts) - values
        values += rise
    expected = rise if discount == 1 else values + discount / (1 - discount) * rise.mean()
    assert np.abs(best.values - expected).max() <= best.error_bound + 1e-10


def test_gradient_methods_on_ragged_pairs():
    state, action, moves, rewards = saving(12)
    model = mdp.MDP.from_pairs(state, action, moves, [rewards, -0.1 * action], 0.9)
    found = mdp.solve(model, mdp.MaxMin(), method=mdp.ARNPG(300))
    assert found.objective == pytest.approx(mdp.solve(model, mdp.MaxMin()).objective, rel=1e-3)
    assert not found.policy[~model.allowed].any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": [0, 0, 0]}, "rows 0 and 1 are both for state 0, action 0"),
        ({"states": [0, 0, 2]}, r"states\[2\] is 2"),
        ({"actions": [-1, 0, 0]}, r"actions\[0\] is -1"),
        ({"states": [0, 0, 0], "actions": [0, 1, 2]}, "state 1 has no available action"),
        ({"rewards": [1, 2]}, "one row for each pair"),
        ({"rewards": [1, np.nan, 0]}, "NaN for state 0, action 5"),
        ({"transitions": [[1, 0], [0.5, 0], [0, 1]]}, "sum to 0.5 for state 0, action 5"),
    ],
)
def test_bad_pairs(changes, message):
    lists = {"states": [0, 0, 1], "actions": [0, 5, 0], "rewards": [1, 2, 3]}
    with pytest.raises(ValueError, match=message):
        mdp.MDP.from_pairs(**lists | {"transitions": np.eye(2)[[0, 1, 1]]} | changes, discount=0.5)


@pytest.mark.parametrize("horizon", [*HORIZONS, {"horizon": 2, "terminal": [1, 2]}])
def test_wild_arguments_get_an_answer_or_a_clear_error(horizon):
    lists = {"states": [0, 1, 1], "actions": [0, 0, 2], "rewards": [0, -2, -3]}
    valid = lists | {"transitions": [[1, 0], [0.5, 0.5], [1, 0]]} | horizon
    words = "state", "rewards", "transitions", "horizon", "discount", "total", "goal", "policy"
    model = mdp.MDP.from_pairs(**valid)

    def changed(start, **changes):
        return mdp.solve(model.replace(**changes), start=start).values

    settings = {"trials": 80, "spared": ("k", "changes"), "also_named": words}
    sweep(lambda **k: mdp.solve(mdp.MDP.from_pairs(**k)).values, valid, **settings)
    sweep(changed, {"start": mdp.solve(model), "rewards": [0, -1, -1]} | horizon, **settings)
    periods = {"periods": [model] * 2, "discount": 0.5, "terminal": [1, 2]}
    sweep(lambda **k: mdp.solve(mdp.MDP.from_periods(**k)).values, periods, **settings)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_follows_the_pairs():
    code = """
        import resource
        import numpy as np
        from itlearn import mdp
        from scipy import sparse
        state = np.r_[np.zeros(20_000, int), 1:50_000]
        action = np.r_[:20_000, np.zeros(49_999, int)]
        moves = sparse.eye(50_000, format="csr")[(state + action + 1) % 50_000]
        rewards = np.random.default_rng(0).random((2, len(state)))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for horizon in {"discount": 0.9}, {"average": True}:
            model = mdp.MDP.from_pairs(state, action, moves, rewards, **horizon)
            assert mdp.solve(model, mdp.MaxMin()).converged
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 200_000)
    """
    assert run_python(code) == "True"


def test_replace_keeps_what_is_not_named():
    model = mdp.MDP([[[1], [1]]], {"a": [[1, 2]]}, 0.5, horizon=2, terminal={"a": [4]})
    assert mdp.solve(model).objective == pytest.approx(4)
    assert mdp.solve(model.replace(horizon=1)).objective == pytest.approx(4)
    assert mdp.solve(model.replace(discount=1)).objective == pytest.approx(8)
    assert mdp.solve(model.replace(horizon=None, discount=0.9)).objective == pytest.approx(20)
    assert mdp.solve(model.replace(average=True).replace(horizon=5)).objective == pytest.approx(10)
    fewer = model.replace(rewards={"a": [[1, -np.inf]]})
    assert (mdp.solve(fewer).objective, fewer.num_pairs) == (pytest.approx(2.5), 1)
    assert (model.num_pairs, model.horizon, model.discount) == (2, 2, 0.5)


@pytest.mark.parametrize("horizon", HORIZONS)
def test_any_start_gives_the_optimum(horizon):
    model = mdp.MDP.from_pairs(*saving(40, rough=1), **horizon)
    state, action, moves, rewards = saving(40, rough=1, seed=1)
    hoarder = mdp.MDP.from_pairs(state, action, moves, 1.0 * action, 0.9)
    expected = mdp.solve(model, tol=1e-10)
    fewer = model.replace(rewards=np.where(action % 3 == 1, -np.inf, rewards))
    for start in expected, mdp.solve(hoarder), mdp.solve(fewer):
        assert_allclose(mdp.solve(model, start=start, tol=1e-10).values, expected.values, rtol=1e-9)
    assert_allclose(mdp.solve(fewer, start=expected).values, mdp.solve(fewer).values, rtol=3e-6)


def test_a_good_start_saves_passes():
    model, heard = mdp.MDP.from_pairs(*saving(200), 0.95), []
    first = mdp.solve(model, progress=lambda passes, _: heard.append(passes))
    cold = heard[-1]
    mdp.solve(model, start=first, progress=lambda passes, _: heard.append(passes))
    assert heard[-1] < cold / 2


def test_an_infinite_cost_forbids_an_action():
    model = mdp.MDP([[[1], [0]]], {"gain": [[1, 5]], "cost": [[1, np.inf]]}, 0.9)
    assert mdp.solve(model, mdp.Minimize("cost")).objective == pytest.approx(10)
    limited = mdp.Constrained(maximize="gain", at_most={"cost": 20})
    assert mdp.solve(model, limited).objective == pytest.approx(10)
    for call in lambda: mdp.solve(model, mdp.MaxMin()), lambda: mdp.pareto_front(model):
        with pytest.raises(ValueError, match=r"\+inf in objective 'cost'"):
            call()


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_model_rebuilt_from_its_own_parts(form):
    model = mdp.MDP(form([[1.0], [1.0]]), [[-1, -np.inf]], 0.9)
    assert mdp.solve(mdp.MDP(model.transitions, model.rewards - 1, 0.9)).objective == pytest.approx(
        -20
    )
    with pytest.raises(ValueError, match="sum to"):
        mdp.MDP(form([[1.0], [0.0]]), [[-1, 0]], 0.9)


@pytest.mark.parametrize("horizon", HORIZONS)
def test_pickles(horizon):
    state, action, moves, rewards = saving(30)
    model = mdp.MDP.from_pairs(state, action, moves, {"a": rewards, "b": -0.1 * action}, **horizon)
    model = mdp.MDP.from_periods([model] * 3) if "horizon" in horizon else model
    best = mdp.solve(model, mdp.Weighted([1, 1]))
    model_again, best_again, found = pickle.loads(
        pickle.dumps((model, best, mdp.evaluate(model, best.actions)))
    )
    assert_array_equal(best_again.policy, best.policy)
    assert_allclose(mdp.solve(model_again, mdp.Weighted([1, 1])).returns, best.returns)
    assert_allclose(found.occupancy, mdp.evaluate(model, best.policy).occupancy)


def test_the_pickles_of_release_0_1_0_open():
    saved = Path(__file__).with_name("saved") / "0.1.0.pickle"
    model, best, mixed, sure, front = pickle.loads(saved.read_bytes())
    limited = mdp.Constrained(maximize="a", at_least={"b": 2.3})
    again = mdp.solve(model, limited, start=best)
    assert_allclose(again.policy, best.policy, atol=1e-9)
    assert best.named_policy[0] == pytest.approx(again.named_policy[0])
    assert_allclose(mixed.occupancy, mdp.evaluate(model, best.policy).occupancy)
    assert_allclose(sure.q, mdp.evaluate(model, [1, 0]).q)
    assert_allclose(front.returns, mdp.pareto_front(model).returns)

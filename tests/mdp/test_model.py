"""Building models: arrays as users hold them, the adaptors, and what is refused."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from itlearn import mdp
from itlearn.mdp._model.pairs import Pairs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from . import models

MOVES = models.cube(models.random_model(models.garnet, 40, 0.9))
ROWS = MOVES.reshape(-1, 40)
REWARDS = np.random.default_rng(1).random((40, 3))
VALUES = models.optimal_values(mdp.MDP(MOVES, REWARDS, 0.9))


def wide_indices(rows):
    matrix = sparse.csr_array(rows)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


@pytest.mark.parametrize(
    "moves",
    [
        MOVES.tolist(),
        ROWS,
        np.asfortranarray(MOVES),
        MOVES.astype(">f8"),
        MOVES.astype(np.float32),
        MOVES.round(6),
        sparse.csr_array(ROWS.astype(np.float32)),
        wide_indices(ROWS),
        *(
            form(ROWS)
            for form in (sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_array)
        ),
    ],
)
def test_any_form_of_the_transitions(moves):
    model = mdp.MDP(moves, REWARDS, 0.9)
    assert_allclose(mdp.solve(model).values, VALUES, rtol=1e-6)
    assert_allclose(models.cube(model).sum(axis=2), 1, rtol=1e-15)
    assert sparse.issparse(model.transitions) == sparse.issparse(moves)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([np.nan, 1], "NaN for state 33, action 1, next state 0"),
        ([1, -0.25, 0.25], "-0.25 for state 33, action 1, next state 1"),
        ([np.inf], "inf for state 33"),
        ([1.5], "1.5 for state 33"),
        ([0.5, 0.4998], "sum to 0.9998 for state 33, action 1"),
        ([], "sum to -?0.0 for state 33, action 1.*a reward of -inf"),
    ],
)
def test_a_bad_row_is_refused_though_its_action_is_never_chosen(form, entries, message):
    rows, rewards = ROWS.copy(), REWARDS - [0, 1e6, 0]
    rows[100] = np.pad(entries, (0, 40 - len(entries)))
    with pytest.raises(ValueError, match=message):
        mdp.MDP(form(rows), rewards, 0.9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": MOVES.transpose(1, 0, 2)}, "from_toolbox"),
        ({"transitions": [sparse.csr_array(MOVES[:, a]) for a in range(3)]}, "from_toolbox"),
        ({"rewards": REWARDS.T}, r"transitions has shape \(40, 3, 40\) and rewards \(3, 40\)"),
        ({"allowed": np.arange(120).reshape(40, 3) < 117}, "state 39 has no"),
        ({"allowed": np.zeros((40, 3), bool)}, "state 0 has no available action"),
        ({"allowed": np.full((40, 3), 2)}, r"allowed\[0, 0\] is 2"),
        ({"rewards": REWARDS + np.array([0, 0, 1e101])}, r"1e\+101 for state 0, action 2"),
        ({"rewards": [REWARDS, REWARDS * np.nan]}, r"NaN for state 0, action 0 \(objective 1\)"),
        ({"rewards": {"a": REWARDS, "b": REWARDS[1:]}}, "all must be"),
        ({"rewards": np.zeros((0, 3))}, "none of them 0"),
        ({"discount": 1.5}, "discount is 1.5"),
        ({"initial": np.ones(40)}, "initial sums to 40"),
        ({"initial": [1, 0]}, "initial has 2 entries"),
    ],
)
def test_bad_models(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mdp.MDP(**{"transitions": MOVES, "rewards": REWARDS, "discount": 0.9} | changes)


@pytest.mark.parametrize(
    ("part", "value"), [("indices", 40), ("indices", -1), ("indptr", -5), ("indptr", 10**6)]
)
def test_a_corrupt_sparse_matrix_is_refused(part, value):
    matrix = sparse.csr_array(ROWS)
    getattr(matrix, part)[70] = value
    with pytest.raises(ValueError, match="transitions"):
        mdp.MDP(matrix, REWARDS, 0.9)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_model_owns_its_data_and_results_survive_pickling(form):
    moves, rewards = form(ROWS), np.stack([REWARDS, REWARDS**2])
    model = mdp.MDP(moves, dict(zip("ab", rewards, strict=True)), 0.9, allowed=REWARDS > 0.05)
    moves *= 0
    rewards *= 0
    solution = mdp.solve(model, mdp.MaxMin())
    assert solution.objective > 5
    results = model, solution, mdp.evaluate(model, solution.policy), mdp.pareto_front(model)
    copies = pickle.loads(pickle.dumps(results))
    assert list(map(repr, copies)) == list(map(repr, results))
    assert max(len(repr(result)) for result in results) < 120
    assert_allclose(mdp.solve(copies[0], mdp.MaxMin()).returns, solution.returns)
    assert_allclose(copies[2].q, results[2].q)
    for each in results, copies:
        arrays = (
            each[0].rewards,
            each[1].policy,
            each[1].history.returns,
            each[2].values,
            each[3].returns,
        )
        assert not any(array.flags.writeable for array in arrays)


def test_toolbox_arrays():
    by_action = MOVES.transpose(1, 0, 2)
    matrices = list(map(sparse.csr_matrix, by_action))
    noise = np.random.default_rng(0).normal(size=by_action.shape)
    by_transition = REWARDS.T[:, :, None] + noise - (noise * by_action).sum(axis=2, keepdims=True)
    for moves in by_action, matrices, np.array(matrices):
        for rewards in REWARDS, by_transition, list(map(sparse.csr_matrix, by_transition)):
            model = mdp.MDP.from_toolbox(moves, rewards, 0.9)
            assert_allclose(models.cube(model), MOVES)
            assert_allclose(model.rewards, REWARDS)
        assert_array_equal(
            mdp.MDP.from_toolbox(moves, REWARDS[:, 0], 0.9).rewards, REWARDS[:, [0, 0, 0]]
        )
    with pytest.raises(ValueError, match="call MDP"):
        mdp.MDP.from_toolbox(MOVES, REWARDS, 0.9)


@pytest.mark.parametrize(
    ("name", "states", "expected"),
    [("FrozenLake-v1", 16, 0.5420259320), ("CliffWalking-v1", 49, -12.2478977001)],
)
def test_gymnasium_answers(name, states, expected):
    model = mdp.MDP.from_gymnasium(pytest.importorskip("gymnasium").make(name), 0.99)
    assert model.num_states == states
    assert mdp.solve(model).returns == pytest.approx(expected, abs=1e-10)


def test_only_the_terminating_way_into_a_state_ends_the_episode():
    table = {
        0: {0: [(0.5, 1, [1, 0], True), (0.5, 1, [0, 0], False)], 1: [(1.0, 2, [0, 0], True)]},
        1: {0: [(1.0, 1, [0, 1], False)]},
        2: {},
    }
    model = mdp.MDP.from_gymnasium(SimpleNamespace(P=table, initial_state_distrib=[1, 0, 0]), 0.5)
    assert_allclose(mdp.evaluate(model, [0, 0, 0, 0]).returns, [0.5, 0.5])
    with pytest.raises(TypeError, match="needs a table P"):
        mdp.MDP.from_gymnasium(object(), 0.5)


def test_an_error_at_a_state_shows_and_pickles_as_its_message():
    table = {"state": ["a"], "action": ["go"], "next_state": ["a"], "probability": [0.5]}
    with pytest.raises(ValueError, match="state 'a', action 'go'") as caught:
        mdp.MDP.from_table(table | {"reward": [1]}, 0.9)
    error, saved = caught.value, pickle.dumps(caught.value)
    assert error.args == pickle.loads(saved).args == (str(error),)
    assert str(error) in repr(error)
    assert type(pickle.loads(saved)) is ValueError


def test_an_error_carries_its_kind_and_fields_and_the_model_is_built_only_once(monkeypatch):
    build, calls = Pairs.from_grid, []
    monkeypatch.setattr(Pairs, "from_grid", lambda *given: calls.append(1) or build(*given))
    with pytest.raises(ValueError, match="must sum to 1") as caught:
        mdp.MDP([[[1, 0]], [[0.25, 0.25]]], [[0], [0]], 0.9)
    error = caught.value
    assert (error.kind, list(error.states)) == ("bad_sum", [1])
    assert (error.fields["action"], error.fields["value"], len(calls)) == (0, 0.5, 1)

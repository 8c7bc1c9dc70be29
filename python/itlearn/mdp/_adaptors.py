"""The arrays of a model, from the forms in which other libraries hold it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._inputs import as_floats, as_integers
from itlearn.mdp._checks import is_sparse
from itlearn.mdp._environment import read_environment
from itlearn.mdp._outcomes import mean_rewards

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from itlearn._inputs import Floats, Integers


def from_rows(
    shape: tuple[int, int], pairs: Integers, to: Integers, probabilities: Floats, rewards: Floats
) -> tuple[Any, Floats, NDArray[np.bool_]]:
    """Transitions, mean rewards (m, S, A) and available actions, from a list of transitions.

    `rewards` has a row for each objective.
    """
    from scipy.sparse import csr_array

    size = shape[0] * shape[1]
    _core.require_room(size * (32 + 24 * len(rewards)), f"a model of shape {shape}")
    # Adding up repeated rows could hide a bad one.
    if not (fine := probabilities >= 0).all():
        state, action = divmod(pairs[fine.argmin()], shape[1])
        raise ValueError(
            f"the probability is {probabilities[fine.argmin()]} for state {state}, action {action},"
            f" next state {to[fine.argmin()]}; it must be from 0 to 1"
        )
    transitions = csr_array((probabilities, (pairs, to)), shape=(size, shape[0]))
    transitions.eliminate_zeros()
    totals = np.bincount(pairs, probabilities, size)
    with np.errstate(all="ignore"):
        shares = np.nan_to_num(probabilities / totals[pairs])
        parts = np.where(rewards == -np.inf, np.where(shares > 0, -np.inf, 0), shares * rewards)
    means = np.array([np.bincount(pairs, part, size) for part in parts], dtype=np.float64)
    allowed = np.bincount(pairs, minlength=size) > 0
    return transitions, means.reshape(-1, *shape), allowed.reshape(shape)


def _items(table: Any) -> Any:
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def gymnasium_arrays(env: Any) -> tuple[Any, Floats, Floats | None, NDArray[np.bool_]]:
    inner = read_environment(env)
    try:
        rows = [
            (state, action, *outcome)
            for state, choices in _items(inner.table)
            for action, outcomes in _items(choices)
            for outcome in outcomes
        ]
        state, action, probability, to, reward, terminated = map(list, zip(*rows, strict=True))
    except (AttributeError, TypeError, ValueError):
        raise TypeError(
            f"env is {env!r:.60}; it needs a table P[state][action] of (probability, next state, "
            "reward, terminated), as FrozenLake has. For other environments, see itlearn.deep"
        ) from None
    starts, choices = as_integers("env.P's states", state), as_integers("env.P's actions", action)
    ends, chances = as_integers("env.P's next states", to), as_floats("env.P", probability)
    for change in inner.reward_maps:
        reward = list(map(change, reward))
    rewards = as_floats("env.P's rewards", reward, ndim=(1, 2))
    signals, over = np.atleast_2d(rewards.T), np.array(terminated, dtype=bool)
    states, actions = len(inner.table), int(choices.max()) + 1
    if min(starts.min(), ends.min(), choices.min()) < 0 or max(starts.max(), ends.max()) >= states:
        raise ValueError(f"env.P must number its states from 0 to {states - 1}, and actions from 0")
    initial = None if inner.initial is None else as_floats("env's start law", inner.initial)
    lively = np.bincount(starts, (ends != starts) | (signals != 0).any(axis=0), states) > 0
    resting = ~lively & (np.bincount(starts, minlength=states) > 0)
    if not resting[ends[over]].all():
        # Any state without actions, where episodes only end, leads to the added one too.
        idle = np.setdiff1d(np.append(ends[over], states), np.append(starts, ends[~over]))
        added = len(idle) * actions
        starts = np.append(starts, idle.repeat(actions))
        choices = np.append(choices, np.arange(added) % actions)
        ends = np.append(np.where(over, states, ends), np.full(added, states))
        chances = np.append(chances, np.ones(added))
        signals = np.pad(signals, ((0, 0), (0, added)))
        initial = np.append(np.full(states, 1 / states) if initial is None else initial, 0.0)
        states += 1
    pairs = starts * actions + choices
    transitions, means, allowed = from_rows((states, actions), pairs, ends, chances, signals)
    return transitions, means if rewards.ndim == 2 else means[0], initial, allowed


def _by_action(name: str, value: Any) -> Any:
    """A list of sparse matrices if `value` holds any, or else one array."""
    boxed = isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
    if boxed or isinstance(value, list | tuple):
        value = list(value)
        if any(map(is_sparse, value)):
            from scipy.sparse import csr_array

            parts = (x if is_sparse(x) else as_floats(name, x, ndim=2) for x in value)
            return [csr_array(part) for part in parts]
    return as_floats(name, value.toarray() if is_sparse(value) else value, ndim=None)


def _shape(value: Any) -> Any:
    if not isinstance(value, list):
        return value.shape
    shapes = [part.shape for part in value]
    return (len(value), *shapes[0]) if len(set(shapes)) == 1 else (shapes,)


def toolbox_arrays(P: Any, R: Any) -> tuple[Any, Floats]:
    moves, gains = _by_action("P", P), _by_action("R", R)
    shape = _shape(moves)
    if len(shape) != 3 or shape[1] != shape[2] or 0 in shape:
        raise ValueError(f"P has shape {shape}; it must be (A, S, S). For (S, A, S), call MDP")
    actions, states, _ = shape
    if _shape(gains) == shape:
        rewards = np.stack([mean_rewards(*pair) for pair in zip(moves, gains, strict=True)], axis=1)
    elif _shape(gains) in ((states,), (states, actions)):
        rewards = np.broadcast_to(gains.reshape(states, -1), (states, actions))
    else:
        raise ValueError(
            f"R has shape {_shape(gains)}; it must be {states, actions}, {(states,)} or {shape}"
        )
    if not isinstance(moves, list):
        return moves.transpose(1, 0, 2), rewards
    from scipy.sparse import vstack

    by_state = np.arange(actions * states).reshape(actions, states).T.ravel()
    return vstack(moves, format="csr")[by_state], rewards

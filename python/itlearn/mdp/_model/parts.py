"""The attributes of a model, and the public properties that read them."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from itlearn import _core
from itlearn._frozen import frozen
from itlearn._inputs import as_floats
from itlearn._inputs.libraries import is_frame
from itlearn.mdp._checks import is_sparse
from itlearn.mdp._model.endings import avoiding_dead_ends, with_self_loops
from itlearn.mdp._model.errors import ModelError
from itlearn.mdp._model.objectives import Objectives
from itlearn.mdp._model.pairs import Pairs
from itlearn.mdp._model.rewards import as_rewards

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

    from itlearn._inputs import Floats
    from itlearn.mdp._model.horizon import Horizon
    from itlearn.mdp._model.layout import Layout
    from itlearn.mdp._model.outcomes import Outcomes


def _is_listed(rewards: Any, grid: tuple[int, int]) -> bool:
    """Whether rewards have an entry for each listed pair, and not the grid's shape."""
    if is_sparse(rewards) or is_frame(rewards) or isinstance(rewards, Mapping):
        return False
    shape = as_floats("rewards", rewards, ndim=None).shape
    return shape[-2:] != grid and (len(shape) < 3 or shape[-1] != grid[0])


class ModelParts:
    """The base of `MDP`, whose constructors fill in the parts."""

    __slots__ = (
        "_before_goal",
        "_costs",
        "_dead_ends",
        "_given_rows",
        "_handle",
        "_horizon",
        "_initial",
        "_layout",
        "_log",
        "_outcomes",
        "_pairs",
        "_periods",
        "_rewards",
        "_sparse",
    )

    # The pairs and the rewards as they were given, if a goal's states have been made to absorb.
    _before_goal: tuple[Pairs, _core.Rewards] | None
    # The objectives in which plus infinity has forbidden an action.
    _costs: tuple[int, ...]
    # Whether each state is sure to meet an infinite reward, if any is; see `avoiding_dead_ends`.
    _dead_ends: NDArray[np.bool_] | None
    # For `from_pairs`: the number of rows given, and each pair's row (None if pair i is row i).
    _given_rows: tuple[int, NDArray[np.intp] | None] | None
    _handle: _core.Model
    _horizon: Horizon
    _initial: Floats
    _layout: Layout
    # For a model from a log, its steps: see `Log`.
    _log: Any
    _outcomes: Outcomes | None
    _pairs: Pairs
    _periods: tuple[ModelParts, ...] | None
    _rewards: _core.Rewards
    _sparse: bool

    def __new__(cls, *_args: Any, **_keywords: Any) -> Self:
        model = super().__new__(cls)
        model._before_goal = model._dead_ends = model._given_rows = None
        model._log = model._outcomes = model._periods = None
        return model

    @property
    def num_states(self) -> int:
        """S, the number of states.

        Examples
        --------
        >>> from itlearn import mdp
        >>> model = mdp.MDP([[[0, 1]], [[0, 1]]], [[3], [0]], 0.9)
        >>> model.num_states
        2
        """
        return self._layout.states

    @property
    def num_actions(self) -> int:
        """A, the number of actions, available or not.

        Examples
        --------
        >>> from itlearn import mdp
        >>> model = mdp.MDP([[[0, 1]], [[0, 1]]], [[3], [0]], 0.9)
        >>> model.num_actions
        1
        """
        return self._layout.actions

    @property
    def num_objectives(self) -> int:
        """m, the number of objectives.

        Examples
        --------
        >>> from itlearn import mdp
        >>> model = mdp.MDP([[[0, 1]], [[0, 1]]], [[3], [0]], 0.9)
        >>> model.num_objectives
        1
        """
        return self._layout.objectives.count

    @property
    def objective_names(self) -> tuple[str, ...] | None:
        """The names of the rewards, if they have any.

        Examples
        --------
        >>> from itlearn import mdp
        >>> model = mdp.MDP([[[0, 1]], [[0, 1]]], {"gain": [[3], [0]]}, 0.9)
        >>> model.objective_names
        ('gain',)
        """
        return self._layout.objectives.names

    @property
    def state_labels(self) -> Sequence[Any]:
        """The label of each state: its index, unless the model came from labelled data.

        Examples
        --------
        >>> from itlearn import mdp
        >>> model = mdp.MDP([[[0, 1]], [[0, 1]]], [[3], [0]], 0.9)
        >>> model.state_labels
        range(0, 2)
        """
        return self._layout.state_labels

    @property
    def action_labels(self) -> Sequence[Any]:
        """The label of each action.

        Examples
        --------
        >>> from itlearn import mdp
        >>> model = mdp.MDP([[[0, 1]], [[0, 1]]], [[3], [0]], 0.9)
        >>> model.action_labels
        range(0, 1)
        """
        return self._layout.action_labels

    @property
    def num_pairs(self) -> int:
        """L, the number of available state-action pairs.

        Examples
        --------
        >>> from itlearn import mdp
        >>> model = mdp.MDP([[[0, 1]], [[0, 1]]], [[3], [0]], 0.9)
        >>> model.num_pairs
        2
        """
        return len(self._pairs)

    @property
    def discount(self) -> float:
        """The discount factor, which is 1 for a total or an average.

        Examples
        --------
        >>> from itlearn import mdp
        >>> model = mdp.MDP([[[0, 1]], [[0, 1]]], [[3], [0]], horizon=5)
        >>> model.discount
        1.0
        """
        return self._horizon.discount

    @property
    def horizon(self) -> int | None:
        """T, the number of steps, or None if the horizon is not finite.

        Examples
        --------
        >>> from itlearn import mdp
        >>> model = mdp.MDP([[[0, 1]], [[0, 1]]], [[3], [0]], horizon=5)
        >>> model.horizon
        5
        """
        return self._horizon.periods

    @property
    def terminal(self) -> Floats | None:
        """With a horizon, the reward for ending in each state: shape (S,) or (m, S).

        Examples
        --------
        >>> from itlearn import mdp
        >>> model = mdp.MDP([[[0, 1]], [[0, 1]]], [[3], [0]], horizon=5, terminal={1: 7})
        >>> model.terminal
        array([0., 7.])
        """
        terminal = self._horizon.terminal
        return None if terminal is None else self._layout.present(terminal)

    @property
    def average(self) -> bool:
        """Whether a return is the long-run reward per step.

        Examples
        --------
        >>> from itlearn import mdp
        >>> model = mdp.MDP([[[0, 1]], [[0, 1]]], [[3], [0]], average=True)
        >>> model.average
        True
        """
        return self._horizon.kind == "average"

    @property
    def goal(self) -> NDArray[np.bool_] | None:
        """Whether each state ends a run, with shape (S,); None if there is no goal.

        Examples
        --------
        >>> from itlearn import mdp
        >>> model = mdp.MDP([[[0, 1]], [[0, 1]]], [[3], [0]], goal=[1])
        >>> model.goal
        array([False,  True])
        """
        return self._horizon.goal

    @property
    def initial(self) -> Floats:
        """The distribution of the first state.

        Examples
        --------
        >>> from itlearn import mdp
        >>> model = mdp.MDP([[[0, 1]], [[0, 1]]], [[3], [0]], 0.9)
        >>> model.initial
        array([0.5, 0.5])
        """
        return self._initial

    @property
    def allowed(self) -> NDArray[np.bool_]:
        """Whether each action is available in each state, with shape (S, A).

        Examples
        --------
        >>> from itlearn import mdp
        >>> model = mdp.MDP([[[0, 1]], [[0, 1]]], [[3], [0]], 0.9)
        >>> model.allowed.tolist()
        [[True], [True]]
        """
        return self._pairs.spread(np.ones(self.num_pairs, dtype=bool), False, "allowed")

    @property
    def rewards(self) -> Floats:
        """The expected rewards, with shape (S, A) or (m, S, A). Unavailable actions have zero.

        Examples
        --------
        >>> from itlearn import mdp
        >>> model = mdp.MDP([[[0, 1]], [[0, 1]]], [[3], [0]], 0.9)
        >>> model.rewards.tolist()
        [[3.0], [0.0]]
        """
        return self._layout.present(self._pairs.spread(self._pair_rewards, 0.0, "rewards"))  # type: ignore[no-any-return]

    @property
    def transitions(self) -> Any:
        """The transition probabilities.

        If they were given dense, the shape is (S, A, S). Otherwise this is a sparse copy of shape
        (S * A, S). The row of an unavailable action is zero, and that action stays unavailable in a
        model built from this matrix.

        Examples
        --------
        >>> from itlearn import mdp
        >>> model = mdp.MDP([[[0, 1]], [[0, 1]]], [[3], [0]], 0.9)
        >>> model.transitions.shape
        (2, 1, 2)
        """
        return self._pairs.grid_rows(self._sparse)

    @property
    def _steps(self) -> float | None:
        return self._horizon.steps

    @property
    def _pair_rewards(self) -> Floats:
        return self._rewards.values().reshape(self.num_objectives, -1)

    def _period(self, step: int) -> ModelParts:
        return self if self._periods is None else self._periods[step]

    def _check_direction(self, weights: Floats) -> None:
        """Refuses to maximise an objective in which plus infinity has forbidden an action."""
        for objective in self._costs:
            if weights[objective] > 0:
                raise ValueError(
                    f"rewards has +inf in objective {self._layout.objectives.keys[objective]!r}, "
                    "which forbids an action only in a cost; minimise that objective, or use -inf"
                )

    def __repr__(self) -> str:
        objectives = self.objective_names or self.num_objectives
        return (
            f"MDP(states={self.num_states}, actions={self.num_actions}, objectives={objectives}, "
            f"{self._horizon}, {'sparse' if self._sparse else 'dense'})"
        )

    def _terminal_for(self, layout: Layout) -> Any:
        """The terminal rewards, for a model whose objectives may differ from these."""
        terminal, names = self._horizon.terminal, self.objective_names
        if terminal is None or not terminal.any():
            return None
        if names and layout.objectives.names:
            return {name: row for name, row in zip(names, terminal, strict=True) if row.any()}
        return terminal

    def _set_rewards(self, rewards: Any) -> None:
        pairs, listed = self._pairs, self._given_rows
        layout, states = self._layout, self.num_states
        one = next(iter(rewards.values()), None) if isinstance(rewards, Mapping) else rewards
        on_grid = listed is None or not _is_listed(one, pairs.shape)
        shape = (states * layout.actions, states) if on_grid else (0, states)
        rows = partial(pairs.grid_rows, sparse=True)
        given = as_rewards(rewards, 2 if on_grid else 1, rows, shape, layout)
        if given.shape != (pairs.shape if listed is None or on_grid else listed[:1]):
            also = "" if listed is None else f", or {listed[:1]} as the pairs were listed"
            raise ValueError(f"rewards has the shape {given.shape}; it must be {pairs.shape}{also}")
        columns = listed[1] if listed and not on_grid else None if pairs.is_full else pairs.cells
        if columns is not None:
            given = replace(given, table=np.ascontiguousarray(given.table[:, columns]))
        with self._layout.naming_states():
            checked = given.checked(lambda at: (pairs.states[at], pairs.actions[at]))
            if (kept := checked.finite) is not None:
                if (
                    self._dead_ends is None
                    and np.logical_or.reduceat(kept, pairs.starts[:-1]).all()
                ):
                    self._pairs = pairs.restricted(kept)
                else:
                    moves, checked, dead = avoiding_dead_ends(
                        pairs.states, pairs.rows(), checked, None
                    )
                    known = [each for each in (dead, self._dead_ends) if each is not None]
                    self._dead_ends = np.logical_or.reduce(known) if known else None
                    kept = checked.finite
                    self._pairs = pairs.with_rows(moves, kept)
                    assert kept is not None, "some reward is infinite"
                if listed is not None:
                    places = np.flatnonzero(kept) if listed[1] is None else listed[1][kept]
                    self._given_rows = listed[0], places
                columns = np.flatnonzero(kept) if columns is None else columns[kept]
        self._rewards, self._costs = checked.of(kept), checked.costs
        self._outcomes = given.outcomes(columns)
        # Plain arrays in place of named objectives keep the names.
        same = given.objectives == Objectives(layout.objectives.count)
        objectives = layout.objectives if same else given.objectives
        self._layout = replace(layout, objectives=objectives, stacked=given.stacked)

    def _as_initial(self, initial: Any) -> Floats:
        states = self._layout.states
        if initial is None:
            if self._dead_ends is None:
                return _core.initial_distribution(np.full(states, 1 / states))
            return _core.initial_distribution(~self._dead_ends / np.count_nonzero(~self._dead_ends))
        initial = {initial: 1.0} if isinstance(initial, str) else initial
        shares = as_floats("initial", self._layout.by_state("initial", initial, 0.0))
        if len(shares) != states:
            raise ValueError(
                f"initial has {len(shares)} entries; give one for each of {states} states"
            )
        return _core.initial_distribution(shares)

    def _check_dead_ends(self, dead: NDArray[np.bool_]) -> None:
        """Refuses dead ends where runs start, and where a run could end in one unharmed."""
        goal = self._horizon.goal
        with self._layout.naming_states():
            if self.horizon is not None or (goal is not None and (goal & dead).any()):
                states = dead if goal is None or self.horizon is not None else goal & dead
                raise ModelError("dead_end_in_use", [int(states.argmax())], {})
            if (starts := dead & (self._initial > 0)).any():
                raise ModelError("dead_end_at_start", [int(starts.argmax())], {})

    def _with_dead_ends(self, values: Floats) -> Floats:
        """Values of shape (S,) or (m, S), made infinite in the dead ends."""
        if self._dead_ends is None:
            return values
        ends = np.where(np.isin(np.arange(self.num_objectives), self._costs), np.inf, -np.inf)
        worst = ends[:, None] if values.ndim == 2 else ends[0]
        return frozen(np.where(self._dead_ends, worst, values))

    def _absorb(self, goal: NDArray[np.bool_]) -> None:
        """Makes the goal states absorbing, with no reward. `_reopen_goal` undoes it."""
        pairs, rewards = self._before_goal = self._pairs, self._rewards
        rows = np.flatnonzero(goal[pairs.states])
        if pairs.are_self_loops(rows) and not self._pair_rewards[:, rows].any():
            return
        table = np.where(goal[pairs.states], 0.0, self._pair_rewards)
        self._pairs = pairs.with_rows(with_self_loops(pairs.rows(), rows, pairs.states[rows]))
        self._rewards = _core.Rewards.copy(table.ravel()) or rewards

    def _reopen_goal(self) -> Self:
        """A copy with the pairs and rewards from before `_absorb`. It still needs `_connect`."""
        model = copy(self)
        model._pairs, model._rewards = self._before_goal or (self._pairs, self._rewards)
        model._before_goal = None
        return model

    def _connect(self) -> Self:
        """Builds the core's model from the present attributes."""
        horizon = self._horizon
        if self._dead_ends is not None:
            self._check_dead_ends(self._dead_ends)
        if horizon.goal is not None and horizon.kind != "total":
            self._absorb(horizon.goal)
        handle = _core.Model(self._pairs.dynamics, self._rewards, self._initial, horizon.discount)
        if horizon.periods is not None and horizon.terminal is not None:
            periods = [period._handle for period in self._periods or ()]
            handle = handle.finite(horizon.periods, periods, horizon.terminal.ravel())
        elif horizon.kind != "discounted":
            handle = handle.average() if horizon.kind == "average" else handle.total(horizon.goal)
        self._handle = handle
        return self

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        for name in ModelParts.__slots__:
            setattr(twin, name, getattr(self, name))
        return twin

"""The model."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._frozen import frozen
from itlearn._inputs import as_floats, as_integers
from itlearn.mdp._adaptors import gymnasium_arrays, toolbox_arrays
from itlearn.mdp._checks import is_sparse
from itlearn.mdp._horizon import Horizon, as_horizon, by_state, check_horizon
from itlearn.mdp._layout import Layout
from itlearn.mdp._pairs import Pairs, as_matrix, marked_unavailable
from itlearn.mdp._rewards import GivenRewards, as_rewards
from itlearn.mdp._table import read_table

if TYPE_CHECKING:
    from collections.abc import Hashable, Iterable, Sequence

    from numpy.typing import ArrayLike, NDArray

    from itlearn._inputs import Floats


class _Unchanged:
    def __repr__(self) -> str:
        return "unchanged"


UNCHANGED: Any = _Unchanged()


class MDP:
    """A Markov decision process with S states, A actions and m objectives.

    The model keeps its own copy of the data, and never changes. A row of probabilities that sums to
    1 but for rounding is renormalised; anything else that is wrong is refused.

    Parameters
    ----------
    transitions
        An array of shape (S, A, S), or a SciPy sparse matrix of shape (S * A, S) whose row
        ``s * A + a`` is the law of the next state. An unavailable action's row may be all zero.
    rewards
        Shape (S, A), or (m, S, A), or a dict from names to (S, A). Minus infinity marks an action
        as unavailable, and so does plus infinity in a cost.
    discount
        Below 1 for the discounted sum of the rewards, or 1 for their total.
    horizon
        The number of steps, if it is finite. The discount is then 1 unless one is given.
    terminal
        With a horizon, the reward for ending in each state: shape (S,), (m, S), or a dict by
        objective.
    average
        True for the long-run reward per step.
    goal
        For a total, the states that must be reached, or a mask of them. A run ends there. Without
        a goal, it may end wherever it can stay for ever with no reward.
    initial
        The law of the first state; uniform if None.
    allowed
        Booleans of shape (S, A). Every state needs an available action.

    See Also
    --------
    from_pairs : For states with unlike numbers of actions.
    from_periods : For data that vary by period.

    Examples
    --------
    From state 0, walking to state 1 takes 3 minutes. A bus takes 1, and comes half of the time.

    >>> from itlearn import mdp
    >>> moves = [[[0, 1], [0.5, 0.5]], [[0, 1], [0, 1]]]  # by state, action and next state
    >>> model = mdp.MDP(moves, [[-3, -1], [0, 0]], discount=1, goal=[1])
    >>> model
    MDP(states=2, actions=2, objectives=1, discount=1.0, dense)
    >>> mdp.solve(model).values.round(9)
    array([-2.,  0.])
    """

    __slots__ = (
        "_costs",
        "_given_rows",
        "_handle",
        "_horizon",
        "_initial",
        "_layout",
        "_pairs",
        "_periods",
        "_rewards",
        "_sparse",
    )

    # The objectives in which plus infinity has forbidden an action.
    _costs: tuple[int, ...]
    # For a model from a list of pairs: its length, and each pair's place unless that is its own.
    _given_rows: tuple[int, NDArray[np.intp] | None] | None
    _handle: _core.Model
    _horizon: Horizon
    _initial: Floats
    _layout: Layout
    _pairs: Pairs
    _periods: tuple[MDP, ...] | None
    _rewards: _core.Rewards
    _sparse: bool

    def __init__(
        self,
        transitions: Any,
        rewards: ArrayLike | Mapping[str, ArrayLike],
        discount: float | None = None,
        *,
        horizon: int | None = None,
        terminal: Any = None,
        average: bool = False,
        goal: Any = None,
        initial: ArrayLike | None = None,
        allowed: ArrayLike | None = None,
    ) -> None:
        timing = discount, horizon, terminal, average, goal
        check_horizon(*timing)
        given, matrix = as_rewards(rewards, axes=2), as_matrix(transitions)
        states, actions = shape = given.shape[0], given.shape[1]
        _check_shapes(matrix.shape, given)
        self._sparse = is_sparse(matrix)
        matrix = matrix if self._sparse else matrix.reshape(-1, states)
        self._layout = Layout(states, actions, given.objectives, given.stacked)
        self._horizon, self._initial = as_horizon(self._layout, *timing), self._as_initial(initial)
        checked = given.checked(lambda cell: "state {}, action {}".format(*divmod(cell, actions)))
        kept = _both(checked.finite, None if allowed is None else _as_allowed(allowed, shape))
        try:
            self._pairs = Pairs.from_grid(shape, matrix, kept)
        except ValueError:
            if allowed is not None or not (marked := marked_unavailable(matrix)).any():
                raise
            kept = _both(kept, ~marked)
            self._pairs = Pairs.from_grid(shape, matrix, kept)
        self._rewards, self._costs = checked.of(kept), checked.costs
        self._given_rows = self._periods = None
        self._connect()

    @classmethod
    def from_pairs(
        cls,
        states: ArrayLike,
        actions: ArrayLike,
        transitions: Any,
        rewards: ArrayLike | Mapping[str, ArrayLike],
        discount: float | None = None,
        *,
        horizon: int | None = None,
        terminal: Any = None,
        average: bool = False,
        goal: Any = None,
        initial: ArrayLike | None = None,
    ) -> MDP:
        """Build a model from a row for each of its L available state-action pairs, in any order.

        Memory follows the pairs, however many actions one state has, and identical rows are stored
        once.

        Parameters
        ----------
        states, actions
            Shape (L,): the indices of each row's state and action.
        transitions
            Shape (L, S), sparse or dense: the law of the next state.
        rewards
            Shape (L,), or (m, L), or a dict from names to (L,). An infinite one drops its pair.
        discount, horizon, terminal, average, goal, initial
            As for `MDP`.

        Returns
        -------
        MDP

        Examples
        --------
        State 0 has two actions, and state 1 only one.

        >>> from itlearn import mdp
        >>> moves = [[0.5, 0.5], [0, 1], [0, 1]]
        >>> model = mdp.MDP.from_pairs([0, 0, 1], [0, 1, 0], moves, [5, 10, -1], discount=0.95)
        >>> mdp.solve(model).values.round(4)
        array([ -8.5714, -20.    ])
        """
        timing = discount, horizon, terminal, average, goal
        check_horizon(*timing)
        lists = as_integers("states", states), as_integers("actions", actions)
        given, matrix = as_rewards(rewards, axes=1), as_matrix(transitions)
        count = len(lists[0])
        if matrix.ndim != 2 or {len(lists[1]), matrix.shape[0], *given.shape} != {count}:
            raise ValueError(
                f"states has {count} entries, actions {len(lists[1])} and rewards {given.shape[0]},"
                f" and transitions has shape {matrix.shape}; each needs one row for each pair"
            )
        model = cls.__new__(cls)
        checked = given.checked(lambda row: f"state {lists[0][row]}, action {lists[1][row]}")
        model._pairs, rows = Pairs.from_lists(lists, matrix, checked.finite)
        model._layout = Layout(*model._pairs.shape, given.objectives, given.stacked)
        model._horizon, model._initial = (
            as_horizon(model._layout, *timing),
            model._as_initial(initial),
        )
        model._rewards, model._costs = checked.of(rows), checked.costs
        model._sparse, model._given_rows, model._periods = is_sparse(matrix), (count, rows), None
        return model._connect()

    @classmethod
    def from_periods(
        cls,
        periods: Iterable[MDP],
        discount: float | None = None,
        *,
        terminal: Any = None,
        initial: ArrayLike | None = None,
    ) -> MDP:
        """Build a model with a finite horizon whose rewards or transitions vary by period.

        Parameters
        ----------
        periods
            A model for each step, all with the same states, available actions and objectives. Only
            their transitions and rewards count, and those are shared rather than copied.
        discount, terminal
            As for `MDP`.
        initial
            By default that of the first period.

        Returns
        -------
        MDP
            Its `rewards` and `transitions` are those of the first period.

        Examples
        --------
        Action 1 sells the one item, at a price that peaks in the second period.

        >>> from itlearn import mdp
        >>> moves = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
        >>> market = mdp.MDP(moves, [[0, 0], [0, 0]], horizon=1, initial=[1, 0])
        >>> days = [market.replace(rewards=[[0, price], [0, 0]]) for price in (4, 7, 5)]
        >>> best = mdp.solve(mdp.MDP.from_periods(days))
        >>> round(best.objective, 9), best.actions[:, 0]
        (7.0, array([0, 1, 1]))
        """
        models = _as_periods(periods)
        model = copy(models[0])
        model._periods = models
        model._costs = tuple(sorted({cost for period in models for cost in period._costs}))
        model._horizon = as_horizon(model._layout, discount, len(models), terminal, False, None)
        model._initial = model._initial if initial is None else model._as_initial(initial)
        return model._connect()

    def replace(
        self,
        *,
        rewards: ArrayLike | Mapping[str, ArrayLike] = UNCHANGED,
        discount: float | None = UNCHANGED,
        horizon: int | None = UNCHANGED,
        terminal: Any = UNCHANGED,
        average: bool = UNCHANGED,
        goal: Any = UNCHANGED,
        initial: ArrayLike | None = UNCHANGED,
    ) -> MDP:
        """Make a model with some parts changed, which shares the transitions of this one.

        Parameters
        ----------
        rewards
            As they were first given, or in the shape of `rewards`. The objectives may change. An
            infinite reward makes one more action unavailable; none becomes available.
        discount, horizon, terminal, average, goal, initial
            As for `MDP`. What is not named stays, except that ``average=True`` drops the discount
            and the horizon, and either of those drops `average`.

        Returns
        -------
        MDP

        Examples
        --------
        >>> import numpy as np
        >>> from itlearn import mdp
        >>> model = mdp.MDP(np.ones((1, 2, 1)), [[1, 3]], discount=0.9)
        >>> before = mdp.solve(model)
        >>> round(mdp.solve(model.replace(rewards=[[4, 3]]), start=before).objective, 6)
        40.0
        >>> round(mdp.solve(model.replace(average=True)).objective, 6)
        3.0
        """
        model, old = copy(self), self._horizon
        if average is UNCHANGED:
            named = [x for x in (discount, horizon, goal) if x is not UNCHANGED and x is not None]
            average = self.average and not named
        if discount is UNCHANGED:
            discount = None if average is True or self.average else old.discount
        if horizon is UNCHANGED:
            horizon = None if average is True else old.periods
        if self._periods is not None and (rewards is not UNCHANGED or horizon != old.periods):
            raise ValueError(
                "the rewards and the horizon come from the periods; change those, and call "
                "MDP.from_periods again"
            )
        if rewards is not UNCHANGED:
            model._set_rewards(rewards)
        if terminal is UNCHANGED:
            terminal = None if horizon is None else self._terminal_for(model._layout)
        goal = old.goal if goal is UNCHANGED else goal
        model._horizon = as_horizon(model._layout, discount, horizon, terminal, average, goal)
        model._initial = self._initial if initial is UNCHANGED else model._as_initial(initial)
        return model._connect()

    def _terminal_for(self, layout: Layout) -> Any:
        """The terminal rewards, for a model whose objectives may be others."""
        terminal, names = self._horizon.terminal, self.objective_names
        if terminal is None or not terminal.any():
            return None
        if names and layout.objectives.names:
            return {name: row for name, row in zip(names, terminal, strict=True) if row.any()}
        return terminal

    def _set_rewards(self, rewards: Any) -> None:
        pairs, listed = self._pairs, self._given_rows
        one = next(iter(rewards.values()), None) if isinstance(rewards, Mapping) else rewards
        one = one if is_sparse(one) else as_floats("rewards", one, ndim=None)
        on_grid = listed is None or one.shape[-2:] == pairs.shape
        given = as_rewards(rewards if isinstance(rewards, Mapping) else one, 2 if on_grid else 1)
        if given.shape != (pairs.shape if listed is None or on_grid else listed[:1]):
            also = "" if listed is None else f", or {listed[:1]} as the pairs were listed"
            raise ValueError(f"rewards has the shape {given.shape}; it must be {pairs.shape}{also}")
        columns = listed[1] if listed and not on_grid else None if pairs.is_full else pairs.cells
        if columns is not None:
            given = replace(given, table=np.ascontiguousarray(given.table[:, columns]))
        with self._layout.naming_states():
            checked = given.checked(
                lambda at: f"state {pairs.states[at]}, action {pairs.actions[at]}"
            )
            if (kept := checked.finite) is not None:
                self._pairs = pairs.restricted(kept)
                if listed is not None:
                    rows = np.flatnonzero(kept) if listed[1] is None else listed[1][kept]
                    self._given_rows = listed[0], rows
        self._rewards, self._costs = checked.of(kept), checked.costs
        self._layout = replace(self._layout, objectives=given.objectives, stacked=given.stacked)

    def _as_initial(self, initial: Any) -> Floats:
        states = self._layout.states
        if initial is None:
            return _core.initial_law(np.full(states, 1 / states))
        law = as_floats("initial", by_state(self._layout, "initial", initial, 0.0))
        if len(law) != states:
            raise ValueError(
                f"initial has {len(law)} entries; give one for each of {states} states"
            )
        return _core.initial_law(law)

    def _connect(self) -> MDP:
        """Gives the core the parts as they now stand."""
        horizon = self._horizon
        handle = _core.Model(self._pairs.dynamics, self._rewards, self._initial, horizon.discount)
        if horizon.periods is not None and horizon.terminal is not None:
            periods = [period._handle for period in self._periods or ()]
            handle = handle.finite(horizon.periods, periods, horizon.terminal.ravel())
        elif horizon.kind != "discounted":
            handle = handle.average() if horizon.kind == "average" else handle.total(horizon.goal)
        self._handle = handle
        return self

    def __copy__(self) -> MDP:
        twin = type(self).__new__(type(self))
        for name in MDP.__slots__:
            setattr(twin, name, getattr(self, name))
        return twin

    @classmethod
    def from_table(
        cls,
        frame: Any,
        discount: float | None = None,
        *,
        horizon: int | None = None,
        terminal: Any = None,
        average: bool = False,
        goal: Any = None,
        state: Hashable | None = None,
        action: Hashable | None = None,
        next_state: Hashable | None = None,
        probability: Hashable | None = None,
        rewards: Hashable | Sequence[Hashable] | None = None,
        initial: ArrayLike | Mapping[Any, float] | None = None,
    ) -> MDP:
        """Build a sparse model from a table with a row for each transition.

        States and actions may be any labels. They are sorted, and results keep them. Repeated rows
        add up, and an action with no row in a state is unavailable there. Blank rows and other
        columns are ignored, as are letter case, spaces and underscores in the headers.

        Parameters
        ----------
        frame
            A pandas or Polars data frame, or a dict of columns.
        discount, horizon, terminal, average, goal
            As for `MDP`, with the states' labels.
        state, action, next_state, probability
            The columns' names. By default these four words, or ``idstatefrom``, ``idaction`` and
            ``idstateto``.
        rewards
            The column with each transition's reward, by default ``reward``. A list of columns gives
            named objectives.
        initial
            A dict from states to probabilities, or an array in the order of `state_labels`.
        """
        check_horizon(discount, horizon, terminal, average, goal)
        table = read_table(frame, state, action, next_state, probability, rewards)
        start = table.initial_law(initial)
        try:
            model = cls(table.transitions, table.rewards, 1, initial=start, allowed=table.allowed)
        except ValueError as error:
            raise ValueError(table.with_labels(str(error))) from None
        model._layout = model._layout.labelled(table.states, table.actions)
        return model.replace(
            discount=discount, horizon=horizon, terminal=terminal, average=average, goal=goal
        )

    @classmethod
    def from_gymnasium(cls, env: Any, discount: float | None = None, **horizon: Any) -> MDP:
        """Build the model of an environment that has a table ``P``, as the toy-text ones do.

        Nothing is earned after a terminating transition. If the table does not ensure that by
        itself, such transitions lead to one more, last state. Wrappers play no part.

        Parameters
        ----------
        env
            Its ``initial_state_distrib``, if it has one, becomes the initial law.
        discount, **horizon
            As for `MDP`.
        """
        transitions, rewards, initial, allowed = gymnasium_arrays(env)
        return cls(transitions, rewards, discount, initial=initial, allowed=allowed, **horizon)

    @classmethod
    def from_toolbox(cls, P: Any, R: Any, discount: float | None = None, **horizon: Any) -> MDP:
        """Build a model from the arrays of the MDP toolboxes.

        Parameters
        ----------
        P
            Shape (A, S, S), or a list of A matrices, dense or sparse.
        R
            Shape (S, A) or (S,), or a reward for each transition in the form of `P`.
        discount, **horizon
            As for `MDP`.
        """
        return cls(*toolbox_arrays(P, R), discount, **horizon)

    @property
    def num_states(self) -> int:
        """S."""
        return self._layout.states

    @property
    def num_actions(self) -> int:
        """A."""
        return self._layout.actions

    @property
    def num_objectives(self) -> int:
        """m."""
        return self._layout.objectives.count

    @property
    def objective_names(self) -> tuple[str, ...] | None:
        """The names of the rewards, if they have any."""
        return self._layout.objectives.names

    @property
    def state_labels(self) -> Sequence[Any]:
        """The label of each state: its index, unless the model came from a table."""
        return self._layout.state_labels

    @property
    def action_labels(self) -> Sequence[Any]:
        """The label of each action."""
        return self._layout.action_labels

    @property
    def num_pairs(self) -> int:
        """L, the number of available state-action pairs."""
        return len(self._pairs)

    @property
    def discount(self) -> float:
        """The discount factor, which is 1 for a total or an average."""
        return self._horizon.discount

    @property
    def horizon(self) -> int | None:
        """T, the number of steps, or None if there is no last one."""
        return self._horizon.periods

    @property
    def terminal(self) -> Floats | None:
        """With a horizon, the reward for ending in each state: shape (S,) or (m, S)."""
        terminal = self._horizon.terminal
        return None if terminal is None else self._layout.present(terminal)

    @property
    def average(self) -> bool:
        """Whether a return is the long-run reward per step."""
        return self._horizon.kind == "average"

    @property
    def goal(self) -> NDArray[np.bool_] | None:
        """Whether each state ends a total, with shape (S,); None if there is no goal."""
        return self._horizon.goal

    @property
    def initial(self) -> Floats:
        """The law of the first state."""
        return self._initial

    @property
    def allowed(self) -> NDArray[np.bool_]:
        """Whether each action is available in each state, with shape (S, A)."""
        return self._pairs.spread(np.ones(self.num_pairs, dtype=bool), False, "allowed")

    @property
    def rewards(self) -> Floats:
        """Shape (S, A), or (m, S, A) for several objectives. An unavailable action's are zero."""
        return self._layout.present(self._pairs.spread(self._pair_rewards, 0.0, "rewards"))  # type: ignore[no-any-return]

    @property
    def transitions(self) -> Any:
        """Shape (S, A, S) if they were given dense; else a sparse copy of shape (S * A, S).

        An unavailable action's row is zero, and stays unavailable in a model made from these.
        """
        return self._pairs.grid_rows(self._sparse)

    @property
    def _steps(self) -> float | None:
        return self._horizon.steps

    @property
    def _pair_rewards(self) -> Floats:
        return self._rewards.values().reshape(self.num_objectives, -1)

    def _period(self, step: int) -> MDP:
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

    def __reduce__(self) -> tuple[Any, ...]:
        plain = "_costs", "_given_rows", "_initial", "_layout", "_periods", "_sparse"
        parts = {name: getattr(self, name) for name in plain}
        return _unpickle, (self._pairs, self._pair_rewards, vars(self._horizon), parts)


def _unpickle(pairs: Pairs, rewards: Floats, horizon: dict[str, Any], parts: dict[str, Any]) -> MDP:
    model, handle = MDP.__new__(MDP), _core.Rewards.copy(np.ascontiguousarray(rewards).ravel())
    assert handle is not None, "the rewards were finite"
    for name, part in parts.items():
        setattr(model, name, part)
    for array in model._initial, horizon["terminal"], horizon["goal"]:
        if array is not None:
            frozen(array)
    model._pairs, model._rewards, model._horizon = pairs, handle, Horizon(**horizon)
    return model._connect()


def _restore(
    transitions: Any,
    rewards: Floats,
    initial: Floats,
    allowed: Any,
    discount: float,
    layout: Layout,
) -> MDP:
    """Opens the pickles of release 0.1.0."""
    model = MDP(transitions, rewards, discount, initial=initial, allowed=allowed)
    model._layout = layout
    return model


def checked_model(model: object) -> MDP:
    if not isinstance(model, MDP):
        raise TypeError(f"model is {model!r:.60}; give an MDP")
    return model


def discounted_model(model: object, user: str) -> MDP:
    checked = checked_model(model)
    if checked._horizon.kind != "discounted":
        raise ValueError(
            f"{user} needs a discount below 1 and no horizon, and the model has {checked._horizon};"
            " solve's default method serves every horizon"
        )
    return checked


def _as_periods(periods: Any) -> tuple[MDP, ...]:
    models = tuple(periods) if np.iterable(periods) else ()
    if not models or not all(isinstance(model, MDP) for model in models):
        raise TypeError(f"periods is {periods!r:.60}; give a list with an MDP for each step")
    first = models[0]
    for step, model in enumerate(models):
        if model._periods is not None:
            raise ValueError(f"periods[{step}] has periods of its own; list those in its place")
        if model._layout != first._layout or not model._pairs.matches(first._pairs):
            raise ValueError(
                f"periods[{step}] differs from periods[0] in its states, available actions or "
                "objectives. To rule an action out in some periods only, give it a large penalty"
            )
    return models


def _both(first: NDArray[Any] | None, second: NDArray[Any] | None) -> NDArray[np.bool_] | None:
    """The flags that both have, where None stands for all."""
    both = first if second is None else second if first is None else first & second
    return None if both is None or both.all() else both


def _check_shapes(shape: tuple[int, ...], rewards: GivenRewards) -> None:
    states, actions = rewards.shape
    if shape in ((states, actions, states), (states * actions, states)):
        return
    if len(shape) == 3 and shape[0] != shape[1] == shape[2]:
        raise ValueError(
            f"transitions has shape {shape}, which looks like (A, S, S); use MDP.from_toolbox, "
            "or give (S, A, S)"
        )
    reward_shape = (len(rewards.table), *rewards.shape) if rewards.stacked else rewards.shape
    raise ValueError(
        f"transitions has shape {shape} and rewards {reward_shape}; for S states and A actions "
        "they must be (S, A, S) or sparse (S * A, S), and (S, A) or (m, S, A)"
    )


def _as_allowed(allowed: ArrayLike, shape: tuple[int, int]) -> NDArray[np.bool_]:
    flags = as_floats("allowed", allowed, ndim=2)
    if flags.shape != shape:
        raise ValueError(f"allowed has shape {flags.shape}; it must be {shape}, as (S, A)")
    mask: NDArray[np.bool_] = flags == 1
    if (flags != mask).any():
        state, action = np.argwhere(flags != mask)[0]
        raise ValueError(
            f"allowed[{state}, {action}] is {flags[state, action]}; it must be True or False"
        )
    return mask.ravel()

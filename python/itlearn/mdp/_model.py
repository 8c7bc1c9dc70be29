"""The model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._frozen import frozen
from itlearn._inputs import as_floats
from itlearn.mdp._adaptors import gymnasium_arrays, toolbox_arrays
from itlearn.mdp._checks import as_discount, is_sparse
from itlearn.mdp._layout import Layout
from itlearn.mdp._objectives import Objectives
from itlearn.mdp._table import read_table

if TYPE_CHECKING:
    from collections.abc import Hashable, Sequence

    from numpy.typing import ArrayLike, NDArray

    from itlearn._inputs import Floats


class MDP:
    """A discounted Markov decision process with S states, A actions and m objectives.

    The model keeps its own copy of the data, and never changes. A row of probabilities that sums to
    1 but for rounding is renormalised; anything else that is wrong is refused.

    Parameters
    ----------
    transitions
        An array of shape (S, A, S), or a SciPy sparse matrix of shape (S * A, S) whose row
        ``s * A + a`` is the law of the next state. An unavailable action's row may be all zero.
    rewards
        Shape (S, A), or (m, S, A), or a dict from names to (S, A). Minus infinity marks an action
        as unavailable.
    discount
        At least 0 and below 1.
    initial
        The law of the first state; uniform if None.
    allowed
        Booleans of shape (S, A). Every state needs an available action.
    """

    __slots__ = ("_discount", "_handle", "_initial", "_layout", "_sparse")

    def __init__(
        self,
        transitions: Any,
        rewards: ArrayLike | Mapping[str, ArrayLike],
        discount: float,
        *,
        initial: ArrayLike | None = None,
        allowed: ArrayLike | None = None,
    ) -> None:
        self._discount = as_discount(discount)
        self._sparse = is_sparse(transitions)
        table, names = _as_rewards(rewards)
        if not self._sparse:
            if isinstance(transitions, list | tuple) and any(map(is_sparse, transitions)):
                raise TypeError("transitions is a matrix for each action; use MDP.from_toolbox")
            transitions = as_floats("transitions", transitions, ndim=None)
        states, actions = table.shape[-2:]
        _check_shapes(transitions.shape, table.shape)
        objectives = Objectives(table.size // (states * actions), names)
        self._layout = Layout(states, actions, objectives, stacked=table.ndim == 3)
        self._initial = _as_initial(initial, states)
        mask = None if allowed is None else _as_allowed(allowed, (states, actions))
        outline = actions, self._discount, table.ravel(), self._initial, mask
        if self._sparse:
            matrix = transitions.tocsr()
            kind = np.int32 if matrix.indptr.dtype == matrix.indices.dtype == np.int32 else np.int64
            starts, columns = (
                np.require(x, kind, ("C", "A")) for x in (matrix.indptr, matrix.indices)
            )
            values = as_floats("transitions.data", matrix.data)
            self._handle = _core.Model.sparse(outline, (starts, columns), values)
        else:
            self._handle = _core.Model.dense(outline, transitions.ravel())

    @classmethod
    def from_table(
        cls,
        frame: Any,
        discount: float,
        *,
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
        discount
            As for `MDP`.
        state, action, next_state, probability
            The columns' names. By default these four words, or ``idstatefrom``, ``idaction`` and
            ``idstateto``.
        rewards
            The column with each transition's reward, by default ``reward``. A list of columns gives
            named objectives.
        initial
            A dict from states to probabilities, or an array in the order of `state_labels`.
        """
        as_discount(discount)
        table = read_table(frame, state, action, next_state, probability, rewards)
        start = table.initial_law(initial)
        try:
            model = cls(
                table.transitions, table.rewards, discount, initial=start, allowed=table.allowed
            )
        except ValueError as error:
            raise ValueError(table.with_labels(str(error))) from None
        model._layout = model._layout.labelled(table.states, table.actions)
        return model

    @classmethod
    def from_gymnasium(cls, env: Any, discount: float) -> MDP:
        """Build the model of an environment that has a table ``P``, as the toy-text ones do.

        Nothing is earned after a terminating transition. If the table does not ensure that by
        itself, such transitions lead to one more, last state. Wrappers play no part.

        Parameters
        ----------
        env
            Its ``initial_state_distrib``, if it has one, becomes the initial law.
        discount
            As for `MDP`.
        """
        transitions, rewards, initial, allowed = gymnasium_arrays(env)
        return cls(transitions, rewards, discount, initial=initial, allowed=allowed)

    @classmethod
    def from_toolbox(cls, P: Any, R: Any, discount: float) -> MDP:
        """Build a model from the arrays of the MDP toolboxes.

        Parameters
        ----------
        P
            Shape (A, S, S), or a list of A matrices, dense or sparse.
        R
            Shape (S, A) or (S,), or a reward for each transition in the form of `P`.
        discount
            As for `MDP`.
        """
        return cls(*toolbox_arrays(P, R), discount)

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
    def discount(self) -> float:
        """The discount factor."""
        return self._discount

    @property
    def _steps(self) -> float | None:
        """The total of a reward of 1 at each step, if that is the same for all policies."""
        return 1 / (1 - self._discount)

    @property
    def initial(self) -> Floats:
        """The law of the first state."""
        return self._initial

    @property
    def allowed(self) -> NDArray[np.bool_]:
        """Whether each action is available in each state, with shape (S, A)."""
        return self._handle.allowed().reshape(self._layout.shape)

    @property
    def rewards(self) -> Floats:
        """Shape (S, A) or (m, S, A), as given. An unavailable action's rewards are zero."""
        return self._layout.present(self._stacked_rewards)  # type: ignore[no-any-return]

    @property
    def _stacked_rewards(self) -> Floats:
        return self._handle.rewards().reshape(-1, *self._layout.shape)

    @property
    def transitions(self) -> Any:
        """Shape (S, A, S) if they were given dense; else a sparse copy of shape (S * A, S)."""
        states, actions = self._layout.shape
        values, pattern = self._handle.probabilities(), self._handle.pattern()
        if pattern is None:
            return values.reshape(states, actions, states)
        from scipy.sparse import csr_array

        matrix = csr_array((values, *pattern[::-1]), shape=(states * actions, states), copy=True)
        return matrix if self._sparse else frozen(matrix.toarray().reshape(states, actions, states))

    def __repr__(self) -> str:
        objectives = self.objective_names or self.num_objectives
        return (
            f"MDP(states={self.num_states}, actions={self.num_actions}, objectives={objectives}, "
            f"discount={self.discount}, {'sparse' if self._sparse else 'dense'})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        arrays = self.transitions, self.rewards, self.initial, self.allowed
        return _restore, (*arrays, self.discount, self._layout)


def _restore(
    transitions: Any,
    rewards: Floats,
    initial: Floats,
    allowed: Any,
    discount: float,
    layout: Layout,
) -> MDP:
    model = MDP(transitions, rewards, discount, initial=initial, allowed=allowed)
    model._layout = layout
    return model


def checked_model(model: object) -> MDP:
    if not isinstance(model, MDP):
        raise TypeError(f"model is {model!r:.60}; give an MDP")
    return model


def _as_rewards(rewards: Any) -> tuple[Floats, tuple[str, ...] | None]:
    names = None
    if isinstance(rewards, Mapping):
        names = tuple(rewards)
        if not names or not all(isinstance(name, str) for name in names):
            raise TypeError(f"rewards has the keys {names!r:.60}; name each objective by a string")
        parts = [as_floats(f"rewards[{name!r}]", rewards[name], ndim=2) for name in names]
        if len({part.shape for part in parts}) > 1:
            shapes = {name: part.shape for name, part in zip(names, parts, strict=True)}
            raise ValueError(f"rewards has the shapes {shapes}; all must be (S, A)")
        rewards = np.stack(parts)
    table = as_floats("rewards", rewards.toarray() if is_sparse(rewards) else rewards, ndim=None)
    if table.ndim not in (2, 3) or not table.size:
        raise ValueError(
            f"rewards has shape {table.shape}; it must be (S, A) or (m, S, A), none of them 0"
        )
    return table, names


def _check_shapes(shape: tuple[int, ...], reward_shape: tuple[int, ...]) -> None:
    states, actions = reward_shape[-2:]
    if shape in ((states, actions, states), (states * actions, states)):
        return
    if len(shape) == 3 and shape[0] != shape[1] == shape[2]:
        raise ValueError(
            f"transitions has shape {shape}, which looks like (A, S, S); use MDP.from_toolbox, "
            "or give (S, A, S)"
        )
    raise ValueError(
        f"transitions has shape {shape} and rewards {reward_shape}; for S states and A actions "
        "they must be (S, A, S) or sparse (S * A, S), and (S, A) or (m, S, A)"
    )


def _as_initial(initial: ArrayLike | None, states: int) -> Floats:
    law = np.full(states, 1 / states) if initial is None else as_floats("initial", initial)
    if len(law) != states:
        raise ValueError(f"initial has {len(law)} entries; give one for each of {states} states")
    return _core.initial_law(law)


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

"""A model's available state-action pairs, and their rows of probabilities."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._frozen import frozen
from itlearn._inputs import as_floats, require
from itlearn.mdp._checks import is_sparse
from itlearn.mdp._model.errors import ModelError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from itlearn._inputs import Floats, Integers

# The pair index that the core gives for an unavailable action.
UNAVAILABLE = 2**32 - 1


class Pairs:
    """The pairs are numbered state by state, and then by action."""

    def __init__(self, dynamics: _core.Dynamics) -> None:
        self.dynamics, self.starts = dynamics, dynamics.starts()
        self.shape = len(self.starts) - 1, dynamics.width()

    @classmethod
    def from_grid(cls, shape: tuple[int, int], matrix: Any, kept: NDArray[Any] | None) -> Pairs:
        """Builds them from a row for every state and action. `kept` flags the available ones."""
        if kept is None:
            dynamics = _build(matrix, (shape, None, shape[0] * shape[1], None))
        else:
            rows = np.flatnonzero(kept)
            _require_some(rows)
            listing = shape, np.divmod(rows, shape[1]), len(kept), rows.astype(np.uint32)
            dynamics = _build(matrix, listing)
        assert dynamics is not None, "a grid's pairs are in order"
        return cls(dynamics)

    @classmethod
    def from_lists(
        cls,
        lists: tuple[Integers, Integers],
        matrix: Any,
        kept: NDArray[Any] | None,
        width: int = 0,
    ) -> tuple[Pairs, NDArray[np.intp] | None]:
        """Builds the pairs from each row's state and action, which may be in any order.

        Also returns the row of each pair, or None if pair i is row i.
        """
        (states, actions), (count, size) = lists, matrix.shape
        if kept is None and (built := _build(matrix, ((size, width), lists, count, None))):
            return cls(built), None
        require("states", states, (states >= 0) & (states < size), f"from 0 to {size - 1}")
        require("actions", actions, (actions >= 0) & (actions < UNAVAILABLE), "from 0 to 2**32 - 2")
        width = max(width, int(actions.max()) + 1)
        keys = states.astype(np.uint64) * np.uint64(width) + actions.astype(np.uint64)
        rows = np.argsort(keys, kind="stable")
        if (twins := np.flatnonzero(np.diff(keys[rows]) == 0)).size:
            first, second = rows[twins[0] : twins[0] + 2]
            raise ValueError(
                f"rows {first} and {second} are both for state {states[first]}, action "
                f"{actions[first]}; give each pair once"
            )
        rows = rows if kept is None else rows[kept[rows]]
        _require_some(rows)
        listing = (size, width), (states[rows], actions[rows]), count, rows.astype(np.uint32)
        built = _build(matrix, listing)
        assert built is not None, "the pairs have been sorted"
        return cls(built), rows

    def restricted(self, kept: NDArray[np.bool_]) -> Pairs:
        """Some of the pairs, which share their rows with these."""
        rows = np.flatnonzero(kept)
        _require_some(rows)
        lists = self.states[rows], self.actions[rows].astype(np.int64)
        built = self.dynamics.restricted((self.shape, lists, len(self), rows.astype(np.uint32)))
        assert built is not None, "the pairs stay in order"
        return Pairs(built)

    def with_rows(self, matrix: Any, kept: NDArray[Any] | None = None) -> Pairs:
        """The same pairs, or those `kept`, with the rows of `matrix` as their transitions."""
        lists = self.states, self.actions.astype(np.int64)
        return Pairs.from_lists(lists, matrix, kept, self.shape[1])[0]

    def as_arrays(self) -> tuple[Any, ...]:
        """The arguments of `pairs_from_arrays`."""
        return self.starts, self.actions, self.shape[1], self.rows()

    def matches(self, other: Pairs) -> bool:
        """Whether the same actions are available in the same states."""
        return other is self or (
            np.array_equal(self.starts, other.starts)
            and (self.is_full or np.array_equal(self.actions, other.actions))
        )

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def is_full(self) -> bool:
        """Whether every action is available in every state."""
        return len(self) == self.shape[0] * self.shape[1]

    @cached_property
    def states(self) -> Integers:
        return frozen(np.repeat(np.arange(self.shape[0]), np.diff(self.starts)))

    @cached_property
    def actions(self) -> NDArray[np.uint32]:
        return self.dynamics.actions()

    @property
    def cells(self) -> Integers:
        """Each pair's flat index, ``state * A + action``."""
        return self.states * self.shape[1] + self.actions

    def index(self, actions: NDArray[Any]) -> NDArray[np.uint32]:
        """The pair of each state's action, or `UNAVAILABLE`. States are along the last axis."""
        flat = np.ascontiguousarray(actions, dtype=np.uint32).ravel()
        return self.dynamics.find(flat).reshape(actions.shape)

    def spread(self, numbers: NDArray[Any], fill: Any, name: str) -> NDArray[Any]:
        """Turns a last axis of pairs into axes of states and actions."""
        leading = numbers.shape[:-1]
        if self.is_full:
            return frozen(numbers.reshape(*leading, *self.shape))
        size = self.shape[0] * self.shape[1]
        _core.require_room(
            numbers.nbytes // len(self) * size, f"{name}, for all states and actions,"
        )
        table = np.full((*leading, size), fill, dtype=numbers.dtype)
        table[..., self.cells] = numbers
        return frozen(table.reshape(*leading, *self.shape))

    def are_self_loops(self, pairs: Integers) -> bool:
        """Whether these pairs are all self-loops. It is always False for dense rows."""
        if (pattern := self.dynamics.pattern()) is None:
            return False
        (starts, columns), row_of = pattern, self.dynamics.row_of()
        rows = pairs if row_of is None else row_of[pairs]
        alone = starts[rows + 1] - starts[rows] == 1
        return bool(alone.all() and (columns[starts[rows]] == self.states[pairs]).all())

    def rows(self) -> Any:
        """A row for each pair: an array if the rows are held dense, or else a sparse copy."""
        values, pattern = self.dynamics.probabilities(), self.dynamics.pattern()
        if pattern is None:
            stored: Any = values.reshape(-1, self.shape[0])
        else:
            from scipy.sparse import csr_array

            shape = len(pattern[0]) - 1, self.shape[0]
            stored = csr_array((values, *pattern[::-1]), shape=shape, copy=True)
        row_of = self.dynamics.row_of()
        return stored if row_of is None else stored[row_of]

    def grid_rows(self, sparse: bool) -> Any:
        """A row for every state and action. See `unmarked_rows` for those with no pair."""
        rows, (states, actions) = self.rows(), self.shape
        if not self.is_full:
            job = "transitions, for all states and actions,"
            _core.require_room(states * actions * (40 if sparse else 8 * states), job)
            rows = _with_empty_rows(rows, self.cells, states * actions, sparse)
        if sparse:
            from scipy.sparse import csr_array

            return csr_array(rows)
        dense = rows.toarray() if is_sparse(rows) else rows
        return frozen(dense.reshape(states, actions, states))


def pairs_from_arrays(starts: NDArray[Any], actions: NDArray[Any], width: int, rows: Any) -> Pairs:
    states = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return Pairs.from_lists((states, actions.astype(np.int64)), as_matrix(rows), None, width)[0]


def _with_empty_rows(rows: Any, cells: Integers, count: int, sparse: bool) -> Any:
    if not sparse:
        table = np.zeros((count, rows.shape[1]))
        table[:, 0] = -0.0
        table[cells] = rows.toarray() if is_sparse(rows) else rows
        return table
    from scipy.sparse import csr_array, vstack

    empty = csr_array(([-0.0], [0], [0, 1]), shape=(1, rows.shape[1]))
    places = np.full(count, len(cells))
    places[cells] = np.arange(len(cells))
    return vstack([csr_array(rows), empty], format="csr")[places]


def unmarked_rows(matrix: Any) -> NDArray[np.bool_] | None:
    """False for the rows that `MDP.transitions` gave for unavailable actions; None if it gave none.

    An empty row is refused unless something says that its action is unavailable, since it is
    usually a mistake. So that a model can be rebuilt from its own parts, `MDP.transitions` starts
    such a row with a negative zero, which equals zero and which no computed probability is.
    """
    if is_sparse(matrix):
        starts, lengths = matrix.indptr[:-1], np.diff(matrix.indptr)
        if not (matrix.data.size and (marked := lengths == 1).any()) or matrix.data.all():
            return None
        firsts = matrix.data.take(starts[marked], mode="clip")
        marked[marked] = np.signbit(firsts) & (firsts == 0)
    else:
        marked = np.signbit(matrix[:, 0])
        if not np.count_nonzero(marked):
            return None
        marked[marked] = ~matrix[marked].any(axis=1)
    return ~marked if marked.any() else None


def _require_some(rows: NDArray[Any]) -> None:
    if not len(rows):
        raise ModelError("no_action", [0], {})


def as_matrix(transitions: Any) -> Any:
    """A SciPy matrix in compressed rows, or else an array."""
    if is_sparse(transitions):
        if transitions.ndim != 2:
            raise ValueError(
                f"transitions has shape {transitions.shape}; a sparse one needs two axes"
            )
        return transitions.tocsr()
    if isinstance(transitions, list | tuple) and any(map(is_sparse, transitions)):
        raise TypeError(
            "transitions is a list of matrices; use MDP.from_toolbox for one for each action, or "
            "MDP.from_periods for one for each period"
        )
    return as_floats("transitions", transitions, ndim=None)


def _build(matrix: Any, listing: Any) -> _core.Dynamics | None:
    if not is_sparse(matrix):
        return _core.Dynamics.dense(listing, matrix.ravel())
    kind = np.int32 if matrix.indptr.dtype == matrix.indices.dtype == np.int32 else np.int64
    starts, columns = (np.require(x, kind, ("C", "A")) for x in (matrix.indptr, matrix.indices))
    values: Floats = as_floats("transitions.data", matrix.data)
    return _core.Dynamics.sparse(listing, (starts, columns), values)

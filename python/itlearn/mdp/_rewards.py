"""Reading rewards, and the actions that infinite ones forbid."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._inputs import as_floats
from itlearn.mdp._checks import LARGEST, is_sparse
from itlearn.mdp._objectives import Objectives

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import NDArray

    from itlearn._inputs import Floats


@dataclass(frozen=True)
class GivenRewards:
    """`table` has a row for each objective, and `shape` is that of one as it was given."""

    table: Floats
    shape: tuple[int, ...]
    objectives: Objectives
    # Whether there was a leading axis of objectives.
    stacked: bool

    def checked(self, name: Callable[[int], str]) -> CheckedRewards:
        """`name` says which state and action a column of the table is for."""
        if handle := _core.Rewards.copy(self.table.ravel()):
            return CheckedRewards(self.table, handle, None, ())
        infinite = np.isinf(self.table)
        if not (fine := infinite | (np.abs(self.table) <= LARGEST)).all():
            objective, column = np.unravel_index(fine.argmin(), fine.shape)
            reward = self.table[objective, column]
            raise ValueError(
                f"rewards has {'NaN' if np.isnan(reward) else reward} for {name(int(column))} "
                f"(objective {objective}); it must be a number within 1e100 of zero, or -inf for "
                "an unavailable action"
            )
        costs = np.flatnonzero(self.table.max(axis=1) == np.inf)
        return CheckedRewards(self.table, None, ~infinite.any(axis=0), tuple(costs.tolist()))


@dataclass(frozen=True)
class CheckedRewards:
    table: Floats
    # The core's copy of the whole table, if all of it is finite.
    whole: _core.Rewards | None
    # Otherwise, which columns are.
    finite: NDArray[np.bool_] | None
    # The objectives with an entry of plus infinity, which makes sense only as a cost.
    costs: tuple[int, ...]

    def of(self, columns: NDArray[Any] | None) -> _core.Rewards:
        """The core's copy of some finite columns, or of all."""
        handle = self.whole
        if columns is not None:
            handle = _core.Rewards.copy(np.ascontiguousarray(self.table[:, columns]).ravel())
        assert handle is not None, "the columns are finite"
        return handle


def as_rewards(rewards: Any, axes: int) -> GivenRewards:
    """One objective's rewards have two `axes`, of states and actions, or one of pairs."""
    one, many = ("(S, A)", "(m, S, A)") if axes == 2 else ("(L,)", "(m, L)")
    names = None
    if isinstance(rewards, Mapping):
        names = tuple(rewards)
        if not names or not all(isinstance(name, str) for name in names):
            raise TypeError(f"rewards has the keys {names!r:.60}; name each objective by a string")
        parts = [as_floats(f"rewards[{name!r}]", rewards[name], ndim=axes) for name in names]
        if len({part.shape for part in parts}) > 1:
            shapes = {name: part.shape for name, part in zip(names, parts, strict=True)}
            raise ValueError(f"rewards has the shapes {shapes}; all must be {one}")
        rewards = np.stack(parts)
    array = as_floats("rewards", rewards.toarray() if is_sparse(rewards) else rewards, ndim=None)
    if array.ndim not in (axes, axes + 1) or not array.size:
        raise ValueError(
            f"rewards has shape {array.shape}; it must be {one} or {many}, none of them 0"
        )
    stacked = array.ndim > axes
    table = array.reshape(len(array) if stacked else 1, -1)
    return GivenRewards(table, array.shape[-axes:], Objectives(len(table), names), stacked)

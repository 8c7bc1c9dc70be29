"""What scores already collected prove."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._inputs import as_floats, label_array, named_columns
from itlearn.bandits._goal import as_goal
from itlearn.bandits._methods import Ladder
from itlearn.bandits._noise import Noise, core_noise
from itlearn.bandits._result import Identification, identification

if TYPE_CHECKING:
    from itlearn._inputs import Floats


def certify(
    scores: Any, noise: Noise, m: int = 1, *, delta: float = 0.05, minimize: bool = False
) -> Identification:
    """The best `m` columns of a table of scores, and the epsilon that the table proves for them.

    Each column's scores must be independent draws for that arm. Columns may depend on one another
    in any way, as when every prompt is scored on the same items, and you may call this again as
    rows are added without spending more of `delta`.

    Parameters
    ----------
    scores
        A 2-D array, a pandas or Polars data frame, or a dict of arrays, with a column for each arm
        and NaN or null where a score is absent. Column names become the arms' names.
    noise
        What is known of the scores, such as ``Bounded(0, 1)``.
    """
    handle, goal = core_noise(noise), as_goal(m, 0.0, delta, minimize)
    columns = named_columns(scores)
    names = None if columns is None else [name for name, _ in columns]
    table = _table(scores) if columns is None else _side_by_side(columns)
    if table.shape[1] == 0 or (np.isnan(table[:1]).all() and np.isnan(table).all()):
        raise ValueError("scores holds no score; give a column of scores for each arm")
    return identification(
        _core.certify(table, handle, goal, [repr(name) for name in names or ()]),
        goal,
        Ladder(independent=False),
        noise,
        unfinished="no data",
        names=None if names is None else label_array(names),
    )


def _table(scores: Any) -> Floats:
    is_matrix = type(scores) is np.ndarray and scores.ndim == 2 and scores.dtype.kind == "f"
    # The core reads either order, so a transposed table needs no copy.
    if is_matrix and scores.flags.f_contiguous:
        return as_floats("scores", scores.T, ndim=2).T
    return as_floats("scores", scores, ndim=2)


def _side_by_side(columns: list[tuple[Any, Any]]) -> Floats:
    arrays = [as_floats(f"scores[{name!r}]", column) for name, column in columns]
    rows = max(map(len, arrays), default=0)
    _core.require_room(8 * rows * len(arrays), "scores, as one table,")
    table = np.full((len(arrays), rows), np.nan)
    for row, array in zip(table, arrays, strict=True):
        row[: len(array)] = array
    return table.T

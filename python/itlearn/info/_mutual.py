"""Mutual information estimated from nearest neighbours."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from itlearn import _core
from itlearn._inputs import as_flag, as_integer
from itlearn._inputs.checks import one_of
from itlearn._progress import Progress, Reporting
from itlearn.info._columns import read_columns
from itlearn.info._geometry import Axis, coordinates
from itlearn.info._ties import row_keys, without_copies

if TYPE_CHECKING:
    from itlearn._inputs import Integers


def mutual_information(
    x: Any,
    y: Any,
    *,
    given: Any = None,
    k: int = 5,
    ranks: bool | None = None,
    repeats: Literal["keep", "drop"] | None = None,
    progress: Progress = None,
) -> float:
    """Estimate I(x; y), or I(x; y | given), in nats, from independent observations.

    This is the first estimator of Kraskov, Stögbauer and Grassberger, in Frenzel and Pompe's form
    when conditional, with exact counts where rows are equal. It is an estimate and no bound: it
    reads low in many dimensions, and near zero it may be negative. It is left unclipped so that
    it can be averaged. The search uses every thread, and the same data give the same answer.

    Parameters
    ----------
    x, y, given
        One or several columns each: an array, a list, a series, a data frame or a dict of columns.
        Rows are matched by position. Columns may be continuous, discrete or a mixture; text is
        read as labels and times as numbers. Units and offsets do not matter.
    k
        The number of neighbours. More give less variance and more bias.
    ranks
        Whether to replace each numeric column by the normal scores of its ranks, which leaves the
        true value unchanged. By default, only columns with heavy tails or outliers are.
    repeats
        Whether identical rows are separate observations (``"keep"``) or count once (``"drop"``).
        By default they are kept, unless continuous values repeat in a way that only copying
        explains; such copies would read as dependence, so they count once, with a warning.
    """
    k = as_integer("k", k, least=1)
    ranks = None if ranks is None else as_flag("ranks", ranks)
    one_of("repeats", repeats, None, "keep", "drop")
    reporting = Reporting(progress, "searches")
    axes = _read({"x": x, "y": y} | ({} if given is None else {"given": given}), k)
    if not {0, 1} <= {axis.role for axis in axes}:
        return 0.0

    order = None
    if any(axis.tied for axis in axes) or repeats == "drop":
        axes, order = _in_standard_order(axes, k, repeats)
    points, tie = coordinates(axes, k, ranks, order)
    of_x, of_y, of_given = (
        [values for values, axis in zip(points, axes, strict=True) if axis.role == role]
        for role in range(3)
    )
    with reporting as reporter:
        return _core.neighbour_information(of_x, of_y, of_given, k, tie, reporter)


def _read(variables: dict[str, Any], k: int) -> list[Axis]:
    """The columns that vary, those with the most levels first."""
    axes = []
    for role, (name, variable) in enumerate(variables.items()):
        columns = read_columns(name, variable)
        if not columns and name != "given":
            raise ValueError(f"{name} has no columns; give at least one")
        axes += [Axis(column, role) for column in columns]
    first, rows = axes[0].column.name, len(axes[0].column.values)
    for axis in axes:
        if len(axis.column.values) != rows:
            raise ValueError(
                f"{axis.column.name} has {len(axis.column.values)} rows and {first} has {rows}; "
                "give one row of each for every observation"
            )
    if rows <= k:
        raise ValueError(f"k is {k} and there are {rows} rows; k must be below the number of rows")
    for axis in axes:
        if axis.column.labels and (lone := int((axis.levels.sizes() == 1).sum())) > rows / 2:
            raise ValueError(
                f"{axis.column.name} holds labels, and {lone} of its {rows} are unique, so nothing "
                "can be estimated; leave out identifiers, and convert numbers held as text"
            )
    varying = [axis for axis in axes if len(axis.levels) > 1]
    return sorted(varying, key=lambda a: (-len(a.levels), a.levels.sizes()[:64].tolist()))


def _in_standard_order(
    axes: list[Axis], k: int, repeats: str | None
) -> tuple[list[Axis], Integers | None]:
    """Sort the rows, so that ties break alike however the table was ordered, and drop copies."""
    keys = row_keys([axis.codes for axis in axes])
    order = np.argsort(keys)
    continuous = [axis for axis in axes if axis.continuous]
    if repeats == "keep" or (repeats is None and not continuous):
        return axes, order
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    counts, distinct = np.diff(starts, append=len(keys)), order[starts]
    if repeats == "drop":
        kept: Integers | None = np.ones_like(counts)
    else:
        kept = without_copies(counts, [axis.codes[distinct] for axis in continuous])
    if kept is None:
        return axes, order
    rows = np.repeat(distinct, kept)
    if len(rows) <= k:
        raise ValueError(f"k is {k} and only {len(rows)} rows are distinct; use a smaller k")
    if repeats is None:
        warnings.warn(
            f"{len(keys) - len(rows)} of {len(keys)} rows repeat another row, continuous values "
            "included, so duplicates were counted once. Pass repeats='drop' to confirm this, or "
            "repeats='keep' if they are separate observations",
            stacklevel=3,
        )
    return [Axis(replace(a.column, values=a.column.values[rows]), a.role) for a in axes], None

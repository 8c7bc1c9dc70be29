"""What repeated values mean: chance, copied rows, or numbers that are names of classes.

One comparison decides. If a column measures something, rows with the same value are no more alike
than rows with the next value.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn.info._ties import cell_sizes, row_keys

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

    from itlearn._inputs import Integers
    from itlearn.info._axes import Axis

# Copies in a smaller share of the rows move an estimate by less than its own noise.
HARMLESS_SHARE = 0.03
# A column with no more values than this may be discrete, whatever the values are.
_FEW_LEVELS = 64
_STANDARD_ERRORS = 5
# Fewer values than this cannot add up to so many standard errors.
_LEAST_LEVELS = _STANDARD_ERRORS**2


def refuse_copies(axes: Sequence[Axis]) -> None:
    """Copies of a row are each other's nearest neighbours, which reads as dependence."""
    numeric = [axis for axis in axes if not axis.column.labels]
    finest = max(numeric, key=lambda axis: len(axis.levels), default=None)
    if (
        finest is None
        or not _LEAST_LEVELS < len(finest.levels) < (1 - HARMLESS_SHARE) * finest.rows
    ):
        return
    order, ends = _by_level(finest)
    others = [axis for axis in axes if axis is not finest and not _in_step(axis, order[ends - 1])]
    if not others:
        return
    rest = row_keys([axis.codes for axis in others])
    if rest.max() >= finest.rows:
        rest = np.unique(rest, return_inverse=True)[1]
    if _may_be_codes(finest, rest):
        return
    # Sorted by the rest of the row and then by place, a row's equals lie beside it.
    rows, sizes = finest.rows, finest.levels.sizes()
    keys = np.sort(rest[order] * rows + np.arange(rows))
    places = keys % rows
    level, origin = np.arange(len(sizes)).repeat(sizes)[places], keys - places
    equals_next = (np.diff(origin) == 0) & (np.diff(level) == 0)
    has_copy = np.append(equals_next, False) | np.append(False, equals_next)
    # Chance is measured on as many rows again, from the next values up.
    beyond = origin + ends[level]
    last = np.minimum(beyond + sizes[level] - 1, origin + rows)
    by_chance = np.append(keys, np.iinfo(np.int64).max)[np.searchsorted(keys, beyond)] < last
    excess = np.bincount(level, has_copy * 1.0 - by_chance)
    # An atom, such as the zeros of a zero-inflated column, is part of the law.
    excess = excess[sizes <= 10 * np.median(sizes)]
    if _beyond_chance(excess, HARMLESS_SHARE * rows):
        raise ValueError(
            f"{has_copy.sum():,} of {rows:,} rows equal another row, far beyond chance, "
            "and copies read as dependence. Pass repeats='drop' if they come from a join or from "
            "resampling, or repeats='keep' if they are separate observations, as when "
            f"{finest.column.name} holds the codes of classes"
        )


def names_classes(axis: Axis, others: Sequence[Axis], classes: Sequence[Axis]) -> bool:
    """Whether a column of whole numbers holds identifiers, whose order means nothing."""
    levels = len(axis.levels)
    if not (_LEAST_LEVELS < levels <= axis.rows / 1.5 and axis.levels.are_whole):
        return False
    order, ends = _by_level(axis)
    level, places = axis.codes[order], np.arange(axis.rows)
    sizes = axis.levels.sizes()[level]
    same = np.where(places + 1 < ends[level], places + 1, ends[level] - sizes)
    following = (places + sizes) % axis.rows
    for other in others:
        codes = other.codes[order]
        if other in classes:
            excess = (codes != codes[following]) * 1.0 - (codes != codes[same])
        else:
            ranks = other.quantiles[codes]
            excess = np.abs(ranks - ranks[following]) - np.abs(ranks - ranks[same])
        if _beyond_chance(np.bincount(level, excess * (sizes > 1)), 0.05 * axis.rows):
            return True
    return False


def _by_level(axis: Axis) -> tuple[Integers, Integers]:
    """The rows by value, shuffled among equals, and where each value's rows end."""
    shuffled = np.random.default_rng(0).permutation(axis.rows)
    # NumPy sorts 16-bit codes by radix.
    codes = axis.codes.astype(np.min_scalar_type(len(axis.levels)))
    order = shuffled[np.argsort(codes[shuffled], kind="stable")]
    return order, np.cumsum(axis.levels.sizes())


def _in_step(axis: Axis, rows: Integers) -> bool:
    """Whether a fine column is a smooth function of another, whose values `rows` go through."""
    is_fine = len(axis.levels) > _LEAST_LEVELS and not axis.column.labels
    return is_fine and bool(np.median(np.abs(np.diff(axis.codes[rows]))) <= 3)


def _may_be_codes(axis: Axis, rest: Integers) -> bool:
    """Whether the values could name classes, which repeat with the rest of their rows by nature.

    A grid of decimals is a measurement, and counts with a common factor come from copying.
    """
    levels = axis.levels
    if len(levels) > _FEW_LEVELS and not (levels.are_whole and axis.rows >= 10 * len(levels)):
        return False
    counts = cell_sizes(row_keys([axis.codes, rest]))
    could_be_names = levels.are_whole or levels.look_continuous()
    return len(counts) == len(levels) or (could_be_names and int(np.gcd.reduce(counts)) == 1)


def _beyond_chance(excess: NDArray[Any], least: float) -> bool:
    """Each entry is one value's, since rows that share a value are not independent."""
    return bool(excess.sum() > max(least, _STANDARD_ERRORS * np.sqrt(np.square(excess).sum())))

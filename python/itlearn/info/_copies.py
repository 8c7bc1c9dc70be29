"""Telling copied rows from rows that are equal by chance. There are two tests.

The first blurs the table by merging neighbouring values of each column. Where rows are equal by
chance, many more are nearly equal, and blurring merges those. Copies have no such near matches.

In a table of coarse columns every row has near matches, so the second test looks at how often each
distinct row occurs. Copying makes those counts more regular than independent draws can.
"""

from __future__ import annotations

import math
from heapq import nsmallest
from itertools import chain, filterfalse
from typing import TYPE_CHECKING

import numpy as np

from itlearn.info._ties import row_keys

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from itlearn._inputs import Integers
    from itlearn.info._axes import Axis

# Copies in a smaller share of the rows move an estimate by less than its own noise.
_HARMLESS_SHARE = 0.01
# Blurring merges this many neighbouring values of a column.
_BLUR = 3
# With fewer distinct rows, a pattern among them could be chance.
_LEAST_DISTINCT = 20


def equal_rows(axes: Iterable[Axis], *, until: float = 1.0) -> Integers:
    """A code for each row, which equal rows share.

    It reads no more columns once the distinct rows number `until` times all the rows.
    """
    codes = None
    for axis in axes:
        if len(axis.levels) >= until * axis.rows:
            return np.arange(axis.rows)
        codes = axis.codes if codes is None else _joint([codes, axis.codes])
        if codes.max() + 1 >= until * axis.rows:
            break
    assert codes is not None
    return codes


def repeated_rows(axes: Iterable[Axis]) -> Integers:
    """The codes of `equal_rows`, which are exact wherever copies could matter."""
    return equal_rows(axes, until=1 - _HARMLESS_SHARE)


def has_copies(axes: Callable[[], Iterable[Axis]], rows: Integers) -> bool:
    """The first test. `rows` are the codes from `repeated_rows`.

    `axes` is a function that reads the columns again, so that a wide table is never held twice.
    """
    counts = np.bincount(rows)
    repeated = np.count_nonzero(counts > 1)
    if repeated < 10 or len(counts) >= (1 - _HARMLESS_SHARE) * len(rows):
        return False
    distinct = np.empty(len(counts), np.int64)
    distinct[rows] = np.arange(len(rows))
    if 4 * _merged_by_blurring(axes(), distinct) >= repeated:
        return False
    # Rows that are near in two counts may be far apart in their ratio, so blur without it too.
    if sources := _sources_of_the_rest(axes, distinct):
        uncomputed = chain(sources, filter(_is_coarse, axes()))
        return bool(4 * _merged_by_blurring(uncomputed, distinct) < repeated)
    return True


def _merged_by_blurring(axes: Iterable[Axis], distinct: Integers) -> int:
    """How many of the `distinct` rows become equal to another."""
    measured, coarse = np.zeros(len(distinct), np.int64), []
    for axis in axes:
        if _may_be_codes(axis) and len(axis.levels) == len(distinct):
            # This column names classes, and the other columns only describe the class.
            return len(distinct)
        if _is_coarse(axis):
            coarse.append(axis.codes[distinct].astype(np.min_scalar_type(len(axis.levels))))
        else:
            measured = _joint([measured, _blurred(axis)[axis.codes[distinct]]])
    # Columns of classes are blurred by leaving them out. If there are many, only half are left out.
    halves = [coarse[::2], coarse[1::2]] if len(coarse) > 8 else [[]]
    return len(distinct) - 1 - int(min(_joint([measured, *half]).max() for half in halves))


def _sources_of_the_rest(axes: Callable[[], Iterable[Axis]], distinct: Integers) -> list[Axis]:
    """The two to four numeric columns with the fewest values, if the others follow from them."""
    fewest = nsmallest(4, filterfalse(_is_coarse, axes()), key=lambda axis: len(axis.levels))
    for count in range(2, len(fewest) + 1):
        sources = [axis.codes[distinct] for axis in fewest[:count]]
        if all(_is_computed(a.codes[distinct], sources) for a in filterfalse(_is_coarse, axes())):
            return fewest[:count]
    return []


def _is_computed(column: Integers, sources: list[Integers]) -> bool:
    """Whether it is a monotone function of each source, as a sum or a ratio is and noise is not."""
    moves = 0
    for place, source in enumerate(sources):
        others = row_keys(sources[:place] + sources[place + 1 :])
        order = np.lexsort((source, others))
        in_line = np.diff(others[order]) == 0
        changes, steps = np.diff(column[order])[in_line], np.diff(source[order])[in_line]
        if changes[steps == 0].any() or changes.min(initial=0) < 0 < changes.max(initial=0):
            return False
        moves += int(np.count_nonzero(changes))
    return moves >= _LEAST_DISTINCT


def has_regular_counts(axes: Callable[[], Iterable[Axis]], rows: Integers) -> bool:
    """The second test: whether the counts of equal rows are too regular for independent draws."""
    counts = np.bincount(rows)
    if len(counts) < _LEAST_DISTINCT or len(counts) >= 0.9 * counts.sum():
        return False
    if np.gcd.reduce(counts) > 1:
        return True
    # Independent draws make each count nearly Poisson. If f[k] rows occur k times, the
    # Cauchy-Schwarz inequality then gives k f[k]^2 <= (k + 1) f[k - 1] f[k + 1] for their means.
    # The root of a Poisson count has standard deviation 1/2, and each is allowed three of those.
    roots = np.sqrt(np.bincount(counts, minlength=counts.max() + 2))
    k, low, high = np.arange(2, len(roots) - 1), np.maximum(roots - 1.5, 0) ** 2, (roots + 1.5) ** 2
    is_regular = (k * low[k] ** 2 > (k + 1) * high[k - 1] * high[k + 1]).any()
    return bool(is_regular) and not _is_designed(axes(), len(counts))


def _is_designed(axes: Iterable[Axis], distinct_rows: int) -> bool:
    """Whether the table may hold a few planned observations of each subject or each setting."""
    subjects, factors = 1, []
    for axis in axes:
        if axis.levels.are_whole:
            subjects = max(subjects, len(axis.levels))
        if np.ptp(axis.levels.sizes()) == 0:
            factors.append(len(axis.levels))
    return max(subjects, math.prod(factors)) >= max(_LEAST_DISTINCT, distinct_rows / 10)


def _is_coarse(axis: Axis) -> bool:
    return axis.column.labels or len(axis.levels) <= _BLUR


def _may_be_codes(axis: Axis) -> bool:
    return axis.levels.are_whole and axis.rows >= 10 * len(axis.levels)


def _blurred(axis: Axis) -> Integers:
    """A code for each distinct value of a column, which about `_BLUR` neighbouring values share."""
    values = axis.levels.values / 2
    if len(values) <= 64 or _may_be_codes(axis) or not axis.levels.look_continuous():
        return np.arange(len(values)) // _BLUR
    # Measurements are equal by chance only if they were rounded, so blur by a few rounding steps.
    # The step is the least gap among 64 neighbouring values, provided that this gap recurs.
    gaps = np.diff(values, prepend=2 * values[0] - values[-1])
    least, second = np.sort(np.resize(gaps, (-(-len(gaps) // 64), 64)))[:, :2].T
    step = np.where(second < 1.01 * least, least, least / _BLUR).repeat(64)[: len(gaps)]
    places: Integers = np.rint(np.cumsum(np.minimum(gaps, _BLUR * step) / step)).astype(np.int64)
    return places // _BLUR


def _joint(codes: list[Integers]) -> Integers:
    return np.unique(row_keys(codes), return_inverse=True)[1]

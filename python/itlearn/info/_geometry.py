"""Placing columns in one space, in which neighbours do not depend on units."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from itlearn.info._ties import Levels, row_keys

if TYPE_CHECKING:
    from itlearn._inputs import Floats, Integers
    from itlearn.info._columns import Column

# Noise that breaks ties, as a share of the largest coordinate.
_NOISE = 2.0**-34


@dataclass
class Axis:
    """A column, and the variable that it belongs to: 0 for x, 1 for y and 2 for given."""

    column: Column
    role: int

    @cached_property
    def levels(self) -> Levels:
        return Levels.of(self.column.values)

    @cached_property
    def codes(self) -> Integers:
        return self.levels.codes(self.column.values)

    @cached_property
    def continuous(self) -> bool:
        return self.levels.look_continuous()

    @property
    def tied(self) -> bool:
        """A stray tie, as in single precision, does not count."""
        return len(self.levels) < 0.999 * len(self.column.values)


def coordinates(
    axes: list[Axis], k: int, ranks: bool | None, order: Integers | None
) -> tuple[list[Floats], float]:
    """Each axis's coordinates, with rows in `order`, and the distance within which rows are equal.

    Axes come with the most levels first.
    """
    strata = _strata(axes, k)
    placed = {
        i: _apart(axis, _scaled(axis, ranks), k) for i, axis in enumerate(axes) if i not in strata
    }
    reach = max((max(-values.min(), values.max()) for values in placed.values()), default=1.0)
    # Wider than any other distance, so that neighbours share a class wherever they can.
    placed |= {i: axes[i].codes * (4 * reach) for i in strata}
    reach *= max([1, *(4 * len(axes[i].levels) for i in strata)])

    noise, tie, points = np.random.default_rng(0), 0.0, []
    for i, axis in enumerate(axes):
        values = placed[i] if order is None else placed[i][order]
        if axis.tied or not axis.continuous:
            values += _NOISE * reach * noise.random(len(values))
            tie = 2 * _NOISE * reach
        points.append(values)
    return points, tie


def _strata(axes: list[Axis], k: int) -> list[int]:
    """The axes to treat as classes: as many as leave each combination well filled."""
    rows = len(axes[0].column.values)
    chosen: list[int] = []
    for i in reversed(range(len(axes))):
        if 10 * k * len(axes[i].levels) > rows:
            break
        trial = [*chosen, i]
        cells = np.unique(row_keys([axes[j].codes for j in trial]), return_counts=True)[1]
        if 10 * k * len(cells) <= rows and cells[cells <= k].sum() <= 0.01 * rows:
            chosen = trial
    return chosen


def _apart(axis: Axis, values: Floats, k: int) -> Floats:
    """Opens a gap on each side of a spike, such as the zeros of a zero-inflated column.

    The intervals of nearby values would otherwise swallow it, and read as less dependence.
    """
    counts = axis.levels.counts
    if counts is None or axis.column.labels:
        return values
    beside = np.maximum(np.append(counts[1:], 0), np.append(0, counts[:-1]))
    spikes = (counts > 10 * np.maximum(beside, k)) & (counts > len(values) / 100)
    if spikes.any():
        values += (2.0 * np.cumsum(spikes) - spikes)[axis.codes]
    return values


def _scaled(axis: Axis, ranks: bool | None) -> Floats:
    levels = axis.levels.values
    # Scaling by a power of two is exact, and keeps the squares within range.
    exponent = -int(np.frexp(max(-levels[0], levels[-1]))[1])
    values: Floats = np.ldexp(axis.column.values, exponent)
    values -= np.ldexp(levels[len(levels) // 2], exponent)
    values -= values.mean()
    deviation = np.sqrt(np.square(values).mean())
    if axis.column.labels:
        # Two labels are never less than a standard deviation apart.
        return values / min(deviation, 2.0**exponent)
    if ranks is None:
        low, high = np.ldexp(levels[[len(levels) // 4, -1 - len(levels) // 4]], exponent)
        # For a normal law the deviation is 0.74 of this spread.
        ranks = len(levels) >= 8 and deviation > 1.2 * (high - low)
    if ranks:
        return _normal_scores(axis)
    values /= deviation
    return values


def _normal_scores(axis: Axis) -> Floats:
    from scipy.special import ndtri

    sizes = axis.levels.sizes()
    scores: Floats = ndtri((np.cumsum(sizes) - sizes / 2) / sizes.sum())
    return scores[axis.codes]

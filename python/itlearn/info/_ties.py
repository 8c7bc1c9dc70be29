"""Equal values and equal rows: which are copies of one observation, and which are real atoms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Sequence

    from itlearn._inputs import Floats, Integers


@dataclass(frozen=True)
class Levels:
    """A column's distinct values, rising, and the number of rows that have each."""

    values: Floats
    counts: Integers | None  # None when no value repeats

    @classmethod
    def of(cls, column: Floats) -> Levels:
        ordered = np.sort(column)
        rises = ordered[1:] != ordered[:-1]
        if rises.all():
            return cls(ordered, None)
        starts = np.flatnonzero(np.concatenate([[True], rises]))
        return cls(ordered[starts], np.diff(starts, append=len(column)))

    def __len__(self) -> int:
        return len(self.values)

    def codes(self, column: Floats) -> Integers:
        """Each row's place among the distinct values."""
        if len(self) <= 16:
            return np.searchsorted(self.values, column)
        codes = np.empty(len(column), np.int64)
        codes[np.argsort(column)] = np.repeat(np.arange(len(self)), self.sizes())
        return codes

    def sizes(self) -> Integers:
        return np.ones(len(self), np.int64) if self.counts is None else self.counts

    def look_continuous(self) -> bool:
        """Whether the values are spaced at random, unlike a grid or a smooth function of one."""
        if len(self) < 30:
            return False
        gaps = np.diff(self.values[max(len(self) // 2 - 500, 0) :][:1000] / 4)
        # Between draws from a density, four neighbouring gaps in five differ this much.
        uneven = np.maximum(gaps[1:], gaps[:-1]) > 1.5 * np.minimum(gaps[1:], gaps[:-1])
        return bool(uneven.mean() > 0.55)


def row_keys(codes: Sequence[Integers]) -> Integers:
    """One integer for each row, which orders and equates rows as their codes do."""
    keys = codes[0]
    for column in codes[1:]:
        size = int(column.max()) + 1
        if (int(keys.max()) + 1) * size >= 2**63:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * size + column
    return keys


def without_copies(counts: Integers, continuous: Sequence[Integers]) -> Integers | None:
    """How many of each distinct row to keep, or None if the repeats look like chance.

    `counts` is by distinct row, as are the codes of each continuous column. A repeated row is a
    copy if it has a continuous value that no other row has, since chance would repeat that value
    in other company too.
    """
    ordinary = counts <= 10 * np.median(counts)
    repeated = ordinary & (counts > 1)
    if not continuous or (counts[repeated] - 1).sum() <= 0.01 * counts.sum():
        return None
    private = np.any([np.bincount(codes)[codes] == 1 for codes in continuous], axis=0)
    if private[repeated].mean() < 0.8:
        return None
    # Atoms, such as a row of zeros, keep their share of the data.
    return np.where(ordinary, 1, np.rint(counts / counts[ordinary].mean()).astype(np.int64))

"""The master problems: the best mixture of a few policies, given only their returns.

Their accuracy affects how soon a search ends, never what it certifies.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from itlearn.mdp import _simplex
from itlearn.mdp._goal import Cut, Goal
from itlearn.mdp._program import Program

if TYPE_CHECKING:
    from itlearn._inputs import Floats

# HiGHS takes no tolerance below 1e-10, so a typical entry is made this large.
MAGNIFY = 100.0
MOST_CUTS = 300


@dataclass(frozen=True, eq=False)
class Mixture:
    """Each policy's share, the criterion's value, and the cut that supports it there."""

    shares: Floats
    value: float
    cut: Cut


class Master(Protocol):
    def __call__(self, table: Floats, sizes: Floats, accuracy: float) -> Mixture | None:
        """`table` has a row of returns for each policy, and `sizes` is their typical magnitude.

        None means that the solver failed.
        """


def _unit(size: Any) -> Any:
    return np.where(size > 1e-290, size, 1.0) / MAGNIFY


def _highest_least(
    program: Program, heights: Floats, sizes: Floats
) -> tuple[Floats, Floats] | None:
    """The shares that maximise the least of ``heights @ shares``, and the weights on those rows."""
    top = heights.max(axis=1).min()
    # Rows may differ vastly in size, but the least of them must stay within the solver's range.
    units = _unit(np.maximum(sizes, max(abs(top), 1e-4 * (top - heights.min(axis=0).max()))))
    found = program.solve((heights - top) / units[:, None], lift=units.min() / units)
    if found is None or not found[1].any():
        return None
    return found[0], _simplex.on_simplex(found[1] * (units.min() / units))


@dataclass(frozen=True, eq=False)
class MaxMinMaster:
    """Maximises the least of ``matrix @ returns - levels``."""

    matrix: Floats
    levels: Floats
    # Whether the rows are already in units of their sizes.
    normalised: bool = False
    program: Program = field(default_factory=Program)

    def cut(self, weights: Floats) -> Cut:
        return Cut(weights @ self.matrix, -float(weights @ self.levels), weights)

    def __call__(self, table: Floats, sizes: Floats, accuracy: float) -> Mixture | None:
        heights = self.matrix @ table.T - self.levels[:, None]
        magnitudes = np.maximum(np.abs(self.matrix) @ sizes, np.abs(self.levels))
        found = _highest_least(
            self.program, heights, np.ones(len(heights)) if self.normalised else magnitudes
        )
        return found and Mixture(found[0], float((heights @ found[0]).min()), self.cut(found[1]))


@dataclass(frozen=True, eq=False)
class LimitedMaster:
    """Maximises ``target @ returns`` with ``matrix @ returns >= levels``."""

    target: Floats
    matrix: Floats
    levels: Floats
    program: Program = field(default_factory=Program)

    def cut(self, prices: Floats) -> Cut:
        return Cut(self.target + prices @ self.matrix, -float(prices @ self.levels), prices)

    def __call__(self, table: Floats, sizes: Floats, accuracy: float) -> Mixture | None:
        gains, slack = table @ self.target, self.matrix @ table.T - self.levels[:, None]
        unit = _unit(np.abs(self.target) @ sizes)
        units = _unit(np.maximum(np.abs(self.matrix) @ sizes, np.abs(self.levels)))
        rows = slack / units[:, None]
        # A limit that a policy misses only by rounding would get an absurd price.
        rows[np.abs(rows) < 1e-12 * MAGNIFY] = 0
        found = self.program.solve(rows, gains=(gains - gains.max()) / unit)
        if found is None:
            return None
        shares, prices = found[0], found[1] * unit / units
        return Mixture(shares, float(gains @ shares), self.cut(prices))


class ConcaveMaster:
    """SLSQP, and then cutting planes where the criterion has kinks or SLSQP falls short."""

    def __init__(self, goal: Goal, shares: Floats) -> None:
        """The criterion must be finite at the first `shares`."""
        self._goal, self._shares = goal, shares
        self._cuts: list[Cut] = []

    def __call__(self, table: Floats, sizes: Floats, accuracy: float) -> Mixture:
        goal, shares = self._goal, np.pad(self._shares, (0, len(table) - len(self._shares)))
        if goal.kind == "concave":
            shares = self._descend(table, shares)
        value, cut = goal.value(shares @ table), goal.cut(shares @ table)
        cuts = [*self._cuts, cut]
        self._cuts = [cut]
        for _ in range(MOST_CUTS):
            if cut.at(table).max() - value <= accuracy:
                break
            size = np.abs(cut.slope) @ sizes
            found = _highest_least(
                Program(), np.array([each.at(table) for each in cuts]), np.full(len(cuts), size)
            )
            if found is None:
                break
            trial, cut = found[0], Cut.blend(cuts, found[1])
            self._cuts = [each for each, weight in zip(cuts, found[1], strict=True) if weight]
            if cut.at(table).max() - value <= max(accuracy, 1e-12 * size):
                break
            trial = self._inside(table, shares, trial)
            cuts.append(goal.cut(trial @ table))
            if (height := goal.value(trial @ table)) > value:
                shares, value = trial, height
        self._shares = shares
        return Mixture(shares, value, cut)

    def _descend(self, table: Floats, shares: Floats) -> Floats:
        """Mixes only the policies in use and the most promising, which keeps SLSQP quick."""
        goal = self._goal
        promise = table @ goal.gradient(shares @ table)
        active = np.union1d(
            np.flatnonzero(shares > 1e-12), np.argsort(-promise)[: 2 * table.shape[1]]
        )
        part, start = table[active], _simplex.on_simplex(shares[active])
        if not np.isfinite(goal.value(start @ part)):
            return shares
        found = np.zeros(len(table))
        found[active] = _simplex.minimize(
            lambda x: -goal.value(x @ part), lambda x: -part @ goal.gradient(x @ part), start
        )
        return found

    def _inside(self, table: Floats, best: Floats, trial: Floats) -> Floats:
        """A point on the way from `best` to `trial`, clear of the edge of the domain."""
        for step in 0.5 ** np.arange(60):
            if np.isfinite(self._goal.value((best + step * (trial - best)) @ table)):
                return best + 0.9 * step * (trial - best)  # type: ignore[no-any-return]
        return best

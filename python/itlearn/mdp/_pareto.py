"""The vertices of the Pareto front, by optimistic linear support.

The best weighted return is convex in the weights, and the points found so far give a piecewise
linear function below it. The two are furthest apart at a corner of the pieces, so only corners need
be solved, and when none gives a better point the front is complete.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._frozen import FrozenArrays, frozen
from itlearn._inputs import as_integer
from itlearn._progress import Progress, Reporter, Reporting
from itlearn.mdp._checks import as_tolerance
from itlearn.mdp._layout import Layout, brief
from itlearn.mdp._model import MDP, checked_model
from itlearn.mdp._objectives import Objective, Objectives, as_objective
from itlearn.mdp._oracle import Oracle
from itlearn.mdp._solution import ConvergenceWarning

if TYPE_CHECKING:
    from collections.abc import Iterable

    from numpy.typing import NDArray

    from itlearn._inputs import Floats

# By the number of objectives, since the corners multiply with it.
POINTS = {1: 1, 2: 10_000, 3: 10_000, 4: 2_000, 5: 500, 6: 200}


@dataclass(frozen=True, eq=False, repr=False)
class ParetoFront(FrozenArrays):
    """The vertices of the Pareto front, in rising order of the first objective traded off.

    Mixtures of neighbouring vertices fill in the rest; `solve` finds the policy for any of them.

    Attributes
    ----------
    returns
        Shape (points, m).
    actions
        Shape (points, S): the deterministic policy behind each vertex.
    weights
        Shape (points, m): reward weights for which that vertex is the best.
    gap
        Shape (m,), and certified: every policy's returns are matched, to within this in each
        objective traded off, by some mixture of the vertices.
    converged
        Whether the search ended by itself, rather than at `max_points`.
    objectives
        The names, or else the indices, of the objectives traded off.
    """

    returns: Floats
    actions: NDArray[np.int64]
    weights: Floats
    gap: Floats
    converged: bool
    objectives: tuple[Objective, ...]
    _layout: Layout

    @cached_property
    def policies(self) -> Floats:
        """The policies as probabilities, with shape (points, S, A)."""
        _core.require_room(8 * self.actions.size * self._layout.actions, "ParetoFront.policies")
        return frozen(self._layout.one_hot(self.actions))

    @property
    def named_returns(self) -> dict[Objective, Floats]:
        """The columns of `returns` by each objective's name, or else by its index."""
        return dict(zip(self._layout.objectives.keys, self.returns.T, strict=True))

    def __len__(self) -> int:
        return len(self.returns)

    def __repr__(self) -> str:
        return f"ParetoFront(points={len(self)}, gap={brief(self.gap)}, converged={self.converged})"


def _corners(points: Floats) -> tuple[Floats, list[list[int]]]:
    """The corners of ``max(points @ weights)`` on the simplex, and the points best at each."""
    from scipy.spatial import HalfspaceIntersection

    count, size = points.shape
    if size == 1:
        return np.ones((1, 1)), [[int(points.argmax())]]
    points = points - points.max(axis=0)
    points /= max(-points.min(), 1e-300)
    # In the first size - 1 weights and a height: above every point, in the simplex, under a lid.
    spaces = np.zeros((count + size + 1, size + 1))
    spaces[:count] = np.column_stack(
        [points[:, :-1] - points[:, -1:], -np.ones(count), points[:, -1]]
    )
    spaces[count:-2, :-2] = -np.eye(size - 1)
    spaces[-2, :-2], spaces[-2, -1] = 1, -1
    spaces[-1, -2:] = 1, -1
    inside = np.append(np.full(size - 1, 1 / size), 0.5)
    # Q12 lets Qhull go on when nearly coplanar points make it merge facets widely.
    hull = HalfspaceIntersection(spaces, inside, qhull_options="Qx Q12" if size > 4 else "Q12")
    low = np.flatnonzero(hull.intersections[:, -1] < 0.5)
    weights = hull.intersections[low, :-1]
    weights = np.maximum(np.column_stack([weights, 1 - weights.sum(axis=1)]), 0)
    return weights, [
        [point for point in hull.dual_facets[corner] if point < count] for corner in low
    ]


def _vertices(points: Floats) -> tuple[NDArray[np.intp], Floats]:
    """The points that are strictly best for some weights, and such weights."""
    corners, owners = _corners(points)
    sums = np.zeros_like(points)
    for corner, best in zip(corners, owners, strict=True):
        sums[best] += corner
    kept = np.flatnonzero(sums.any(axis=1))
    centres = sums[kept] / sums[kept].sum(axis=1, keepdims=True)
    rivals, alive = points[kept], np.ones(len(kept), dtype=bool)
    for place, weights in enumerate(centres):
        heights = rivals @ weights
        alive[place] = False
        alive[place] = heights[place] > heights[alive].max(initial=-np.inf) + 1e-12
    return kept[alive], centres[alive]


class _Explorer:
    """`axes` turns returns into the objectives traded off, all to be maximised and of like size."""

    def __init__(self, oracle: Oracle, signs: Floats) -> None:
        self.oracle = oracle
        ends = [
            oracle.column(oracle.optimize(row, (oracle.tol / 4, None)).actions) for row in signs
        ]
        self.units = (np.abs(signs) @ np.array([end.collected for end in ends]).T).max(axis=1)
        self.units[self.units < 1e-100] = 1.0
        self.axes = signs / self.units[:, None]
        self.returns = np.array([end.returns for end in ends])
        self.actions = [end.actions for end in ends]
        # The bound on the weighted return at each corner solved so far.
        self._solved: dict[bytes, float] = {}

    def refine(self, most: int, reporter: Reporter | None) -> tuple[bool, bool, Floats]:
        """Solves the new corners. Returns whether points were added or left out, and the gap."""
        oracle, points = self.oracle, self.returns @ self.axes.T
        corners, owners = _corners(points)
        tolerances = oracle.allowed(self.units) / self.units
        shape = tolerances if tolerances.all() else np.ones(len(tolerances))
        before, cut_short, worst = len(points), False, 0.0
        # Neighbouring weights have similar policies, so this order starts each solve well.
        for corner in np.lexsort([corners[:, -1], *np.floor(16 * corners[:, :-2].T)]):
            weights, key = corners[corner], np.round(corners[corner], 11).tobytes()
            level = (points[owners[corner]] @ weights).max()
            if key not in self._solved:
                allowed = max(tolerances @ weights, 1e-11)
                best = oracle.optimize(weights @ self.axes, (0.0, allowed / 4))
                self._solved[key] = best.upper
                found = (points[before:] @ weights).max(initial=level)
                better = best.value - best.gap / 2 > found + allowed / 2
                cut_short |= better and len(points) >= most
                if better and len(points) < most:
                    returns = oracle.column(best.actions).returns
                    self.returns = np.vstack([self.returns, returns])
                    points = np.vstack([points, self.axes @ returns])
                    self.actions.append(best.actions)
                if reporter is not None:
                    reporter(len(self._solved), None)
            worst = max(worst, (self._solved[key] - level + 1e-10) / (shape @ weights))
        return len(points) > before, cut_short, worst * shape * self.units


def _indices(name: str, chosen: Any, known: Objectives) -> list[int]:
    keys = chosen if np.iterable(chosen) and not isinstance(chosen, str) else [chosen]
    return list(dict.fromkeys(known.index(name, as_objective(name, key)) for key in keys))


def pareto_front(
    model: MDP,
    *,
    objectives: Iterable[Objective] | None = None,
    minimize: Objective | Iterable[Objective] = (),
    tol: float = 1e-6,
    atol: float | None = None,
    max_points: int | None = None,
    progress: Progress = None,
) -> ParetoFront:
    """Find the vertices of the Pareto front of the returns, and a policy for each.

    Parameters
    ----------
    model
        The `MDP`.
    objectives
        Up to six to trade off, by index or name. By default all.
    minimize
        Those of them that are costs.
    tol
        The gap allowed in each objective, as a share of the most discounted absolute reward that an
        end of the front collects. A larger one gives fewer points.
    atol
        An absolute gap, in place of `tol`.
    max_points
        By default 10,000, and fewer from four objectives up. A search that stops there gives the
        gap that it reached, and warns unless you set this.
    progress
        As for `solve`.
    """
    layout, tolerance = checked_model(model)._layout, as_tolerance(tol, atol)
    known = layout.objectives
    chosen = _indices("objectives", range(known.count) if objectives is None else objectives, known)
    if len(chosen) not in POINTS:
        raise ValueError(
            f"there are {len(chosen)} objectives to trade off; choose 1 to 6 with objectives="
        )
    signs = np.eye(known.count)
    signs[_indices("minimize", minimize, known)] *= -1
    most = (
        POINTS[len(chosen)]
        if max_points is None
        else as_integer("max_points", max_points, least=len(chosen))
    )
    if max_points is None:
        most = max(len(chosen) + 1, min(most, 2**28 // layout.states))
    with Reporting(progress, "solves") as reporter:
        explorer, added, complete = _Explorer(Oracle(model, tolerance), signs[chosen]), True, True
        while added:
            added, cut_short, gap = explorer.refine(most, reporter)
            complete &= not cut_short
    kept, weights = _vertices(explorer.returns @ explorer.axes.T)
    order = np.lexsort(explorer.returns[kept][:, chosen[::-1]].T)
    weights = weights[order] @ explorer.axes
    gaps = np.zeros(known.count)
    gaps[chosen] = gap
    if not complete and max_points is None:
        message = f"the front was cut off at {most} points, with the gap {brief(gaps)}"
        warnings.warn(f"{message}; raise tol or max_points", ConvergenceWarning, stacklevel=2)
    return ParetoFront(
        returns=frozen(explorer.returns[kept[order]]),
        actions=frozen(
            np.array([explorer.actions[point] for point in kept[order]], dtype=np.int64)
        ),
        weights=frozen(weights / np.abs(weights).sum(axis=1, keepdims=True)),
        gap=frozen(gaps),
        converged=complete,
        objectives=tuple(known.keys[index] for index in chosen),
        _layout=layout,
    )

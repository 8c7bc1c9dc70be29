"""Small linear programs over the shares of a mixture."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn.mdp._simplex import on_simplex

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from itlearn._inputs import Floats

# The least that HiGHS takes.
TOLERANCE = 1e-10


class Program:
    """Maximises ``gains @ shares`` with ``rows @ shares >= 0``, or else t with ``>= t * lift``.

    SciPy's HiGHS solves it, but cannot resume, and setting it up takes longer than pricing a model
    with thousands of states. So when a column has been added, a few pivots from the last basis are
    tried first, and their answer is taken if it passes the optimality conditions.
    """

    def __init__(self) -> None:
        self._basis: NDArray[np.intp] | None = None

    def solve(
        self, rows: Floats, *, gains: Floats | None = None, lift: Floats | None = None
    ) -> tuple[Floats, Floats] | None:
        """The shares and the rows' duals, or None if there are none or HiGHS fails."""
        count, policies = rows.shape
        # The variables are each row's surplus, t if that is the goal, and the shares.
        first = count + (lift is not None)
        matrix, goal = np.zeros((count + 1, first + policies)), np.zeros(first + policies)
        matrix[:count, :count] = -np.eye(count)
        if lift is not None:
            matrix[:count, count] = -lift
        matrix[:count, first:], matrix[count, first:] = rows.clip(-1e14, 1e14), 1
        goal[count:] = np.eye(1, policies + 1)[0] if gains is None else gains.clip(-1e14, 1e14)
        if self._basis is None:
            heights = rows if lift is None else rows / np.maximum(lift, 1e-100)[:, None]
            best = heights.min(axis=0).argmax()
            self._basis = np.append(np.arange(count), first + best)
            if lift is not None:
                self._basis[heights[:, best].argmin()] = count
        found = _pivot(matrix, goal, self._basis, first) if count <= 64 else None
        if found is None:
            found = _highs(matrix[:, count:], goal[count:], first - count)
            if found is None:
                return None
            point = np.append(matrix[:count, count:] @ found[0], found[0])
            point[:count][found[1] > 0], point[count:first] = -np.inf, np.inf
            self._basis = np.argsort(-point, kind="stable")[: count + 1]
        return on_simplex(found[0][-policies:]), np.maximum(found[1], 0)


def _pivot(
    matrix: Floats, goal: Floats, basis: NDArray[np.intp], first: int
) -> tuple[Floats, Floats] | None:
    """The primal simplex method, which updates `basis`. None unless it soon finds the optimum."""
    count = len(matrix) - 1
    for _ in range(10 + 3 * count):
        square, bounded = matrix[:, basis], (basis < count) | (basis >= first)
        try:
            inverse = np.linalg.inv(square)
        except np.linalg.LinAlgError:
            return None
        if not np.abs(inverse).max() < 1e100:
            return None
        values, duals = inverse[:, -1], goal[basis] @ inverse
        profits = goal - duals @ matrix
        entering = profits.argmax()
        if values[bounded].min() < -TOLERANCE or np.abs(profits[basis]).max() > TOLERANCE:
            return None
        if profits[entering] <= TOLERANCE:
            point = np.zeros(len(goal))
            point[basis] = np.where(bounded, np.maximum(values, 0), values)
            missed = matrix @ point - np.eye(1, count + 1, count)[0]
            return (point, -duals[:-1]) if np.abs(missed).max() <= TOLERANCE else None
        falls = inverse @ matrix[:, entering]
        blocking = np.flatnonzero(bounded & (falls > 1e-13))
        if not len(blocking):
            return None
        basis[blocking[(values[blocking] / falls[blocking]).argmin()]] = entering
    return None


def _highs(matrix: Floats, goal: Floats, free: int) -> tuple[Floats, Floats] | None:
    """The last row of `matrix` sums the shares, and the first `free` variables have no bounds."""
    from scipy.optimize import linprog

    bounds: Any = np.tile([0, np.inf], (len(goal), 1))
    bounds[:free, 0] = -np.inf
    for tolerance, presolve in (TOLERANCE, False), (1e-9, True), (1e-7, True):
        options: Any = {
            "primal_feasibility_tolerance": tolerance,
            "dual_feasibility_tolerance": tolerance,
            "presolve": presolve,
            "maxiter": 1000 + 100 * len(goal),
        }
        zeros = np.zeros(len(matrix) - 1)
        found = linprog(-goal, -matrix[:-1], zeros, matrix[-1:], [1], bounds, options=options)
        if found.status == 0 and found.x is not None:
            return found.x, -found.ineqlin.marginals
    return None

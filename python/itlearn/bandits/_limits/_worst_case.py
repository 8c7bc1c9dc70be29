"""Lower bounds over all means, given the variances."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from itlearn import _core
from itlearn._inputs import as_floats, as_number
from itlearn._progress import Progress, Reporting
from itlearn.bandits._goal import as_goal

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True)
class WorstCaseBound:
    """Pulls that every correct method needs, on average, for some means with these variances.

    Attributes
    ----------
    value
        The best bound known: the larger of ``dual_bracket[0]`` and `lifting_bound`.
    dual_bracket
        ``(low, high)`` around the optimum of Zhou's problem (3.20). Only `low` bounds the pulls.
    lifting_bound
        The bound from lifting one of many equal arms. With one variance v and N = n - m + 1, it is
        ``2 v N kl(1/N, 1 - delta) / epsilon**2``.
    route
        How the bracket was found, as in `DualOptimum`.
    """

    value: float
    dual_bracket: tuple[float, float]
    lifting_bound: float
    route: str


@dataclass(frozen=True)
class DualOptimum:
    """A proved bracket around v*, the optimum of Zhou's dual problem (3.22).

    Attributes
    ----------
    route
        "closed form" (m = 1, or one variance), "enumeration" of the sets of m arms, "count
        vectors" (the same, for repeated variances), or where those are too many, "bracket" or its
        refinement "head and tail".
    """

    low: float
    high: float
    route: str


def worst_case_lower_bound(
    variances: ArrayLike,
    m: int,
    *,
    epsilon: float,
    delta: float,
    tol: float = 1e-8,
    progress: Progress = None,
) -> WorstCaseBound:
    """How many pulls any method needs for its worst Gaussian arms with these variances.

    It needs `delta` < 0.25 and `m` below half the number of arms. An enumeration stops at a
    relative gap of `tol`, or after a few seconds' work; the bracket holds either way.
    """
    given, goal = as_floats("variances", variances), as_goal(m, epsilon, delta, False)
    with Reporting(progress, "steps") as reporter:
        low, high, route, lifting = _core.worst_case(given, goal, as_number("tol", tol), reporter)
    return WorstCaseBound(max(low, lifting), (low, high), lifting, route)


def dual_optimum(
    variances: ArrayLike, m: int, *, delta: float, tol: float = 1e-8, progress: Progress = None
) -> DualOptimum:
    """The largest `dual_value` over all assignments, for `delta` < 0.25.

    `worst_case_lower_bound` turns it into pulls, after dropping the arm of least variance.
    """
    given, goal = as_floats("variances", variances), as_goal(m, 0.0, delta, False)
    with Reporting(progress, "steps") as reporter:
        return DualOptimum(*_core.dual_optimum(given, goal, as_number("tol", tol), reporter))

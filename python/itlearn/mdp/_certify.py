"""Setting a policy's returns against a bound, and saying whether the tolerance was met.

Every tolerance is a share of what the answer itself collects, so that a huge penalty which it
avoids loosens nothing.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from itlearn._frozen import frozen
from itlearn.mdp._solution import History, Solution

if TYPE_CHECKING:
    from itlearn._inputs import Floats
    from itlearn.mdp._goal import Cut, Goal
    from itlearn.mdp._methods import Method
    from itlearn.mdp._oracle import Bound, Oracle

# A tolerance of zero asks for all that rounding allows, but never accepts more than this.
LOOSEST_ROUNDING = 1e-6
# As a share of a figure, what the master problems cannot resolve.
RESOLUTION = 2e-12


@dataclass(frozen=True)
class Verdict:
    """The criterion's value, how far from optimal that can be, and whether that is near enough."""

    value: float
    gap: float
    converged: bool


def gap_size(goal: Goal, cut: Cut, returns: Floats, collected: Floats) -> float:
    """The magnitude, at these returns, of which the relative tolerance on the gap is a share."""
    if goal.kind == "linear":
        return float(np.abs(goal.gradient(returns)) @ collected)
    size = float(np.abs(cut.slope) @ collected)
    if goal.kind == "max-min":
        matrix = goal.rows()[0]
        return max(size, float(matrix[(matrix @ returns).argmin()] @ collected))
    return size + _bend(goal, returns, collected)


def _bend(goal: Goal, returns: Floats, collected: Floats) -> float:
    """The slope vanishes at a peak. There the size comes from how the criterion falls away."""
    if goal.kind != "concave" or goal.terms:
        return 0.0
    steps = np.diag(LOOSEST_ROUNDING * collected)
    around = goal.handle.values(np.vstack([returns + steps, returns - steps]))
    falls = (goal.value(returns) - around).reshape(2, -1).mean(axis=0)
    return float(falls[np.isfinite(falls) & (falls > 0)].sum()) / LOOSEST_ROUNDING


def limit_sizes(goal: Goal, collected: Floats) -> Floats:
    """The magnitudes of which the relative tolerances on the limits are shares."""
    matrix, levels = goal.rows()
    return np.maximum(np.abs(matrix) @ collected, np.abs(levels))


def judge(
    oracle: Oracle,
    goal: Goal,
    bound: Bound,
    evaluation: tuple[Floats, Floats],
    collected: Floats,
    typical: Floats | None = None,
) -> Verdict:
    """`evaluation` is a policy's returns and their errors, and `collected` its absolute returns.

    `typical` stands in for that where the policy collects nothing.
    """
    returns, errors = evaluation
    value = goal.value(returns)
    if goal.kind == "max-min":
        doubt = value - goal.value(returns - errors)
    else:
        slope = bound.cut.slope if goal.kind == "saddle" else goal.gradient(returns)
        doubt = float(np.abs(slope) @ errors)
    gap = max(float(bound.value - value + doubt), 0.0)
    typical = collected if typical is None else typical

    def is_met(miss: Floats, size: Floats, usual: Floats, rounding: Floats) -> bool:
        allowed = oracle.allowed(size)
        if oracle.allowed(1.0) == 0:
            allowed = np.minimum(rounding + RESOLUTION * usual, LOOSEST_ROUNDING * usual)
        elif oracle.atol is None:
            allowed = np.where(size > 0, allowed, RESOLUTION * usual)
        return bool(np.all(miss <= allowed))

    sizes = (np.array(gap_size(goal, bound.cut, returns, each)) for each in (collected, typical))
    converged = is_met(
        np.array(gap), next(sizes), next(sizes), np.array(2 * bound.floor + 4 * doubt)
    )
    if goal.constrained:
        doubts = np.abs(goal.rows()[0]) @ errors
        size, usual = limit_sizes(goal, collected), limit_sizes(goal, typical)
        converged &= is_met(doubts - goal.slack(returns), size, usual, 5 * doubts)
    return Verdict(value, gap, converged)


def certified(
    oracle: Oracle,
    goal: Goal,
    policy: Floats,
    bound: Bound,
    collected: Floats,
    method: Method,
    history: History,
    typical: Floats | None = None,
) -> Solution:
    """Evaluates `policy` afresh, and sets it against the bound."""
    values, returns, errors = oracle.evaluate(policy)
    verdict = judge(oracle, goal, bound, (returns, errors), collected, typical)
    layout = oracle.model._layout
    return Solution(
        policy=frozen(policy),
        values=layout.present(values),
        returns=layout.present(returns),
        error_bound=layout.present(errors),
        objective=goal.sign * verdict.value + 0.0,
        gap=verdict.gap,
        bound=goal.sign * (verdict.value + verdict.gap) + 0.0,
        violation=float(goal.violation(returns)),
        multipliers=frozen(bound.cut.multipliers),
        converged=verdict.converged,
        method=method,
        history=history,
        _layout=layout,
    )

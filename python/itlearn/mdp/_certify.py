"""Setting a policy's returns against a bound, and saying whether the tolerance was met.

Every tolerance is a share of what the answer itself collects, so that a huge penalty which it
avoids loosens nothing.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn._frozen import frozen
from itlearn.mdp._solution import History, Solution

if TYPE_CHECKING:
    from itlearn._inputs import Floats
    from itlearn.mdp._goal import Cut, Goal
    from itlearn.mdp._methods import Method
    from itlearn.mdp._oracle import Bound, Oracle

# Rounding never excuses more than this share of a figure.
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


def _typical(oracle: Oracle, collected: Floats) -> Floats:
    """Where nothing is collected, the smallest reward that could have been."""
    if collected.all():
        return collected
    rewards = np.abs(oracle.model._stacked_rewards).reshape(len(collected), -1)
    least = rewards.min(axis=1, where=rewards > 0, initial=np.inf)
    return np.where(collected > 0, collected, np.where(least < np.inf, least, 0.0))


def _is_met(oracle: Oracle, miss: Any, size: Any, typical: Any, rounding: Any) -> bool:
    """A tolerance of zero, or a share of nothing, asks for all that rounding allows."""
    allowed = oracle.allowed(size)
    excused = np.minimum(rounding + RESOLUTION * typical, LOOSEST_ROUNDING * typical) + 1e-200
    return bool(np.all(miss <= np.where(allowed > 0, allowed, excused)))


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
    typical = _typical(oracle, collected if typical is None else typical)
    size, usual = (gap_size(goal, bound.cut, returns, each) for each in (collected, typical))
    if usual == 0 and goal.kind == "max-min" and (terms := goal.rows()[0] @ typical).any():
        # The least term has no reward anywhere, but those that tie with it still round.
        usual = float(terms[terms > 0].min())
    converged = _is_met(oracle, gap, size, usual, 2 * bound.floor + 4 * doubt)
    if goal.constrained:
        doubts = np.abs(goal.rows()[0]) @ errors
        sizes = limit_sizes(goal, collected), limit_sizes(goal, typical)
        converged &= _is_met(oracle, doubts - goal.slack(returns), *sizes, 5 * doubts)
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

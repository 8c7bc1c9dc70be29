"""Optimal control for weighted rewards, and the certificates that it gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._frozen import frozen
from itlearn.mdp._goal import Cut, Goal
from itlearn.mdp._methods import ColumnGeneration, Method
from itlearn.mdp._solution import History, Solution, history_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from itlearn._inputs import Floats
    from itlearn._progress import Reporter
    from itlearn.mdp._model import MDP


@dataclass(frozen=True, eq=False)
class Optimum:
    """`values` and their mean `value` are within half the gap of the optimal and the policy's.

    `floor` is the part of the gap that is due to rounding.
    """

    actions: NDArray[np.uint32]
    values: Floats
    value: float
    gap: float
    floor: float

    @property
    def upper(self) -> float:
        return self.value + self.gap / 2

    @property
    def upper_values(self) -> Floats:
        return self.values + self.gap / 2


@dataclass(frozen=True, eq=False)
class Column:
    """A deterministic policy. `collected` is the return of each reward's magnitude.

    The returns may be wrong by `error` times that.
    """

    actions: NDArray[np.uint32]
    visits: Floats
    returns: Floats
    collected: Floats
    error: float


@dataclass(frozen=True, eq=False)
class Bound:
    """No policy lifts `cut`, and so none lifts the criterion, above `value`."""

    cut: Cut
    optimum: Optimum

    @property
    def value(self) -> float:
        return self.optimum.upper + self.cut.intercept

    @property
    def floor(self) -> float:
        magnitude = abs(self.optimum.value) + abs(self.cut.intercept)
        return self.optimum.floor + 16 * 2.0**-52 * magnitude


class Oracle:
    """One model and tolerance. Each call starts from the last one's answer."""

    def __init__(self, model: MDP, tolerance: tuple[float, float | None]) -> None:
        self.model, (self.tol, self.atol) = model, tolerance
        self._planner = _core.Planner(model._handle)
        self._latest: Column | None = None
        self._starts_anywhere = model.initial.all()

    def allowed(self, size: Any) -> Any:
        """The error allowed in a figure whose discounted absolute reward is `size`."""
        return self.tol * size if self.atol is None else self.atol

    def optimize(
        self,
        weights: Floats,
        tolerance: tuple[float, float | None],
        reporter: Reporter | None = None,
    ) -> Optimum:
        return Optimum(*self._planner.optimize(weights.tolist(), tolerance, reporter))

    def bound(self, cut: Cut, accuracy: float) -> Bound:
        return Bound(cut, self.optimize(cut.slope, (0.0, accuracy)))

    def precision(self, column: Column) -> float:
        """A relative error in the returns that leaves the tolerance to the rest of the search."""
        if self.atol is None:
            return min(1e-9, self.tol / 1000)
        return min(1e-9, self.atol / 20 / max(column.collected.max(), 1e-200))

    def column(self, actions: NDArray[np.uint32], error: float = 0.0) -> Column:
        """Describes a policy, to within the relative `error` or else to the usual precision."""
        start = self.model.initial
        # From other visits, a trace could linger in states that this policy never reaches.
        if self._latest is not None and self._starts_anywhere:
            start = self._latest.visits
        if error == 0:
            error = 1e-9 if self._latest is None else self.precision(self._latest)
            self._latest = self.refined(
                Column(actions, *self._planner.summarise(actions, start, error))
            )
        else:
            self._latest = Column(actions, *self._planner.summarise(actions, start, error))
        return self._latest

    def refined(self, column: Column, error: float = 0.0) -> Column:
        error = error or self.precision(column)
        if column.error <= error:
            return column
        return Column(
            column.actions, *self._planner.summarise(column.actions, column.visits, error / 2)
        )

    def ranges(self) -> Floats:
        """How far each objective's return varies between policies; if not at all, its size."""
        ranges = []
        for weights in np.eye(self.model.num_objectives):
            top, bottom = (self.optimize(sign * weights, (1e-9, None)) for sign in (1, -1))
            spread = top.value + bottom.value
            varies = spread > max(4 * (top.gap + bottom.gap), 1e-200)
            ranges.append(spread if varies else abs(top.value) if abs(top.value) > 1e-200 else 1.0)
        return np.array(ranges)

    def evaluate(self, policy: NDArray[Any]) -> tuple[Floats, Floats, Floats]:
        """The values (m, S), the returns and their errors."""
        tolerance = min(1e-9, self.tol / 100), None if self.atol is None else self.atol / 20
        values, returns, errors = self._planner.evaluate(policy.ravel(), tolerance)
        return values.reshape(len(returns), -1), returns, errors

    def control(self, goal: Goal, reporter: Reporter | None) -> Solution:
        """Solves a linear goal without limits."""
        cut, layout = Cut(goal.gradient(np.zeros(goal.objectives)), 0.0), self.model._layout
        if goal.objectives > 1 or not cut.slope.any():
            tolerance = self.tol / 2, None if self.atol is None else self.atol / 2
            best = self.optimize(cut.slope, tolerance, reporter)
            column, policy = self.column(best.actions), layout.one_hot(best.actions)
            history = history_of(goal, column.returns[None], column.returns[None], np.zeros((1, 0)))
            return self.solution(
                goal, policy, Bound(cut, best), column.collected, ColumnGeneration(), history
            )
        weight = float(cut.slope[0])
        atol = None if self.atol is None else self.atol / abs(weight)
        best = self.optimize(np.array([np.sign(weight)]), (self.tol, atol), reporter)
        returns = np.array([[np.sign(weight) * best.value]])
        return Solution(
            policy=frozen(layout.one_hot(best.actions)),
            values=layout.present(np.sign(weight) * best.values[None]),
            returns=layout.present(returns[0]),
            error_bound=layout.present(np.array([best.gap / 2])),
            objective=goal.sign * abs(weight) * best.value + 0.0,
            gap=abs(weight) * best.gap,
            bound=goal.sign * abs(weight) * (best.value + best.gap) + 0.0,
            violation=0.0,
            multipliers=frozen(np.zeros(0)),
            converged=True,
            method=ColumnGeneration(),
            history=history_of(goal, returns, returns, np.zeros((1, 0))),
            _layout=layout,
        )

    def mixed_solution(
        self,
        goal: Goal,
        columns: list[Column],
        shares: Floats,
        bound: Bound,
        history: History,
        floor: float = 0.0,
    ) -> Solution:
        """The solution that has the returns of a mixture of the first columns."""
        occupancy, states = np.zeros(self.model._layout.shape), np.arange(self.model.num_states)
        for share, column in zip(shares, columns, strict=False):
            if share > 0:
                occupancy[states, column.actions] += share * column.visits
        collected = shares @ np.array([column.collected for column in columns[: len(shares)]])
        policy = policy_of(occupancy, bound.optimum.actions)
        return self.solution(goal, policy, bound, collected, ColumnGeneration(), history, floor)

    def solution(
        self,
        goal: Goal,
        policy: Floats,
        bound: Bound,
        collected: Floats,
        method: Method,
        history: History,
        floor: float = 0.0,
    ) -> Solution:
        """Evaluates `policy` afresh and sets it against the bound. A gap of `floor` is rounding."""
        values, returns, errors = self.evaluate(policy)
        value = goal.value(returns)
        slope = np.abs(goal.gradient(returns) if goal.kind == "linear" else bound.cut.slope)
        doubt, size = float(slope @ errors), float(slope @ collected)
        if goal.kind == "max-min":
            matrix = goal.rows()[0]
            doubt = value - goal.value(returns - errors)
            size = max(size, float(matrix[(matrix @ returns).argmin()] @ collected))
        gap = bound.value - value
        if goal.kind == "linear" and not goal.terms:
            shortfall = bound.optimum.values - bound.cut.slope @ values
            gap = shortfall.max() + bound.optimum.gap / 2
        gap = max(float(gap + doubt), 0.0)
        converged = gap <= max(self.allowed(size), 2 * bound.floor + 4 * doubt, floor)
        if goal.constrained:
            limited, levels = np.abs(goal.rows()[0]), np.abs(goal.rows()[1])
            allowed = self.allowed(np.maximum(limited @ collected, levels))
            converged &= (-goal.slack(returns) <= np.maximum(allowed, 4 * limited @ errors)).all()
        layout = self.model._layout
        return Solution(
            policy=frozen(policy),
            values=layout.present(values),
            returns=layout.present(returns),
            error_bound=layout.present(errors),
            objective=goal.sign * value + 0.0,
            gap=gap,
            bound=goal.sign * (value + gap) + 0.0,
            violation=float(goal.violation(returns)),
            multipliers=frozen(bound.cut.multipliers),
            converged=bool(converged),
            method=method,
            history=history,
            _layout=layout,
        )


def policy_of(occupancy: Floats, otherwise: NDArray[np.uint32]) -> Floats:
    """Turns an occupancy into its stationary policy, in place. Unvisited states get `otherwise`."""
    visits = occupancy @ np.ones(occupancy.shape[1])
    unvisited = np.flatnonzero(visits < 1e-300)
    occupancy[unvisited] = 0
    occupancy[unvisited, otherwise[unvisited]] = visits[unvisited] = 1
    occupancy /= visits[:, None]
    return occupancy

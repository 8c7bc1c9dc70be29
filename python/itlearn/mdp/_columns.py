"""Column generation: mix the policies found so far, price the mixture, and add the best reply."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from itlearn._frozen import frozen
from itlearn.mdp._goal import Cut, Goal
from itlearn.mdp._master import ConcaveMaster, LimitedMaster, Master, MaxMinMaster, Mixture
from itlearn.mdp._methods import ColumnGeneration
from itlearn.mdp._oracle import Bound, Column, Oracle, policy_of
from itlearn.mdp._solution import InfeasibleError, Solution, history_of

if TYPE_CHECKING:
    from collections.abc import Callable

    from itlearn._inputs import Floats
    from itlearn._progress import Reporter

# The accuracy of the first policies, which only start the search.
ROUGH = 1e-2
# The share of the best cut so far in a query, which damps the swings of many multipliers.
SMOOTHING = 0.7
# Rounds without any gain after which only rounding can be the obstacle.
PATIENCE = 50
# How often a secant query may fail to cut the gap to a third before they are given up.
SECANT_MISSES = 4


class Search:
    def __init__(self, oracle: Oracle, goal: Goal, reporter: Reporter | None) -> None:
        self.oracle, self.goal, self._reporter = oracle, goal, reporter
        self.columns: list[Column] = []
        # By a column's index, the cut of the present search for which it is best.
        self._origins: dict[int, Cut] = {}
        # The latest mixture's shares, and for each round its returns and multipliers.
        self.shares: Floats = np.ones(1)
        self.rounds: list[tuple[Floats, Floats, Floats]] = []

    @property
    def table(self) -> Floats:
        return np.array([column.returns for column in self.columns])

    def mixed(self) -> Floats:
        """The latest mixture's returns."""
        return self.shares @ self.table[: len(self.shares)]

    def collected(self) -> Floats:
        """By the latest mixture."""
        columns = self.columns[: len(self.shares)]
        return self.shares @ np.array([column.collected for column in columns])  # type: ignore[no-any-return]

    def sizes(self) -> Floats:
        """As `collected`, but where that is nothing, the least that another policy collects."""
        every = np.array([column.collected for column in self.columns])
        own: Floats = np.where(self.shares > 1e-9, self.shares, 0) @ every[: len(self.shares)]
        return np.where(own > 0, own, np.where(every > 0, every, every.max(axis=0)).min(axis=0))

    def _add(self, bound: Bound, error: float = 0.0) -> None:
        self._origins[len(self.columns)] = bound.cut
        self.columns.append(self.oracle.column(bound.optimum.actions, error))
        if self._reporter is not None:
            self._reporter(len(self.columns), None)

    def seed(self, cut: Cut) -> Bound:
        bound = Bound(cut, self.oracle.optimize(cut.slope, (ROUGH, None)))
        self._add(bound)
        return bound

    def _sharpen(self, error: float) -> bool:
        """Evaluates again the policies whose errors add more than `error` to the mixture's."""
        error = max(error, self.oracle.precision(self.columns[self.shares.argmax()]))
        errors = self.shares * [column.error for column in self.columns]
        for index in np.flatnonzero(errors > 4 * error):
            self.columns[index] = self.oracle.refined(
                self.columns[index], error / self.shares[index]
            )
        return bool((errors > 4 * error).any())

    def _secant(self) -> Cut | None:
        """Mixes the cuts that gave the policies in use. Where the returns vary smoothly with the
        weights, as in large well-mixed models, this is regula falsi."""
        used = np.flatnonzero(self.shares).tolist()
        if len(used) < 2 or not all(index in self._origins for index in used):
            return None
        return Cut.blend([self._origins[index] for index in used], self.shares[used])

    def run(
        self,
        master: Master,
        allowed: Callable[[Cut], float],
        best: Bound | None = None,
        settled: Callable[[Mixture, Bound | None], bool] | None = None,
    ) -> tuple[Mixture | None, Bound | None]:
        """Adds policies until the bound is within `allowed` of the mixture, or `settled`."""
        linear = not isinstance(master, ConcaveMaster)
        self._origins = {} if best is None else {0: best.cut}
        mixture, gap, accuracy = None, np.inf, np.inf
        idle, misses, secant, stalled = 0, 0, None, False
        while (found := master(self.table, self.sizes(), accuracy)) is not None:
            mixture, self.shares = found, found.shares
            target = allowed(mixture.cut) / 2
            size = max(float(np.abs(mixture.cut.slope) @ self.sizes()), 1e-200)
            latest = np.inf if best is None else best.value - mixture.value
            done = stalled or idle > PATIENCE or latest <= max(target, best.floor if best else 0)
            # Until the end, returns need only be known well beside the gap.
            error = min(latest / size, ROUGH) if linear and not (done or settled) else 0.0
            if self._sharpen(error):
                stalled = False
                continue
            self.rounds.append((self.columns[-1].returns, self.mixed(), mixture.cut.multipliers))
            if done or (settled and settled(mixture, best)):
                break
            missed = secant is not None and latest > gap / 3
            idle, misses, gap = 0 if latest < gap else idle + 1, misses + missed, latest
            accuracy = max(target / 4, min(gap / 20, ROUGH * size))
            secant = self._secant() if linear and not missed and misses < SECANT_MISSES else None
            queries = [] if secant is None else [(secant, accuracy)]
            if linear and best is not None and len(self.goal.terms) >= 3:
                shares = np.array([SMOOTHING, 1 - SMOOTHING])
                queries.append((Cut.blend([best.cut, mixture.cut], shares), accuracy))
            # Each query is made only if those before found nothing that the master can use.
            level = mixture.cut.at(self.table).max() + target / 100
            for cut, within in *queries, (mixture.cut, accuracy), (mixture.cut, target / 4):
                bound = self.oracle.bound(cut, within)
                best = bound if best is None or bound.value < best.value else best
                if best.value - mixture.value <= max(target, best.floor):
                    break
                self._add(bound, error if within > target / 4 else 0.0)
                if mixture.cut.at(self.columns[-1].returns) > level or (
                    settled and settled(mixture, best)
                ):
                    break
            else:
                stalled, accuracy = linear or accuracy <= target / 4, target / 4
        return mixture, best

    def reach(self, *, strictly: bool = False) -> Floats:
        """Finds a mixture that meets the goal's terms, or proves that none comes near.

        Returns the levels, lowered to what that mixture reaches where it falls just short.
        """
        (matrix, levels), oracle = self.goal.rows(), self.oracle
        collected = np.abs(matrix) @ self.sizes()
        units = np.where(levels == 0, collected, np.maximum(np.abs(levels), 1e-9 * collected))
        units = np.where(units > 1e-100, units, 1.0)

        def margin(cut: Cut) -> float:
            sizes = np.maximum(np.abs(matrix) @ self.collected(), np.abs(levels))
            return float((cut.multipliers * oracle.allowed(sizes) / units).sum()) / 2

        def disproved(bound: Bound | None) -> bool:
            return bound is not None and bound.value < -max(margin(bound.cut), bound.floor)

        def settled(mixture: Mixture, bound: Bound | None) -> bool:
            return mixture.value > 0 or (mixture.value == 0 and not strictly) or disproved(bound)

        first = len(self.rounds)
        master = MaxMinMaster(matrix / units[:, None], levels / units, normalised=True)
        _, bound = self.run(master, lambda cut: margin(cut) / 100, None, settled)
        if bound is not None and disproved(bound):
            prices = bound.cut.multipliers / units
            total, optimum = prices.sum(), bound.optimum
            proof = prices / total, bound.cut.slope / total + 0.0
            values = frozen((optimum.values + optimum.gap / 2) / total)
            raise InfeasibleError(
                *proof, float(proof[0] @ levels), float(optimum.upper / total), values
            )
        # These rounds' weights are no prices of the limits.
        count = len(levels) if self.goal.constrained else 0
        self.rounds[first:] = [(*each[:2], np.zeros(count)) for each in self.rounds[first:]]
        return np.minimum(levels, matrix @ self.mixed())

    def enter_domain(self) -> None:
        """Finds a mixture at which a concave criterion is finite."""
        goal, axes = self.goal, np.eye(self.goal.objectives)

        def inside(shares: Floats) -> bool:
            self.shares = shares
            return bool(np.isfinite(goal.value(self.mixed())))

        for directions in [axes] if goal.terms else [axes, -axes]:
            for weights in directions:
                self.seed(Cut(weights, 0.0))
            if inside(np.full(len(self.columns), 1 / len(self.columns))):
                return
        if not goal.terms:
            if any(map(inside, np.eye(len(self.columns)))):
                return
            # Logarithms and roots are the usual reason, so try for positive returns.
            self.goal = Goal(
                goal.kind, goal.handle, len(axes), tuple((i, 1.0, 0.0) for i in range(len(axes)))
            )
        with suppress(InfeasibleError):
            self.reach(strictly=True)
        self.goal = goal
        if not inside(self.shares):
            remedy = "raise offset" if goal.terms else "widen its domain"
            raise ValueError(
                f"found no policy whose returns give the criterion a finite value; {remedy}"
            )


def _optimal_control(oracle: Oracle, goal: Goal, reporter: Reporter | None) -> Solution:
    """With one objective, the last greedy step is itself a fresh evaluation of the policy."""
    weight, layout = float(goal.gradient(np.zeros(1))[0]), oracle.model._layout
    atol = None if oracle.atol is None else oracle.atol / abs(weight)
    best = oracle.optimize(np.array([np.sign(weight)]), (oracle.tol, atol), reporter)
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


def _weighted_control(oracle: Oracle, goal: Goal, reporter: Reporter | None) -> Solution:
    cut = Cut(goal.gradient(np.zeros(goal.objectives)), 0.0)
    tolerance = oracle.tol / 2, None if oracle.atol is None else oracle.atol / 2
    best = oracle.optimize(cut.slope, tolerance, reporter)
    column, policy = oracle.column(best.actions), oracle.model._layout.one_hot(best.actions)
    history = history_of(goal, column.returns[None], column.returns[None], np.zeros((1, 0)))
    return oracle.solution(
        goal, policy, Bound(cut, best), column.collected, ColumnGeneration(), history
    )


def generate_columns(oracle: Oracle, goal: Goal, reporter: Reporter | None) -> Solution:
    target = goal.gradient(np.zeros(goal.objectives)) if goal.kind == "linear" else None
    if target is not None and not goal.terms:
        plain = goal.objectives == 1 and target.any()
        return (_optimal_control if plain else _weighted_control)(oracle, goal, reporter)
    search, (matrix, levels) = Search(oracle, goal, reporter), goal.rows()
    master: Master
    # The tolerance vanishes with the slope, as at a peak, so it needs a floor of its own.
    best, floor = None, 0.0
    if target is not None:
        best = search.seed(Cut(target, 0.0, np.zeros(len(levels))))
        master = LimitedMaster(target, matrix, search.reach())
    elif goal.kind == "max-min":
        master = MaxMinMaster(matrix, levels)
        best = search.seed(master.cut(np.full(len(levels), 1 / len(levels))))
        floor = 1e-15 * (np.abs(matrix) @ search.collected()).max()
    else:
        search.enter_domain()
        master, start = ConcaveMaster(goal, search.shares), search.mixed()
        floor = 1e-13 * float(np.abs(goal.cut(start).slope) @ search.collected())

    def rounding(cut: Cut) -> float:
        return max(floor, 2e-12 * float(np.abs(cut.slope) @ search.sizes()))

    def allowed(cut: Cut) -> float:
        slope = cut.slope if target is None else target
        return max(float(oracle.allowed(np.abs(slope) @ search.collected())), rounding(cut))

    _, best = search.run(master, allowed, best)
    assert best is not None, "a concave master never fails, and its first cut gives a bound"
    occupancy, states = np.zeros(oracle.model._layout.shape), np.arange(oracle.model.num_states)
    for share, column in zip(search.shares, search.columns, strict=False):
        if share > 0:
            occupancy[states, column.actions] += share * column.visits
    # Where the mixture never goes, any action will do; this one is best for the final weights.
    policy = policy_of(occupancy, best.optimum.actions)
    rounds = search.rounds or [(search.table[0], search.table[0], best.cut.multipliers)]
    history = history_of(goal, *map(np.array, zip(*rounds, strict=True)))
    return oracle.solution(
        goal, policy, best, search.collected(), ColumnGeneration(), history, rounding(best.cut)
    )

"""Column generation, stage by stage: start, search, polish, realise and certify."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from itlearn._frozen import frozen
from itlearn.mdp._certify import RESOLUTION, certified, gap_size, limit_sizes
from itlearn.mdp._feasible import enter_domain, meet_limits
from itlearn.mdp._goal import Cut, Goal
from itlearn.mdp._master import ConcaveMaster, LimitedMaster, Master, MaxMinMaster
from itlearn.mdp._methods import ColumnGeneration
from itlearn.mdp._oracle import Bound, Oracle, policy_of
from itlearn.mdp._pool import Pool
from itlearn.mdp._search import Search as Rounds
from itlearn.mdp._solution import History, Solution, history_of

if TYPE_CHECKING:
    from itlearn._inputs import Floats
    from itlearn._progress import Reporter

# A policy with a smaller share is left out of the answer, unless it matters.
NEGLIGIBLE_SHARE = 1e-8


class Search(Pool):
    def __init__(self, oracle: Oracle, goal: Goal, reporter: Reporter | None) -> None:
        super().__init__(oracle, reporter)
        self._goal = goal

    def reach(self) -> None:
        meet_limits(self, self._goal)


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
    if goal.kind == "linear" and not goal.terms:
        plain = goal.objectives == 1 and goal.gradient(np.zeros(1)).any()
        return (_optimal_control if plain else _weighted_control)(oracle, goal, reporter)
    pool = Pool(oracle, reporter)
    master, first = _start(pool, goal)
    best = Rounds(pool, master, lambda cut: _allowed_gap(pool, goal, cut), best=first).run()
    assert best is not None, "a concave master never fails, and its first cut gives a bound"
    _leave_margins(pool, goal, best)
    _prune(pool, goal, best)
    policy, history = _realise(pool, best), _history(pool, goal, best)
    return certified(
        oracle, goal, policy, best, pool.collected(), ColumnGeneration(), history, pool.sizes()
    )


def _start(pool: Pool, goal: Goal) -> tuple[Master, Bound | None]:
    """Finds a mixture at which the criterion has a value. Returns its master and a first bound."""
    matrix, levels = goal.rows()
    if goal.kind == "linear":
        target = goal.gradient(np.zeros(goal.objectives))
        unlimited = pool.seed(Cut(target, 0.0, np.zeros(len(levels))))
        return LimitedMaster(target, matrix, meet_limits(pool, goal)), unlimited
    if goal.kind == "max-min":
        master = MaxMinMaster(matrix, levels)
        return master, pool.seed(master.cut(np.full(len(levels), 1 / len(levels))))
    enter_domain(pool, goal)
    return ConcaveMaster(goal, pool.shares), None


def _allowed_gap(pool: Pool, goal: Goal, cut: Cut) -> float:
    """The tolerance at the latest mixture, or else what the master can resolve."""
    size = gap_size(goal, cut, pool.mixed(), pool.collected())
    resolved = RESOLUTION * max(size, float(np.abs(cut.slope) @ pool.sizes()))
    return max(float(pool.oracle.allowed(size)), resolved)


def _leave_margins(pool: Pool, goal: Goal, best: Bound) -> None:
    """Lifts the large terms of a max-min clear of the least, which their errors would drown."""
    if goal.kind != "max-min":
        return
    (matrix, levels), allowed = goal.rows(), _allowed_gap(pool, goal, best.cut)
    error = pool.oracle.precision(pool.columns[pool.shares.argmax()])
    margins = 8 * error * (matrix @ pool.collected())
    if margins.max() > allowed / 4:
        found = MaxMinMaster(matrix, levels + margins)(pool.table, pool.sizes(), 0.0)
        if found is not None and found.value >= goal.value(pool.mixed()) - allowed / 4:
            pool.shares = found.shares


def _prune(pool: Pool, goal: Goal, best: Bound) -> None:
    """Drops the traces that a master uses to spend the last slack, as on a ruinous policy."""
    traces = np.flatnonzero((pool.shares > 0) & (pool.shares < NEGLIGIBLE_SHARE))
    if not len(traces):
        return
    least_value = goal.value(pool.mixed()) - _allowed_gap(pool, goal, best.cut) / 10
    least_slack = np.minimum(goal.slack(pool.mixed()), 0)
    if goal.constrained:
        least_slack -= pool.oracle.allowed(limit_sizes(goal, pool.collected())) / 1000
    for place in traces:
        shares = pool.shares.copy()
        shares[place] = 0
        shares /= shares.sum()
        returns = shares @ pool.table[: len(shares)]
        if goal.value(returns) >= least_value and (goal.slack(returns) >= least_slack).all():
            pool.shares = shares


def _realise(pool: Pool, best: Bound) -> Floats:
    """The stationary policy with the mixture's occupancy."""
    model = pool.oracle.model
    occupancy, states = np.zeros(model._layout.shape), np.arange(model.num_states)
    for share, column in zip(pool.shares, pool.columns, strict=False):
        if share > 0:
            occupancy[states, column.actions] += share * column.visits
    # Where the mixture never goes, any action will do; this one is best for the final weights.
    return policy_of(occupancy, best.optimum.actions)


def _history(pool: Pool, goal: Goal, best: Bound) -> History:
    rounds = pool.rounds or [(pool.table[0], pool.table[0], best.cut.multipliers)]
    return history_of(goal, *map(np.array, zip(*rounds, strict=True)))

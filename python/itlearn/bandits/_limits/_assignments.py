"""Points of the dual problem: laws on the sets of m - 1 arms."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._inputs import as_floats, as_integers
from itlearn._inputs.checks import probabilities
from itlearn.bandits._goal import as_goal
from itlearn.bandits._limits._complexity import complexity

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from itlearn._inputs import Floats, Integers

MOST_ENTRIES = 10**7


def dual_value(
    variances: ArrayLike, m: int, assignment: Mapping[Any, float], *, delta: float
) -> float:
    """The objective (3.22) of Zhou's dual problem. No assignment exceeds `dual_optimum`.

    Parameters
    ----------
    assignment
        A dict from sets of m - 1 arms, as tuples or frozensets of indices, to weights that add up
        to 1. Sets that it leaves out have weight 0.
    """
    given, goal = as_floats("variances", variances), as_goal(m, 0.0, delta, False)
    if not isinstance(assignment, Mapping):
        raise TypeError(f"assignment is {assignment!r:.60}; give a dict such as {{(0, 1): 1.0}}")
    keys = list(assignment)
    weights = as_floats("assignment's weights", list(assignment.values()))
    _require_all(weights >= 0, keys, "has a weight that is negative or NaN")
    law = probabilities("assignment's weights", weights)
    sets = _as_sets(keys, goal.m - 1, len(given))
    return _core.dual_value(given, goal, sets.reshape(-1), law)


def product_assignment(variances: ArrayLike, m: int) -> dict[tuple[int, ...], float]:
    """Lemma 11's assignment: on the sets within G^m, in proportion to their variances' product."""
    given, goal = as_floats("variances", variances), as_goal(m, 0.0, 0.5, False)
    arms = complexity(given, goal).g_m
    if len(arms) == 0:
        raise ValueError(f"m is {goal.m}, and no group of variances has more than 2m arms")
    return _on_sets_of(arms, goal.m - 1, np.log(given[arms]))


def uniform_assignment(variances: ArrayLike, m: int) -> dict[tuple[int, ...], float]:
    """Lemma 12's assignment: uniform on the sets within the 2m noisiest arms of G^r."""
    given, goal = as_floats("variances", variances), as_goal(m, 0.0, 0.5, False)
    reduced = complexity(given, goal).g_r
    if len(reduced) < 2 * goal.m:
        raise ValueError(f"m is {goal.m}; the assignment needs 2m arms of positive variance")
    arms = np.sort(reduced[np.argsort(-given[reduced], kind="stable")[: 2 * goal.m]])
    return _on_sets_of(arms, goal.m - 1, np.zeros(len(arms)))


def _on_sets_of(arms: Integers, size: int, scores: Floats) -> dict[tuple[int, ...], float]:
    """The law in proportion to the exponential of a set's total score."""
    # There are at least 2 * size arms, so the count only grows with the size.
    if math.comb(len(arms), min(size, 32)) * size > MOST_ENTRIES:
        raise ValueError(
            f"the sets of {size} among {len(arms)} arms are too many to list; "
            "dual_optimum bounds them all without a list"
        )
    totals = np.fromiter(map(sum, itertools.combinations(scores.tolist(), size)), float)
    with np.errstate(under="ignore"):
        weights = np.exp(totals - totals.max())
    sets = itertools.combinations(arms.tolist(), size)
    return dict(zip(sets, (weights / weights.sum()).tolist(), strict=True))


def _as_sets(keys: list[Any], size: int, arms: int) -> Integers:
    rows = [tuple(key) if isinstance(key, Collection) else (key,) for key in keys]
    _require_all([len(row) == size for row in rows], keys, f"is not a set of m - 1 = {size} arms")
    sets = np.sort(as_integers("assignment's sets", rows, ndim=2), axis=1)
    _require_all(((sets >= 0) & (sets < arms)).all(1), keys, f"has an arm outside 0 to {arms - 1}")
    _require_all(np.diff(sets, axis=1).all(1), keys, "repeats an arm")
    firsts: dict[bytes, int] = {}
    is_first = [firsts.setdefault(row.tobytes(), place) == place for place, row in enumerate(sets)]
    _require_all(is_first, keys, "repeats an earlier set in another order")
    return sets


def _require_all(passed: ArrayLike, keys: list[Any], fault: str) -> None:
    if not np.all(passed):
        raise ValueError(f"assignment's key {keys[np.argmin(passed)]!r:.60} {fault}")

"""The order of the worst case, and what the fixed schedules spend."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from itlearn import _core
from itlearn._frozen import FrozenArrays, frozen
from itlearn._inputs import as_floats
from itlearn.bandits._goal import Goal, as_goal

if TYPE_CHECKING:
    from collections.abc import Iterable

    from numpy.typing import ArrayLike

    from itlearn._inputs import Floats, Integers


@dataclass(frozen=True, eq=False, repr=False)
class Complexity(FrozenArrays):
    """The worst-case sample complexity up to a constant factor (Zhou 2023, Theorem 10).

    Attributes
    ----------
    terms
        ``V ln(1/delta)``, ``V_m ln(m)`` and ``V_l entropy``, each over ``epsilon**2``, where V,
        V_m and V_l are the total variances of all arms, of G^m and of G^l.
    groups
        The arms of each group that has any, from the least variance up. Group j holds variances
        from ``2**(j-1)`` to below ``2**j`` times the least. Arms without variance are in none.
    g_m, g_l
        The arms of the groups of more than 2m, and of the others.
    g_r
        G^l, and 2m arms of each larger group, chosen to raise the entropy.
    entropy
        Of the variances of G^r.
    pulls
        The least and most total pulls, over all means, of "WNElim", "MedElim", "VMedElim",
        "AdaptedMedElim" and "shortlist".
    """

    terms: tuple[float, float, float]
    groups: tuple[Integers, ...]
    g_m: Integers
    g_l: Integers
    g_r: Integers
    entropy: float
    pulls: dict[str, tuple[int, int]]

    @property
    def total(self) -> float:
        """The sum of the terms."""
        return sum(self.terms)

    def __repr__(self) -> str:
        terms = ", ".join(f"{term:.6g}" for term in self.terms)
        return f"Complexity(terms=({terms}), {len(self.groups)} groups, entropy={self.entropy:.4g})"


def worst_case_complexity(
    variances: ArrayLike, m: int, *, epsilon: float, delta: float
) -> Complexity:
    """The three terms of the worst-case sample complexity, and each fixed schedule's pulls.

    The terms give an order of magnitude, proved for n > 2m and delta < 0.1. For a bound with its
    constant, use `worst_case_lower_bound`.
    """
    goal = as_goal(m, epsilon, delta, False)
    if goal.epsilon == 0:
        raise ValueError("epsilon is 0.0, at which the worst case is infinite; give a positive one")
    return complexity(as_floats("variances", variances), goal)


def complexity(variances: Floats, goal: Goal) -> Complexity:
    """At epsilon = 0 it leaves out the pulls, and the terms' division by ``epsilon**2``."""
    order, spans, entropy, pulls = _core.variance_groups(variances, goal)
    groups = tuple(_rising([order[start:end]]) for start, end, _, _ in reversed(spans))
    large = _rising(group for group in groups if len(group) > 2 * goal.m)
    small = _rising(group for group in groups if len(group) <= 2 * goal.m)
    epsilon = goal.epsilon or 1.0

    def term(part: Floats, factor: float) -> float:
        return float(part.sum()) * factor / epsilon / epsilon

    return Complexity(
        terms=(
            term(variances, -math.log(goal.delta)),
            term(variances[large], math.log(goal.m)),
            term(variances[small], entropy),
        ),
        groups=groups,
        g_m=large,
        g_l=small,
        g_r=_rising(order[start:end] for _, _, start, end in spans),
        entropy=entropy,
        pulls={name.replace("Shortlist", "shortlist"): counts for name, counts in pulls},
    )


def _rising(parts: Iterable[Integers]) -> Integers:
    return frozen(np.sort(np.concatenate([np.empty(0, np.int64), *parts])))

"""The limits for one set of arms."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from itlearn import _core
from itlearn._frozen import FrozenArrays, frozen
from itlearn.bandits._arms import Arms, Bernoulli, Exponential, Gaussian, Poisson
from itlearn.bandits._goal import Goal, as_goal

if TYPE_CHECKING:
    from itlearn._inputs import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Allocation(FrozenArrays):
    """Where the fastest possible method spends its pulls, as delta goes to 0.

    Attributes
    ----------
    weights
        w*, each arm's share of the pulls.
    characteristic_time
        T*, the limit of the mean number of pulls over ``ln(1 / delta)``. It is infinite for a tie
        across the cut at epsilon = 0. For epsilon > 0 it is only that limit, and bounds nothing at
        a given delta.
    """

    weights: Floats
    characteristic_time: float

    def __repr__(self) -> str:
        weights = np.array2string(self.weights, precision=4, threshold=8, separator=", ")
        return f"Allocation(weights={weights}, characteristic_time={self.characteristic_time:.6g})"


def optimal_allocation(
    arms: Arms, m: int = 1, *, epsilon: float = 0.0, minimize: bool = False
) -> Allocation:
    """The sampling proportions that identify the best `m` arms fastest, and their rate.

    The arms are Gaussian, with any variances, Bernoulli, Poisson or exponential. `m` > 1 needs
    Gaussian arms and `epsilon` = 0.
    """
    handle = _family_handle(arms)
    weights = np.empty(len(arms))
    time = _core.optimal_allocation(handle, as_goal(m, epsilon, 0.5, minimize), weights)
    return Allocation(frozen(weights), time)


def instance_lower_bound(
    arms: Arms, m: int = 1, *, epsilon: float = 0.0, delta: float, minimize: bool = False
) -> float:
    """The fewest pulls of these arms, on average, of any method that is correct on their family.

    It is ``T* kl(delta, 1 - delta)``, and holds at this `delta`. For `m` > 1 and arms that are not
    Gaussian, `arm_by_arm_lower_bound` stands in for it.

    Raises
    ------
    ValueError
        If `epsilon` > 0 and either `m` > 1 or several arms are within `epsilon` of the best. No
        bound is proved there.
    """
    return _bound(arms, as_goal(m, epsilon, delta, minimize), arm_by_arm=False)


def arm_by_arm_lower_bound(
    arms: Arms, m: int = 1, *, epsilon: float = 0.0, delta: float, minimize: bool = False
) -> float:
    """As `instance_lower_bound`, but weaker: it moves one arm at a time across the cut.

    For the best arm it is ``(1 / kl(mu_1, mu_2) + sum 1 / kl(mu_a, mu_1)) kl(delta, 1 - delta)``.
    """
    return _bound(arms, as_goal(m, epsilon, delta, minimize), arm_by_arm=True)


def needed_information(delta: float) -> float:
    """``kl(delta, 1 - delta)``, or 0 where a coin toss is correct often enough."""
    return (1 - 2 * delta) * (math.log1p(-delta) - math.log(delta)) if delta < 0.5 else 0.0


def _bound(arms: Arms, goal: Goal, *, arm_by_arm: bool) -> float:
    time = _core.instance_time(_family_handle(arms), goal, arm_by_arm)
    information = needed_information(goal.delta)
    return time * information if information else 0.0


def _family_handle(arms: object) -> _core.Arms:
    if not isinstance(arms, Gaussian | Bernoulli | Poisson | Exponential):
        raise TypeError(
            f"arms is {arms!r:.60}; give Gaussian, Bernoulli, Poisson or Exponential arms, "
            "such as Bernoulli(means)"
        )
    return arms._handle

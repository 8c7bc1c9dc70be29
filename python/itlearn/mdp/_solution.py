"""What `solve` returns, or raises."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn._frozen import FrozenArrays, frozen
from itlearn.mdp._layout import Labelled, Layout, brief

if TYPE_CHECKING:
    from itlearn._inputs import Floats, Integers
    from itlearn.mdp._goal import Goal
    from itlearn.mdp._methods import Method


class ConvergenceWarning(RuntimeWarning):
    """A run ended short of its tolerance, at a limit that the caller did not set."""


class InfeasibleError(ValueError):
    """No policy meets the limits. The attributes are the proof.

    Any policy that met them would have ``weights @ returns >= required``, and none exceeds `bound`.

    Attributes
    ----------
    multipliers
        The combination of the limits, one for each and none negative.
    weights
        The weights on the objectives that it amounts to.
    required, bound
        `bound` is the smaller.
    values
        Shape (S,). No action's weighted reward plus discounted mean of these at the next state
        exceeds the entry of its own state, and `bound` is their mean under the initial law.
    """

    def __init__(
        self, multipliers: Floats, weights: Floats, required: float, bound: float, values: Floats
    ) -> None:
        super().__init__(multipliers, weights, required, bound, values)
        self.multipliers, self.weights, self.values = multipliers, weights, values
        self.required, self.bound = required, bound

    def __str__(self) -> str:
        return (
            f"no policy meets the limits: they need {brief(self.weights)} @ returns to be at least "
            f"{self.required:.9g}, and it is at most {self.bound:.9g}. Relax those with a positive "
            f"multiplier in {brief(self.multipliers)}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class History(FrozenArrays):
    """The course of a run. Each array has a row for the start and one for each step.

    A step of `ColumnGeneration` finds one more policy, and its mixture is the best so far. For the
    gradient methods the mixture is the average of the iterates from step 1 on, weighted by their
    step sizes where those adapt. All returns are exact, even in a sampled run.

    Attributes
    ----------
    returns, mixture_returns
        Shape (steps + 1, m): of each step's policy, and of the running mixture.
    objective, mixture_objective
        The criterion at those returns.
    slack, mixture_slack
        Shape (steps + 1, limits): by how much each limit is met; negative where it is missed.
    violation, mixture_violation
        The most by which a limit is missed, or zero.
    multipliers
        Each step's price of each limit, or the opponent's weights.
    estimates
        What the update rule was told: `returns`, or their estimates from rollouts.
    iterations
        The natural gradient steps so far, inner ones included.
    transitions
        How many the whole run simulated.
    """

    returns: Floats
    objective: Floats
    slack: Floats
    violation: Floats
    mixture_returns: Floats
    mixture_objective: Floats
    mixture_slack: Floats
    mixture_violation: Floats
    multipliers: Floats
    estimates: Floats
    iterations: Integers
    transitions: int

    def __repr__(self) -> str:
        return f"History(steps={len(self.returns) - 1}, objective={self.mixture_objective[-1]:.9g})"


def history_of(
    goal: Goal, returns: Floats, mixtures: Floats, multipliers: Floats, run: Any = None
) -> History:
    """`run` is the core's record of a gradient method."""
    series: list[Any] = [
        frozen(figures)
        for points in (returns, mixtures)
        for figures in (
            points,
            goal.sign * goal.handle.values(points),
            goal.slack(points),
            goal.violation(points),
        )
    ]
    run = run or {"observed": returns, "iterations": np.arange(len(returns)), "transitions": 0}
    series += map(frozen, (multipliers, run["observed"].reshape(returns.shape), run["iterations"]))
    return History(*series, transitions=run["transitions"])  # type: ignore[misc]


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Labelled):
    """One stationary policy, evaluated afresh, and how far from optimal it can be.

    Attributes
    ----------
    policy
        Probabilities of shape (S, A).
    values, returns, error_bound
        As in `Evaluation`.
    objective
        The criterion at `returns`. For a cost that is minimised, the cost.
    gap
        Certified: no policy that meets the limits has an objective better by more than this. For a
        weighted sum without limits, that holds from every state.
    bound
        That limit on the optimum: `objective` plus the gap, or for a cost, minus it.
    violation
        The most by which `returns` miss a limit, or zero.
    multipliers
        For `Constrained`, what the objective gains as each limit on a total is relaxed by one unit.
        For `MaxMin` and `Saddle`, the opponent's weights. Otherwise empty.
    converged
        Whether the gap and the violation are within the tolerance, or within rounding.
    method
        The method that ran.
    history
        Its `History`.
    """

    policy: Floats
    values: Floats
    returns: Any
    error_bound: Any
    objective: float
    gap: float
    bound: float
    violation: float
    multipliers: Floats
    converged: bool
    method: Method
    history: History
    _layout: Layout

    @property
    def actions(self) -> Integers:
        """The index of the likeliest action in each state."""
        return self.policy.argmax(axis=1)  # type: ignore[no-any-return]

    @property
    def named_policy(self) -> dict[Any, dict[Any, float]]:
        """By each state's label, a dict from the actions taken there to their probabilities."""
        return {
            state: {action: p for action, p in zip(self.action_labels, row, strict=True) if p > 0}
            for state, row in zip(self.state_labels, self.policy.tolist(), strict=True)
        }

    def __repr__(self) -> str:
        return (
            f"Solution(objective={self.objective:.9g}, returns={brief(self.returns)}, "
            f"gap={self.gap:.2g}, violation={self.violation:.2g}, converged={self.converged})"
        )

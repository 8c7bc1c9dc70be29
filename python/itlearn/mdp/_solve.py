"""Solving a model under a criterion."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from itlearn._inputs import seed_key
from itlearn._progress import Progress, Reporting
from itlearn.mdp._checks import as_tolerance
from itlearn.mdp._columns import generate_columns
from itlearn.mdp._criteria import Criterion, bound
from itlearn.mdp._gradient import follow_gradient
from itlearn.mdp._methods import ARNPG, CRPO, NPGPD, ColumnGeneration, Method
from itlearn.mdp._model import MDP, checked_model
from itlearn.mdp._oracle import Oracle
from itlearn.mdp._solution import ConvergenceWarning, Solution

if TYPE_CHECKING:
    from itlearn._inputs import Seed


def solve(
    model: MDP,
    criterion: Criterion | None = None,
    *,
    method: Method | None = None,
    tol: float = 1e-6,
    atol: float | None = None,
    rng: Seed = None,
    progress: Progress = None,
) -> Solution:
    """Find the best stationary policy under a criterion, with a certified gap.

    Parameters
    ----------
    model
        The `MDP`.
    criterion
        `Weighted`, `Minimize`, `Constrained`, `MaxMin`, `ProportionalFair`, `Concave` or `Saddle`.
        None maximises the return of a model with one objective.
    method
        By default `ColumnGeneration`, which runs until it meets the tolerance. `ARNPG`, `NPGPD` and
        `CRPO` run for their number of steps, and the result says whether that was enough.
    tol
        The gap and violation allowed, as a share of the discounted absolute reward that the policy
        collects, objective by objective.
    atol
        An absolute figure, in place of `tol`. Either is floored at what rounding allows.
    rng
        For rollouts: anything that ``numpy.random.default_rng`` takes. One seed gives one answer on
        any number of threads.
    progress
        True or False for a bar, or a function of ``(done, total)``. By default a bar appears after
        two seconds, on a terminal or in a notebook.

    Raises
    ------
    InfeasibleError
        If no policy comes within the tolerance of the limits. It carries the proof.
    """
    goal = bound(criterion, checked_model(model)._layout.objectives, model.discount)
    if not (method is None or isinstance(method, ColumnGeneration | ARNPG | NPGPD | CRPO)):
        raise TypeError(f"method is {method!r:.60}; give None or an instance, such as ARNPG(1000)")
    tolerance, sampled = as_tolerance(tol, atol), getattr(method, "rollouts", None) is not None
    key = seed_key(rng) if sampled or rng is not None else 0
    with Reporting(progress, "steps") as reporter:
        oracle = Oracle(model, tolerance)
        if isinstance(method, ARNPG | NPGPD | CRPO):
            return follow_gradient(oracle, goal, method, key, reporter)
        solution = generate_columns(oracle, goal, reporter)
    if not solution.converged:
        warnings.warn(
            f"the search stalled short of the tolerance, with a gap of {solution.gap:.3g} and a "
            f"violation of {solution.violation:.3g}",
            ConvergenceWarning,
            stacklevel=2,
        )
    return solution

"""Running a method on simulated arms."""

from __future__ import annotations

from typing import TYPE_CHECKING

from itlearn import _core
from itlearn._inputs import seed_key
from itlearn._progress import Progress, Reporting
from itlearn.bandits._arms import Arms, checked_arms
from itlearn.bandits._choice import chosen_method
from itlearn.bandits._goal import as_goal, as_goal_or_budget, out_of_budget
from itlearn.bandits._methods import Method, Shortlist
from itlearn.bandits._result import Identification, identification

if TYPE_CHECKING:
    from itlearn._inputs import Seed


def identify(
    arms: Arms,
    m: int = 1,
    *,
    epsilon: float | None = None,
    delta: float = 0.05,
    method: Method | None = None,
    minimize: bool = False,
    max_pulls: int | None = None,
    rng: Seed = None,
    progress: Progress = None,
) -> Identification:
    """Find `m` arms whose means are all within `epsilon` of the m-th best, by simulated pulls.

    By default the time taken grows with the number of arms, not of pulls, and all threads are used.
    One seed gives one answer on any number of them.

    Parameters
    ----------
    epsilon
        The shortfall to tolerate, in the rewards' units. Zero asks for the exact top m.
    delta
        The largest probability of a wrong answer.
    method
        By default `Ladder`; or `TopTwo` for the best of at most five arms, where it needs clearly
        fewer pulls. The result records the choice.
    minimize
        Whether the smallest means are the best.
    max_pulls
        A budget of at least one pull for each arm. A run that exhausts it returns its best answer,
        with ``certified=False`` and the epsilon proved so far.
    rng
        Anything that ``numpy.random.default_rng`` takes.
    progress
        True or False for a bar, or a function of ``(pulls, budget)``. By default a bar appears
        after two seconds, on a terminal or in a notebook.
    """
    handle = checked_arms(arms)._handle
    goal = as_goal_or_budget(m, epsilon, delta, minimize, max_pulls)
    chosen = chosen_method(method, arms, goal)
    with Reporting(progress, "pulls") as reporter:
        outcome = _core.identify(handle, goal, chosen._to_core(), seed_key(rng), reporter)
    status, reason = out_of_budget(goal, outcome[1])
    return identification(
        outcome, goal, chosen, arms.noise, unfinished=status, reason=reason, names=arms.names
    )


def shortlist(
    arms: Arms,
    m: int,
    *,
    epsilon: float,
    delta: float = 0.05,
    rng: Seed = None,
    progress: Progress = None,
) -> Identification:
    """Halve the arms down to ``2 * m`` by median elimination (Zhou 2023, Algorithm 1).

    For each k up to m, except with probability ``delta * k / m``, the k-th best arm selected is
    within `epsilon` of the k-th best of all. With ``2 * m`` arms or fewer, all are returned
    unpulled. The arguments are those of `identify`.
    """
    handle, goal = checked_arms(arms)._handle, as_goal(m, epsilon, delta, False)
    with Reporting(progress, "pulls") as reporter:
        outcome = _core.identify(handle, goal, Shortlist()._to_core(), seed_key(rng), reporter)
    return identification(
        outcome, goal, Shortlist(), arms.noise, unfinished="max_pulls", names=arms.names
    )

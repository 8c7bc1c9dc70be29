"""Monte Carlo studies: many runs of several methods on the same arms."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping, Set
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from itlearn import _core
from itlearn._inputs import as_integer, seed_key
from itlearn._progress import Progress, Reporter, Reporting
from itlearn.bandits._arms import Arms, checked_arms
from itlearn.bandits._choice import chosen_method
from itlearn.bandits._goal import Goal, as_goal
from itlearn.bandits._lower_bounds._instance import instance_lower_bound
from itlearn.bandits._methods import Ladder, Method
from itlearn.bandits._result import UncertifiedWarning
from itlearn.bandits._study import Study

if TYPE_CHECKING:
    from collections.abc import Iterable
    from concurrent.futures import Executor

    from numpy.typing import NDArray

    from itlearn._inputs import Seed
    from itlearn.bandits._methods import CoreMethod

# The core's codes for how a run ended.
_PROVED, _HEURISTIC, _CAP = range(3)


class _Design(NamedTuple):
    arms: Arms
    goal: Goal
    methods: list[CoreMethod]
    key: int


def simulate(
    arms: Arms,
    methods: Iterable[Method | None] | Mapping[Any, Method | None] | Method,
    m: int = 1,
    *,
    epsilon: float,
    delta: float = 0.05,
    runs: int,
    minimize: bool = False,
    max_pulls: int | None = None,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Study:
    """Run each method `runs` times on `arms`, and keep each run's pulls and whether it was right.

    Runs share all threads. The result of run i depends on `rng` and i alone: not on `runs`, the
    other methods, the threads or the executor.

    Parameters
    ----------
    methods
        A list, or a dict by label. None stands for the default method.
    max_pulls
        The budget of each run. A run that exhausts it is judged by its best answer so far.
    executor
        Any `concurrent.futures.Executor`, such as a process pool or a Dask client's
        ``get_executor()``. The arms are sent about once to each worker.
    progress
        As in `identify`, but it counts runs.

    Notes
    -----
    The other arguments are those of `identify`.
    """
    from itlearn._executors import checked_executor, map_runs

    arms, goal = checked_arms(arms), as_goal(m, epsilon, delta, minimize, max_pulls)
    labels, chosen = _labelled(methods, arms, goal)
    count, executor = as_integer("runs", runs, least=1), checked_executor(executor)
    _core.require_room(100 * min(count * len(chosen), 2**56), f"a study of {count} runs")
    design = _Design(arms, goal, [method._to_core() for method in chosen], seed_key(rng))
    with Reporting(progress, "runs") as reporter:
        if executor is None:
            trials = _trials(design, range(count), reporter)
        else:
            # Bad arguments are refused here, before any worker is troubled.
            _trials(design, range(0))
            each = reporter and (lambda done, _: reporter(done * len(chosen), count * len(chosen)))
            trials = np.concatenate(map_runs(_trials, design, count, executor, each), axis=1)
    low, high, correct, ending = np.moveaxis(trials, 2, 0)
    if capped := np.count_nonzero(ending == _CAP):
        warnings.warn(
            f"{capped:,} runs stopped uncertified at a cap on their pulls: the m-th best arm is "
            "tied with the next, or nearly. Ask for a larger epsilon, or give max_pulls.",
            UncertifiedWarning,
            stacklevel=2,
        )
    fits = not high.any() and low.max() < 2**63
    return Study(
        labels=labels,
        methods=chosen,
        total_pulls=low.astype(np.int64) if fits else high * 2.0**64 + low,
        correct=correct == 1,
        certified=ending == _PROVED,
        cut_short=ending > _HEURISTIC,
        lower_bound=_lower_bound(arms, goal),
        m=goal.m,
        epsilon=goal.epsilon,
        delta=goal.delta,
    )


def _trials(design: _Design, runs: range, reporter: Reporter | None = None) -> NDArray[np.uint64]:
    """The core's four numbers for each method and run."""
    arms, goal, methods, key = design
    span = runs.start, runs.stop
    rows = _core.simulate(arms._handle, goal, methods, key, span, reporter)
    return rows.reshape(len(methods), len(runs), 4)


def _labelled(methods: Any, arms: Arms, goal: Goal) -> tuple[tuple[Any, ...], tuple[Method, ...]]:
    given = [methods] if isinstance(methods, Method) else methods
    if isinstance(given, str | bytes | Set) or not np.iterable(given):
        raise TypeError(f"methods is {methods!r:.60}; give a list of methods, or a dict by label")
    entries = dict(given if isinstance(given, Mapping) else enumerate(given))
    if not entries:
        raise ValueError("methods is empty; give at least one, such as [Ladder()]")
    chosen = tuple(
        chosen_method(method, arms, goal, f"methods[{place!r}]")
        for place, method in entries.items()
    )
    if isinstance(given, Mapping):
        return tuple(entries), chosen
    labels, seen = [], Counter[str]()
    for method in chosen:
        label = "Ladder" if method == Ladder(True) else repr(method).removesuffix("()")
        seen[label] += 1
        labels.append(label if seen[label] == 1 else f"{label} #{seen[label]}")
    return tuple(labels), chosen


def _lower_bound(arms: Arms, goal: Goal) -> float | None:
    m, epsilon, delta, minimize, *_ = goal
    try:
        return instance_lower_bound(arms, m, epsilon=epsilon, delta=delta, minimize=minimize)
    except (TypeError, ValueError):
        # The runs have vouched for the arguments, so no bound is proved for this problem.
        return None

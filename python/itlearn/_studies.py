"""What the `simulate` functions share: labels, fresh instances, threads and executors."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Set, Sized
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from itlearn._progress import Progress, Reporter, Reporting

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from concurrent.futures import Executor

    from itlearn._inputs import Floats

Design = TypeVar("Design")
Instance = TypeVar("Instance", bound=Sized)
Result = TypeVar("Result")

# Fresh instances are held this many at a time, or fewer if they have this many arms in all.
_BATCH_RUNS, _BATCH_ARMS = 1024, 2**24


class Instances(Generic[Instance]):
    """The `arms` argument: one instance for all runs, or ``function(rng)`` for a fresh one in each.

    `check` returns a valid instance and refuses anything else. The instance of run i depends on
    `key` and i alone. `first` is that of run 0, and all others must have its type, size and names.
    """

    def __init__(self, arms: Any, key: int, check: Callable[[Any], Instance]) -> None:
        self._function, self._key, self._check = arms if callable(arms) else None, key, check
        self.is_fresh = self._function is not None
        self.first: Instance = self._draw(0) if self.is_fresh else check(arms)

    def batches(self, runs: range) -> Iterator[tuple[range, list[Instance]]]:
        """Pieces of `runs`, each with an instance for every run, or with one for all."""
        if not (self.is_fresh and runs):
            yield runs, [self.first]
            return
        size = min(_BATCH_RUNS, max(1, _BATCH_ARMS // len(self.first)))
        for start in range(0, len(runs), size):
            piece = runs[start : start + size]
            yield piece, [self._like_first(run) if run else self.first for run in piece]

    def _draw(self, run: int) -> Instance:
        assert self._function is not None
        return self._check(self._function(np.random.default_rng([self._key, run])))

    def _like_first(self, run: int) -> Instance:
        drawn, first = self._draw(run), self.first
        kinds = {(type(x), len(x), type(getattr(x, "noise", None))) for x in (drawn, first)}
        if len(kinds) > 1:
            raise ValueError(
                f"arms returned {first!r} for run 0 but {drawn!r} for run {run}; return the same "
                "kind and number of arms, with the same kind of noise, each time"
            )
        names: list[Any] = [getattr(instance, "names", None) for instance in (drawn, first)]
        if names[0] is not names[1] and not np.array_equal(*names):
            raise ValueError(
                f"arms returned other names for run {run} than for run 0; return the same names, "
                "in the same order, each time"
            )
        return drawn


def share_runs(
    task: Callable[[Design, range, Reporter | None], Result],
    design: Design,
    runs: int,
    executor: Executor | None,
    progress: Progress,
    unit: str = "runs",
    units_per_run: int = 1,
) -> list[Result]:
    """``task(design, chunk, reporter)`` for chunks that cover ``range(runs)``, in order.

    Without an executor there is one chunk, which the core spreads over its threads. Given no runs,
    `task` must only check its arguments.
    """
    from itlearn._executors import checked_executor, map_runs

    executor = checked_executor(executor)
    with Reporting(progress, unit) as reporter:
        if executor is None:
            return [task(design, range(runs), reporter)]
        # Bad arguments are refused here, before any worker receives them.
        task(design, range(0), None)
        total = runs * units_per_run
        in_units = reporter and (lambda done, _: reporter(done * units_per_run, total))
        return map_runs(partial(_unreported, task), design, runs, executor, in_units)


def _unreported(
    task: Callable[[Design, range, None], Result], design: Design, runs: range
) -> Result:
    return task(design, runs, None)


def offset_reporter(reporter: Reporter | None, before: int, total: int) -> Reporter | None:
    """A reporter for one part of a job, which adds the `before` units of the earlier parts."""
    return reporter and (lambda done, _: reporter(before + done, total))


def entries(name: str, given: Any, kind: type, example: str) -> dict[Any, Any]:
    """One object of the type `kind`, a list or a dict, as a dict by position or label."""
    listed = [given] if isinstance(given, kind) else given
    if isinstance(listed, str | bytes | Set) or not np.iterable(listed):
        raise TypeError(f"{name} is {given!r:.60}; give a list of {name}, or a dict by label")
    found = dict(listed if isinstance(listed, Mapping) else enumerate(listed))
    if not found:
        raise ValueError(f"{name} is empty; give at least one, such as [{example}]")
    return found


def distinct_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Numbers the repeats: ``UCB``, ``UCB #2``."""
    distinct, seen = [], Counter[str]()
    for label in labels:
        seen[label] += 1
        distinct.append(label if seen[label] == 1 else f"{label} #{seen[label]}")
    return tuple(distinct)


def standard_error(values: Floats) -> float:
    """That of their mean. It is infinite for a single value."""
    return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else math.inf


def table_text(table: list[list[str]]) -> str:
    """Lays rows out in columns, with the first aligned left and the others right."""
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = ([line[0].ljust(first), *map(str.rjust, line[1:], widths)] for line in table)
    return "\n".join("  ".join(line).rstrip() for line in lines)

"""The result of a Monte Carlo study, and its summary."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn._frozen import FrozenArrays, frozen
from itlearn._inputs import as_number

if TYPE_CHECKING:
    from collections.abc import Iterator

    from numpy.typing import NDArray

    from itlearn.bandits._methods import Method


@dataclass(frozen=True)
class MethodSummary:
    """One method's line in a `Summary`.

    Attributes
    ----------
    method
        Its label.
    mean_pulls, stderr
        Over all runs, those cut short included. The standard error of one run is infinite.
    q05, q25, median, q75, q95
        Quantiles of the pulls.
    error_rate, error_low, error_high
        The share of wrong answers, and its exact (Clopper-Pearson) interval.
    cut_short
        How many runs ended at `max_pulls` or a cap. If any did, `mean_pulls` understates the cost.
    certified
        How many runs ended with a proof.
    lower_bound
        As in `Study`.
    """

    method: Any
    runs: int
    mean_pulls: float
    stderr: float
    q05: float
    q25: float
    median: float
    q75: float
    q95: float
    error_rate: float
    error_low: float
    error_high: float
    cut_short: int
    certified: int
    lower_bound: float | None


@dataclass(frozen=True, repr=False)
class Summary(Sequence[MethodSummary]):
    """A `MethodSummary` for each method, by label or position. It prints as a table."""

    rows: tuple[MethodSummary, ...]
    confidence: float

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[MethodSummary]:
        return iter(self.rows)

    def __getitem__(self, key: Any) -> Any:
        for row in self.rows:
            if row.method == key:
                return row
        if isinstance(key, int | np.integer | slice):
            return self.rows[key]
        raise KeyError(f"{key!r} is none of the labels {[row.method for row in self.rows]}")

    def to_dict(self) -> dict[str, list[Any]]:
        """A list for each column."""
        names = [field.name for field in fields(MethodSummary)]
        return {name: [getattr(row, name) for row in self.rows] for name in names}

    def to_pandas(self) -> Any:
        """A pandas data frame with a row for each method."""
        return import_module("pandas").DataFrame(self.to_dict())

    def to_polars(self) -> Any:
        """A Polars data frame with a row for each method."""
        return import_module("polars").DataFrame(self.to_dict(), strict=False)

    def __repr__(self) -> str:
        interval = f"{100 * self.confidence:g}% interval"
        table = [
            ["", "mean pulls", "stderr", "5%", "median", "95%", "errors", interval, "cut short"]
        ]
        for row in self.rows:
            pulls = map(_pulls, (row.mean_pulls, row.stderr, row.q05, row.median, row.q95))
            errors = f"{row.error_rate:.3g}", f"{row.error_low:.2g} to {row.error_high:.2g}"
            table.append([str(row.method), *pulls, *errors, f"{row.cut_short:,}"])
        if (bound := self.rows[0].lower_bound) is not None:
            table.append(["lower bound", _pulls(bound), *[""] * 7])
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = ([line[0].ljust(first), *map(str.rjust, line[1:], widths)] for line in table)
        return "\n".join("  ".join(line).rstrip() for line in lines)


def _pulls(count: float) -> str:
    return f"{count:,.0f}" if 100 <= count < 1e9 else f"{count:.3g}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Study(FrozenArrays):
    """What `simulate` found. Each array has a row for each method and a column for each run.

    Attributes
    ----------
    labels, methods
        In the order of the rows.
    total_pulls
        Integers, unless some run passed 2**63 pulls; then floats.
    correct
        Whether every arm selected was within `epsilon` of the m-th best.
    certified
        Whether the run ended with a proof. Under a heuristic threshold none does.
    cut_short
        Whether it ended at `max_pulls` or a cap, before its stopping rule was met.
    lower_bound
        `instance_lower_bound`: the least mean pulls of any method that is correct with probability
        ``1 - delta`` on these arms' family. None where no bound is proved at this `delta`.
    """

    labels: tuple[Any, ...]
    methods: tuple[Method, ...]
    total_pulls: NDArray[Any]
    correct: NDArray[np.bool_]
    certified: NDArray[np.bool_]
    cut_short: NDArray[np.bool_]
    lower_bound: float | None
    m: int
    epsilon: float
    delta: float

    def __post_init__(self) -> None:
        for array in (self.total_pulls, self.correct, self.certified, self.cut_short):
            frozen(array)

    @property
    def runs(self) -> int:
        """Of each method."""
        return int(self.total_pulls.shape[1])

    def __repr__(self) -> str:
        return f"Study({self.runs:,} runs of {', '.join(map(str, self.labels)):.200})"

    def summary(self, *, confidence: float = 0.95) -> Summary:
        """Each method's pulls and errors. `confidence` is that of the error rate's interval."""
        from scipy.special import betaincinv

        level, runs = as_number("confidence", confidence), self.runs
        if not 0 < level < 1:
            raise ValueError(f"confidence is {level}; it must be between 0 and 1")

        def least_rate(count: int) -> float:
            return float(betaincinv(count, runs - count + 1, (1 - level) / 2)) if count else 0.0

        def row(at: int) -> MethodSummary:
            pulls, right = self.total_pulls[at].astype(float), int(self.correct[at].sum())
            q05, q25, median, q75, q95 = np.quantile(pulls, [0.05, 0.25, 0.5, 0.75, 0.95]).tolist()
            stderr = float(pulls.std(ddof=1)) / math.sqrt(runs) if runs > 1 else math.inf
            return MethodSummary(
                *(self.labels[at], runs, float(pulls.mean()), stderr, q05, q25, median, q75, q95),
                error_rate=(runs - right) / runs,
                error_low=least_rate(runs - right),
                error_high=1 - least_rate(right),
                cut_short=int(self.cut_short[at].sum()),
                certified=int(self.certified[at].sum()),
                lower_bound=self.lower_bound,
            )

        return Summary(tuple(map(row, range(len(self.labels)))), level)

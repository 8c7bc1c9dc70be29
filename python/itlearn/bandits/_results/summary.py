"""A study's statistics for each method, as a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn._public import public
from itlearn._studies import standard_error, table_text

if TYPE_CHECKING:
    from collections.abc import Iterator

    from numpy.typing import NDArray

    from itlearn._inputs import Floats


@public
@dataclass(frozen=True, kw_only=True)
class MethodSummary:
    """One line of a `Summary`: a method at one budget.

    Attributes
    ----------
    method
        The method's label.
    runs : int
        The number of runs.
    mean_pulls, stderr : float
        The mean pulls over all runs, including those cut short, and its standard error. With only
        one run, the standard error is infinite.
    q05, q25, median, q75, q95 : float
        Quantiles of the pulls.
    error_rate, error_low, error_high : float or None
        The share of wrong answers, and its exact (Clopper-Pearson) interval.
    cut_short : int
        How many runs ended at `max_pulls` or a cap. If any did, `mean_pulls` understates the cost.
    certified : int
        How many runs ended with a proof.
    lower_bound : float or None
        As in `Study`.
    mean_regret, regret_stderr : float or None
        The mean simple regret and its standard error. These and the error rate are None for a
        `Simulator` without ``means``.
    max_pulls : int or None
        The budget.

    Examples
    --------
    >>> from itlearn import bandits
    >>> arms = bandits.Gaussian([1, 0])
    >>> study = bandits.simulate(arms, [bandits.LUCB()], epsilon=0.1, runs=20, rng=0)
    >>> row = study.summary()["LUCB"]
    >>> row.error_rate, row.certified
    (0.0, 20)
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
    error_rate: float | None = None
    error_low: float | None = None
    error_high: float | None = None
    cut_short: int
    certified: int
    lower_bound: float | None
    mean_regret: float | None = None
    regret_stderr: float | None = None
    max_pulls: int | None = None


def pull_statistics(pulls: Floats) -> dict[str, Any]:
    quantiles = np.quantile(pulls, [0.05, 0.25, 0.5, 0.75, 0.95]).tolist()
    named = dict(zip(("q05", "q25", "median", "q75", "q95"), quantiles, strict=True))
    return {"mean_pulls": float(pulls.mean()), "stderr": standard_error(pulls), **named}


def regret_statistics(regret: Floats) -> dict[str, Any]:
    return {"mean_regret": float(regret.mean()), "regret_stderr": standard_error(regret)}


def error_statistics(correct: NDArray[Any], confidence: float) -> dict[str, Any]:
    from scipy.special import betaincinv

    runs, right = len(correct), int(correct.sum())

    def least_rate(count: int) -> float:
        return float(betaincinv(count, runs - count + 1, (1 - confidence) / 2)) if count else 0.0

    return {
        "error_rate": (runs - right) / runs,
        "error_low": least_rate(runs - right),
        "error_high": 1 - least_rate(right),
    }


@public
@dataclass(frozen=True, repr=False)
class Summary(Sequence[MethodSummary]):
    """A `MethodSummary` for each method, by label or position. It prints as a table.

    In a study of several budgets, ``summary[label]`` is a `Summary` of that method's rows, and
    ``summary[label, budget]`` is one row.

    Attributes
    ----------
    rows : tuple of MethodSummary
    confidence : float
        The confidence level of the error rates' intervals.

    Examples
    --------
    >>> from itlearn import bandits
    >>> arms, methods = bandits.Gaussian([1, 0]), {"halving": bandits.SequentialHalving()}
    >>> summary = bandits.simulate(arms, methods, max_pulls=[10, 200], runs=100, rng=0).summary()
    >>> len(summary["halving"]), summary["halving", 200].mean_regret
    (2, 0.0)
    """

    rows: tuple[MethodSummary, ...]
    confidence: float
    _is_by_budget: bool = field(default=False, kw_only=True)
    _spends_all: bool = field(default=False, kw_only=True)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[MethodSummary]:
        return iter(self.rows)

    def __getitem__(self, key: Any) -> Any:
        if rows := tuple(row for row in self.rows if row.method == key):
            return replace(self, rows=rows) if self._is_by_budget else rows[0]
        if isinstance(key, int | np.integer | slice):
            return self.rows[key]
        for row in self.rows:
            if (row.method, row.max_pulls) == key:
                return row
        labels = list(dict.fromkeys(row.method for row in self.rows))
        raise KeyError(f"{key!r} is none of the labels {labels}")

    def to_dict(self) -> dict[str, list[Any]]:
        """The table as plain lists.

        Returns
        -------
        dict
            A list for each attribute of `MethodSummary`.

        Examples
        --------
        >>> from itlearn import bandits
        >>> arms = bandits.Gaussian([1, 0])
        >>> study = bandits.simulate(arms, [bandits.LUCB()], epsilon=0.1, runs=20, rng=0)
        >>> study.summary().to_dict()["method"]
        ['LUCB']
        """
        names = [column.name for column in fields(MethodSummary)]
        return {name: [getattr(row, name) for row in self.rows] for name in names}

    def to_pandas(self) -> Any:
        """The table for pandas.

        Returns
        -------
        pandas.DataFrame
            A row for each method and budget.

        Examples
        --------
        >>> from itlearn import bandits
        >>> arms = bandits.Gaussian([1, 0])
        >>> study = bandits.simulate(arms, [bandits.LUCB()], epsilon=0.1, runs=20, rng=0)
        >>> study.summary().to_pandas()["error_rate"].tolist()
        [0.0]
        """
        return import_module("pandas").DataFrame(self.to_dict())

    def to_polars(self) -> Any:
        """The table for Polars.

        Returns
        -------
        polars.DataFrame
            A row for each method and budget.

        Examples
        --------
        >>> from itlearn import bandits
        >>> arms = bandits.Gaussian([1, 0])
        >>> study = bandits.simulate(arms, [bandits.LUCB()], epsilon=0.1, runs=20, rng=0)
        >>> study.summary().to_polars()["error_rate"].to_list()
        [0.0]
        """
        return import_module("polars").DataFrame(self.to_dict(), strict=False)

    def _cells(self, row: MethodSummary) -> list[tuple[str, str]]:
        """The heading and text of each column that applies to this study."""
        cells = [("", str(row.method))]
        if self._is_by_budget or self._spends_all:
            cells.append(("budget", f"{row.max_pulls:,}"))
        if not self._spends_all:
            pulls = map(_pulls, (row.mean_pulls, row.stderr, row.q05, row.median, row.q95))
            cells += zip(("mean pulls", "stderr", "5%", "median", "95%"), pulls, strict=True)
        elif row.mean_regret is not None:
            cells += [("regret", f"{row.mean_regret:.3g}"), ("stderr", f"{row.regret_stderr:.2g}")]
        if row.error_rate is not None:
            interval = f"{row.error_low:.2g} to {row.error_high:.2g}"
            cells.append(("errors", f"{row.error_rate:.3g}"))
            cells.append((f"{100 * self.confidence:g}% interval", interval))
        return cells if self._spends_all else [*cells, ("cut short", f"{row.cut_short:,}")]

    def __repr__(self) -> str:
        headings = [heading for heading, _ in self._cells(self.rows[0])]
        table = [headings, *([text for _, text in self._cells(row)] for row in self.rows)]
        if (bound := self.rows[0].lower_bound) is not None:
            texts = (_pulls(bound) if heading == "mean pulls" else "" for heading in headings[1:])
            table.append(["lower bound", *texts])
        return table_text(table)


def _pulls(count: float) -> str:
    return f"{count:,.0f}" if 100 <= count < 1e9 else f"{count:.3g}"

"""A result as a table: for data frames, for the terminal and for notebooks."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn.bandits._questions.base import VERDICTS
from itlearn.bandits._results import decision

if TYPE_CHECKING:
    from itlearn._inputs import Floats, Integers
    from itlearn.bandits._results.identification import Identification

# With more arms than this, computing their intervals would make a repr slow.
MOST_ARMS_SHOWN = 2**21
_STYLES = {"difference": "+.3g", "lift": "+.1%"}


def columns(result: Identification, arms: Integers) -> dict[str, Any]:
    """The table's columns for these arms. NaN marks an estimate that has no data."""
    table = {
        "arm": arms if result.names is None else result.names[arms],
        "selected": np.isin(arms, result._selected_indices),
    }
    if result.question is not None:
        table["verdict"] = np.array(VERDICTS)[result._verdict_codes[arms]]
    table["pulls"] = result.pulls[arms]
    if not result.metrics:
        table |= _estimates(result, arms)
    for metric in result.metrics:
        table |= {f"{metric}_{x}": y for x, y in _estimates(result.metric(metric), arms).items()}
    return table


def _estimates(result: Identification, arms: Integers) -> dict[str, Floats]:
    table = {
        "mean": np.ma.filled(result.means[arms], np.nan),
        "lower": result.lower[arms],
        "upper": result.upper[arms],
    }
    if result._control is not None:
        differences = result._compare(arms, np.full_like(arms, result._control))
        for name, parts in ("difference", differences), ("lift", lifts(result, arms, differences)):
            table |= dict(zip((name, f"{name}_lower", f"{name}_upper"), parts, strict=True))
    return table


def lifts(result: Identification, arms: Integers, differences: list[Floats]) -> list[Floats]:
    """The differences from the control, divided by the size of its mean on the shared data."""
    control = np.full_like(arms, result._control)
    mean, low, high = result._compare(arms, control, of_control=True)
    # The least and the largest size that the control's mean can have.
    sizes = np.maximum(np.maximum(low, -high), 0), np.maximum(np.abs(low), np.abs(high))
    estimate, least, most = differences
    with np.errstate(all="ignore"):
        estimate = np.where(mean == 0, np.nan, estimate / np.abs(mean))
        least = np.where(least == 0, 0, least / np.where(least > 0, sizes[1], sizes[0]))
        most = np.where(most == 0, 0, most / np.where(most > 0, sizes[0], sizes[1]))
    # A mean that cannot be negative cannot fall by more than all of the control's.
    floor = np.where(result.noise._to_core().reward_range()[0] >= 0, -1, -np.inf)
    return [estimate, np.fmax(least, floor), np.where(np.isnan(most), np.inf, most)]


def leading_arms(result: Identification, count: int) -> Integers:
    """The selected arms and the control, then those with the best means."""
    first = result._selected_indices[: count - (result._control is not None)].tolist()
    first += [] if result._control in (None, *first) else [result._control]
    badness = np.ma.filled(result.means if result._goal.minimize else -result.means, np.inf)
    best = np.argpartition(badness, min(count, len(badness)) - 1)[:count]
    best = best[np.lexsort((best, badness[best]))]
    return np.array(list(dict.fromkeys([*first, *best.tolist()]))[:count], np.int64)


def _cells(result: Identification, count: int) -> list[list[str]]:
    """A header and a row for each leading arm. A star marks the selected ones."""
    arms = leading_arms(result, count)
    shown = [
        ["", *("*" * int(x) for x in np.isin(arms, result._selected_indices))],
        ["arm", *(decision.name_of(result, arm) for arm in arms.tolist())],
    ]
    if not result._asked.selects_m:
        shown.append(["verdict", *(VERDICTS[code] for code in result._verdict_codes[arms])])
    shown.append(["pulls", *(f"{pulls:,}" for pulls in result.pulls[arms])])
    if not result.metrics:
        shown += _metric_columns(result, arms, "mean")
    for metric in result.metrics:
        shown += _metric_columns(result.metric(metric), arms, " ".join(metric.split())[:40])
    return [list(row) for row in zip(*shown, strict=True)]


def _metric_columns(result: Identification, arms: Integers, title: str) -> list[list[str]]:
    """One metric's columns. The intervals are those that the verdicts rest on."""
    table, level = _estimates(result, arms), f"{100 * (1 - result.delta):.6g}% interval"
    means = zip(table["mean"], table["lower"], table["upper"], strict=True)
    own = [(title, level), *(_estimate(mean, f".{_digits(*mean)}g") for mean in means)]
    shown = [list(column) for column in zip(*own, strict=True)]
    if result._control is None:
        return shown
    if result.question is None or not result.question._reads_own_means():
        del shown[1]
    # With several metrics there is no room on the line for the lift.
    for name in ("difference", "lift")[: 1 if result.metrics or result._is_one_metric else 2]:
        numbers = zip(*(table[name + end] for end in ("", "_lower", "_upper")), strict=True)
        pairs = [(name, level)] + [
            ("control", "") if arm == result._control else _estimate(x, _STYLES[name])
            for arm, x in zip(arms, numbers, strict=True)
        ]
        shown += [list(column) for column in zip(*pairs, strict=True)]
    return shown


def _digits(mean: float, low: float, high: float) -> int:
    """The number of significant digits at which the two ends of the interval differ."""
    is_narrow = 0 < high - low < abs(mean) / 10
    return min(int(np.log10(abs(mean) / (high - low))) + 3, 15) if is_narrow else 3


def _estimate(numbers: tuple[float, ...], style: str) -> tuple[str, str]:
    value, low, high = numbers
    shown = [format(x, style if np.isfinite(x) else "") for x in (value, low, high)]
    return "" if np.isnan(value) else shown[0], f"{shown[1]} to {shown[2]}"


def as_text(result: Identification) -> str:
    """The lines that follow the first of a repr."""
    reason = result.reason
    lines = [] if reason is None else [f"  {reason[0].upper()}{reason[1:].removesuffix('.')}."]
    lines += [f"  {sentence}" for sentence in decision.sentences(result)]
    if (count := result._evidence.arms()) <= MOST_ARMS_SHOWN:
        rows = _cells(result, 5)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = (
                x.ljust(w) if i == 1 else x.rjust(w)
                for i, (x, w) in enumerate(zip(row, widths, strict=True))
            )
            lines.append("  ".join(cells).rstrip())
        lines += [f"   and {count - 5:,} more"] * (count > 5)
    return "".join(f"\n{line}" for line in lines)


def as_html(result: Identification, headline: str) -> str:
    """The table for a notebook. The user's own text is escaped and hidden from MathJax."""
    texts = headline, result.reason, *decision.sentences(result)
    parts = [f"<p>{html.escape(text)}</p>" for text in texts if text]
    if (count := result._evidence.arms()) <= MOST_ARMS_SHOWN:
        rows = _cells(result, 20)
        tags = ["th"] + ["td"] * len(rows)
        lines = (
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
            for tag, row in zip(tags, rows, strict=False)
        )
        parts.append(f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>")
        parts += [f"<p>and {count - 20:,} more</p>"] * (count > 20)
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

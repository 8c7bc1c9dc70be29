"""Generalization bounds against the sample size."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn._inputs import as_floats, require
from itlearn.generalization import GapEstimate, GaussianMean, Measured
from itlearn.plot._canvas import canvas, legend

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

    from itlearn._inputs import Floats

_GAUSSIAN = {
    "true gap": "true_gap",
    "IMI": "imi",
    "ICIMI": "icimi",
    "chaining": "chaining",
    "individual KL": "individual_kl",
}


def bounds(
    results: Iterable[GaussianMean] | Iterable[GapEstimate] | Mapping[Any, Any],
    *,
    n: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Bounds and the gap against the sample size, with bars of two standard errors.

    Both scales are logarithmic, unless some value is not positive. Infinite values are left out.

    Parameters
    ----------
    results
        A result of `gaussian_mean`, `estimate` or `estimate_sampled` for each size. Or a dict from
        labels to your own series, of numbers or `Measured` figures, one for each of `n`.
    """
    if isinstance(results, Mapping) != (n is not None):
        raise TypeError("give n with a dict of series, and only then: results know their own n")
    given, series = (n, results) if isinstance(results, Mapping) else _series_of(results)
    sizes = as_floats("n", () if given is None else given)
    require("n", sizes, (sizes > 0) & (sizes < np.inf), "positive and finite")
    curves = {name: _curve(name, figures, len(sizes)) for name, figures in series.items()}
    if not (curves and len(sizes)):
        raise ValueError("results is empty; give at least one size and one series")
    ax, order = canvas(ax), np.argsort(sizes)
    entries: list[tuple[Artist, object]] = []
    for place, (name, curve) in enumerate(curves.items()):
        values, errors = curve[:, order]
        style: dict[str, Any] = {"marker": "osv^D"[place % 5], "markersize": 4}
        # The gap is what the others bound, and the best of them can lie on top of it.
        style |= (
            {"color": "black", "linestyle": ":", "zorder": 3} if name in ("gap", "true gap") else {}
        )
        bars = ax.errorbar(sizes[order], values, 2 * errors if errors.any() else None, **style)
        entries.append((bars.lines[0], name))
    everything = np.concatenate([curve[0] for curve in curves.values()])
    is_positive = (everything > 0).any() and not (everything <= 0).any()
    ax.set(xscale="log", yscale="log" if is_positive else "linear")
    ax.set(xlabel="training samples, n", ylabel="generalization gap")
    if len(sizes) <= 8:
        ax.set_xticks(sizes, [f"{size:,.10g}" for size in sizes])
        ax.set_xticks([], minor=True)
    legend(ax, entries)
    return ax


def _series_of(results: Any) -> tuple[Any, Mapping[Any, Any]]:
    listed = list(results) if isinstance(results, Iterable) else [results]
    if all(isinstance(result, GaussianMean) for result in listed):
        series = {
            name: [getattr(one, field) for one in listed] for name, field in _GAUSSIAN.items()
        }
    elif all(isinstance(result, GapEstimate) for result in listed):
        series = {"gap": [result.gap for result in listed]}
        series |= {name: [result.bounds[name] for result in listed] for name in listed[0].bounds}
    else:
        raise TypeError(
            f"results is {results!r:.60}; give a list of results of gaussian_mean or of estimate, "
            "or a dict of series"
        )
    return [result.n for result in listed], series


def _curve(name: object, figures: Any, length: int) -> Floats:
    """The values and their standard errors."""
    listed = list(figures) if np.iterable(figures) else [figures]
    if len(listed) != length:
        raise ValueError(f"results[{name!r}] has {len(listed)} values for {length} sizes")
    pairs = [(one.value, one.stderr) if isinstance(one, Measured) else (one, 0.0) for one in listed]
    curve = np.array(
        [as_floats(f"results[{name!r}]", [pair[part] for pair in pairs]) for part in (0, 1)]
    )
    return np.where(np.isfinite(curve), curve, [[np.nan], [0.0]])

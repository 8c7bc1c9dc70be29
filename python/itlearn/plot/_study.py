"""A study's stopping times."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from itlearn.bandits import Study
from itlearn.plot._canvas import PLAIN, canvas, expect, label, legend

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes


def stopping_times(study: Study, *, ax: Axes | None = None) -> Axes:
    """Draw each method's histogram of total pulls, with its mean and the lower bound on that mean.

    Parameters
    ----------
    study : Study
        From ``bandits.simulate``.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from itlearn import bandits, plot
    >>> methods = {"ladder": bandits.Ladder(), "top two": bandits.TopTwo()}
    >>> study = bandits.simulate(bandits.Gaussian([1, 0, 0]), methods, epsilon=0, runs=50, rng=0)
    >>> plot.stopping_times(study).get_xlabel()
    'total pulls'
    """
    study = expect("study", study, Study, "the result of bandits.simulate")
    ax = canvas(ax)
    # A run of no pulls has no place on a logarithmic axis.
    pulls = np.maximum(study.total_pulls.astype(float), 1.0)
    bins = int(np.clip(3 * np.sqrt(study.runs), 20, 80))
    edges = np.geomspace(pulls.min() / 1.05, pulls.max() * 1.05, bins + 1)
    rows = -np.arange(len(pulls))
    for row, own in zip(rows, pulls, strict=True):
        counts = np.histogram(own, edges)[0]
        heights = row + 0.8 * counts / counts.max()
        ax.stairs(heights, edges, baseline=row, fill=True, color=f"C{-row}", alpha=0.75, lw=0)
    (means,) = ax.plot(pulls.mean(axis=1), rows, "^", color="black", clip_on=False)
    entries: list[tuple[Artist, object]] = [(means, f"mean of {study.runs:,} runs")]
    if study.lower_bound is not None and 0 < study.lower_bound < np.inf:
        line = ax.axvline(study.lower_bound, color="black", linestyle="--", linewidth=1)
        entries.append((line, "lower bound on the mean"))
    names = [
        label(name) + (f"\n({cut:,} cut short)" if cut else "")
        for name, cut in zip(study.labels, study.cut_short.sum(axis=1).tolist(), strict=True)
    ]
    ax.set_yticks(rows + 0.3, names, **PLAIN)
    ax.tick_params(axis="y", length=0)
    ax.set(xscale="log", xlabel="total pulls", ylim=(rows[-1] - 0.15, 1))
    legend(ax, entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax

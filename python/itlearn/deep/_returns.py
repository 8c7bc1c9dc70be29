"""From a batch and a critic's values to returns and advantages."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy.signal import lfilter

if TYPE_CHECKING:
    from itlearn._inputs import Floats
    from itlearn.deep._rollouts import Batch, Totals

#: The lambda of generalised advantage estimation.
TRACE_DECAY = 0.95


def sums_to_go(batch: Batch, values: Floats, decay: float) -> Floats:
    """At each transition, the decayed sum of `values` from there to the end of its stretch."""
    through = lfilter([1.0], [1.0, -decay], values[::-1], axis=0)[::-1]
    # One filter ran through every stretch; take back what leaked in from the next.
    stops = np.repeat(batch.stops, np.diff(batch.stops, prepend=0))
    leaked = np.concatenate([through, np.zeros_like(through[:1])])[stops]
    sums: Floats = through - (decay ** (stops - np.arange(len(stops))) * leaked.T).T
    return sums


def _surprises(batch: Batch, values: Floats, final_values: Floats, discount: float) -> Floats:
    """Termination is worth nothing; truncation is worth the value of where it happened."""
    following = np.roll(values, -1, axis=0)
    following[batch.stops - 1] = np.where(batch.terminal[:, None], 0.0, final_values)
    return batch.rewards + discount * following - values


def advantages(batch: Batch, values: Floats, final_values: Floats, discount: float) -> Floats:
    surprises = _surprises(batch, values, final_values, discount)
    return sums_to_go(batch, surprises, discount * TRACE_DECAY)


def stretch_totals(
    batch: Batch,
    values: Floats,
    final_values: Floats,
    totals: Totals,
    discount: float,
) -> tuple[Floats, Floats]:
    """Samples of the return, shape (stretches, objectives), and of the same total of ones."""
    lengths = np.diff(batch.stops, prepend=0)
    starts = batch.stops - lengths
    if totals != "discounted":
        return np.add.reduceat(batch.rewards, starts), lengths.astype(float)
    weights = discount ** (np.arange(len(batch.actions)) - np.repeat(starts, lengths))
    # A critic learns its overall level last, so take the level at which surprises average zero.
    carried = discount * (1 - batch.terminal.sum() / len(values))
    level = _surprises(batch, values, final_values, discount).mean(axis=0) / (1 - carried)
    final_values = final_values + level
    rest = np.where(batch.terminal, 0.0, discount**lengths)
    sums = np.add.reduceat(weights[:, None] * batch.rewards, starts) + rest[:, None] * final_values
    # The horizon cuts late starts short, so stop where the critic would supply 2% for that reason.
    # Choosing by the start, unlike by whether an episode ended, hardly favours short ones.
    cut_short = np.roll(batch.delays, -1) == 0
    leaning = np.bincount(batch.delays, cut_short * rest - 0.02).cumsum()
    timely = batch.delays <= np.flatnonzero(leaning <= 0).max(initial=0)
    return sums[timely], np.add.reduceat(weights, starts)[timely]


def mean_and_error(samples: Floats) -> tuple[Floats, Floats]:
    if len(samples) == 1:
        return samples[0], np.full(samples.shape[1], np.inf)
    return samples.mean(axis=0), samples.std(axis=0, ddof=1) / math.sqrt(len(samples))


def guess_ranges(batch: Batch, samples: Floats, lengths: Floats) -> Floats:
    """Roughly how far each return varies between policies.

    The largest total seen is too small for a reward that the first policy seldom earns, and the
    largest reward at every step is too large for one that comes once; this is their geometric mean.
    """
    possible = np.abs(batch.rewards).max(axis=0) * lengths.mean()
    guess = np.sqrt(possible * np.abs(samples).max(axis=0))
    return np.where(guess > 1e-30, guess, math.sqrt(lengths.mean()))

"""The dual ascent in vectorised NumPy."""

import itertools

import numpy as np


def dual_ascent(variances, m, *, delta, tol):
    """Builds the tables of neighbours, and returns the call to time, which gives (low, high)."""
    n = len(variances)
    c = np.log1p(-delta) - np.log(delta) * (1 - 2 * delta) / (1 - delta)
    bits = 1 << np.arange(n)
    smaller, larger = (
        np.array(sorted(map(sum, itertools.combinations(bits.tolist(), size))))
        for size in (m - 1, m)
    )
    inside = np.nonzero(larger[:, None] & bits)[1].reshape(-1, m).T
    outside = np.nonzero(~smaller[:, None] & bits)[1].reshape(-1, n - m + 1).T
    down = np.ascontiguousarray(np.searchsorted(smaller, larger - bits[inside]))
    up = np.ascontiguousarray(np.searchsorted(larger, smaller + bits[outside]))
    down_weight, up_weight = (np.ascontiguousarray(variances[arms]) for arms in (inside, outside))
    rest = up_weight.sum(0)
    base = (up_weight * (c - np.log(up_weight))).sum(0)

    def solve():
        log = landing = np.zeros(len(smaller))
        low, high, price, last, streak = 0.0, np.inf, None, 0.0, 0
        while True:
            weight = np.exp(log)
            log_sums = np.log(np.einsum("ij,ij->j", weight.take(down), down_weight))
            gradient = base + np.einsum("ij,ij->j", log_sums.take(up), up_weight) - rest * log
            value = weight @ gradient / weight.sum()
            low, high = max(low, value), min(high, gradient.max())
            if high - low <= tol * low:
                return low, high
            price, excess = price or value, 1.0
            while abs(excess) > 1e-3:
                after = np.exp(log + (gradient - price) / rest)
                excess = np.log(after.sum() / weight.sum())
                price += excess * after.sum() / (after / rest).sum()
            streak, last = (streak + 1 if value >= last else 0), value
            moved = log + (gradient - price) / rest
            log, landing = moved + streak / (streak + 3) * (moved - landing), moved

    return solve

"""The identification methods in vectorised NumPy, drawing each arm's sample mean once a round.

Each returns the chosen arms and the total pulls.
"""

import numpy as np
from scipy.special import betaincinv


def largest(values, count):
    return np.argpartition(values, len(values) - count)[-count:]


def normal(mean, variance, pulls, rng):
    return rng.standard_normal(len(mean)) * np.sqrt(variance / pulls) + mean


def binomial(mean, _, pulls, rng):
    return rng.binomial(pulls.astype(np.int64), mean) / pulls


def weighted_naive(mean, variance, m, epsilon, delta, rng, sampler=normal):
    pulls = np.ceil(np.log(variance.sum() / delta / variance) * variance * (8 / epsilon**2))
    return largest(sampler(mean, variance, pulls, rng), m), int(pulls.sum())


def variance_grouped(mean, variance, m, epsilon, delta, rng, sampler=normal):
    _, exponent = np.frexp(variance / variance.min())
    finalists, spent = [], 0
    for group in np.bincount(exponent).nonzero()[0]:
        (members,) = (exponent == group).nonzero()
        mu, v, accuracy, risk = mean[members], variance[members], epsilon / 6, delta / 8
        while len(members) > 2 * m:
            accuracy, risk = 0.75 * accuracy, risk / 2
            pulls = np.ceil(v * (8 * np.log(m / risk) / accuracy**2))
            spent += int(pulls.sum())
            better = largest(sampler(mu, v, pulls, rng), max(len(members) // 2, 2 * m))
            members, mu, v = members[better], mu[better], v[better]
        finalists.append(members)
    pool = np.concatenate(finalists)
    best, last = weighted_naive(mean[pool], variance[pool], m, epsilon / 2, delta / 2, rng, sampler)
    return pool[best], spent + last


def ladder_radius(precision, variance, risk, epsilon):
    def at_scale(scale, share):
        log = np.log(0.5 + np.sqrt(1 + precision / scale) / (2 * share * risk))
        return (precision + scale) * log

    return (
        np.sqrt(2 * np.minimum(at_scale(0.25 / epsilon**2, 0.9), at_scale(1 / variance, 0.1)))
        / precision
    )


def ladder_levels(variance, m, delta):
    """Each level's rank, and the risk of its upper bound for each arm."""
    ranks = sorted({(m * fifths + 9) // 10 for fifths in (2, 5, 8)} - {m})
    risks = [betaincinv(m + 1 - rank, rank, delta / 5 / len(ranks)) for rank in ranks]
    top = np.sort(variance[largest(variance, m)])[::-1]
    floors = (variance.sum() - np.cumsum(top) + top) / np.arange(m, 0, -1)
    weight = np.maximum(variance, floors[np.argmax(top <= floors)]) / variance.sum()
    risks = [np.broadcast_to(risk, len(variance)) for risk in risks]
    return [*ranks, m], [*risks, weight * delta * (0.6 if ranks else 0.8)]


def cheapest_lifts(pulls, mean, lower, m, height, budget):
    ceiling, lifts = np.sort(mean)[-m], np.zeros(len(pulls))
    for _ in range(20):
        trial = (height + ceiling) / 2
        costs = (pulls * (((mean - lower) / (mean - trial).clip(1e-12)) ** 2 - 1)).clip(0)
        costs[costs.argsort()[m:]] = 0
        if costs.sum() > budget:
            ceiling = trial
        else:
            height, lifts = trial, np.floor(costs)
    return lifts


def ladder(mean, variance, m, epsilon, delta, rng, sampler=normal):
    """With the first stop only, and every bound recomputed for the arms just pulled."""
    n = len(mean)
    ranks, risks = ladder_levels(variance, m, delta)
    lower_risk = variance * (delta / 5 / variance.sum())
    pulls, totals, lower, promise, *uppers = np.zeros((4 + len(ranks), n))
    wanted, target = np.ones(n), 1 / variance.max()
    while True:
        (batch,) = wanted.nonzero()
        v, extra = variance[batch], wanted[batch]
        totals[batch] = total = totals[batch] + extra * sampler(mean[batch], v, extra, rng)
        pulls[batch] = count = pulls[batch] + extra
        estimate, precision = total / count, count / v
        promise[batch] = estimate - 1 / np.sqrt(precision)
        lower[batch] = estimate - ladder_radius(precision, v, lower_risk[batch], epsilon)
        for upper, risk in zip(uppers, risks, strict=True):
            upper[batch] = estimate + ladder_radius(precision, v, risk[batch], epsilon)

        leaders = largest(lower, m)
        bar = lower[leaders].min()
        over = [upper > bar + epsilon for upper in uppers]
        if any(np.count_nonzero(mask) < rank for mask, rank in zip(over, ranks, strict=True)):
            return leaders, int(pulls.sum())
        for upper, mask, rank in zip(uppers, over, ranks, strict=True):
            (rivals,) = mask.nonzero()
            settled = (lower[rivals] > bar) & (upper[rivals] - lower[rivals] <= epsilon)
            if np.count_nonzero(settled) < rank:
                break
        rivals = rivals[~settled]
        count, v = pulls[rivals], variance[rivals]
        target = 1.25 * max(target, (count / v).min())
        wanted = np.zeros(n)
        wanted[rivals] = extra = (np.ceil(target * v) - count).clip(0, np.ceil(count / 4))

        ranked = largest(promise, min(max(len(rivals) // 8, 4 * m), n))
        ranked = ranked[promise[ranked].argsort()[::-1]]
        running = np.cumsum(variance[ranked] / np.arange(1, len(ranked) + 1).clip(m))
        wanted[ranked] += np.diff(np.floor(running * (extra.sum() / 4 / running[-1])), prepend=0)

        few = np.union1d(leaders, ranked[: 4 * m])
        budget = extra.sum() * min(1, np.cbrt(variance[leaders].sum() / v.sum()))
        wanted[few] += cheapest_lifts(
            pulls[few], totals[few] / pulls[few], lower[few], m, bar, budget
        )

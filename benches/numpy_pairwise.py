"""Pairwise comparison in NumPy: the baseline for its samples and its speed, and the test problems.

It uses a plain mixture of tilts, equal pulls for all running arms and no guard for skewed data.
"""

import numpy as np

# Conversion rates, epsilon and visitors a day. Only the first arm is within epsilon of the best.
SHOPS = {
    5: (np.array([0.05, 0.046, 0.045, 0.044, 0.04]), 0.002, 20_000),
    10: (np.r_[0.05, np.full(9, 0.046)], 0.003, 50_000),
    30: (np.r_[0.05, np.linspace(0.03, 0.046, 29)], 0.003, 50_000),
}
TRENDS = [
    lambda day: 1.0,
    lambda day: 1.5 if day % 7 >= 5 else 1.0,
    lambda day: 1 + np.exp(-day / 4),
    lambda day: 2.0 if 5 <= day <= 8 else 1.0,
]


def mixed(exponents, weights):
    top = exponents.max(axis=1)
    return top + np.log(np.exp(exponents - top[:, None]) @ weights)


def bounded(epsilon):
    """The log evidence that differences in [-1, 1] have a mean above `-margin`."""
    stakes = np.expm1(4 / 2.0 ** np.arange(int(3 - np.log2(epsilon))))
    weights = np.full(len(stakes), 1 / len(stakes))

    def evidence(count, total, squares, margin):
        first, second = (count + total) / (2 * count), (count + 2 * total + squares) / (4 * count)
        point = np.clip(second / np.maximum(first, 1e-300), 1e-300, 1)
        centre = np.broadcast_to(np.clip((1 - margin) / 2, 0, 1), count.shape)
        gain = (first / point)[:, None] * np.log1p(np.outer(point, stakes))
        return mixed(count[:, None] * (gain - np.log1p(np.outer(centre, stakes))), weights)

    return evidence


def symmetric(epsilon):
    """The same for symmetric differences of unknown variance."""
    powers = np.arange(-60, 11)
    bets, weights = 2.0**powers / epsilon, 1 / (25 + (powers + 4.0) ** 2)
    weights /= weights.sum()

    def evidence(count, total, squares, margin):
        excess, spread = total + count * margin, squares + margin * (2 * total + count * margin)
        return mixed(np.outer(excess, bets) - np.outer(spread, bets**2 / 2), weights)

    return evidence


def by_period(rates, epsilon, rng, traffic=None):
    """The best of Bernoulli arms and the pulls spent, with `traffic` a period or growing rounds."""
    arms, evidence = len(rates), bounded(epsilon)
    level, running, leader, depth = np.log((arms - 1) / 0.05), np.arange(arms), 0, 0
    counts, means = np.zeros((2, 0, arms))
    while True:
        each = traffic // len(running) if traffic else max(int(0.12 * depth), 4)
        latest, depth = np.zeros((2, 1, arms)), depth + each
        latest[0, 0, running], latest[1, 0, running] = (
            each,
            rng.binomial(each, rates[running]) / each,
        )
        counts, means = np.concatenate([(counts, means), latest], axis=1)
        shared = np.minimum(counts[:, running], counts[:, [leader]])
        ahead = (shared * (means[:, running] - means[:, [leader]])).sum(0) / shared.sum(0)
        leader = running[ahead.argmax()]
        shared, own = np.minimum(counts, counts[:, [leader]]), means[:, [leader]]
        sums = (shared * (own - means)).sum(0), (shared * (own + means - 2 * own * means)).sum(0)
        is_open = evidence(shared.sum(0), *sums, epsilon) < level
        is_open[leader] = True
        if len(running := np.flatnonzero(is_open)) == 1:
            return leader, int(counts.sum())


def by_item(table, m, epsilon, evidence, is_whole_set):
    """The best m columns of a table whose rows are in random order, and the cells read."""
    rows, arms = table.shape
    level, every, taken = np.log(m * (arms - m) / 0.05), np.arange(arms), np.full(arms, 8)
    sums, left = np.r_[np.zeros((1, arms)), table.cumsum(0)], np.arange(rows, 0, -1)
    if is_whole_set:
        carried = np.r_[np.zeros((1, arms)), (sums[:-1] / left[:, None]).cumsum(0)]
        weights = np.r_[0, (rows / left).cumsum()]
    deepest = 0
    while True:
        deepest = taken.argmax() if taken.max() == rows else deepest
        shared = np.minimum(taken, taken[deepest])
        order = np.argsort((sums[shared, deepest] - sums[shared, every]) / shared, kind="stable")
        leaders, rivals, grows = order[:m], order[m:], np.zeros(arms, bool)
        deepest = leaders[taken[leaders].argmax()]
        for leader in leaders:
            shared, squares = np.minimum(taken[rivals], taken[leader]), np.empty(arms - m)
            for count in np.unique(shared):
                gaps = table[:count, [leader]] - table[:count, rivals[shared == count]]
                squares[shared == count] = np.einsum("ij,ij->j", gaps, gaps)
            margin, is_open = epsilon, True
            if is_whole_set:
                margin = (
                    epsilon * weights[shared] + carried[shared, leader] - carried[shared, rivals]
                ) / shared
                best = sums[taken[rivals], rivals] + rows - taken[rivals]
                is_open = sums[taken[leader], leader] < best - epsilon * rows
            total = sums[shared, leader] - sums[shared, rivals]
            unbeaten = rivals[is_open & (evidence(shared, total, squares, margin) < level)]
            grows[unbeaten[taken[unbeaten] <= taken[leader]]] = True
            grows[leader] |= (1.15 * taken[unbeaten] > taken[leader]).any()
        if not (grows := grows & (taken < rows)).any():
            return leaders, int(taken.sum())
        taken[grows] = np.maximum(np.ceil(1.15 * taken[grows]), taken[grows] + 2).clip(max=rows)


def model_scores(rng, items=2000, models=40):
    """Right or wrong answers of models of similar skill, on items of varied difficulty."""
    difficulty = rng.normal(0, 2.5, (items, 1))
    luck = rng.logistic(0, 1, (items, models))
    return (luck < np.linspace(0, 1.5, models) - difficulty + 0.5).astype(float)


def stock_profits(rng, runs, shares_demand):
    """Minus the daily cost of 900 reorder policies over 30 days, with a row for each run."""
    point = np.tile(np.linspace(0, 60, 30), 30)
    full = point + np.linspace(3, 90, 30).repeat(30)
    stock, cost = np.tile(full, (runs, 1)), np.zeros((runs, 900))
    for _ in range(30):
        reorders = stock < point
        cost += reorders * (32 + 3 * (full - stock))
        stock = np.where(reorders, full, stock) - rng.poisson(
            25, (runs, 1 if shares_demand else 900)
        )
        cost += np.maximum(stock, -5 * stock)
    return -cost / 30

"""Exact answers for tiny models, by trying every deterministic policy in rational arithmetic."""

import itertools
from fractions import Fraction
from math import inf

import numpy as np


def rational(array):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(array, dtype=float))


def solve_linear(matrix, sides):
    """Gauss-Jordan elimination. `sides` has a column for each system."""
    rows = np.hstack([matrix, sides])
    for place in range(len(rows)):
        pivot = next(row for row in range(place, len(rows)) if rows[row, place])
        rows[[place, pivot]] = rows[[pivot, place]]
        rows[place] = rows[place] / Fraction(rows[place, place])
        for row in range(len(rows)):
            if row != place and rows[row, place]:
                rows[row] = rows[row] - rows[row, place] * rows[place]
    return rows[:, len(rows) :]


def identity(size):
    return np.eye(size, dtype=int).astype(object)


def reaches(chain):
    """Whether each state can reach each other one, itself included."""
    steps = (chain != 0) | np.eye(len(chain), dtype=bool)
    for _ in range(len(chain).bit_length()):
        steps = steps @ steps
    return steps


def closed_classes(chain):
    reach = reaches(chain)
    closed = [row for state, row in enumerate(reach) if reach[row, state].all()]
    return [list(members) for members in {tuple(np.flatnonzero(row)) for row in closed}]


def until_closed(chain, classes, rewards, ends):
    """The expected `rewards` until a closed class is entered, plus `ends` there."""
    moving = [state for state in range(len(chain)) if not any(state in c for c in classes)]
    values = ends.copy()
    values[moving] = 0
    inner = np.ix_(moving, moving)
    sides = rewards[moving] + chain[moving] @ values
    values[moving] = solve_linear(identity(len(moving)) - chain[inner], sides)
    return values


def limiting_laws(chain):
    """Row s is the long-run share of time in each state, from s."""
    classes, laws = closed_classes(chain), np.zeros(chain.shape, dtype=object)
    for members in classes:
        balance = (identity(len(members)) - chain[np.ix_(members, members)]).T
        balance[0] = 1
        laws[np.ix_(members, members)] = solve_linear(balance, identity(len(members))[:, :1]).T
    return until_closed(chain, classes, 0 * laws, laws)


class Exact:
    """`moves` is (S, A, S) and `rewards` (m, S, A). The other arguments are those of `MDP`."""

    def __init__(self, moves, rewards, discount=None, *, initial, allowed=None, **horizon):
        self.moves, self.rewards, self.initial = map(rational, (moves, rewards, initial))
        self.moves /= self.moves.sum(axis=2, keepdims=True)
        self.initial /= self.initial.sum()
        self.allowed = np.ones(self.moves.shape[:2], bool) if allowed is None else allowed
        self.discount = Fraction(1 if discount is None else discount)
        self.periods, self.average = horizon.get("horizon"), horizon.get("average", False)
        self.goal, terminal = horizon.get("goal"), horizon.get("terminal")
        self.terminal = 0 * self.rewards[..., 0] if terminal is None else rational(terminal)

    def follow(self, policy):
        """The chain and the rewards (S, m) of a policy's actions, or of its probabilities."""
        if np.asarray(policy).dtype.kind in "iu":
            states = np.arange(len(policy))
            return self.moves[states, policy], self.rewards[:, states, policy].T
        shares = rational(policy)
        shares /= shares.sum(axis=1, keepdims=True)
        return (shares[..., None] * self.moves).sum(axis=1), (shares * self.rewards).sum(axis=2).T

    def values(self, policy):
        """Shape (S, m). A total is None from states where the policy may never come to rest."""
        if self.periods is not None:
            values = self.terminal.T
            for chain, rewards in map(self.follow, policy[::-1]):
                values = rewards + self.discount * (chain @ values)
            return values
        chain, rewards = self.follow(policy)
        if self.average:
            return limiting_laws(chain) @ rewards
        if self.discount < 1:
            return solve_linear(identity(len(chain)) - self.discount * chain, rewards)
        classes, reach = closed_classes(chain), reaches(chain)
        values = until_closed(chain, classes, rewards, 0 * rewards)
        for members in classes:
            at_goal = self.goal is None or set(members) <= set(self.goal)
            if rewards[members].any() or not at_goal:
                values[reach[:, members[0]]] = None
        return values

    def returns(self, policy):
        """None if a run may never come to rest."""
        used = np.flatnonzero(self.initial)
        values = self.values(policy)[used]
        return None if None in values[:, 0] else self.initial[used] @ values

    def policies(self):
        rules = list(itertools.product(*map(np.flatnonzero, self.allowed)))
        return map(np.array, rules if self.periods is None else self._by_period(rules))

    def _by_period(self, rules):
        return itertools.product(rules, repeat=self.periods)

    def columns(self):
        """The distinct returns of the deterministic policies."""
        every = (self.returns(policy) for policy in self.policies())
        return np.array(list({tuple(x) for x in every if x is not None}), dtype=object)

    def optimal_values(self):
        """For one objective. A total may be infinite, and is None where it may oscillate."""
        if self.periods is not None:
            values = self.terminal[0]
            for _ in range(self.periods):
                q = self.rewards[0] + self.discount * (self.moves @ values)
                values = np.where(self.allowed, q, -inf).max(axis=1)
            return values
        if self.average or self.discount < 1:
            return np.max([self.values(policy)[:, 0] for policy in self.policies()], axis=0)
        every = list(map(self._totals, self.policies()))
        return None if any(each is None for each in every) else np.max(every, axis=0)

    def _totals(self, policy):
        chain, rewards = self.follow(policy)
        gains, reach = limiting_laws(chain) @ rewards[:, 0], reaches(chain)
        totals, losing = self.values(policy)[:, 0], np.zeros(len(chain), dtype=bool)
        for members in closed_classes(chain):
            if gains[members[0]] == 0 and rewards[members].any():
                return None
            if gains[members[0]] > 0:
                totals[reach[:, members[0]]] = inf
            elif self.values(policy)[members[0], 0] is None:
                losing |= reach[:, members[0]]
        totals[losing] = -inf
        return totals


def _simplex(gains, matrix, sides):
    """The point x >= 0 with the most gain and ``matrix @ x <= sides``, by Bland's rule."""
    count, width = matrix.shape
    table = np.hstack([matrix, identity(count), np.array(sides, dtype=object)[:, None]])
    costs, basis = np.append(gains, [0] * (count + 1)), list(range(width, width + count))
    while (
        entering := next((j for j, cost in enumerate(costs[:-1]) if cost > 0), None)
    ) is not None:
        rows = [row for row in range(count) if table[row, entering] > 0]
        row = min(rows, key=lambda i: (table[i, -1] / Fraction(table[i, entering]), basis[i]))
        pivot = table[row] / Fraction(table[row, entering])
        table, costs = table - np.outer(table[:, entering], pivot), costs - costs[entering] * pivot
        table[row], basis[row] = pivot, entering
    point = np.zeros(width + count, dtype=object)
    point[basis] = table[:, -1]
    return point[:width]


def max_min(columns):
    """The most that a mixture of the rows can make its least entry."""
    shift = 1 - columns.min()
    matrix = np.zeros((columns.shape[1] + 1, len(columns) + 1), dtype=object)
    matrix[:-1, 0], matrix[:-1, 1:], matrix[-1, 1:] = 1, -(columns + shift).T, 1
    gains = identity(len(columns) + 1)[0]
    return _simplex(gains, matrix, [0] * columns.shape[1] + [1])[0] - shift


def limited(gains, slack):
    """The most gain of a mixture with no negative mean slack, or None if there is none."""
    if max_min(slack) < 0:
        return None
    # Without this bonus, the shares could sum to less than 1.
    matrix = np.vstack([-slack.T, np.ones((1, len(gains)), dtype=object)])
    shares = _simplex(gains + 10**120, matrix, [0] * slack.shape[1] + [1])
    assert shares.sum() == 1
    return shares @ gains

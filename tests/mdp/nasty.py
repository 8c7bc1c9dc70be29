"""Seeded tiny models that are hard to solve, and the check of an answer against the exact one."""

import warnings
from fractions import Fraction

import numpy as np
from itlearn import mdp
from scipy import sparse

from . import exact

CRITERIA = ["max-min", "limited", "fair"]
# The verdicts on an answer that claims nothing false.
HONEST = {"right", "unconverged", "infeasible", "no answer"}


def moves_of(rng, states, actions):
    """Certain, even and very rare transitions, whose probabilities sum to exactly 1."""
    moves = np.zeros((states, actions, states))
    for row in moves.reshape(-1, states):
        chance = rng.choice([0, 0, 0.5, 0.25, 2.0**-10, 2.0**-30])
        row[rng.integers(states)] += 1 - chance
        row[rng.integers(states)] += chance
    return moves


def with_penalty(seed, **horizon):
    """Small whole rewards, but for a huge penalty on some actions or in a state of failure."""
    rng = np.random.default_rng(seed)
    states, actions, objectives = rng.integers(1, 4), rng.integers(2, 4), rng.integers(2, 4)
    if "horizon" in horizon:
        states, actions = min(states, 2), 2
    moves = np.pad(moves_of(rng, states, actions), ((0, 1), (0, 0), (0, 1)))
    moves[-1, :, -1] = 1
    rewards = rng.integers(0, 10, (objectives, states + 1, actions)).astype(float)
    penalty, punished = 10.0 ** rng.choice([6, 9, 12, 15, 18, 30]), rng.random(objectives) < 0.6
    punished[rng.integers(objectives)] = True
    rewards[:, -1] = 0
    for state in rng.permutation(states)[: rng.integers(1, states + 1)]:
        action = rng.integers(actions)
        if rng.random() < 0.5:
            rewards[punished, state, action] = -penalty
        else:
            moves[state, action], rewards[punished, -1] = np.eye(states + 1)[-1], -penalty
    allowed = np.ones((states + 1, actions), dtype=bool)
    allowed[-1, 1:] = False
    horizon = horizon or {"discount": rng.choice([0.5, 0.9, 0.99, 0.999])}
    start = np.eye(states + 1)[0] if rng.random() < 0.6 else np.append(np.ones(states), 0) / states
    if horizon == {"discount": 1}:
        # Each step ends the run with a chance of 1/64, in one more state.
        moves = np.pad(moves * 63 / 64, ((0, 1), (0, 0), (0, 1)))
        moves[..., -1] = 1 - moves.sum(axis=2)
        rewards, start = np.pad(rewards, ((0, 0), (0, 1), (0, 0))), np.append(start, 0)
        allowed = np.vstack([allowed, allowed[-1]])
    return {
        "transitions": moves,
        "rewards": rewards,
        "initial": start,
        "allowed": allowed,
        **horizon,
    }


def tangled(seed, objectives=None, **horizon):
    """Ties, loops that pay nothing, periods, several closed classes and odd scales.

    A total's last state absorbs. With several objectives, its other rewards are costs.
    """
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(1, 6), rng.integers(1, 4)
    count = rng.integers(2, 4) if objectives is None else objectives
    if "horizon" in horizon and count > 1:
        states, actions = min(states, 3), min(actions, 2)
    moves, allowed = moves_of(rng, states, actions), rng.random((states, actions)) < 0.75
    allowed[np.arange(states), rng.integers(actions, size=states)] = True
    rewards = rng.choice([0, 0, 0, -1, -1, -2, -3, 1, 2], (count, states, actions)).astype(float)
    rewards *= 2.0 ** rng.choice([0, 0, -30, 30], (count, 1, 1))
    if rng.random() < 0.3:
        rewards *= 2.0 ** rng.integers(-10, 10, rewards.shape)
    if horizon.get("discount") == 1 and "horizon" not in horizon:
        moves[-1], rewards[:, -1] = np.eye(states)[-1], 0
        rewards = -np.abs(rewards) if count > 1 or rng.random() < 0.4 else rewards
        horizon = horizon | {"goal": [states - 1]} if rng.random() < 0.5 else horizon
    if "horizon" in horizon:
        horizon = horizon | {"terminal": rng.integers(-2, 3, (count, states)).astype(float)}
    horizon = horizon or {"discount": rng.choice([0, 0.5, 0.99, 0.999999])}
    start = np.eye(states)[0] if rng.random() < 0.6 else np.full(states, 1 / states)
    return {
        "transitions": moves,
        "rewards": rewards,
        "initial": start,
        "allowed": allowed,
    } | horizon


def control_verdict(arguments, tol=1e-6, *, as_sparse=False):
    """As `verdict`, for one objective. The values are checked in every state."""
    truth, moves = exact_model(**arguments), arguments["transitions"]
    if as_sparse:
        moves = sparse.csr_array(moves.reshape(-1, len(moves)))
    model = mdp.MDP(**arguments | {"transitions": moves})
    optimal, starts = truth.optimal_values(), np.flatnonzero(arguments["initial"])
    refusable = optimal is None or not all(abs(x) < np.inf for x in optimal[starts])
    try:
        with warnings.catch_warnings(action="ignore", category=mdp.ConvergenceWarning):
            solution = mdp.solve(model, tol=tol)
    except ValueError as error:
        unbounded = refusable or np.inf in optimal
        return "no answer" if unbounded and "state" in str(error) else f"refused: {error}"
    if optimal is None:
        return "no answer"
    finite, values = np.isfinite(optimal.astype(float)), solution.values[0]
    if (values[~finite] != optimal[~finite]).any() or not np.isfinite(values[finite]).all():
        return "wrong infinite values"
    own = truth.values(solution.actions)[finite, 0]
    if None in own:
        return "a policy that never rests"
    if not refusable:
        optimum, returns = (
            truth.initial[starts] @ optimal[starts],
            truth.returns(solution.actions)[0],
        )
        slip = 1e-15 * abs(optimum)
        if optimum - returns > solution.gap + slip or optimum > solution.bound + slip:
            return "a false gap"
        if abs(returns - Fraction(solution.returns[0])) > solution.error_bound[0] + slip:
            return "a false error bound"
    errors = (
        abs(truly - Fraction(value)) for truly, value in zip(own, values[finite], strict=True)
    )
    if max(errors, default=0) > solution.error_bound[0]:
        return "a false error bound on a value"
    scale = 2 * tol * np.abs(optimal[finite]).max(initial=np.abs(arguments["rewards"]).max())
    if max(*(optimal[finite] - own), *abs(optimal[finite] - values[finite]), 0) > scale:
        return "poor values" if solution.converged else "unconverged"
    return "right" if solution.converged else "unconverged"


def exact_model(transitions, rewards, **settings):
    return exact.Exact(transitions, rewards, **settings)


def true_returns(truth, solution):
    try:
        return truth.returns(solution.policy)
    except ValueError:
        weights = exact.rational(solution.mixture.weights)
        return weights @ np.array(list(map(truth.returns, solution.mixture.actions))) / sum(weights)


def verdict(arguments, name, seed, tol=1e-6):
    """One of `HONEST`, or else what is wrong."""
    truth = exact_model(**arguments)
    columns, rng = truth.columns(), np.random.default_rng([seed, 1])
    if not len(columns):
        return "no answer"
    levels = np.zeros(0)
    if name == "max-min":
        criterion, optimum = mdp.MaxMin(), exact.max_min(columns)
    elif name == "limited":
        # Around the returns of two policies, the better ones by preference.
        ranked = sorted(columns.astype(float).tolist(), key=min, reverse=True)
        pair = np.array(ranked)[rng.geometric(0.3, 2).clip(max=len(ranked)) - 1]
        levels = pair.mean(axis=0)[1:] * rng.choice([0.5, 0.9, 0.99, 1.1], pair.shape[1] - 1)
        criterion = mdp.Constrained(maximize=0, at_least=dict(enumerate(levels, 1)))
        optimum = exact.limited(columns[:, 0], columns[:, 1:] - exact.rational(levels))
    elif exact.max_min(columns) > -Fraction(1, 2):
        criterion, optimum = mdp.ProportionalFair(offset=1), None
    else:
        return "no answer"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", mdp.ConvergenceWarning)
            solution = mdp.solve(mdp.MDP(**arguments), criterion, tol=tol)
    except mdp.InfeasibleError:
        return "infeasible" if optimum is None else "a false proof of infeasibility"
    returns = true_returns(truth, solution)
    if returns is None:
        return "a policy that never rests"
    magnitudes = arguments | {"rewards": np.abs(arguments["rewards"])}
    if "terminal" in arguments:
        magnitudes["terminal"] = np.abs(arguments["terminal"])
    collected = true_returns(exact_model(**magnitudes), solution).astype(float)
    if name == "fair":
        if min(returns) <= -1:
            return "a policy outside the domain" if solution.converged else "unconverged"
        # By concavity the tangent bounds the optimum, though only to the root of the gap.
        slope = 1 / (1 + returns)
        mixes = [returns + Fraction(1, 4**k) * (x - returns) for x in columns for k in range(8)]
        heights = [np.log(1 + x.astype(float)).sum() for x in [returns, *mixes] if min(x) > -1]
        optimum, value, size = max(heights) - 1e-13, heights[0], slope.astype(float) @ collected
    else:
        value = min(returns) if name == "max-min" else returns[0]
        weights = solution.multipliers if name == "max-min" else np.eye(len(returns))[0]
        size = weights @ collected
    if optimum is not None and optimum - value > solution.gap * (1 + 1e-9) + 1e-15 * size:
        return "a false gap"
    if not solution.converged:
        return "unconverged"
    if optimum is not None and optimum - value > 1.001 * tol * size + 1e-10:
        return "a poor policy"
    sizes = np.maximum(collected[1 : len(levels) + 1], np.abs(levels))
    if (levels - returns[1 : len(levels) + 1] > 1.001 * tol * sizes + 1e-10).any():
        return "an infeasible policy"
    return "right"

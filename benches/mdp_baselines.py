"""Models to time, and the quickest routes to their answers with SciPy, QuantEcon and Storm."""

from dataclasses import dataclass, replace
from importlib import import_module

import numpy as np
from rows import Unavailable
from scipy import optimize, sparse
from scipy.sparse import linalg


def peer(name):
    try:
        return import_module(name)
    except ImportError:
        raise Unavailable(f"{name} is not installed") from None


@dataclass(frozen=True)
class Problem:
    """`moves` has a row for each state and action, dense or sparse."""

    moves: object
    rewards: np.ndarray
    discount: float
    slow: bool = False


def dense(states, actions=10, seed=0):
    rng = np.random.default_rng(seed)
    moves = rng.random((states * actions, states))
    moves /= moves.sum(axis=1)[:, None]
    return Problem(moves, rng.random((states, actions)), 0.95)


def garnet(states, actions=10, branching=10, seed=0):
    """Each action leads to `branching` distinct states, drawn at random."""
    rng, rows = np.random.default_rng(seed), states * actions
    columns = rng.integers(states - branching + 1, size=(rows, branching))
    columns.sort(axis=1)
    columns += np.arange(branching)
    chances = rng.dirichlet(np.ones(branching), size=rows).ravel()
    starts = np.arange(0, chances.size + 1, branching)
    moves = sparse.csr_matrix((chances, columns.ravel(), starts), shape=(rows, states))
    return Problem(moves, rng.random((states, actions)), 0.99)


def grid(side, shuffled=False):
    """Each step costs 1 until the far corner, and slips to either side with probability 0.1."""
    cells = np.arange(side * side).reshape(side, side)
    walled = np.pad(cells, 1, mode="edge")
    sides = walled[:-2, 1:-1], walled[1:-1, 2:], walled[2:, 1:-1], walled[1:-1, :-2]
    targets = np.stack(sides, axis=-1).reshape(-1, 4)
    targets[-1] = cells.size - 1
    rewards = np.where(cells.reshape(-1, 1) == cells.size - 1, 0.0, -np.ones(4))
    if shuffled:
        order = np.random.default_rng(0).permutation(cells.size)
        targets, rewards = np.argsort(order)[targets[order]], rewards[order]
    ends = targets[:, (np.arange(4)[:, None] + [0, 1, -1]) % 4].ravel()
    entries = np.resize([0.8, 0.1, 0.1], ends.size), (np.arange(ends.size) // 3, ends)
    return Problem(sparse.csr_matrix(entries), rewards, 0.999, slow=True)


def policy_matrix(problem, policy, in_place=True):
    """The identity less the discounted chain of an (S, A) policy.

    Unless `in_place`, a dense one is formed as the formula reads, with an identity matrix.
    """
    states, actions = policy.shape
    used = np.flatnonzero(policy)
    starts = np.searchsorted(used, np.arange(states + 1) * actions)
    in_place |= sparse.issparse(problem.moves)
    weights = policy.ravel()[used] * (-problem.discount if in_place else 1)
    matrix = sparse.csr_matrix((weights, used, starts), (states, policy.size)) @ problem.moves
    if not in_place:
        return np.eye(states) - problem.discount * matrix
    if sparse.issparse(matrix):
        return matrix + sparse.identity(states, format="csr")
    matrix.flat[:: states + 1] += 1
    return matrix


def scipy_evaluate(problem, policy, error=1e-8, in_place=True):
    """SuperLU without pivoting on slow chains, and iteration with a span stop on the others."""
    matrix, reward = (
        policy_matrix(problem, policy, in_place),
        np.einsum("sa,sa->s", policy, problem.rewards),
    )
    if problem.slow:
        settings = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
        return linalg.splu(matrix.tocsc(), diag_pivot_thresh=0, **settings).solve(reward)
    values, step, tail = reward.copy(), reward, problem.discount / (1 - problem.discount)
    while tail * (step.max() - step.min()) >= 2 * error:
        step = reward - matrix @ values
        values += step
    return values + tail * (step.min() + step.max()) / 2


def quantecon_control(problem, error=1e-6):
    """Returns the call to time: modified policy iteration, its best method on fast chains."""
    program, (states, actions) = peer("quantecon.markov").DiscreteDP, problem.rewards.shape
    if sparse.issparse(problem.moves):
        pairs = np.arange(states).repeat(actions), np.tile(np.arange(actions), states)
        built = program(problem.rewards.ravel(), problem.moves, problem.discount, *pairs)
    else:
        built = program(
            problem.rewards, problem.moves.reshape(states, actions, -1), problem.discount
        )
    return lambda start=None: built.solve("mpi", start, error, 10**6)


def storm_control(problem, error=1e-6):
    """Returns the call to time, which gives each state's least cost. No reward may be positive."""
    storm, (states, actions) = peer("stormpy"), problem.rewards.shape
    builder = storm.datastructures.SparseMatrixBuilder[float](
        force_dimensions=False, has_custom_row_grouping=True
    )
    entries = problem.moves.tocoo()
    lists = (part.tolist() for part in (entries.row, entries.col, entries.data))
    builder.add_next_values(*lists, (np.arange(states) * actions).tolist())
    labels = storm.models.StateLabeling(states)
    labels.add_label("init")
    labels.add_label_to_state("init", 0)
    costs = storm.models.SparseRewardModel[float](None, np.abs(problem.rewards).ravel().tolist())
    parts = storm.models.SparseModelComponents[float](builder.build(), labels, {"cost": costs})
    model, settings = storm.models.SparseMdp[float](parts), storm.Environment()
    settings.solver().min_max().precision = storm.Rational(error * (1 - problem.discount))
    (query,) = storm.parse_properties(f"Rmin=? [Cdiscount={problem.discount}]")
    return lambda: storm.model_checking(model, query, environment=settings)


def binding_costs(problem, count, returns_of_best):
    """Random costs, and budgets between what the best and the most frugal policies spend.

    ``returns_of_best(costs, weights)`` gives the returns of the policy that is best for `weights`.
    """
    costs = np.random.default_rng(2).random((count, *problem.rewards.shape))
    if problem.slow:
        costs[:, -1] = 0
    best, frugal = (returns_of_best(costs, w)[1:] for w in ([1] + [0] * count, [0] + [-1] * count))
    return costs, best + (0.95 if problem.slow else 0.5) * (frugal - best)


def quantecon_constrained(problem, costs, budgets, error=1e-6):
    """The constrained optimum from a uniform start, by column generation around QuantEcon."""
    states, actions = problem.rewards.shape
    signals, start = np.vstack([[problem.rewards], costs]), np.full(states, 1 / states)

    def best_for(weights, values=None):
        weighted = replace(problem, rewards=np.tensordot(weights, signals, axes=1))
        return quantecon_control(weighted, error / 10)(values)

    def returns_of(found):
        flows = policy_matrix(problem, np.eye(actions)[found.sigma]).T
        if problem.slow:
            visits = linalg.spsolve(flows, start)
        else:
            visits, _ = linalg.gmres(flows, start, rtol=1e-11, restart=50)
        return signals[:, np.arange(states), found.sigma] @ visits

    alone = np.eye(len(signals))[0]
    table, values = np.array([returns_of(best_for(w)) for w in (alone, alone - 1)]), None
    options = dict.fromkeys(["primal_feasibility_tolerance", "dual_feasibility_tolerance"], 1e-9)
    while True:
        shares = np.ones((1, len(table)))
        mix = optimize.linprog(-table[:, 0], table[:, 1:].T, budgets, shares, [1], options=options)
        found = best_for(np.append(1, mix.ineqlin.marginals), values)
        values = found.v
        if values.mean() - mix.ineqlin.marginals @ budgets < error - mix.fun:
            return -mix.fun
        table = np.vstack([table, returns_of(found)])


def numpy_epd(moves, rewards, discount, limit, steps):
    """The returns after ARNPG-EPD with both step sizes 1, for (S, A, S) moves and two rewards."""
    states, actions, _ = moves.shape
    logits, identity, dual = np.zeros((states, actions)), np.eye(states), None
    rows, both = moves.reshape(-1, states), rewards.reshape(2, -1)
    for _ in range(steps + 1):
        policy = np.exp(logits - logits.max(axis=1, keepdims=True))
        policy /= policy.sum(axis=1, keepdims=True)
        matrix = identity - discount * np.matmul(policy[:, None], moves)[:, 0]
        values = np.linalg.solve(matrix, np.einsum("isa,sa->si", rewards, policy))
        returns = values.sum(axis=0) / states
        slack = returns[1] - limit
        dual = max(slack, 0 if dual is None else dual - slack)
        weights = np.array([1, dual - slack]) / (1 - discount)
        logits += (weights @ both + rows @ (discount * (values @ weights))).reshape(states, actions)
    return returns

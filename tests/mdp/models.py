"""Small models, and plain solvers to check against."""

import numpy as np
from itlearn import mdp
from scipy import optimize, sparse


def reference():
    """The instance of the thesis's section 4.4."""
    rng = np.random.default_rng(0)
    moves = rng.random((20, 10, 20))
    moves /= moves.sum(axis=2, keepdims=True)
    return mdp.MDP(moves, rng.random((2, 20, 10)), 0.8)


def leading_to(targets, chances):
    """Sparse transitions, from next states of shape (S, A, branches)."""
    states, actions, branches = targets.shape
    entries = np.broadcast_to(chances, targets.shape).ravel()
    places = np.arange(targets.size) // branches, targets.ravel()
    return sparse.csr_array((entries, places), shape=(states * actions, states))


def dense(rng, states, actions=3):
    return rng.dirichlet(np.ones(states), (states, actions))


def garnet(rng, states, actions=3, branches=4):
    targets = rng.integers(states, size=(states, actions, branches))
    return leading_to(targets, rng.dirichlet(np.ones(branches), (states, actions)))


def deterministic(rng, states):
    return garnet(rng, states, branches=1)


def grid(rng, states):
    """With slips to either side, and a last cell that absorbs."""
    side = int(states**0.5)
    walled = np.pad(np.arange(side * side).reshape(side, side), 1, mode="edge")
    sides = walled[:-2, 1:-1], walled[1:-1, 2:], walled[2:, 1:-1], walled[1:-1, :-2]
    targets = np.stack(sides, axis=-1).reshape(-1, 4)
    targets[-1] = len(targets) - 1
    return leading_to(targets[:, (np.arange(4)[:, None] + [0, 1, -1]) % 4], [0.8, 0.1, 0.1])


def cycle(rng, states):
    return leading_to((np.arange(states)[:, None, None] + np.array([[1], [2]])) % states, 1.0)


def river(rng, states):
    """Drift back, or swim on against the current."""
    steps = np.array([[-1, -1, -1], [-1, 0, 1]])
    return leading_to(
        (np.arange(states)[:, None, None] + steps).clip(0, states - 1), [0.1, 0.6, 0.3]
    )


def machine(rng, states):
    """Wear on, or start again: every state leads to the first."""
    targets = np.zeros((states, 2, 2), dtype=int)
    targets[:, 0] = (np.arange(states)[:, None] + [0, 1]).clip(max=states - 1)
    return leading_to(targets, 0.5)


def clusters(rng, states):
    """Ten well-mixed groups, seldom left: slow, and too wide to factorise."""
    size = states // 10
    targets = (
        rng.integers(size, size=(10 * size, 2, 5))
        + (np.arange(10 * size) // size * size)[:, None, None]
    )
    targets[..., 0] = rng.integers(10 * size, size=(10 * size, 2))
    return leading_to(targets, [0.002, *[0.2495] * 4])


def dense_grid(rng, states):
    """Slow, with no zero to exploit."""
    moves = grid(rng, states).toarray()
    return ((1 - 1e-6) * moves + 1e-6 / moves.shape[1]).reshape(-1, 4, moves.shape[1])


FAMILIES = [dense, garnet, deterministic, grid, cycle, river, machine, clusters, dense_grid]


def random_model(family, states, discount, objectives=None, seed=0, **settings):
    rng = np.random.default_rng(seed)
    moves = family(rng, states)
    shape = moves.shape[-1], int(np.prod(moves.shape[:-1])) // moves.shape[-1]
    rewards = rng.random(shape if objectives is None else (objectives, *shape))
    return mdp.MDP(moves, rewards, discount, **settings)


def rebuilt(model, rewards=None, discount=None, **changes):
    settings = {"initial": model.initial, "allowed": model.allowed} | changes
    rewards = model.rewards if rewards is None else rewards
    return mdp.MDP(model.transitions, rewards, discount or model.discount, **settings)


def cube(model):
    moves = model.transitions
    moves = moves.toarray() if sparse.issparse(moves) else moves
    return moves.reshape(model.num_states, model.num_actions, -1)


def true_values(model, policy):
    """By a dense solve, refined in extended precision where the platform has it."""
    chain = np.einsum("sa,sat->st", policy.astype(np.longdouble), cube(model))
    chain /= chain.sum(axis=1, keepdims=True)
    reward = (model.rewards * policy.astype(np.longdouble)).sum(axis=-1).T
    inverse = np.linalg.inv(np.eye(len(chain)) - model.discount * chain.astype(float))
    values = np.zeros_like(reward)
    for _ in range(4):
        centre = values.mean(axis=0)
        spread = values - centre
        residual = (
            reward
            - (1 - np.longdouble(model.discount)) * centre
            + model.discount * (chain @ spread)
            - spread
        )
        values += inverse @ residual.astype(float)
    return values.T.astype(float)


def optimal_values(model):
    """By plain policy iteration."""
    moves, states = cube(model), np.arange(model.num_states)
    actions = model.allowed.argmax(axis=1)
    while True:
        matrix = np.eye(len(states)) - model.discount * moves[states, actions]
        values = np.linalg.solve(matrix, model.rewards[states, actions])
        q = np.where(model.allowed, model.rewards + model.discount * moves @ values, -np.inf)
        better = q.max(axis=1) > q[states, actions] + 1e-14 * np.abs(values).max()
        if not better.any():
            return true_values(model, np.eye(model.num_actions)[actions])
        actions = np.where(better, q.argmax(axis=1), actions)


def flows(model):
    """`matrix @ x == model.initial` for occupancies x of the available pairs; and their rewards."""
    leaving = np.eye(model.num_states).repeat(model.num_actions, axis=0)
    matrix = (leaving - model.discount * cube(model).reshape(leaving.shape)).T
    used = model.allowed.ravel()
    return matrix[:, used], model.rewards.reshape(model.num_objectives, -1)[:, used]


def linear_program(model, weights, rows=None, levels=None):
    """The occupancy LP: the most ``weights @ returns`` with ``rows @ returns >= levels``."""
    matrix, rewards = flows(model)
    limits = (None, None) if rows is None else (-np.asarray(rows) @ rewards, -np.asarray(levels))
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    return optimize.linprog(
        -np.asarray(weights) @ rewards, *limits, matrix, model.initial, options=tight
    )

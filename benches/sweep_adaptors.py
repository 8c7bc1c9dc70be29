"""The sweep of MDP adaptors."""

import numpy as np
from itlearn import mdp
from sweep_mdp import arrays
from sweeps import STATES, call, uniform


def table(states):
    matrix = arrays(states, 2)[0].tocoo()
    names = np.array([f"state {state}" for state in range(states)])
    return {
        "state": names[matrix.row // 2],
        "action": matrix.row % 2,
        "next_state": names[matrix.col],
        "probability": matrix.data,
        "reward": uniform(matrix.nnz),
    }


def split_table(states):
    matrix = arrays(states, 2)[0].tocoo()
    parts = *np.divmod(matrix.row // 2, 100), *np.divmod(matrix.col, 100)
    columns = dict(zip(["row", "column", "next_row", "next_column"], parts, strict=True))
    return columns | {"action": matrix.row % 2, "probability": matrix.data, "reward": matrix.data}


def by_action(states):
    transitions, rewards, discount = arrays(states, 2)
    return [transitions[::2], transitions[1::2]], rewards[0], discount


def lake(side):
    import gymnasium

    return gymnasium.make(
        "FrozenLake-v1", desc=["S" + "F" * (side - 1)] * (side - 1) + ["G" * side]
    )


def adaptors():
    yield "MDP.from_table, text labels", STATES, lambda n: call(mdp.MDP.from_table, table(n), 0.9)
    yield (
        "MDP.from_table, states of two columns",
        STATES,
        lambda n: call(mdp.MDP.from_table, split_table(n), 0.9, state=["row", "column"]),
    )
    yield "MDP.from_toolbox, sparse", STATES, lambda n: call(mdp.MDP.from_toolbox, *by_action(n))
    yield (
        "MDP.from_gymnasium, by side",
        (2, 20, 200),
        lambda n: call(mdp.MDP.from_gymnasium, lake(n), 0.9),
    )


TOPICS = [adaptors]

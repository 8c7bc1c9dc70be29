"""The Acrobot experiment: its time over Gymnasium's own for the same steps, and its result."""

import os
import runpy
from functools import cache, partial
from pathlib import Path

import numpy as np
from rows import Gauge, Unavailable, best_times


def acrobot(method, updates):
    try:
        experiment = runpy.run_path(str(Path(__file__).parents[1] / "examples/papers/acrobot.py"))
    except ImportError as error:
        raise Unavailable(error) from None
    return partial(experiment["run"], experiment["methods"](updates)[method], 0)


@cache
def last_returns():
    """ARNPG's mean reward and costs over the last 20 updates of a whole run."""
    if not os.environ.get("ITLEARN_LONG_ROWS"):
        raise Unavailable("it takes minutes; set ITLEARN_LONG_ROWS=1")
    return acrobot("ARNPG", 400)().history.returns[-20:].mean(axis=0)


def over_gymnasium(method, updates=8):
    """Every update of the Acrobot experiment does the same work, so a few stand for its 400."""
    train = acrobot(method, updates)
    import gymnasium as gym

    env = gym.make("Acrobot-v1", disable_env_checker=True)
    actions = np.random.default_rng(0).integers(3, size=5000 * (updates + 1)).tolist()

    def alone():
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    (ours, _), (theirs, _) = best_times(train, alone)
    return ours / theirs


ROWS = [
    Gauge(
        f"deep.train, Acrobot, {method}: time over Gymnasium's",
        2.5,
        partial(over_gymnasium, method),
    )
    for method in ("ARNPG", "CRPO")
] + [
    Gauge(
        "deep.train, Acrobot, last 20 updates: the larger cost",
        55,
        lambda: last_returns()[1:].max(),
    ),
    Gauge(
        "deep.train, Acrobot, last 20 updates: 100 over the reward",
        1,
        lambda: 100 / last_returns()[0],
    ),
]

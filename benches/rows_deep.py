"""What training a neural policy costs beyond Gymnasium's own time for the same steps."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
from rows import Gauge, Unavailable, best_times


def over_gymnasium(method, updates=8):
    """Every update of the Acrobot experiment does the same work, so a few stand for its 400."""
    try:
        import gymnasium as gym

        experiment = runpy.run_path(str(Path(__file__).parents[1] / "examples/papers/acrobot.py"))
    except ImportError as error:
        raise Unavailable(error) from None
    env = gym.make("Acrobot-v1", disable_env_checker=True)
    actions = np.random.default_rng(0).integers(3, size=5000 * (updates + 1)).tolist()

    def alone():
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    train = partial(experiment["run"], experiment["methods"](updates)[method], 0)
    (ours, _), (theirs, _) = best_times(train, alone)
    return ours / theirs


ROWS = [
    Gauge(
        f"deep.train, Acrobot, {method}: time over Gymnasium's",
        2.5,
        partial(over_gymnasium, method),
    )
    for method in ("ARNPG", "CRPO")
]

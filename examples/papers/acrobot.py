"""Acrobot under two cost limits (Zhou 2023, section 4.4.3), by three methods and three seeds.

Each run takes 2 million steps. Arguments choose methods and seeds: ``acrobot.py ARNPG 0``.
"""

import sys
import time

from itlearn import deep, mdp

# With the authors' 0.0005, the prices are still rising when the run ends.
DUAL_STEP = 0.002
LIMITS = mdp.Constrained(maximize="reward", at_most={"cost 1": 50, "cost 2": 50})


def rewards(step):
    """Reward for a raised tip, and a cost for each joint that turns backward unaided."""
    cos1, sin1, cos2, sin2, speed1, speed2 = step.observation.tolist()
    height = -cos1 - (cos1 * cos2 - sin1 * sin2)
    # Action 0 is the backward torque.
    unaided = step.action != 0
    return {
        "reward": height > -0.5,
        "cost 1": unaided and speed1 < 0,
        "cost 2": unaided and speed2 < 0,
    }


def methods(updates=400):
    return {
        "ARNPG": mdp.ARNPG(updates // 2, inner_steps=2, alpha=1.0, dual_step_size=DUAL_STEP),
        "NPG-PD": mdp.NPGPD(updates, dual_step_size=DUAL_STEP),
        "CRPO": mdp.CRPO(updates, tolerance=0.5),
    }


def run(method, seed):
    return deep.train(
        "Acrobot-v1",
        LIMITS,
        method=method,
        rewards=rewards,
        discount=0.98,
        totals="rollout",
        max_divergence=0.003,
        anneal=False,
        rng=seed,
    )


if __name__ == "__main__":
    seeds = [int(word) for word in sys.argv[1:] if word.isdigit()] or range(3)
    print("method  seed  reward  cost 1  cost 2  seconds   (means over the last 20 updates)")
    for name in [word for word in sys.argv[1:] if not word.isdigit()] or methods():
        for seed in seeds:
            started = time.perf_counter()
            means = run(methods()[name], seed).history.returns[-20:].mean(axis=0)
            figures = "".join(f"{mean:8.1f}" for mean in means)
            print(f"{name:<8}{seed:4}{figures}{time.perf_counter() - started:9.0f}", flush=True)

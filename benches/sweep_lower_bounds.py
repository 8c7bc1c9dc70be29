"""The sweep of lower bounds on pulls."""

import numpy as np
from itlearn import bandits
from sweep_bandits import SHAPES
from sweeps import ARMS, GOAL, call, wide


def lower_bounds():
    for shape in ("sorted means", "12 orders of variance", "Poisson", "all ties"):
        yield (
            f"optimal_allocation, {shape}",
            ARMS,
            lambda n, shape=shape: call(
                bandits.optimal_allocation, SHAPES[shape](n)[0], epsilon=0.1
            ),
        )
    for function in (bandits.instance_lower_bound, bandits.arm_by_arm_lower_bound):
        yield (
            f"{function.__name__}, m = n/2",
            ARMS,
            lambda n, function=function: call(function, *SHAPES["m = n/2"](n), delta=0.05),
        )
    for function in (bandits.worst_case_complexity, bandits.worst_case_lower_bound):
        yield (
            f"{function.__name__}, 12 orders, m = n/3",
            ARMS,
            lambda n, function=function: call(function, wide(n), n // 3, **GOAL),
        )
    yield (
        "dual_value, m = 2",
        (5, 100, 2000),
        lambda n: call(
            bandits.dual_value, np.ones(n), 2, bandits.product_assignment(np.ones(n), 2), delta=0.05
        ),
    )
    yield (
        "dual_optimum, 12 orders, m = n/3",
        ARMS,
        lambda n: call(bandits.dual_optimum, wide(n), n // 3, delta=0.05),
    )
    yield (
        "uniform_assignment, m = 4",
        ARMS,
        lambda n: call(bandits.uniform_assignment, np.ones(n), 4),
    )
    yield (
        "SequentialTest.simulate",
        ARMS,
        lambda n: call(bandits.SequentialTest(0.1).simulate, 0.15, runs=n, rng=0),
    )


TOPICS = [lower_bounds]

"""Extreme and malformed arguments get a clear error or an answer without NaN."""

import numpy as np
import pytest
from itlearn import bandits
from wild import sweep

WORST = {"variances": [1, 1.5, 1.7, 1.2, 1.1, 0, 9], "m": 2}
GOAL = {"epsilon": 0.1, "delta": 0.05}
FAMILIES = [bandits.Bernoulli, bandits.Poisson, bandits.Exponential, bandits.Gaussian]


def sequential_test(threshold, delta, rewards, mean, runs, max_pulls):
    test = bandits.SequentialTest(threshold, delta=delta)
    test.tell(rewards)
    return test.evidence, test.simulate(mean, runs=runs, max_pulls=max_pulls or 50, rng=0)


CALLS = {
    bandits.worst_case_complexity: WORST | GOAL,
    bandits.worst_case_lower_bound: WORST | GOAL,
    bandits.dual_optimum: WORST | {"delta": 0.05},
    bandits.dual_value: WORST | {"assignment": {0: 0.5, 6: 0.5}, "delta": 0.05},
    bandits.product_assignment: WORST,
    bandits.uniform_assignment: WORST,
    sequential_test: {
        "threshold": 0.4,
        "delta": 0.1,
        "rewards": [0, 1],
        "mean": 0.9,
        "runs": 3,
        "max_pulls": 99,
    },
}


@pytest.mark.parametrize("function", CALLS)
def test_variances(function):
    sweep(function, CALLS[function], trials=400)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize(
    "function",
    [bandits.optimal_allocation, bandits.instance_lower_bound, bandits.arm_by_arm_lower_bound],
)
def test_means(function, family, minimize):
    def call(means, variances, m, epsilon, delta):
        arms = family(means, **({"variances": variances} if family is bandits.Gaussian else {}))
        if function is not bandits.optimal_allocation:
            found = function(arms, m, epsilon=epsilon, delta=delta, minimize=minimize)
            assert found >= 0
            return found
        found = function(arms, m, epsilon=epsilon, minimize=minimize)
        assert np.all(found.weights >= 0)
        assert found.weights.sum() == pytest.approx(1)
        return found

    for m in (1, 2) if family is bandits.Gaussian else (1,):
        valid = {"means": [0.9, 0.5, 0.3, 0.1], "variances": [2, 1, 3, 1], "m": m, "delta": 0.1}
        sweep(call, valid | {"epsilon": 0.1 if m == 1 else 0}, trials=400)

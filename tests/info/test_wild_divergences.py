"""Extreme and malformed arguments get a clear error or an answer without NaN."""

import pytest
from itlearn import info
from wild import sweep

PAIR = {"p": [0.2, 1], "q": [0.3, 0]}
ANY_FAMILY = {
    info.kl_lower_bound: {"mean": [0.3, 0], "level": [0.1, 5]},
    info.kl_upper_bound: {"mean": [0.3, 0], "level": [0.1, 5]},
    info.kl_interval: {"mean": [0.3, 1], "n": [5, 1]},
    info.chernoff_bound: {"mean": [0.3, 0], "x": [0.5, 0], "n": 9},
}
CALLS = [
    (info.kl_bernoulli, PAIR),
    (info.kl_poisson, PAIR),
    (info.kl_exponential, PAIR),
    (info.kl_gaussian, PAIR),
    (info.entropy, {"weights": [1, 2, 0]}),
    (info.deviation_lower_bound, {"mean": [0.3, 0], "x": [0.5, 0], "n": 9}),
    (info.change_of_measure_bound, {"divergence": [1, 2], "delta": 0.1}),
    *(
        (function, valid | {"family": family})
        for function, valid in ANY_FAMILY.items()
        for family in ("bernoulli", "gaussian", "poisson", "exponential")
    ),
]


@pytest.mark.parametrize(("function", "valid"), CALLS)
def test_extreme_and_malformed_arguments(function, valid):
    sweep(function, valid, trials=400)

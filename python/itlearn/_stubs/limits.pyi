from typing import TypeAlias

import numpy as np
from itlearn._stubs.bandits import Arms, _Floats, _Goal, _Integers, _Reporter
from numpy.typing import NDArray

_Pair: TypeAlias = tuple[float, float]
# Where a group starts and ends among the sorted arms, and then its part of G^r.
_Span: TypeAlias = tuple[int, int, int, int]

def elementwise(what: str, family: str, inputs: list[_Floats], out: _Floats) -> bool: ...
def optimal_allocation(arms: Arms, goal: _Goal, weights: _Floats) -> float: ...
def instance_time(arms: Arms, goal: _Goal, arm_by_arm: bool) -> float: ...
def worst_case(
    variances: _Floats, goal: _Goal, tolerance: float, reporter: _Reporter
) -> tuple[float, float, str, float]: ...
def dual_optimum(
    variances: _Floats, goal: _Goal, tolerance: float, reporter: _Reporter
) -> tuple[float, float, str]: ...
def dual_value(variances: _Floats, goal: _Goal, sets: _Integers, weights: _Floats) -> float: ...
def variance_groups(
    variances: _Floats, goal: _Goal
) -> tuple[_Integers, list[_Span], float, list[tuple[str, tuple[int, int]]]]: ...
def read_threshold_test(
    test: _Pair, counts: _Pair, rewards: _Floats
) -> tuple[float, float, float]: ...
def simulate_threshold_test(
    test: _Pair,
    mean: float,
    max_pulls: float,
    key: int,
    pulls: _Integers,
    answers: NDArray[np.int8],
    reporter: _Reporter,
) -> None: ...

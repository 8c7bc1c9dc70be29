from typing import TypeAlias

import numpy as np
from itlearn._stubs.bandits import Arms, _Goal
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]

def elementwise(what: str, family: str, inputs: list[_Floats], out: _Floats) -> bool: ...
def optimal_allocation(arms: Arms, goal: _Goal, weights: _Floats) -> float: ...
def instance_time(arms: Arms, goal: _Goal, arm_by_arm: bool) -> float: ...

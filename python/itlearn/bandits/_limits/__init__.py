"""How many samples any method must spend, and where."""

from itlearn.bandits._limits._assignments import dual_value, product_assignment, uniform_assignment
from itlearn.bandits._limits._complexity import Complexity, worst_case_complexity
from itlearn.bandits._limits._instance import (
    Allocation,
    arm_by_arm_lower_bound,
    instance_lower_bound,
    optimal_allocation,
)
from itlearn.bandits._limits._threshold_test import SequentialTest, SequentialTestRuns
from itlearn.bandits._limits._worst_case import (
    DualOptimum,
    WorstCaseBound,
    dual_optimum,
    worst_case_lower_bound,
)

__all__ = [
    "Allocation",
    "Complexity",
    "DualOptimum",
    "SequentialTest",
    "SequentialTestRuns",
    "WorstCaseBound",
    "arm_by_arm_lower_bound",
    "dual_optimum",
    "dual_value",
    "instance_lower_bound",
    "optimal_allocation",
    "product_assignment",
    "uniform_assignment",
    "worst_case_complexity",
    "worst_case_lower_bound",
]

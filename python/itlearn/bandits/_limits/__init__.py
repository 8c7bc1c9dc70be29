"""How many samples any method must spend, and where."""

from itlearn.bandits._limits._instance import (
    Allocation,
    arm_by_arm_lower_bound,
    instance_lower_bound,
    optimal_allocation,
)

__all__ = ["Allocation", "arm_by_arm_lower_bound", "instance_lower_bound", "optimal_allocation"]

"""The answer to an identification problem."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from itlearn._inputs import Floats, Integers
    from itlearn.bandits._methods import Method


@dataclass(frozen=True, eq=False, repr=False)
class Identification:
    selected: Integers
    means: Floats
    pulls: Integers
    total_pulls: int
    rounds: int
    method: Method

    def __repr__(self) -> str:
        return f"Identification(selected={np.array2string(self.selected, threshold=12)})"

from collections.abc import Callable, Sequence
from typing import Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Reals: TypeAlias = NDArray[np.float64]
_Numbers: TypeAlias = Sequence[float] | _Reals
_Term: TypeAlias = tuple[int, float, float]

@final
class Goal:
    @staticmethod
    def linear(weights: _Numbers, limits: Sequence[_Term]) -> Goal: ...
    @staticmethod
    def max_min(parts: Sequence[_Term]) -> Goal: ...
    @staticmethod
    def fair(weights: _Numbers, offset: float) -> Goal: ...
    @staticmethod
    def custom(
        value: Callable[[_Reals], float],
        gradient: Callable[[_Reals, _Reals], tuple[_Numbers, _Numbers]],
        saddle: bool,
    ) -> Goal: ...
    def values(self, returns: _Reals) -> _Reals: ...
    def gradient(
        self, returns: _Numbers, opponent: _Numbers
    ) -> tuple[list[float], list[float]]: ...

@final
class Rule:
    def __new__(
        cls, goal: Goal, method: str, tolerances: _Numbers, objectives: int, ranges: _Numbers | None
    ) -> Self: ...
    def name(self) -> str: ...
    def step(self, returns: _Numbers, dual_step: float) -> list[float]: ...
    def multipliers(self, dual_step: float) -> list[float]: ...

"""What a learner may assume about the rewards. Every guarantee rests on this being true."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._inputs import as_floats, as_number

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from itlearn._inputs import Floats


class Noise:
    """The base of all assumptions about noise."""

    def _to_core(self) -> _core.Noise:
        raise TypeError("Noise is only a base class; use SubGaussian, Bounded or another kind")


class SubGaussian(Noise):
    """Each reward X of arm i has ``E exp(s (X - mean)) <= exp(s**2 variances[i] / 2)`` for all s.

    For Gaussian rewards `variances` are the variances. For others they are usually larger, and
    sample variances are not a substitute. Give one number, or one for each arm.
    """

    __slots__ = ("_handle", "_variances")

    def __init__(self, variances: ArrayLike) -> None:
        given = as_floats("variances", variances, ndim=(0, 1))
        self._variances: float | Floats
        if given.ndim == 0:
            self._handle = _core.Noise.common_variance(float(given))
            self._variances = float(given)
        else:
            self._handle = _core.Noise.per_arm_variances(given)
            self._variances = self._handle.variances()

    @property
    def variances(self) -> float | Floats:
        return self._variances

    def _to_core(self) -> _core.Noise:
        return self._handle

    def __reduce__(self) -> tuple[Any, ...]:
        return SubGaussian, (self._variances,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SubGaussian) and np.array_equal(self.variances, other.variances)

    def __hash__(self) -> int:
        return hash(float(np.max(self._variances)))

    def __repr__(self) -> str:
        shown = np.array2string(np.asarray(self._variances), threshold=6, separator=", ")
        return f"SubGaussian({shown})"


@dataclass(frozen=True)
class Bounded(Noise):
    """Every reward lies from `low` to `high`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", as_number("low", self.low))
        object.__setattr__(self, "high", as_number("high", self.high))
        self._to_core()

    def _to_core(self) -> _core.Noise:
        return _core.Noise.bounded(self.low, self.high)


@dataclass(frozen=True)
class BernoulliNoise(Noise):
    """Every reward is 0 or 1."""

    def _to_core(self) -> _core.Noise:
        return _core.Noise.bernoulli()


@dataclass(frozen=True)
class PoissonNoise(Noise):
    """Rewards are Poisson counts."""

    def _to_core(self) -> _core.Noise:
        return _core.Noise.poisson()


@dataclass(frozen=True)
class ExponentialNoise(Noise):
    """Rewards are exponentially distributed."""

    def _to_core(self) -> _core.Noise:
        return _core.Noise.exponential()


def core_noise(noise: object) -> _core.Noise:
    if not isinstance(noise, Noise):
        raise TypeError(
            f"noise is {noise!r:.60}; give SubGaussian(variances), Bounded(low, high), "
            "BernoulliNoise(), PoissonNoise() or ExponentialNoise()"
        )
    return noise._to_core()


def noise_from_core(handle: _core.Noise) -> Noise:
    name, numbers = handle.describe()
    if name == "SubGaussian":
        return SubGaussian(numbers[0] if numbers else handle.variances())
    kinds = (Bounded, BernoulliNoise, PoissonNoise, ExponentialNoise)
    return next(kind for kind in kinds if kind.__name__ == name)(*numbers)

"""The identification methods. Each is a frozen record of settings; the core holds a run's state."""

from __future__ import annotations

from dataclasses import dataclass

from itlearn._inputs import as_flag


@dataclass(frozen=True)
class Method:
    """The base of all methods."""

    @property
    def _core_name(self) -> str:
        return type(self).__name__


@dataclass(frozen=True)
class Ladder(Method):
    """Ladder elimination, the default: it adapts to the data and needs the fewest pulls.

    It serves every kind of noise and any epsilon, zero included.

    Parameters
    ----------
    independent
        Whether the rewards of different arms are independent, which saves pulls when m > 1. They
        are not if, say, the same raters or test items score every arm. None means true for
        simulated arms and false for real data.
    """

    independent: bool | None = None

    def __post_init__(self) -> None:
        if self.independent is not None:
            object.__setattr__(self, "independent", as_flag("independent", self.independent))

    @property
    def _core_name(self) -> str:
        return "Ladder, independent" if self.independent else "Ladder"


@dataclass(frozen=True)
class WNElim(Method):
    """Weighted naive elimination (Zhou 2023, Lemma 7).

    One round, in which an arm of variance v gets ``8 v ln(V / (delta v)) / epsilon**2`` pulls,
    where V is the total variance.
    """


@dataclass(frozen=True)
class MedElim(Method):
    """Median elimination (Zhou 2023, Algorithm 1) down to 2m arms, then `WNElim`.

    Each of the two gets half of epsilon and half of delta.
    """


@dataclass(frozen=True)
class VMedElim(Method):
    """Variance-grouped median elimination (Zhou 2023, Algorithm 2).

    Its worst-case sample complexity has the best possible order, with a large constant.
    """


@dataclass(frozen=True)
class AdaptedMedElim(Method):
    """Median elimination that halves the total variance in each round (Zhou 2023, Algorithm 7)."""


_SCHEDULES = (WNElim(), MedElim(), VMedElim(), AdaptedMedElim())


def chosen_method(method: object, *, simulated: bool) -> Method:
    """The method that a run uses and records, with nothing left to choose."""
    if method is None or (isinstance(method, Ladder) and method.independent is None):
        return Ladder(independent=simulated)
    if not isinstance(method, Method) or type(method) is Method:
        raise TypeError(f"method is {method!r}; give None or an instance, such as Ladder()")
    return method


def method_from_core(name: str) -> Method:
    for method in (Ladder(independent=False), Ladder(independent=True), *_SCHEDULES):
        if method._core_name == name:
            return method
    raise ValueError(f"names the method {name!r}, which experiments do not run")

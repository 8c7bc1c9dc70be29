"""The identification methods. Each is a frozen record of settings; the core holds a run's state."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Method:
    """The base of all methods."""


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


def chosen_method(method: object) -> Method:
    """The method that a run uses and records."""
    if method is None:
        return WNElim()
    if not isinstance(method, Method) or type(method) is Method:
        raise TypeError(f"method is {method!r}; give None or an instance, such as VMedElim()")
    return method

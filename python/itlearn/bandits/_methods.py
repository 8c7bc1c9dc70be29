"""The identification methods. Each is a frozen record of settings; the core holds a run's state."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from itlearn._inputs import as_flag

# As the core takes it: a name, or sampling, stopping, threshold, bounds and growth.
CoreMethod: TypeAlias = str | tuple[str, str, str, str, float]


@dataclass(frozen=True)
class Method:
    """The base of all methods."""

    def _to_core(self) -> CoreMethod:
        raise NotImplementedError


class _Schedule(Method):
    def _to_core(self) -> CoreMethod:
        return type(self).__name__


@dataclass(frozen=True)
class Ladder(Method):
    """Ladder elimination, the default: it adapts to the data, in few rounds, at any size.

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

    def _to_core(self) -> CoreMethod:
        return "Ladder, independent" if self.independent else "Ladder"


@dataclass(frozen=True)
class WNElim(_Schedule):
    """Weighted naive elimination (Zhou 2023, Lemma 7).

    One round, in which an arm of variance v gets ``8 v ln(V / (delta v)) / epsilon**2`` pulls,
    where V is the total variance.
    """


@dataclass(frozen=True)
class MedElim(_Schedule):
    """Median elimination (Zhou 2023, Algorithm 1) down to 2m arms, then `WNElim`.

    Each of the two gets half of epsilon and half of delta.
    """


@dataclass(frozen=True)
class VMedElim(_Schedule):
    """Variance-grouped median elimination (Zhou 2023, Algorithm 2).

    Its worst-case sample complexity has the best possible order, with a large constant.
    """


@dataclass(frozen=True)
class AdaptedMedElim(_Schedule):
    """Median elimination that halves the total variance in each round (Zhou 2023, Algorithm 7)."""

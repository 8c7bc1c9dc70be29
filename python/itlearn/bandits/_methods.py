"""The identification methods. Each is a frozen record of settings; the core holds a run's state."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, ClassVar, TypeAlias

from itlearn._inputs import as_flag

# As the core takes it: the name under which its registry knows the class, and the settings.
CoreMethod: TypeAlias = tuple[str, dict[str, Any]]

_CLASSES: dict[str, type[Method]] = {}


@dataclass(frozen=True)
class Method:
    """The base of all methods."""

    _name: ClassVar[str | None] = None
    # Whether it compares arms within periods or on shared items, so that drift does no harm.
    _compares_like_for_like: ClassVar[bool] = False

    def __init_subclass__(cls, *, registered: bool = False) -> None:
        if registered:
            cls._name = cls.__name__
            _CLASSES[cls.__name__] = cls

    def _to_core(self) -> CoreMethod:
        return str(self._name), vars(self)

    def _needs_independent_arms(self) -> bool:
        return False


def method_from_core(described: CoreMethod) -> Method:
    name, settings = described
    known = {field.name for field in fields(_CLASSES[name])}
    return _CLASSES[name](**{key: value for key, value in settings.items() if key in known})


@dataclass(frozen=True)
class Ladder(Method, registered=True):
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

    def _needs_independent_arms(self) -> bool:
        return bool(self.independent)


@dataclass(frozen=True)
class Pairwise(Method, registered=True):
    """Compare arms like for like, and stop when each of m leaders has beaten every other arm.

    It is the default for real data. Two arms are compared only within periods in which both ran, or
    on items that both took, so trends and shared noise cancel out. An arm that is beaten is paused,
    and runs again if a new leader has not beaten it. It serves every noise but the exponential.

    With hundreds of arms or more whose rewards do not drift, `Ladder` takes fewer pulls.

    Examples
    --------
    >>> from itlearn import bandits
    >>> arms = bandits.Bernoulli([0.05, 0.04, 0.07])
    >>> bandits.identify(arms, epsilon=0.005, method=bandits.Pairwise(), rng=0).selected
    array([2])
    """

    _compares_like_for_like = True


@dataclass(frozen=True)
class WNElim(Method, registered=True):
    """Weighted naive elimination (Zhou 2023, Lemma 7).

    One round, in which an arm of variance v gets ``8 v ln(V / (delta v)) / epsilon**2`` pulls,
    where V is the total variance.
    """


@dataclass(frozen=True)
class MedElim(Method, registered=True):
    """Median elimination (Zhou 2023, Algorithm 1) down to 2m arms, then `WNElim`.

    Each of the two gets half of epsilon and half of delta.
    """


@dataclass(frozen=True)
class VMedElim(Method, registered=True):
    """Variance-grouped median elimination (Zhou 2023, Algorithm 2).

    Its worst-case sample complexity has the best possible order, with a large constant.
    """


@dataclass(frozen=True)
class AdaptedMedElim(Method, registered=True):
    """Median elimination that halves the total variance in each round (Zhou 2023, Algorithm 7)."""


@dataclass(frozen=True)
class Shortlist(Method, registered=True):
    """What `shortlist` runs: median elimination down to 2m arms (Zhou 2023, Algorithm 1)."""

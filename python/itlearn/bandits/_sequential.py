"""Methods that choose again after every pull or two: a sampling rule, a stop and a threshold."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import ClassVar, Literal

from itlearn._inputs import as_number
from itlearn.bandits._methods import Method

_CHOICES = {
    "threshold": ("proved", "heuristic"),
    "stopping": ("intervals", "likelihood-ratio"),
    "bounds": ("kl", "variance"),
    "tracking": ("C", "D"),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class SequentialMethod(Method):
    """The base of `Racing`, `LUCB`, `UGapE`, `TrackAndStop` and `TopTwo`, with their settings.

    They serve every kind of noise and any epsilon, zero included.

    Parameters
    ----------
    threshold
        ``"heuristic"`` stops at ``ln((ln t + 1) / delta)`` after t pulls, as many papers'
        experiments do. It has no proof, so its results are never `certified`.
    bounds
        ``"kl"`` measures evidence by the noise's own divergence, and ``"variance"`` by its
        sub-Gaussian proxy. For `SubGaussian` noise they are the same, with each arm's variance.
    growth
        A chosen arm gets this fraction of the pulls that it has had, and at least one. By default
        that is one at a time up to 20,000, and a run of 1e15 pulls still takes seconds. Zero is
        always one at a time. The guarantee holds at any value.
    """

    threshold: Literal["proved", "heuristic"] = "proved"
    bounds: Literal["kl", "variance"] = "kl"
    growth: float = 1e-4
    _stops_by: ClassVar[str] = "intervals"

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name, choices[0])
            if not (isinstance(value, str) and value in choices):
                error = ValueError if isinstance(value, str) else TypeError
                raise error(f"{name} is {value!r:.60}; give {choices[0]!r} or {choices[1]!r}")
        object.__setattr__(self, "growth", as_number("growth", self.growth))
        if not 0 <= self.growth <= 1:
            raise ValueError(f"growth is {self.growth}; it must be from 0 to 1")

    def _needs_independent_arms(self) -> bool:
        return getattr(self, "stopping", self._stops_by) == "likelihood-ratio"

    def __repr__(self) -> str:
        settings = [(field, getattr(self, field.name)) for field in fields(self)]
        shown = [f"{field.name}={value!r}" for field, value in settings if value != field.default]
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, kw_only=True, repr=False)
class Racing(SequentialMethod, registered=True):
    """Pull every undecided arm in each round, and accept or reject all that the intervals allow.

    It serves any m. Noisier arms get more of a round, in proportion to their variances. The other
    settings are those of `SequentialMethod`.

    Parameters
    ----------
    stopping
        With ``"likelihood-ratio"``, for m = 1, a round pulls the best-looking arm and each arm that
        it does not beat at present.
    """

    stopping: Literal["intervals", "likelihood-ratio"] = "intervals"


@dataclass(frozen=True, kw_only=True, repr=False)
class LUCB(SequentialMethod, registered=True):
    """Pull the two arms whose intervals overlap most across the cut; KL-LUCB by default.

    It serves any m. Its settings are those of `SequentialMethod`.
    """


@dataclass(frozen=True, kw_only=True, repr=False)
class UGapE(SequentialMethod, registered=True):
    """Answer with the m arms of least possible shortfall, and pull the vaguer arm at that cut.

    It serves any m. Its settings are those of `SequentialMethod`.
    """


@dataclass(frozen=True, kw_only=True, repr=False)
class TrackAndStop(SequentialMethod, registered=True):
    """Follow the optimal allocation at the sample means, and stop on the likelihood ratio.

    It serves m = 1, and solves for the allocation afresh in every round. A round is `growth` times
    all the pulls so far, and at least one; beyond 100 arms that share rises with their number, up
    to 1%. With ``growth=0`` every pull has fresh weights. The other settings are those of
    `SequentialMethod`.

    Parameters
    ----------
    tracking
        ``"D"`` follows the current allocation, and ``"C"`` the sum of all so far.
    """

    tracking: Literal["C", "D"] = "D"
    _stops_by = "likelihood-ratio"


@dataclass(frozen=True, kw_only=True, repr=False)
class TopTwo(SequentialMethod, registered=True):
    """Pull the best-looking arm or its closest challenger, and stop on the likelihood ratio.

    It serves m = 1. It aims at the same allocation as `TrackAndStop` without solving for it, and
    uses no randomness. Beyond 100 arms the best-looking one's `growth` rises as in `TrackAndStop`.
    Its settings are those of `SequentialMethod`.
    """

    _stops_by = "likelihood-ratio"

"""The answer to an identification problem."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from itlearn import _core
from itlearn._frozen import frozen

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from itlearn._inputs import Floats, Integers
    from itlearn.bandits._goal import Goal
    from itlearn.bandits._methods import Method
    from itlearn.bandits._noise import Noise

Status = Literal["proved", "heuristic", "max_pulls", "cap", "running", "no data"]


class UncertifiedWarning(RuntimeWarning):
    """A run ended without its guarantee, at a cap that the caller did not set."""


class _Evidence:
    """Each arm's pulls, mean and centred squares, pooled on first use."""

    def __init__(self, source: _core.Rounds | tuple[Integers, Floats, Floats]) -> None:
        self._source = source

    def columns(self) -> tuple[Integers, Floats, Floats]:
        source = self._source
        if isinstance(source, _core.Rounds):
            source = self._source = source.pool()
        return frozen(source[0]), frozen(source[1]), source[2]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Evidence, (self.columns(),)


@dataclass(frozen=True, eq=False, repr=False)
class Identification:
    """The chosen arms, the data behind them and what those data prove.

    Attributes
    ----------
    selected
        The chosen arms, as names if the arms have them. Their order is by estimate, best first,
        and is not certified.
    certified
        Whether the requested guarantee holds.
    epsilon
        What is proved: except with probability `delta`, every selected arm is within this of the
        m-th best. In a certified result it is at most the epsilon requested.
    status
        ``"proved"``; ``"heuristic"`` for a stop on a threshold without proof; ``"max_pulls"`` or
        ``"cap"`` for a run cut short; ``"running"`` for an experiment in progress; ``"no data"``
        for a table that leaves some mean unbounded.
    total_pulls, rounds
        How many rewards were used, and in how many batches.
    names
        The arms' names, in the order of `means`, `pulls`, `lower` and `upper`; or None.
    """

    selected: NDArray[Any]
    epsilon: float
    status: Status
    total_pulls: int
    rounds: int
    method: Method
    noise: Noise
    names: NDArray[Any] | None
    _goal: Goal = field(kw_only=True)
    _evidence: _Evidence = field(kw_only=True)

    @property
    def certified(self) -> bool:
        return self.status == "proved"

    @property
    def delta(self) -> float:
        return self._goal.delta

    @property
    def pulls(self) -> Integers:
        """Of each arm."""
        return self._evidence.columns()[0]

    @cached_property
    def means(self) -> Floats:
        """Each arm's mean reward. If some arms have no data, a masked array."""
        pulls, means, _ = self._evidence.columns()
        return means if pulls.all() else np.ma.masked_array(means, pulls == 0)

    @cached_property
    def lower(self) -> Floats:
        """With `upper`, intervals that all hold at once, except with probability `delta`."""
        return self._interval_ends(upper=False)

    @cached_property
    def upper(self) -> Floats:
        """See `lower`. An arm with no data has the widest interval that the noise allows."""
        return self._interval_ends(upper=True)

    def _interval_ends(self, *, upper: bool) -> Floats:
        columns = self._evidence.columns()
        return _core.interval_ends(self.noise._to_core(), self._goal, *columns, upper)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, selected=frozen(state["selected"]))

    def __repr__(self) -> str:
        shown = [f"{arm!r:.40}" for arm in self.selected[:10].tolist()]
        more = [f"... {len(self.selected):,} in all"] if len(self.selected) > 10 else []
        status = "" if self.certified else f", status={self.status!r}"
        return (
            f"Identification(selected=[{', '.join(shown + more)}], certified={self.certified}"
            f"{status}, epsilon={self.epsilon:.3g}, total_pulls={self.total_pulls:_})"
        )


def identification(
    outcome: _core._Outcome,
    goal: Goal,
    method: Method,
    noise: Noise,
    *,
    unfinished: Status,
    names: NDArray[Any] | None = None,
    stacklevel: int = 3,
) -> Identification:
    """Wraps the core's outcome. `stacklevel` points the warning at the user's call."""
    selected, epsilon, ending, total_pulls, rounds, evidence = outcome
    if ending == "cap":
        warnings.warn(
            f"stopped uncertified after {total_pulls:.3g} pulls, at the cap on the rounds or on an "
            f"undecided arm's pulls (2**{62 if goal.epsilon else 53}). The m-th best arm is tied "
            "with the next, or nearly, and no number of pulls settles a tie at "
            f"epsilon={goal.epsilon}. The answer is proved to within {epsilon:.3g}; ask for a "
            "larger epsilon.",
            UncertifiedWarning,
            stacklevel=stacklevel,
        )
    return Identification(
        selected if names is None else frozen(names[selected]),
        epsilon,
        unfinished if ending == "unfinished" else ending,
        total_pulls,
        rounds,
        method,
        noise,
        names,
        _goal=goal,
        _evidence=_Evidence(evidence),
    )

"""Which method a run uses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from itlearn.bandits._methods import AdaptedMedElim, Ladder, MedElim, Method, VMedElim, WNElim
from itlearn.bandits._sequential import LUCB, Racing, TopTwo, TrackAndStop, UGapE

if TYPE_CHECKING:
    from itlearn import _core


def chosen_method(method: object, *, simulated: bool, name: str = "method") -> Method:
    """The method that a run uses and records, with nothing left to choose."""
    if method is None or (isinstance(method, Ladder) and method.independent is None):
        return Ladder(independent=simulated)
    if not isinstance(method, Method) or type(method)._to_core is Method._to_core:
        raise TypeError(f"{name} is {method!r:.60}; give None or an instance, such as Ladder()")
    return method


def method_from_core(described: _core._Method) -> Method:
    known: list[Method]
    if isinstance(described, str):
        known = [Ladder(False), Ladder(True), WNElim(), MedElim(), VMedElim(), AdaptedMedElim()]
    else:
        names = ("stopping", "threshold", "bounds", "growth")
        settings: dict[str, Any] = dict(zip(names, described[1:], strict=True))
        known = [Racing(**settings), LUCB(**settings), UGapE(**settings)]
        del settings["stopping"]
        known += [TrackAndStop(tracking="C", **settings), TrackAndStop(**settings)]
        known += [TopTwo(**settings)]
    for method in known:
        if method._to_core() == described:
            return method
    raise ValueError(f"names the method {described!r}, which experiments do not run")

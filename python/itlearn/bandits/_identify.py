"""Running a method on simulated arms."""

from __future__ import annotations

from typing import TYPE_CHECKING

from itlearn import _core
from itlearn._inputs import as_flag, as_integer, as_number, seed_key
from itlearn._progress import Progress, Reporting
from itlearn.bandits._arms import Arms, checked_arms
from itlearn.bandits._methods import MedElim, Method, chosen_method
from itlearn.bandits._result import Identification

if TYPE_CHECKING:
    from itlearn._inputs import Seed


def identify(arms, m=1, *, epsilon, delta=0.05, method=None, minimize=False, rng=None, progress=None):
    method = chosen_method(method)
    goal = as_integer("m", m, least=1), as_number("epsilon", epsilon), as_number("delta", delta), as_flag("minimize", minimize)
    with Reporting(progress, "pulls") as reporter:
        found = _core.identify(checked_arms(arms)._handle, goal, type(method).__name__, seed_key(rng), reporter)
    return Identification(*found, method)

def shortlist(arms, m, *, epsilon, delta=0.05, rng=None):
    return Identification(*_core.identify(checked_arms(arms)._handle, (m,epsilon,delta,False), "shortlist", seed_key(rng), None), MedElim())

"""The question put to a method."""

from __future__ import annotations

from typing import NamedTuple

from itlearn._inputs import as_flag, as_integer, as_number


class Goal(NamedTuple):
    m: int
    epsilon: float
    delta: float
    minimize: bool
    max_pulls: int | None = None
    # Whether to spend all of max_pulls on the best answer, rather than to prove epsilon.
    spends_all: bool = False


def as_goal(
    m: object, epsilon: object, delta: object, minimize: object, max_pulls: object = None
) -> Goal:
    """Checks the types. The core checks the values against the arms."""
    return Goal(
        as_integer("m", m, least=1),
        as_number("epsilon", epsilon),
        as_number("delta", delta),
        as_flag("minimize", minimize),
        None if max_pulls is None else as_integer("max_pulls", max_pulls, least=1),
    )

"""Arms that go by names rather than by indices."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Set
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._frozen import frozen

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from itlearn._inputs import Integers


def name_array(names: list[Any]) -> NDArray[Any]:
    """The names as they were given: NumPy would cut or convert some of them."""
    small_integers = all(type(name) is int and abs(name) < 2**63 for name in names)
    array = np.fromiter(names, np.int64 if small_integers else object, len(names))
    return frozen(array)


class Names:
    """Distinct names that can be saved: strings, numbers, and tuples of these."""

    def __init__(self, names: Iterable[Any]) -> None:
        if isinstance(names, str | bytes | set | frozenset):
            unordered = "a set, whose order varies" if isinstance(names, Set) else repr(names)
            raise TypeError(f"arms is {unordered}; give a number of arms or a list of names")
        self.plain = [_plain(name, place) for place, name in enumerate(_listed(names))]
        self.array = name_array(self.plain)
        self._indices = {name: index for index, name in enumerate(self.plain)}
        if len(self._indices) < len(self.plain):
            repeated = Counter(self.plain).most_common(1)[0][0]
            raise ValueError(f"arms has the name {repeated!r} more than once; make names distinct")

    def indices(self, arms: Any) -> Integers:
        """Of one name, giving a 0-d array, or of many."""
        if not np.iterable(arms) or isinstance(arms, str | bytes) or self._has_tuple(arms):
            return self.indices([arms.item() if isinstance(arms, np.ndarray) else arms]).reshape(())
        listed = _listed(arms)
        indices = _core.indices_of(self._indices, listed)
        if len(listed) and indices[place := indices.argmin()] < 0:
            raise ValueError(
                f"arms[{place}] is {listed[place]!r:.60}, which is not an arm of this experiment; "
                f"use its names, such as {self.plain[0]!r}"
            )
        return indices

    def _has_tuple(self, arms: object) -> bool:
        return isinstance(arms, tuple) and _core.indices_of(self._indices, [arms])[0] >= 0


def _listed(names: Any) -> list[Any]:
    return names.tolist() if hasattr(names, "tolist") else list(names)


def _plain(name: object, place: int) -> Any:
    if isinstance(name, np.number | np.str_ | np.bool_):
        name = name.item()
    if isinstance(name, tuple | list):
        return tuple(_plain(part, place) for part in name)
    if isinstance(name, str | int) or (isinstance(name, float) and math.isfinite(name)):
        return name
    raise TypeError(
        f"arms[{place}] is {name!r:.60}; names must be strings, finite numbers or tuples of these"
    )

"""Stochastic chaining: a series over the links of a chain that closes in on the hypothesis."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from itlearn._inputs import as_flag, as_integer
from itlearn._inputs import checks as check

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from itlearn._inputs import Floats

    ByLevel: TypeAlias = Callable[[int], ArrayLike] | ArrayLike

_TOLERANCE = 1e-12
_FIRST_BLOCK, _MOST_LEVELS, _MOST_ZEROS = 32, 2**14, 512


@dataclass(frozen=True)
class ChainingBound:
    """The sum of a chain's links.

    Attributes
    ----------
    value
        The bound: the links summed, plus `tail`. Infinite if the series does not converge.
    tail
        What was added for the links not summed.
    extrapolated
        Whether `tail` rests on the links going on shrinking as they were seen to. It is false for
        a finite chain, and when you bound the tail yourself.
    levels, terms
        The levels summed, rising, and each one's term.
    """

    value: float
    tail: float
    extrapolated: bool
    levels: range
    terms: Floats = field(repr=False, compare=False)

    def __float__(self) -> float:
        return self.value


def chaining_bound(
    distance: ByLevel,
    information: ByLevel,
    *,
    start: int | None = 0,
    weights: ArrayLike | None = None,
    averaged: bool = False,
    tail: Callable[[int], float] | None = None,
) -> ChainingBound:
    """Sum distance(k) sqrt(2 information(k)) over the links k = start + 1, ... (Theorems 6 to 8).

    The process must be sub-Gaussian in a metric d. The chain's W_k must be successive blurrings
    of W that close in on it as k grows, and the process must have mean 0 at W_start.

    Parameters
    ----------
    distance, information
        Functions of the level k, or for a finite chain, sequences with an entry for each link.
        Numbers sqrt(E d(W_k, W_(k-1))^2) and I(data; W_k) give (2.51) and (2.55). Arrays with an
        entry for each index i give (2.53). Arrays of distances and of KL(data given W_k, data),
        with an entry for each outcome of the link, give (2.50), (2.52) and (2.54).
    start
        The level of the chain's root, or None for a chain that runs from minus infinity.
    weights
        The probability of each entry of those arrays; equal by default.
    averaged
        Whether to average squared distances and information before multiplying, which is weaker.
    tail
        A function of K that bounds the sum of the terms above level K and, if `start` is None
        and K is negative, of those below it. Without it the tail is extrapolated from blocks of
        levels that double in length.
    """
    averaged = as_flag("averaged", averaged)
    root = 0 if start is None else as_integer("start", start, least=-(10**9), most=10**9)
    chances = None if weights is None else check.shares("weights", weights, ndim=1)
    if tail is not None:
        check.function("tail", tail, "the last level summed")
    (far, links), (told, informed) = (
        _by_level("distance", distance, root),
        _by_level("information", information, root),
    )
    if None not in (links, informed) and links != informed:
        raise ValueError(
            f"distance has {links} links and information has {informed}; make them equal"
        )

    def term(level: int) -> float:
        return _term(level, far(level), told(level), chances, averaged)

    links = informed if links is None else links
    if links is not None:
        if start is None:
            raise ValueError(
                "start is None, but a sequence of links has a first one; give its root"
            )
        terms, rest, first = [term(root + 1 + link) for link in range(links)], 0.0, root + 1
    else:
        (terms, rest), first = _series(term, root + 1, 1, tail), root + 1
        if start is None:
            earlier, before = _series(term, 0, -1, tail)
            terms, rest, first = earlier[::-1] + terms, rest + before, 1 - len(earlier)
    return ChainingBound(
        value=sum(terms) + rest,
        tail=rest,
        extrapolated=links is None and tail is None,
        levels=range(first, first + len(terms)),
        terms=np.array(terms),
    )


def partition_chaining_bound(
    information: ByLevel,
    *,
    start: int = 0,
    weights: ArrayLike | None = None,
    tail: Callable[[int], float] | None = None,
) -> ChainingBound:
    """Chain through nested partitions into cells of radius 2^-k (Corollary 2).

    The space's diameter must be at most 2^-start. The arguments are those of
    :func:`chaining_bound`, with 3 x 2^-k as every distance.
    """
    start = as_integer("start", start, least=-490, most=1000)
    return chaining_bound(
        lambda k: 3 * 2.0**-k, information, start=start, weights=weights, tail=tail
    )


def _by_level(name: str, values: Any, root: int) -> tuple[Callable[[int], Any], int | None]:
    """A function of the level, and the number of links if it is finite."""
    if callable(values):
        return values, None
    table = check.not_negative(name, values, ndim=(1, 2), infinite=True)
    return lambda level: table[level - root - 1], len(table)


def _term(
    level: int, distance: Any, information: Any, chances: Floats | None, averaged: bool
) -> float:
    far = check.not_negative(f"distance({level})", distance, ndim=(0, 1), infinite=True)
    told = check.not_negative(f"information({level})", information, ndim=(0, 1), infinite=True)
    if chances is None and far.ndim == told.ndim == 0:
        return float(far) * math.sqrt(2 * float(told)) if far and told else 0.0
    weighted = () if chances is None else chances.shape
    (size,) = check.common_shape(distance=far.shape, information=told.shape, weights=weighted)
    if size == 0:
        raise ValueError(f"distance or information is empty at level {level}; give an outcome")
    chances = check.shares("weights", np.broadcast_to(1.0 if chances is None else chances, size))
    far, told = (np.where(chances > 0, values, 0.0) for values in (far, told))
    with np.errstate(all="ignore"):
        if averaged:
            return _term(
                level, np.hypot.reduce(np.sqrt(chances) * far), chances @ told, None, False
            )
        return float(chances @ np.where((far > 0) & (told > 0), far * np.sqrt(2 * told), 0.0))


def _series(
    term: Callable[[int], float], first: int, step: int, tail: Callable[[int], float] | None
) -> tuple[list[float], float]:
    """The terms from level `first` outward, and the allowance for the rest."""
    terms: list[float] = []
    while True:
        count = max(2 * len(terms), _FIRST_BLOCK)
        terms += [term(first + step * place) for place in range(len(terms), count)]
        total = sum(terms)
        if tail is None:
            rest = _extrapolate(sum(terms[count // 4 : count // 2]), sum(terms[count // 2 :]))
        else:
            last = first + step * (count - 1)
            rest = float(check.not_negative(f"tail({last})", tail(last), ndim=0, infinite=True))
        # A chain may begin with many links that carry no information.
        begun = total > 0 or tail is not None or count >= _MOST_ZEROS
        if (begun and rest <= _TOLERANCE * total) or count >= _MOST_LEVELS:
            return terms, rest


def _extrapolate(earlier: float, later: float) -> float:
    """Twice the rest, if each block of levels shrinks by as much as the last did.

    Since blocks double, that holds for terms that fall like a power as well as geometrically.
    """
    if later == 0:
        return 0.0
    return 2 * later * (later / (earlier - later)) if later < 0.9 * earlier else math.inf

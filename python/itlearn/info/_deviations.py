"""How far the mean of n draws strays, and the confidence bounds that follow."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from itlearn.info._divergences import divergence, kl_bernoulli
from itlearn.info._elementwise import (
    INFORMATION,
    PROBABILITY,
    RISK,
    SAMPLES,
    VARIANCE,
    Family,
    checked,
    in_core,
    mean_range,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from itlearn._inputs import Floats


def kl_upper_bound(
    mean: ArrayLike, level: ArrayLike, *, family: Family = "bernoulli", variance: ArrayLike = 1.0
) -> Floats:
    """The greatest q with ``kl(mean, q) <= level``. Only the Gaussian family uses `variance`."""
    return _limit("upper", family, mean, level, variance)


def kl_lower_bound(
    mean: ArrayLike, level: ArrayLike, *, family: Family = "bernoulli", variance: ArrayLike = 1.0
) -> Floats:
    """The least q with ``kl(mean, q) <= level``. Only the Gaussian family uses `variance`."""
    return _limit("lower", family, mean, level, variance)


def kl_interval(
    mean: ArrayLike,
    n: ArrayLike,
    *,
    delta: ArrayLike = 0.05,
    family: Family = "bernoulli",
    variance: ArrayLike = 1.0,
) -> tuple[Floats, Floats]:
    """An interval that holds the true mean with probability ``1 - delta``, from `n` draws' `mean`.

    `n` must be fixed before the data are seen. The Bernoulli interval holds for any rewards in
    [0, 1], and the Gaussian one for any sub-Gaussian rewards.
    """
    mean, n, delta = checked(mean=(mean, mean_range(family)), n=(n, SAMPLES), delta=(delta, RISK))
    level = np.log(2 / delta) / n
    lower, upper = (_limit(side, family, mean, level, variance) for side in ("lower", "upper"))
    return lower, upper


def chernoff_bound(
    mean: ArrayLike,
    x: ArrayLike,
    n: ArrayLike,
    *,
    family: Family = "bernoulli",
    variance: ArrayLike = 1.0,
) -> Floats:
    """``exp(-n kl(x, mean))``: at least the chance that the mean of `n` draws reaches `x`.

    The tail is the one on `x`'s side of the true `mean`.
    """
    means = mean_range(family)
    mean, x, n = checked(mean=(mean, means), x=(x, means), n=(n, SAMPLES))
    with np.errstate(over="ignore", under="ignore"):
        return np.asarray(np.exp(-n * divergence(family, x, mean, variance)))[()]


def deviation_lower_bound(
    mean: ArrayLike, x: ArrayLike, n: ArrayLike, *, epsilon: ArrayLike | None = None
) -> Floats:
    """At most the chance that the mean of `n` Bernoulli draws reaches `x`, on `x`'s side of `mean`.

    For the upper tail it is ``exp(-(n kl(x + epsilon, mean) + ln 2) / (1 - exp(-2 n epsilon**2)))``
    (Garivier 2019), and 0 where ``x + epsilon`` passes 1. Every `epsilon` gives a bound, and None
    takes the best.
    """
    mean, x, n, shift = checked(
        mean=(mean, PROBABILITY),
        x=(x, PROBABILITY),
        n=(n, SAMPLES),
        epsilon=(0.0 if epsilon is None else epsilon, PROBABILITY),
    )
    outward, room = np.where(x >= mean, 1.0, -1.0), np.where(x >= mean, 1 - x, x)

    def exponent(shift: Floats) -> Floats:
        information = n * kl_bernoulli(np.clip(x + outward * shift, 0, 1), mean) + math.log(2)
        return np.where(shift <= room, information / -np.expm1(-2 * n * shift**2), np.inf)

    with np.errstate(divide="ignore", over="ignore", under="ignore"):
        if epsilon is None:
            # Past 5 / sqrt(n) the denominator is 1 to rounding, and the numerator only grows.
            low, high = np.zeros(()), np.minimum(room, 5 / np.sqrt(n))
            for _ in range(30):
                middle, nudge = (low + high) / 2, (high - low) / 100
                falling = exponent(middle + nudge) < exponent(middle - nudge)
                low, high = (
                    np.where(falling, middle - nudge, low),
                    np.where(falling, high, middle + nudge),
                )
            shift = high
        return np.asarray(np.exp(-exponent(shift)))[()]


def change_of_measure_bound(divergence: ArrayLike, delta: ArrayLike) -> Floats:
    """At most ``Q(E)``, for any event with ``P(E) >= 1 - delta`` and ``KL(P, Q) <= divergence``.

    It is ``B(delta) exp(-divergence / (1 - delta))``, where
    ``B(delta) = exp(-Ent(delta, 1 - delta) / (1 - delta))`` (Zhou 2023, Lemma 9).
    """
    divergence, delta = checked(divergence=(divergence, INFORMATION), delta=(delta, RISK))
    with np.errstate(over="ignore", under="ignore"):
        exponent = (delta * np.log(delta) - divergence) / (1 - delta)
        return np.asarray((1 - delta) * np.exp(exponent))[()]


def _limit(
    side: str, family: Family, mean: ArrayLike, level: ArrayLike, variance: ArrayLike
) -> Floats:
    arguments = {"mean": (mean, mean_range(family)), "level": (level, INFORMATION)}
    if family != "gaussian":
        return in_core(side, family, **arguments)
    mean, level, variance = checked(**arguments, variance=(variance, VARIANCE))
    with np.errstate(invalid="ignore"):
        radius = np.where(variance > 0, np.sqrt(2 * variance) * np.sqrt(level), 0.0)
    return (mean + radius if side == "upper" else mean - radius)[()]

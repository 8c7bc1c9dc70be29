"""Kullback-Leibler divergences, and entropy."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from itlearn._inputs import as_integer, entry
from itlearn.info._elementwise import VARIANCE, Family, Range, checked, in_core, mean_range

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from itlearn._inputs import Floats

_WEIGHT = Range(0.0, float(np.finfo(float).max), "finite and not negative")


def kl_bernoulli(p: ArrayLike, q: ArrayLike) -> Floats:
    """``p ln(p/q) + (1-p) ln((1-p)/(1-q))``: the divergence of Bernoulli(p) from Bernoulli(q).

    Like every divergence here it broadcasts, keeps about 14 digits however close `p` and `q` are,
    and is infinite where `q` is a constant that `p` is not.
    """
    return divergence("bernoulli", p, q)


def kl_poisson(p: ArrayLike, q: ArrayLike) -> Floats:
    """``p ln(p/q) - p + q``, for Poisson laws of means `p` and `q`."""
    return divergence("poisson", p, q)


def kl_exponential(p: ArrayLike, q: ArrayLike) -> Floats:
    """``p/q - 1 - ln(p/q)``, for exponential laws of means (not rates) `p` and `q`."""
    return divergence("exponential", p, q)


def kl_gaussian(p: ArrayLike, q: ArrayLike, *, variance: ArrayLike = 1.0) -> Floats:
    """``(p-q)**2 / (2 variance)``, for normal laws of means `p` and `q` and one variance."""
    return divergence("gaussian", p, q, variance)


def divergence(family: Family, p: ArrayLike, q: ArrayLike, variance: ArrayLike = 1.0) -> Floats:
    means = mean_range(family)
    extra = {"variance": (variance, VARIANCE)} if family == "gaussian" else {}
    return in_core("divergence", family, p=(p, means), q=(q, means), **extra)


def entropy(weights: ArrayLike, *, axis: int = -1) -> Floats:
    """The entropy of the law proportional to `weights` along `axis`: Zhou's ``Ent``.

    The weights may be probabilities, counts or variances.
    """
    (given,) = checked(weights=(weights, _WEIGHT))
    if given.ndim == 0:
        raise ValueError("weights is a single number; give an array of weights")
    axis = as_integer("axis", axis, least=-given.ndim, most=given.ndim - 1)
    largest = given.max(axis=axis, keepdims=True, initial=0.0)
    if not largest.all():
        place: list[object] = list(np.unravel_index(np.argmin(largest), largest.shape))
        place[axis] = ":"
        raise ValueError(f"{entry('weights', tuple(place))} has no positive weight; give one")
    with np.errstate(under="ignore"):
        ratios = given / largest
        # Leaving one largest weight out of the total keeps the digits of a nearly certain law.
        np.put_along_axis(ratios, ratios.argmax(axis=axis, keepdims=True), 0.0, axis)
        rest = ratios.sum(axis=axis)
        ratios *= np.log(np.maximum(ratios, 5e-324))
        return np.asarray(np.log1p(rest) - ratios.sum(axis=axis) / (1.0 + rest))[()]

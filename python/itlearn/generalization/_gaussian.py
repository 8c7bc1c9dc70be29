"""Estimating a Gaussian mean under squared loss: the running example of Chapter 2."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from itlearn._inputs import as_integer
from itlearn._inputs import checks as check
from itlearn.generalization._gaussian_pairs import Pairs
from itlearn.generalization._phase import as_ratio, best_ratio
from itlearn.info._conjugate import least_ratio

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from itlearn._inputs import Floats

# Weights up to this many are each integrated; the smaller ones are then interpolated.
_NODES = 16


@dataclass(frozen=True)
class _Learner:
    """W = sum of weights_i Z_i + noise, in units of the data's variance, by distinct weight."""

    weights: Floats
    shares: Floats
    #: The variance of W given a sample of each weight.
    rest: Floats
    #: The variance of W.
    spread: float

    @property
    def information(self) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return np.log1p(self.weights**2 / self.rest) / 2

    def mean(self, values: Floats) -> float:
        return float(self.shares @ values)

    def mean_of_pairs(self, figure: Callable[[Pairs], float], power: int) -> float:
        """`figure` vanishes as this `power` of the weight, and is smooth while that is small."""
        few = len(self.weights) <= 2 * _NODES
        exact = slice(0 if few else -_NODES, None)
        values = np.empty(len(self.weights))
        values[exact] = [
            figure(Pairs(*each)) for each in zip(self.weights[exact], self.rest[exact], strict=True)
        ]
        if not few:
            small = self.weights[:-_NODES]

            def scaled(shares: Floats) -> Floats:
                nodes = (Pairs(w, self.spread - w * w) for w in shares * small[-1])
                figures: Floats = np.array([figure(pairs) for pairs in nodes]) / shares**power
                return figures

            fit = np.polynomial.Chebyshev.interpolate(scaled, _NODES - 1, domain=[0, 1])
            values[:-_NODES] = fit(small / small[-1]) * (small / small[-1]) ** power
        return self.mean(values)


@dataclass(frozen=True)
class GaussianMean:
    """The gap and its bounds; see :func:`gaussian_mean`. Each is computed on first use.

    Where one sample determines W, information is infinite, and each bound is its limit as noise
    added to W vanishes.
    """

    n: int
    variance: float
    #: The ratio that `refined_chaining` uses.
    ratio: float
    _learner: _Learner = field(compare=False)

    @property
    def true_gap(self) -> float:
        """2 variance / n, whatever the weights and the noise."""
        return 2 * self.variance / self.n

    @property
    def information(self) -> float:
        """I(W; Z_i), averaged over the indices."""
        return self._learner.mean(self._learner.information)

    @cached_property
    def conditional_information(self) -> float:
        """I(W; R_i | the i-th pair), averaged over the indices."""
        return self._learner.mean_of_pairs(Pairs.mean_information, 2)

    @cached_property
    def imi(self) -> float:
        """Theorem 2 with the exact cumulant generating function of the loss."""
        unit = self._inverse(lambda t: t - np.log1p(2 * t) / 2, top=1.0)
        return self.variance * (1 + self._learner.spread) * unit

    @property
    def imi_sub_gaussian(self) -> float:
        """(2.19): Theorem 2 with a quadratic bound on that function."""
        root = self._learner.mean(np.sqrt(self._learner.information))
        return 2 * self.variance * (1 + self._learner.spread) * root

    @cached_property
    def icimi(self) -> float:
        """(2.29), by quadrature over the pair with the exact function."""
        return self.variance * self._learner.mean_of_pairs(Pairs.conditioned_bound, 1)

    @cached_property
    def icimi_averaged(self) -> float:
        """(2.30)."""
        return self.variance * self._learner.mean_of_pairs(Pairs.averaged_bound, 1)

    @property
    def cmi_floor(self) -> float:
        """Proposition 1: no CMI or CIMI bound is below this for the plain average, at any n."""
        return self.variance * math.sqrt(math.log(2)) / math.pi

    @property
    def chaining(self) -> float:
        """(2.72): Theorem 6 on a chain of added noise whose variance halves at each level."""
        return self._chain_scale * _printed_series()

    @property
    def refined_chaining(self) -> float:
        """The same with each link's exact length, and noise that shrinks by `ratio`."""
        return self._chain_scale * _refined_series(self.ratio)

    @property
    def individual_kl(self) -> float:
        """Theorem 9 with the reference law (2.101). It equals the true gap."""
        learner = self._learner
        with np.errstate(all="ignore"):
            # (2.103) are the mean divergence and the coefficient of t^2.
            divergence, curvature = learner.weights**2 / (2 * learner.rest), 2 * learner.rest
            each = 2 * np.sqrt(divergence * curvature)
        return self.variance * learner.mean(np.where(np.isfinite(each), each, 2 * learner.weights))

    @property
    def individual_kl_shared(self) -> float:
        """The second bound of Corollary 3, with one t for every index: (2.106) and (2.107)."""
        learner = self._learner
        if self.n == 1:
            return self.individual_kl
        with np.errstate(divide="ignore", over="ignore"):
            divergence = learner.mean(learner.weights**2 / (2 * learner.rest))
        return 2 * self.variance * math.sqrt(divergence * learner.mean(2 * learner.rest))

    @property
    def individual_mi(self) -> float:
        """The first bound of Corollary 5: (2.109)."""
        root = self._learner.mean(np.sqrt(self._learner.information))
        return 2 * self.variance * math.sqrt(2 * self._learner.spread) * root

    @cached_property
    def individual_mi_joint(self) -> float:
        """The second bound of Corollary 5: (2.110)."""
        spread = self._learner.spread

        def psi(t: Floats) -> Floats:
            growth = 2 * t * (1 - 2 * t * spread)
            return np.where(growth > -1, t - np.log1p(growth) / 2, np.inf)

        return self.variance * self._inverse(psi, top=math.inf)

    @property
    def _chain_scale(self) -> float:
        return self.variance * math.sqrt(self._learner.spread / self.n)

    def _inverse(self, psi: Callable[[Floats], Floats], top: float) -> float:
        eta = self._learner.information
        least = least_ratio(lambda t: np.maximum(psi(t), 0.0), np.nan_to_num(eta), 1e-100, 1e100)
        bounds = np.where(eta < np.inf, np.minimum(least, top), top)
        return self._learner.mean(np.where(eta > 0, bounds, 0.0))

    def __repr__(self) -> str:
        names = ("true_gap", "individual_kl", "chaining", "icimi", "imi")
        shown = ", ".join(f"{name}={getattr(self, name):.6g}" for name in names)
        return f"GaussianMean(n={self.n}, {shown})"


def gaussian_mean(
    n: int,
    *,
    variance: float = 1.0,
    weights: ArrayLike | None = None,
    noise_variance: float = 0.0,
    ratio: float | None = 2.0,
) -> GaussianMean:
    """Every bound of Chapter 2 for a weighted average of `n` Gaussian samples, plus noise.

    Parameters
    ----------
    variance
        Of each sample.
    weights
        One for each sample, not negative and summing to 1; equal by default.
    noise_variance
        Of Gaussian noise added to the average.
    ratio
        By how much the noise's variance shrinks at each level of `refined_chaining`. None finds
        the best.
    """
    n = as_integer("n", n, least=1, most=10**15)
    variance = float(check.positive("variance", variance, ndim=0))
    noise = float(check.not_negative("noise_variance", noise_variance, ndim=0)) / variance
    if noise > 1e30:
        raise ValueError(f"noise_variance is {noise:.3g} times variance; it must be at most 1e30")
    ratio = best_ratio(_refined_series) if ratio is None else as_ratio(ratio)
    if weights is None:
        distinct, counts = np.array([1 / n]), np.array([n])
    else:
        every = check.probabilities("weights", weights, ndim=1)
        if len(every) != n:
            raise ValueError(f"weights has {len(every)} entries; give one for each of {n} samples")
        distinct, counts = np.unique(every, return_counts=True)
    squares = counts * distinct**2
    spread = float(squares.sum()) + noise
    rest = spread - distinct**2
    # Only for the largest weight could that difference cancel.
    rest[-1] = squares[:-1].sum() + (counts[-1] - 1) * distinct[-1] ** 2 + noise
    return GaussianMean(n, variance, ratio, _Learner(distinct, counts / n, rest, spread))


def _chain(ratio: float, squared_length: Callable[[Floats], Floats]) -> float:
    """The sum over all levels of sqrt(squared_length(s) ln(1 + s)), where s = ratio^level."""
    count = math.ceil(90 / math.log(ratio)) + 1
    signal = ratio ** np.arange(-count, count + 1.0)
    terms = np.sqrt(squared_length(signal) * np.log1p(signal))
    # Beyond either end, each term is less than ratio^(-1/4) of the one before it.
    return float(terms.sum() + (terms[0] + terms[-1]) / (ratio**0.25 - 1))


@cache
def _printed_series() -> float:
    return _chain(2.0, lambda signal: 3 / (signal / 2 + 1))


def _refined_series(ratio: float) -> float:
    # The chain is a martingale, so a link's mean square is its rise in variance.
    return _chain(ratio, lambda signal: 4 * signal * (ratio - 1) / (1 + signal) / (ratio + signal))

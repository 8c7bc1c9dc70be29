"""Centred cumulant generating functions, and the inverses of their Fenchel conjugates."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._inputs import checks as check
from itlearn.info._conjugate import LARGEST, least_ratio

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from itlearn._inputs import Floats


def number_or_array(values: Floats) -> Any:
    return float(values) if np.ndim(values) == 0 else values


class CGF(ABC):
    """A bound psi(t) on ln E exp(t (F - E F)), for t >= 0. Call it to evaluate psi.

    Parameters given as arrays make a batch of functions, which broadcasts against arguments.
    """

    #: The shape of the batch; empty for one function.
    shape: tuple[int, ...] = ()
    # How far F can exceed its mean under any law at all.
    _ceiling: Floats = np.array(np.inf)

    def __call__(self, t: ArrayLike) -> Any:
        points = check.not_negative("t", t)
        shape = check.common_shape(t=points.shape, cgf=self.shape)
        with np.errstate(all="ignore"):
            return number_or_array(self._psi(np.broadcast_to(points, shape)))

    @abstractmethod
    def _psi(self, t: Floats) -> Floats:
        """Infinite outside the domain."""

    @abstractmethod
    def _top(self) -> Floats:
        """The limit of psi(t) / t: how far F can exceed its mean."""

    @abstractmethod
    def _inverse(self, eta: Floats) -> Floats:
        """The inverse conjugate at finite eta, which has at least the batch's shape."""

    def _invert(self, eta: Floats) -> Floats:
        eta = np.broadcast_to(eta, check.common_shape(eta=eta.shape, cgf=self.shape))
        with np.errstate(all="ignore"):
            found = self._inverse(np.where(eta < np.inf, eta, 0.0))
            return np.minimum(np.where(eta < np.inf, found, np.inf), self._top())

    def _own(self, **parameters: Floats) -> None:
        self.shape = check.common_shape(**{name: v.shape for name, v in parameters.items()})
        self._parameters = {name: np.array(value) for name, value in parameters.items()}

    def __repr__(self) -> str:
        shown = (
            f"{name}={value.tolist() if value.size <= 4 else f'<{value.shape} array>'}"
            for name, value in self._parameters.items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"


class SubGammaCGF(CGF):
    """psi(t) = variance t^2 / (2 (1 - scale t)) for t < 1 / scale, as in Bernstein's inequality."""

    def __init__(self, variance: ArrayLike, scale: ArrayLike) -> None:
        self._variance = check.not_negative("variance", variance).copy()
        self._scale = check.not_negative("scale", scale).copy()
        self._own(variance=self._variance, scale=self._scale)

    def _psi(self, t: Floats) -> Floats:
        room = 1 - self._scale * t
        return np.where(room > 0, self._variance * t * t / (2 * room), np.inf)

    def _top(self) -> Floats:
        return np.where((self._variance > 0) | (self._scale > 0), np.inf, 0.0)

    def _inverse(self, eta: Floats) -> Floats:
        root: Floats = np.sqrt(2 * self._variance) * np.sqrt(eta)
        return root + self._scale * eta


class SubGaussianCGF(SubGammaCGF):
    """psi(t) = variance t^2 / 2."""

    def __init__(self, variance: ArrayLike = 1.0) -> None:
        super().__init__(variance, 0.0)
        self._own(variance=self._variance)


class BoundedCGF(CGF):
    """The bound for any F in [low, high].

    Without `mean` it is Hoeffding's, (high - low)^2 t^2 / 8, continued as a line once its slope
    reaches high - low. With `mean` it is the exact worst case, a law on the two ends.
    """

    def __init__(self, low: ArrayLike, high: ArrayLike, mean: ArrayLike | None = None) -> None:
        low, high = check.finite("low", low), check.finite("high", high)
        self._own(low=low, high=high)
        self._width: Floats = high - low
        check.require("high", high, self._width >= 0, "at least low")
        self._ends, self._ceiling = None, self._width
        if mean is not None:
            mean = check.finite("mean", mean)
            self._own(low=low, high=high, mean=mean)
            check.require("mean", mean, (low <= mean) & (mean <= high), "between low and high")
            self._ceiling = high - mean
            low, high, mean = np.broadcast_arrays(low, high, mean)
            width = np.where(high > low, high - low, 1.0)
            weights = [(high - mean) / width, np.where(high > low, (mean - low) / width, 1.0)]
            ends = np.stack([low, high], axis=-1)
            self._ends = SampleCGF(ends, weights=np.stack(weights, axis=-1))

    def _psi(self, t: Floats) -> Floats:
        if self._ends is not None:
            return self._ends._psi(t)
        reach = self._width * t
        return np.where(reach <= 4, reach * reach / 8, reach - 2)

    def _top(self) -> Floats:
        return self._width if self._ends is None else self._ends._top()

    def _inverse(self, eta: Floats) -> Floats:
        return self._width * np.sqrt(eta / 2) if self._ends is None else self._ends._inverse(eta)


class SampleCGF(CGF):
    """The exact function of a finite law, such as that of a sample.

    A sample knows nothing of the tail beyond its largest value, so for the law that it was drawn
    from this is an estimate, and reads low at large t.

    Parameters
    ----------
    values
        Outcomes along the last axis. Earlier axes make a batch.
    weights
        Their counts or probabilities; equal by default.
    """

    def __init__(self, values: ArrayLike, *, weights: ArrayLike | None = None) -> None:
        values = np.atleast_1d(check.finite("values", values))
        if values.shape[-1] == 0:
            raise ValueError("values is empty; give at least one outcome")
        weights = check.shares("weights", np.ones(values.shape[-1]) if weights is None else weights)
        if weights.shape[-1] != values.shape[-1]:
            raise ValueError(f"weights has shape {weights.shape}; give one for each of values")
        self._own(values=values, weights=weights)
        self.shape = self.shape[:-1]
        values, weights = np.broadcast_arrays(values, weights)
        if not self.shape:
            values, places = np.unique(values, return_inverse=True)
            weights = np.bincount(places, weights)
        largest = np.where(weights > 0, values, -np.inf).max(axis=-1, keepdims=True)
        self._drops = np.where(weights > 0, values - largest, 0.0)
        self._weights = weights
        self._excess: Floats = np.abs(np.einsum("...i,...i", self._drops, weights))

    def _psi(self, t: Floats) -> Floats:
        # A function shared by many arguments takes them a cache-sized piece at a time.
        pieces = 0 if self.shape else min(t.size, t.size * self._drops.size >> 16)
        if pieces > 1:
            parts = [self._psi_at_once(part) for part in np.array_split(t.ravel(), pieces)]
            return np.concatenate(parts).reshape(t.shape)
        _core.require_room(24 * t.size * self._drops.shape[-1], "this batch of samples")
        return self._psi_at_once(t)

    def _psi_at_once(self, t: Floats) -> Floats:
        exponents = t[..., None] * self._drops
        loss = np.einsum("...i,...i", np.expm1(exponents), self._weights)
        log = np.log1p(loss)
        if (loss < -0.99).any():
            rest = np.einsum("...i,...i", np.exp(exponents), self._weights)
            log = np.where(loss < -0.99, np.log(rest), log)
        value: Floats = np.maximum(t * self._excess + log, 0.0)
        return value

    def _top(self) -> Floats:
        return self._excess

    def _inverse(self, eta: Floats) -> Floats:
        width = np.maximum(-self._drops.min(axis=-1), 1e-280)
        # By Hoeffding's lemma, no smaller t can be best.
        low = np.sqrt(8 * np.minimum(np.maximum(eta, 1e-32), 1e3)) / width
        high = np.minimum(1e19 / np.maximum(self._excess, 1e-280), LARGEST)
        return np.where(eta > 0, least_ratio(self._psi, eta, low, high, 1e-6), 0.0)

"""The losses of `estimate`, checked against their range."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from itlearn._inputs import as_array, as_flag, as_floats
from itlearn._inputs import checks as check
from itlearn.generalization._figures import as_range

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from itlearn._inputs import Floats

LossLike: TypeAlias = str | Callable[[Any, Any], Any]

_USE_ANOTHER = "for regression, give loss='squared' or 'absolute'"


@dataclass(frozen=True)
class Loss:
    """Without a range, `low` and `high` are infinite."""

    kind: LossLike
    low: float
    high: float
    clip: bool

    @classmethod
    def checked(cls, loss: LossLike, loss_range: ArrayLike | None, clip: bool) -> Loss:
        if not callable(loss):
            check.one_of("loss", loss, "zero-one", "squared", "absolute")
        clip = as_flag("clip", clip)
        if loss_range is not None or loss == "zero-one":
            return cls(loss, *as_range((0, 1) if loss_range is None else loss_range), clip)
        if clip:
            raise ValueError("clip is True, so give the loss_range=(low, high) to clip to")
        return cls(loss, -math.inf, math.inf, False)

    @property
    def width(self) -> float:
        return self.high - self.low

    def check_targets(self, targets: NDArray[Any]) -> None:
        if self.kind == "zero-one":
            _refuse_continuous("y", targets)
        elif not callable(self.kind) and targets.dtype.kind not in "fiub":
            raise TypeError(f"y holds labels, and loss is {self.kind!r}; use loss='zero-one'")

    def __call__(self, targets: Any, predictions: Any) -> NDArray[Any]:
        """A loss for each row: a float, or for zero-one loss a boolean."""
        if callable(self.kind):
            losses = as_floats("loss", self.kind(targets, predictions), ndim=None)
            if losses.shape not in ((len(targets),), (len(targets), 1)):
                raise ValueError(
                    f"loss gave shape {losses.shape} for {len(targets)} rows; give one loss for "
                    "each row, not their mean"
                )
        else:
            losses = self._built_in(as_array("y", targets), as_array("predictions", predictions))
        if self.kind == "zero-one" and self.low <= 0 and self.high >= 1:
            return losses
        least, most, slack = losses.min(), losses.max(), 1e-9 * self.width
        if np.isnan(least):
            raise ValueError("a loss is NaN; check the learner's predictions")
        if self.width == math.inf and max(-least, most) > 1e150:
            raise ValueError(
                f"a loss is {most if most > -least else least:.6g}, too large to average; give a "
                "loss_range with clip=True to study the clipped loss"
            )
        if not self.clip and (least < self.low - slack or most > self.high + slack):
            raise ValueError(
                f"a loss is {most if most > self.high else least:.6g}, outside loss_range = "
                f"{self.low, self.high}; widen it, or pass clip=True to study the clipped loss"
            )
        return np.minimum(np.maximum(losses.ravel(), self.low), self.high)

    def _built_in(self, targets: NDArray[Any], predicted: NDArray[Any]) -> NDArray[Any]:
        if predicted.size != targets.size or predicted.shape[:1] != targets.shape[:1]:
            raise ValueError(
                f"the learner predicted shape {predicted.shape} for targets of shape "
                f"{targets.shape}; it must predict one value for each"
            )
        predicted = predicted.reshape(targets.shape)
        if self.kind == "zero-one":
            _refuse_continuous("a prediction", predicted)
            if isinstance(predicted.flat[0], str) != isinstance(targets.flat[0], str):
                raise TypeError(
                    f"the learner predicted {predicted.flat[0]!r} where y has {targets.flat[0]!r}; "
                    "it must predict the labels of y"
                )
            wrong: NDArray[Any] = predicted != targets
            return wrong if wrong.ndim == 1 else np.asarray(wrong.any(axis=1))
        with np.errstate(over="ignore"):
            errors = np.abs(as_floats("predictions", predicted, ndim=None) - targets)
            losses: Floats = errors * errors if self.kind == "squared" else errors
        return losses if losses.ndim == 1 else losses.mean(axis=1)


def _refuse_continuous(name: str, values: NDArray[Any]) -> None:
    if values.dtype.kind == "f" and not (whole := values == np.floor(values)).all():
        raise ValueError(
            f"{name} has the continuous value {values[~whole][0]}, and zero-one loss needs class "
            f"labels; {_USE_ANOTHER}"
        )

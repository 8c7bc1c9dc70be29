"""Fitting a fresh, seeded copy of a user's learner."""

from __future__ import annotations

import copy
import inspect
import pickle
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from itlearn._inputs import Floats

# With more, neighbours say nothing, and keeping them for every run would only cost memory.
MOST_COLUMNS = 64


class Learner:
    """An estimator with ``fit`` and ``predict``, or a function from (X, y) to a predictor."""

    def __init__(self, learner: Any) -> None:
        if isinstance(learner, type) and hasattr(learner, "fit"):
            raise TypeError(f"learner is the class {learner.__name__}; give an instance of it")
        self._is_estimator = hasattr(learner, "fit")
        self._seeded: list[Any] = []
        #: Whether it is one of scikit-learn's own models, with no part of the user's in it. Those
        #: predict without writing to X, and accept a generator in place of a seed.
        self.standard = False
        if self._is_estimator:
            if not hasattr(learner, "predict"):
                raise TypeError(f"learner is {learner!r:.60}, which has no predict method")
            parts = []
            if hasattr(learner, "get_params") and find_spec("sklearn"):
                from sklearn.base import clone  # type: ignore[import-untyped]

                # Cloning is slow beside a quick fit, so it is done once and runs copy the clone.
                learner = clone(learner)
                parts = list(learner.get_params().values())
                plain = all(part is None or np.isscalar(part) for part in parts)
                self.standard = plain and type(learner).__module__.startswith("sklearn.")
            self._seeded = [
                part
                for part in (learner, *parts)
                if "random_state" in getattr(part, "__dict__", ())
            ]
        elif not callable(learner):
            raise TypeError(
                f"learner is {learner!r:.60}; give a scikit-learn estimator, or a function from "
                "(X, y) to a predictor"
            )
        self._learner = learner
        self._takes_rng = not self._is_estimator and _takes_rng(learner)

    def fitter(self) -> Callable[[Any, Any, np.random.Generator], Any]:
        """A function of (X, y, rng), for use in this process."""
        if self._takes_rng:
            return lambda X, y, rng: self._learner(X, y, rng=rng)
        if not self._is_estimator:
            return lambda X, y, _: self._learner(X, y)
        template = self._learner, self._seeded
        try:
            # Several times as quick as a deep copy, but not everything can be pickled.
            fresh: Callable[[], Any] = partial(pickle.loads, pickle.dumps(template))
        except (pickle.PicklingError, AttributeError, TypeError):
            fresh = partial(copy.deepcopy, template)

        def fit(X: Any, y: Any, rng: np.random.Generator) -> Any:
            estimator, seeded = fresh()
            for part in seeded:
                # Making a generator from a seed would take a tenth of a small fit's time.
                part.random_state = (
                    np.random.RandomState(rng.bit_generator)
                    if self.standard
                    else int(rng.random() * 2**31)
                )
            estimator.fit(X, y)
            return estimator

        return fit


def _takes_rng(function: Callable[..., Any]) -> bool:
    try:
        return "rng" in inspect.signature(function).parameters
    except ValueError:
        return False


def predict(predictor: Any, X: Any) -> Any:
    function = getattr(predictor, "predict", predictor)
    if not callable(function):
        raise TypeError(
            f"learner returned {predictor!r:.60}; it must return a function of X, or an object "
            "with a predict method"
        )
    return function(X)


def exposed_parameters(predictor: Any) -> Floats | None:
    """``coef_`` and ``intercept_`` of a linear model, or of the one that ends a pipeline."""
    model = getattr(predictor, "best_estimator_", predictor)
    model = model.steps[-1][1] if isinstance(getattr(model, "steps", None), list) else model
    weights = getattr(model, "coef_", None)
    if not isinstance(weights, np.ndarray) or weights.size > MOST_COLUMNS:
        return None
    return np.concatenate((weights, getattr(model, "intercept_", 0.0)), axis=None)

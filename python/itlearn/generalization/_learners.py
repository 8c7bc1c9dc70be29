"""Fitting a fresh, seeded copy of a user's learner."""

from __future__ import annotations

import copy
import inspect
import pickle
import sys
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from itlearn._inputs import Floats

# Nearest-neighbour estimates are useless in more dimensions, so wider data are not kept for them.
MOST_COLUMNS = 64


class Learner:
    """An estimator with ``fit`` and ``predict``, or a function from (X, y) to a predictor."""

    def __init__(self, learner: Any) -> None:
        if isinstance(learner, type) and hasattr(learner, "fit"):
            raise TypeError(f"learner is the class {learner.__name__}; give an instance of it")
        self._is_estimator = hasattr(learner, "fit")
        #: Whether it is one of scikit-learn's own models, with no part of the user's in it. Those
        #: predict without writing to X, and accept a generator in place of a seed.
        self.standard = False
        self._seeded: list[Any] = []
        self._seeded_functions: list[tuple[Any, str]] = []
        if self._is_estimator:
            learner = self._template(learner)
        elif not callable(learner):
            raise TypeError(
                f"learner is {learner!r:.60}; give a scikit-learn estimator, or a function from "
                "(X, y) to a predictor"
            )
        self._learner = learner
        #: Whether X holds a kernel or distances, with a column for each sample.
        self.is_pairwise = bool((tags := _tags(learner)) and tags.input_tags.pairwise)
        self._takes_rng = not self._is_estimator and "rng" in _parameters(learner)
        # scikit-learn keeps its configuration for each thread, so workers would not see it.
        sklearn = sys.modules.get("sklearn")
        self._configuration = sklearn.get_config() if sklearn else None

    def _template(self, estimator: Any) -> Any:
        """An unfitted copy for each run to copy, since `clone` can take longer than a fit."""
        if not hasattr(estimator, "predict"):
            raise TypeError(f"learner is {estimator!r:.60}, which has no predict method")
        if hasattr(estimator, "get_params") and find_spec("sklearn"):
            from sklearn.base import clone  # type: ignore[import-untyped]

            estimator = clone(estimator)
            plain = all(v is None or np.isscalar(v) for v in estimator.get_params().values())
            self.standard = plain and type(estimator).__module__.startswith("sklearn.")
        # A deep copy visits every part, also those in grids, lists and splitters.
        parts: dict[int, Any] = {}
        estimator = copy.deepcopy(estimator, parts)
        for part in parts.values():
            settings = getattr(part, "__dict__", {})
            if "random_state" in settings:
                self._seeded.append(part)
            self._seeded_functions += [
                (part, name)
                for name, value in settings.items()
                if inspect.isfunction(value) and "random_state" in _parameters(value)
            ]
        return estimator

    def configured(self) -> AbstractContextManager[Any]:
        """Gives this thread the scikit-learn configuration that the caller had."""
        if self._configuration is None:
            return nullcontext()
        from sklearn import config_context  # type: ignore[import-untyped]

        return config_context(**self._configuration)  # type: ignore[no-any-return]

    def fitter(self) -> Callable[[Any, Any, np.random.Generator], Any]:
        """A function of (X, y, rng), for use in this process."""
        if self._takes_rng:
            return lambda X, y, rng: self._learner(X, y, rng=rng)
        if not self._is_estimator:
            return lambda X, y, _: self._learner(X, y)
        template = self._learner, self._seeded, self._seeded_functions
        try:
            # Several times as quick as a deep copy, but not everything can be pickled.
            fresh: Callable[[], Any] = partial(pickle.loads, pickle.dumps(template))
        except (pickle.PicklingError, AttributeError, TypeError):
            fresh = partial(copy.deepcopy, template)

        def fit(X: Any, y: Any, rng: np.random.Generator) -> Any:
            estimator, seeded, functions = fresh()
            for part in seeded:
                part.random_state = self._random_state(part.random_state, rng)
            for part, name in functions:
                setattr(part, name, partial(getattr(part, name), random_state=_seed(rng)))
            estimator.fit(X, y)
            return estimator

        return fit

    def _random_state(self, old: object, rng: np.random.Generator) -> object:
        """A seed, or a generator where the estimator holds one."""
        # For a standard model, making a generator from a seed would take a tenth of a small fit.
        if self.standard or isinstance(old, np.random.RandomState):
            return np.random.RandomState(rng.bit_generator)
        return rng if isinstance(old, np.random.Generator) else _seed(rng)


def _tags(learner: Any) -> Any:
    """What a scikit-learn estimator says of itself, or None for any other learner."""
    if isinstance(learner, type) or not hasattr(learner, "__sklearn_tags__"):
        return None
    from sklearn.utils import get_tags  # type: ignore[import-untyped]

    try:
        return get_tags(learner)
    except AttributeError:
        # A mixin without `BaseEstimator` has the method, but no tags.
        return None


def is_regressor(learner: Any) -> bool:
    return getattr(_tags(learner), "estimator_type", None) == "regressor"


def _seed(rng: np.random.Generator) -> int:
    return int(rng.random() * 2**31)


def _parameters(function: Callable[..., Any]) -> Collection[str]:
    try:
        return inspect.signature(function).parameters
    except ValueError:
        return ()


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

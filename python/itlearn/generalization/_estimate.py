"""The gap of a user's own learner, and the information that explains it, by repeated training."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._executors import checked_executor, map_runs
from itlearn._inputs import as_integer, seed_key
from itlearn._inputs import checks as check
from itlearn._progress import Progress, Reporting
from itlearn.generalization._enumeration import divergence
from itlearn.generalization._figures import Measured, Named, jackknife, mean_of
from itlearn.generalization._learners import MOST_COLUMNS, Learner
from itlearn.generalization._losses import Loss, LossLike
from itlearn.generalization._neighbours import LEAST_RUNS, K, NeighbourEstimates, Probes
from itlearn.generalization._runs import Study, Tally, is_wide, run_all
from itlearn.generalization._supersamples import DataSet, Sampler, take

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from numpy.typing import ArrayLike

    from itlearn._inputs import Floats, Seed


@dataclass(frozen=True)
class GapEstimate:
    """What :func:`estimate` measures. Each figure has a `value` and a `stderr` across runs.

    Attributes
    ----------
    gap, train_loss, test_loss
        The mean test loss minus the mean training loss, and those two.
    bounds
        ``"loss-difference"`` is range x sqrt(2 `information`), plus the mean rounding error of a
        loss with many values (Wang and Mao 2023). It explains the gap; it knows no more about
        it than `gap` does.
    information
        Between a pair's loss difference and which of the two was trained on, in nats.
    n, runs
        The size of each training set, in rows or groups, and their number.
    shared_data
        Whether all runs drew from one data set. The standard errors then cover only the choice
        of rows from it, and not the luck of that data set, which more runs do not average out.
    """

    gap: Measured
    train_loss: Measured
    test_loss: Measured
    bounds: Named[Measured]
    information: Measured
    n: int
    runs: int
    shared_data: bool
    _width: float = field(compare=False)
    #: Or why there are none.
    _probes: Probes | str = field(compare=False)

    @cached_property
    def neighbours(self) -> NeighbourEstimates | None:
        """The k-NN IMI and ICIMI estimates, computed on first use.

        None unless the learner exposes parameters; :meth:`estimate_neighbours` then says why.
        """
        return None if isinstance(self._probes, str) else self.estimate_neighbours()

    def estimate_neighbours(
        self, *, features: Callable[[Any, Any], Any] | None = None, k: int = K
    ) -> NeighbourEstimates:
        """As `neighbours`, with other settings.

        Parameters
        ----------
        features
            A function of (X, y) that gives, for each row, all that the learner and the loss see
            of it. Fewer columns give better estimates.
        k
            The number of neighbours.
        """
        if features is not None:
            check.function("features", features, "(X, y)")
        k = as_integer("k", k, least=1, most=self.runs - 1)
        if isinstance(self._probes, str):
            raise ValueError(f"there are no nearest-neighbour estimates: {self._probes}")
        return self._probes.estimates(features, k, self._width, self.gap.value)

    def __repr__(self) -> str:
        errors = ", errors for this data set only" if self.shared_data else ""
        return (
            f"GapEstimate(gap={self.gap}, loss-difference bound={self.bounds['loss-difference']}, "
            f"train_loss={self.train_loss.value:.4g}, test_loss={self.test_loss.value:.4g}, "
            f"n={self.n}, runs={self.runs}{errors})"
        )


def estimate(
    learner: Any,
    X: Any,
    y: Any,
    *,
    n: int | None = None,
    runs: int = 200,
    loss: LossLike = "zero-one",
    loss_range: ArrayLike | None = None,
    clip: bool = False,
    groups: Any = None,
    parameters: Callable[[Any], ArrayLike] | None = None,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> GapEstimate:
    """Measure a learner's generalization gap at size `n`, and bound it by information.

    Each run draws 2n rows without replacement, trains on half and tests on the rest. If the rows
    are independent draws from a population, the gap is unbiased for the learner's gap on that
    population. The standard errors say how well the runs pin down this data set's answer; they
    leave out how another data set's would differ.

    Parameters
    ----------
    learner
        A scikit-learn estimator, cloned for each run with every ``random_state`` in it reseeded.
        Or a function from (X, y) to a predictor, which is a function of X or has ``predict``; if
        it has a parameter ``rng``, it is given the run's generator.
    X, y
        Matched by position. X reaches the learner as the kind of array, sparse matrix, data frame
        or list that it is, and y as a NumPy array.
    n
        The size of each training set: at most, and by default, half of the rows or groups.
    loss
        ``"zero-one"``, ``"squared"``, ``"absolute"``, or a function of (y, predictions) that
        gives a loss for each row.
    loss_range
        The loss's (low, high), needed for all but zero-one loss.
    clip
        Whether a loss outside that range is clipped to it, rather than refused.
    groups
        A label for each row, where rows of one group depend on one another. Whole groups are then
        drawn, `n` counts groups, and a group's loss is the mean over its rows.
    parameters
        A function from a fitted predictor to its parameters, for the nearest-neighbour estimates.
        By default they are ``coef_`` and ``intercept_``, where those exist.
    executor
        A ``concurrent.futures.Executor`` to share the runs over. The result does not depend on it.
    """
    measure = Loss.checked(loss, loss_range, clip)
    source = DataSet(X, y, n, groups)
    measure.check_targets(source.y)
    return _study(learner, source, measure, runs, parameters, rng, executor, progress)


def estimate_sampled(
    learner: Any,
    sample: Callable[[int, np.random.Generator], Any],
    *,
    n: int,
    runs: int = 200,
    loss: LossLike = "zero-one",
    loss_range: ArrayLike | None = None,
    clip: bool = False,
    parameters: Callable[[Any], ArrayLike] | None = None,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> GapEstimate:
    """As :func:`estimate`, on fresh data for each run, so the standard errors are complete.

    ``sample(size, rng)`` returns ``(X, y)`` with that many independent rows.
    """
    measure = Loss.checked(loss, loss_range, clip)
    return _study(learner, Sampler(sample, n), measure, runs, parameters, rng, executor, progress)


def _study(
    learner: Any,
    source: DataSet | Sampler,
    loss: Loss,
    runs: int,
    parameters: Callable[[Any], ArrayLike] | None,
    rng: Seed,
    executor: Executor | None,
    progress: Progress,
) -> GapEstimate:
    runs = as_integer("runs", runs, least=2, most=10**9)
    executor, reporting = checked_executor(executor), Reporting(progress, "runs")
    if parameters is not None:
        check.function("parameters", parameters, "the fitted predictor")
    binary = loss.kind == "zero-one" and not source.grouped and (loss.low, loss.high) == (0, 1)
    # Finer steps round less, but leave fewer pairs in each cell, which inflates the information.
    steps = 1 if binary else 2 ** min(round(math.log2(runs * source.n) / 3), 8)
    _core.require_room(128 * (source.n + runs * (steps + 4)), f"{runs} runs of size {source.n}")
    study = Study(Learner(learner), source, loss, parameters, seed_key(rng), steps, binary)
    with reporting as reporter:
        if executor is None:
            tallies = [run_all(study, range(runs), reporter)]
        else:
            tallies = map_runs(run_all, study, runs, executor, reporter)

    train, test, rounding = np.concatenate([tally.means for tally in tallies]).T
    differences = np.concatenate([tally.differences for tally in tallies]) / source.n
    width = loss.high - loss.low
    bound = jackknife(partial(_bound, width=width), np.column_stack([rounding, differences]))
    return GapEstimate(
        gap=mean_of(test - train),
        train_loss=mean_of(train),
        test_loss=mean_of(test),
        bounds=Named({"loss-difference": bound}),
        information=jackknife(_information, differences),
        n=source.n,
        runs=runs,
        shared_data=isinstance(source, DataSet),
        _width=width,
        _probes=_probes(study, tallies, runs),
    )


def _information(differences: Floats) -> Floats:
    """Swapping a pair mirrors the law of its difference, so this is a divergence from symmetry."""
    return divergence(differences, (differences + differences[:, ::-1]) / 2)


def _bound(means: Floats, width: float) -> Floats:
    return width * (np.sqrt(2 * _information(means[:, 1:])) + means[:, 0])


def _probes(study: Study, tallies: list[Tally], runs: int) -> Probes | str:
    source = study.source
    if source.grouped:
        return "they need samples of one row each, not groups"
    found = [vector for tally in tallies for vector in tally.parameters if vector is not None]
    if len(found) < runs:
        return f"the learner has no coef_ of at most {MOST_COLUMNS} numbers; give parameters="
    if len({len(vector) for vector in found}) > 1 or not np.isfinite(found).all():
        return "the parameters are not finite, or differ in number between runs"
    if runs < LEAST_RUNS:
        return f"they need at least {LEAST_RUNS} runs"
    rows: list[Any] = [probe for tally in tallies for probe in tally.probes]
    if isinstance(source, DataSet):
        wide = is_wide(source.X) and not study.parameters
        places = np.concatenate(rows)
        rows = [] if wide else [(take(source.X, places), take(source.y, places))]
    if not rows:
        return f"X has more than {MOST_COLUMNS} columns"
    return Probes(np.array(found), rows, study.key)

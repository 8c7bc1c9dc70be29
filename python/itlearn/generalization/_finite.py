"""The true gap and every bound of a finite problem, by enumeration."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn._inputs import aligned, aligned_matrix, as_integer, column_labels, labels_of
from itlearn._inputs import checks as check
from itlearn._inputs.libraries import is_frame
from itlearn._progress import Progress, Reporting
from itlearn._public import public
from itlearn.generalization._enumeration import Problem
from itlearn.generalization._figures import Named

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from itlearn._inputs import Floats

#: The most outcomes of (supersample, selectors, hypothesis) that are enumerated.
MOST_OUTCOMES = 2**22
#: Chaining compares every two hypotheses.
MOST_HYPOTHESES = 2**13


@public
@dataclass(frozen=True)
class FiniteProblem:
    """The true gap and the bounds that :func:`finite_problem` finds, exact up to rounding.

    Attributes
    ----------
    true_gap : float
        The expected population loss minus the expected training loss.
    bounds : mapping of str to float
        Each bound by name. Most names follow the functions, as ``"imi"`` does :func:`imi_bound`,
        and use the exact cumulant generating function. Those ending in ``-bounded`` use only the
        range of the loss. Those with ``-averaged`` or ``-shared`` are the weaker forms that the
        arguments of those names give.
    information : mapping of str to float or ndarray
        The mutual information behind the bounds, in nats. ``"mi"`` and ``"cmi"`` are numbers.
        ``"imi"``, ``"cimi"`` and ``"icimi"`` have an entry for each training sample.

    Examples
    --------
    >>> from itlearn import generalization
    >>> def majority(samples):
    ...     return [1, 0] if sum(samples) < 2 else [0, 1]
    >>> problem = generalization.finite_problem([0.5, 0.5], majority, [[0, 1], [1, 0]], n=3)
    >>> problem.information["imi"].round(3).tolist()
    [0.131, 0.131, 0.131]
    """

    true_gap: float
    bounds: Named[float]
    information: Named[float | Floats]

    def __repr__(self) -> str:
        # Several bounds are often equal. Rounding, which varies by processor, must not pick one.
        best = min(self.bounds, key=lambda name: float(f"{self.bounds[name]:.6g}"))
        return (
            f"FiniteProblem(true_gap={self.true_gap:.6g}, {len(self.bounds)} bounds, "
            f"the least {best}={self.bounds[best]:.6g})"
        )


def finite_problem(
    law: ArrayLike,
    kernel: ArrayLike | Callable[[tuple[int, ...]], ArrayLike],
    loss: ArrayLike,
    *,
    n: int | None = None,
    reference: ArrayLike | None = None,
    chain: Sequence[ArrayLike] = (),
    progress: Progress = None,
) -> FiniteProblem:
    """Find the true gap and every bound exactly, for a problem small enough to enumerate.

    Use it to see how tight the bounds are. A sample takes one of Z values, and the learner returns
    one of W hypotheses. Enumeration covers (2 Z^2)^n W outcomes. That number may be at most 2^22,
    and W at most 8,192.

    Parameters
    ----------
    law : array_like
        The data distribution: the probability of each value of a sample, shape (Z,).
    kernel : array_like or callable
        The learner: the probability of each hypothesis given each training set. Give an array with
        n axes of length Z and then one of length W. Or give a function from a tuple of n values,
        each from 0 to Z - 1, to W probabilities.
    loss : array_like
        The loss of each hypothesis on each sample, shape (W, Z). If it is a data frame, the other
        labelled arguments are matched to its rows and columns.
    n : int, optional
        The size of the training set. Needed only when `kernel` is a function.
    reference : array_like, optional
        The reference distributions of :func:`individual_kl_bound`, shape (W,) or (n, W). The
        default is the distribution of the hypothesis.
    chain : sequence of array_like, optional
        The chain for :func:`chaining_bound`, as transition matrices of shape (W, W). The first
        turns the hypothesis into a noisier one, the second does the same to that, and so on. The
        chain ends at the fixed hypothesis that gives the least bound.
    progress : bool or callable, optional
        Whether to draw a bar, or a function of ``(done, total)`` stages.

    Returns
    -------
    FiniteProblem
        The true gap, the bounds, and the mutual information behind them.

    Examples
    --------
    A majority vote on three fair bits, under zero-one loss:

    >>> from itlearn import generalization
    >>> def majority(samples):
    ...     return [1, 0] if sum(samples) < 2 else [0, 1]
    >>> problem = generalization.finite_problem([0.5, 0.5], majority, [[0, 1], [1, 0]], n=3)
    >>> round(problem.true_gap, 4), round(problem.bounds["imi-bounded"], 4)
    (0.25, 0.2557)
    """
    reporting = Reporting(progress, "stages")
    table = check.finite("loss", loss, ndim=2)
    hypotheses, samples = table.shape
    names = _Names(labels_of(loss) or hypotheses, column_labels(loss) or samples)
    law = check.probabilities("law", aligned("law", law, names.samples, what="sample"), ndim=1)
    if samples != len(law) or hypotheses == 0:
        raise ValueError(f"loss has shape {table.shape}; it must be (hypotheses, {len(law)})")
    if hypotheses > MOST_HYPOTHESES:
        raise ValueError(f"loss has {hypotheses} hypotheses; give at most {MOST_HYPOTHESES}")
    learner = _kernel(kernel, n, samples, hypotheses, names)
    n = learner.ndim - 1
    references = None
    if reference is not None:
        references = check.probabilities(
            "reference", names.aligned("reference", reference, n), ndim=(1, 2)
        )
        if references.shape not in ((hypotheses,), (n, hypotheses)):
            raise ValueError(
                f"reference has shape {references.shape}; give ({hypotheses},) or {n, hypotheses}"
            )
    if not hasattr(chain, "__len__"):
        raise TypeError(f"chain is {chain!r:.60}; give a list of matrices")
    channels = [
        check.probabilities(
            f"chain[{i}]", names.aligned(f"chain[{i}]", channel, names.hypotheses), ndim=2
        )
        for i, channel in enumerate(chain)
    ]
    for place, channel in enumerate(channels):
        if channel.shape != (hypotheses, hypotheses):
            raise ValueError(
                f"chain[{place}] has shape {channel.shape}; it must be {hypotheses, hypotheses}"
            )

    problem = Problem(law, learner, table)
    stages: tuple[Callable[[], None], ...] = (
        problem.whole_sample,
        lambda: problem.single_samples(references),
        problem.single_pairs,
        problem.supersample,
        lambda: problem.chaining(channels),
    )
    with reporting as reporter:
        for done, stage in enumerate(stages, 1):
            stage()
            if reporter is not None:
                reporter(done, len(stages))
    return FiniteProblem(problem.true_gap, Named(problem.bounds), Named(problem.information))


@dataclass(frozen=True)
class _Names:
    """The labels of the loss table's axes, or their lengths where they have none."""

    hypotheses: list[Any] | int
    samples: list[Any] | int

    def aligned(self, name: str, value: Any, rows: list[Any] | int) -> Any:
        """Puts a distribution on the hypotheses, or a frame of them, in the loss table's order."""
        if not is_frame(value):
            return aligned(name, value, self.hypotheses, what="hypothesis", fill=0.0)
        return aligned_matrix(name, value, rows, self.hypotheses, what=("row", "hypothesis"))


def _kernel(kernel: object, n: int | None, samples: int, hypotheses: int, names: _Names) -> Floats:
    if not callable(kernel):
        kernel = check.probabilities("kernel", names.aligned("kernel", kernel, names.samples))
        n = max(kernel.ndim - 1, 1) if n is None else n
    elif n is None:
        raise TypeError("kernel is a function, so give the size of the training set as n=")
    n = as_integer("n", n, least=1)
    if n > 22 or (2 * samples**2) ** n * hypotheses > MOST_OUTCOMES:
        raise ValueError(
            f"n = {n} with {samples} samples and {hypotheses} hypotheses has more than 2^22 "
            "outcomes to enumerate; use a smaller problem, or estimate_sampled"
        )
    shape = (samples,) * n + (hypotheses,)
    if callable(kernel):
        sets = itertools.product(range(samples), repeat=n)
        rows = [names.aligned("kernel", kernel(data), 1) for data in sets]
        table = check.probabilities("kernel", rows, ndim=2)
        if table.shape[1] != hypotheses:
            raise ValueError(
                f"kernel returns {table.shape[1]} probabilities; loss has {hypotheses} rows"
            )
        return table.reshape(shape)
    assert isinstance(kernel, np.ndarray)
    if kernel.shape != shape:
        raise ValueError(f"kernel has shape {kernel.shape}; it must be {shape}")
    return kernel

"""Simulated arms."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._inputs import as_floats, as_integers, named_columns, seed_key
from itlearn._progress import Progress, Reporting
from itlearn.bandits._noise import (
    BernoulliNoise,
    Bounded,
    ExponentialNoise,
    Noise,
    PoissonNoise,
    SubGaussian,
    core_noise,
)

if TYPE_CHECKING:
    from collections.abc import Iterable

    from numpy.typing import ArrayLike

    from itlearn._inputs import Floats, Seed


class Arms:
    """The base of all simulated arms. They own a copy of their parameters and never change."""

    __slots__ = ("_handle", "_means", "_noise")

    def __init__(self, handle: _core.Arms, noise: Noise) -> None:
        self._handle = handle
        self._means = handle.means()
        self._noise = noise

    @property
    def means(self) -> Floats:
        """The true means, read-only."""
        return self._means

    @property
    def noise(self) -> Noise:
        """What a learner may assume of these arms."""
        return self._noise

    def __len__(self) -> int:
        return len(self._means)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} arms)"

    def pull(self, indices: ArrayLike, *, rng: Seed = None, progress: Progress = None) -> Floats:
        """One independent reward for each of `indices`, in their shape."""
        arms = as_integers("indices", indices, ndim=None)
        rewards = np.empty(arms.size)
        with Reporting(progress, "pulls") as reporter:
            self._handle.pull(arms.reshape(-1), seed_key(rng), rewards, reporter)
        return rewards.reshape(arms.shape)[()]

    def sample_means(
        self, counts: ArrayLike, *, rng: Seed = None, progress: Progress = None
    ) -> Floats:
        """For each arm, the mean of `counts` pulls: one number, or one for each arm.

        It is drawn at once from its exact law, so 1e12 pulls cost what one does.
        """
        pulls = as_integers("counts", counts, ndim=(0, 1))
        if pulls.ndim == 1 and len(pulls) != len(self):
            raise ValueError(
                f"counts has length {len(pulls)} but there are {len(self)} arms; "
                "give one for each, or a number"
            )
        means = np.empty(len(self))
        with Reporting(progress, "arms") as reporter:
            self._handle.sample_means(pulls.reshape(-1), seed_key(rng), means, reporter)
        return means


class _Family(Arms):
    """Arms that their means and their noise describe completely."""

    __slots__ = ()

    def __init__(self, means: ArrayLike, noise: Noise) -> None:
        super().__init__(_core.Arms.of_family(as_floats("means", means), noise._to_core()), noise)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.means,)


class Gaussian(_Family):
    """Normal rewards. `variances` is one number or one for each arm, and may be zero."""

    __slots__ = ("_variances",)

    def __init__(self, means: ArrayLike, *, variances: ArrayLike = 1.0) -> None:
        noise = SubGaussian(variances)
        super().__init__(means, noise)
        self._variances = noise.variances

    @property
    def variances(self) -> Floats:
        """One for each arm, read-only."""
        return np.broadcast_to(self._variances, len(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return _gaussian, (self.means, self._variances)


class Bernoulli(_Family):
    """Rewards of 1 with probability `means`, else 0."""

    __slots__ = ()

    def __init__(self, means: ArrayLike) -> None:
        super().__init__(means, BernoulliNoise())


class Poisson(_Family):
    """Poisson counts."""

    __slots__ = ()

    def __init__(self, means: ArrayLike) -> None:
        super().__init__(means, PoissonNoise())


class Exponential(_Family):
    """Exponential rewards, given by their means rather than their rates."""

    __slots__ = ()

    def __init__(self, means: ArrayLike) -> None:
        super().__init__(means, ExponentialNoise())


class Categorical(Arms):
    """Arm i gives ``values[j]`` with probability proportional to ``weights[i, j]``.

    Weights may be counts or probabilities. The noise is `Bounded` by the range of `values`.
    """

    __slots__ = ("_arguments",)

    def __init__(self, values: ArrayLike, weights: ArrayLike) -> None:
        rewards, table = as_floats("values", values), as_floats("weights", weights, ndim=2)
        if table.shape[1] != len(rewards):
            raise ValueError(
                f"weights has shape {table.shape} but there are {len(rewards)} values; "
                "give a row for each arm and a column for each value"
            )
        handle = _core.Arms.categorical(rewards, table.reshape(-1))
        super().__init__(handle, Bounded(*handle.reward_range()))
        self._arguments = (rewards.copy(), table.copy())

    def __reduce__(self) -> tuple[Any, ...]:
        return Categorical, self._arguments


class Empirical(Arms):
    """Arm i resamples ``samples[i]`` with replacement.

    This is a simulator: its answers are about the table, not about what the table was sampled
    from. For conclusions from data, use `certify`.

    Parameters
    ----------
    samples
        One array for each arm, of any lengths. The rows of a 2-D array are arms; so are the
        columns of a data frame, and the values of a dict.
    noise
        By default, `Bounded` by the range of all the samples.
    """

    __slots__ = ("_lengths",)

    def __init__(self, samples: Iterable[ArrayLike], *, noise: Noise | None = None) -> None:
        flat, self._lengths = _end_to_end(samples)
        handle = _core.Arms.empirical(
            flat, self._lengths.view(np.uintp), None if noise is None else core_noise(noise)
        )
        super().__init__(handle, noise or Bounded(*handle.reward_range()))

    def __reduce__(self) -> tuple[Any, ...]:
        return _empirical, (self._handle.samples(), self._lengths, self.noise)


def _end_to_end(samples: Any) -> tuple[Floats, Any]:
    """All arms' samples in one array, and how many each has."""
    if isinstance(samples, np.ndarray) and samples.ndim == 2:
        table = as_floats("samples", samples, ndim=2)
        return table.reshape(-1), np.full(len(table), table.shape[1], dtype=np.intp)
    columns = named_columns(samples)
    if columns is None and not np.iterable(samples):
        raise TypeError(f"samples is {samples!r:.60}; give one array for each arm")
    rows = [as_floats(f"samples[{arm!r}]", row) for arm, row in columns or enumerate(samples)]
    return np.concatenate([np.empty(0), *rows]), np.array([len(row) for row in rows], dtype=np.intp)


def _gaussian(means: Floats, variances: float | Floats) -> Gaussian:
    return Gaussian(means, variances=variances)


def _empirical(flat: Floats, lengths: Any, noise: Noise) -> Empirical:
    equal = (lengths == lengths[0]).all()
    rows = flat.reshape(len(lengths), -1) if equal else np.split(flat, np.cumsum(lengths)[:-1])
    return Empirical(rows, noise=noise)


def checked_arms(arms: object) -> Arms:
    if not isinstance(arms, Arms):
        raise TypeError(
            f"arms is a {type(arms).__name__}; give simulated arms, such as Gaussian(means)"
        )
    return arms

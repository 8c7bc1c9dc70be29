"""The result of a study of regret."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn._frozen import FrozenArrays
from itlearn._public import public
from itlearn._studies import table_text

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from itlearn._inputs import Floats, Integers
    from itlearn.regret._policies import Policy


@public
@dataclass(frozen=True, kw_only=True)
class PolicySummary:
    """One line of a `Summary`: a policy's regret at the last step, estimated from the runs.

    Attributes
    ----------
    policy
        Its label.
    mean_regret, stderr : float
        The mean over runs, and its standard error, which is infinite for one run.
    q05, median, q95 : float
        Quantiles over runs.

    Examples
    --------
    >>> from itlearn import bandits, regret
    >>> regret.simulate(bandits.Bernoulli([0, 1]), regret.UCB(), 1000).summary()["UCB"]
    PolicySummary(policy='UCB', mean_regret=12.0, stderr=0.0, q05=12.0, median=12.0, q95=12.0)
    """

    policy: Any
    mean_regret: float
    stderr: float
    q05: float
    median: float
    q95: float


@public
@dataclass(frozen=True, repr=False)
class Summary(Sequence[PolicySummary]):
    """A `PolicySummary` for each policy, by label or position. It prints as a table.

    Attributes
    ----------
    rows : tuple of PolicySummary

    Examples
    --------
    >>> from itlearn import bandits, regret
    >>> regret.simulate(bandits.Bernoulli([0, 1]), [regret.UCB(), regret.KLUCB()], 1000).summary()
           mean regret  stderr    5%  median   95%
    UCB           12.0     0.0  12.0    12.0  12.0
    KLUCB          1.0     0.0   1.0     1.0   1.0
    """

    rows: tuple[PolicySummary, ...]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Any:
        return iter(self.rows)

    def __getitem__(self, key: Any) -> Any:
        for row in self.rows:
            if row.policy == key:
                return row
        if isinstance(key, int | np.integer | slice):
            return self.rows[key]
        raise KeyError(f"{key!r} is none of the labels {[row.policy for row in self.rows]}")

    def to_pandas(self) -> Any:
        """The table for pandas.

        Returns
        -------
        pandas.DataFrame
            A row for each policy.

        Examples
        --------
        >>> from itlearn import bandits, regret
        >>> study = regret.simulate(bandits.Bernoulli([0, 1]), regret.UCB(), 1000)
        >>> study.summary().to_pandas()["mean_regret"].tolist()
        [12.0]
        """
        return import_module("pandas").DataFrame(map(asdict, self.rows))

    def __repr__(self) -> str:
        table = [["", "mean regret", "stderr", "5%", "median", "95%"]]
        for label, *numbers in (vars(row).values() for row in self.rows):
            shown = (f"{x:,.1f}" if 1 <= numbers[0] < 1e12 else f"{x:.3g}" for x in numbers)
            table.append([str(label), *shown])
        return table_text(table)


@public
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Study(FrozenArrays):
    """The result of `simulate`: the regret curve and the pulls of every run of every policy.

    Attributes
    ----------
    labels, policies : tuple
        Each policy's label and settings, in the order of the first axis.
    steps : ndarray
        The checkpoints, which rise to the last step.
    regret : ndarray
        The cumulative pseudo-regret, shape (policies, runs, checkpoints). It is the sum, over the
        steps so far, of the best mean minus the mean of the arm pulled.
    pulls : ndarray
        The pulls of each arm by the last step, shape (policies, runs, arms).
    names : ndarray or None
        The arms' names, if they have any.
    lower_bound : float or None
        The Lai-Robbins constant from `lower_bound`. It is None if each run drew new arms, or if the
        arms are not of a one-parameter family.

    Examples
    --------
    >>> from itlearn import bandits, regret
    >>> arms = bandits.Gaussian([1, 0])
    >>> study = regret.simulate(arms, regret.UCB(), 1000, checkpoints=[10, 100], rng=0)
    >>> study, study.steps, study.regret.shape
    (Study(100 runs of 1,000 steps: UCB), array([  10,  100, 1000]), (1, 100, 3))
    """

    labels: tuple[Any, ...]
    policies: tuple[Policy, ...]
    steps: Integers
    regret: Floats
    pulls: Integers
    names: NDArray[Any] | None
    lower_bound: float | None

    def __post_init__(self) -> None:
        self.__setstate__(dict(vars(self)))

    def __repr__(self) -> str:
        labels = ", ".join(map(str, self.labels))
        return f"Study({self.regret.shape[1]:,} runs of {self.steps[-1]:,} steps: {labels:.200})"

    def _stderr(self) -> Floats:
        """The standard error of the mean regret, by policy and checkpoint."""
        if (runs := self.regret.shape[1]) == 1:
            return np.full_like(self.regret[:, 0], math.inf)
        stderr: Floats = self.regret.std(axis=1, ddof=1) / math.sqrt(runs)
        return stderr

    def summary(self) -> Summary:
        """Each policy's regret at the last step.

        Returns
        -------
        Summary

        Examples
        --------
        >>> from itlearn import bandits, regret
        >>> regret.simulate(bandits.Bernoulli([0, 1]), regret.UCB(), 1000).summary()[0].median
        12.0
        """
        rows = []
        for label, final, stderr in zip(
            self.labels, self.regret[:, :, -1], self._stderr()[:, -1].tolist(), strict=True
        ):
            q05, median, q95 = np.quantile(final, [0.05, 0.5, 0.95]).tolist()
            numbers = {"q05": q05, "median": median, "q95": q95, "stderr": stderr}
            rows.append(PolicySummary(policy=label, mean_regret=float(final.mean()), **numbers))
        return Summary(tuple(rows))

    def to_pandas(self) -> Any:
        """The mean regret curves for pandas.

        Returns
        -------
        pandas.DataFrame
            A row for each policy and checkpoint.

        Examples
        --------
        >>> from itlearn import bandits, regret
        >>> arms = bandits.Bernoulli([0, 1])
        >>> regret.simulate(arms, regret.UCB(), 1000, checkpoints=[100]).to_pandas()
          policy  steps  mean_regret  stderr
        0    UCB    100          6.0     0.0
        1    UCB   1000         12.0     0.0
        """
        columns = {
            "policy": [label for label in self.labels for _ in self.steps],
            "steps": np.tile(self.steps, len(self.labels)),
            "mean_regret": self.regret.mean(axis=1).reshape(-1),
            "stderr": self._stderr().reshape(-1),
        }
        return import_module("pandas").DataFrame(columns)

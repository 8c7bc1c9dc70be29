"""Offline evaluation of a policy on a log of random choices."""

from __future__ import annotations

import math
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn._frozen import FrozenArrays
from itlearn._inputs import as_floats, encode
from itlearn._progress import Progress, Reporting
from itlearn._public import public
from itlearn._studies import standard_error
from itlearn.info import kl_bernoulli
from itlearn.regret._agent import Agent
from itlearn.regret._features import feature_names
from itlearn.regret._policies import checked_policy

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from itlearn._inputs import Floats, Integers, Seed
    from itlearn.bandits import Noise
    from itlearn.regret._policies import Policy

# The largest probability that a log of uniformly random choices is refused.
_FALSE_ALARM = 1e-9


@public
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Replay(FrozenArrays):
    """The result of `replay`: one run of the policy, made of the log's rows that it agreed with.

    Attributes
    ----------
    mean_reward : float
        The mean reward over those rows. It estimates what the policy would earn per step in a live
        run of that length.
    stderr : float
        Its standard error, treating the rewards as independent. It does not include how much the
        policy's learning varies from run to run. With only one row it is infinite.
    rows, arms, rewards : ndarray
        The position of each of those rows in the log, with its arm and reward.

    Examples
    --------
    >>> from itlearn import bandits, regret
    >>> regret.replay(regret.UCB(), ["a"] * 3, [0, 1, 1], bandits.BernoulliNoise())
    Replay(an estimated mean reward of 0.6667 +- 0.33 over 3 steps)
    """

    mean_reward: float
    stderr: float
    rows: Integers
    arms: NDArray[Any]
    rewards: Floats

    def __post_init__(self) -> None:
        self.__setstate__(dict(vars(self)))

    def __repr__(self) -> str:
        return (
            f"Replay(an estimated mean reward of {self.mean_reward:.4g} +- {self.stderr:.2g} over "
            f"{len(self.rows):,} steps)"
        )

    def to_pandas(self) -> Any:
        """The rows that the policy agreed with.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> from itlearn import bandits, regret
        >>> regret.replay(regret.UCB(), ["a"], [1], bandits.BernoulliNoise()).to_pandas()
           row arm  reward
        0    0   a     1.0
        """
        columns = {"row": self.rows, "arm": self.arms, "reward": self.rewards}
        return import_module("pandas").DataFrame(columns)


def replay(
    policy: Policy,
    arms: ArrayLike,
    rewards: ArrayLike,
    noise: Noise,
    *,
    contexts: Any = None,
    rng: Seed = None,
    progress: Progress = None,
) -> Replay:
    """Evaluate a policy offline, on a log in which every arm was chosen uniformly at random.

    This is the replay method of Li, Chu, Langford and Wang (2011). The policy goes through the log
    in order. If it chooses the logged arm, the row counts and the policy learns from it. Otherwise
    the row is skipped. With K arms about one row in K counts, and those rows have the same
    distribution as a live run.

    A log is refused if it is grouped by arm, or if its arms' counts are too uneven to have come
    from uniform choices.

    Parameters
    ----------
    policy : Policy
        The policy to evaluate. It cannot be an `Index`.
    arms, rewards : array_like
        The arm shown in each row, and its reward. The policy chooses among the arms that appear,
        in sorted order.
    noise : bandits.Noise
        What you know about the rewards, such as ``bandits.BernoulliNoise()``.
    contexts : array_like or data frame, optional
        For a linear policy: the context of each row, shape (rows, features).
    rng : int or numpy.random.Generator, optional
        Anything that ``numpy.random.default_rng`` takes.
    progress : bool or callable, optional
        Whether to show a bar, or a function of ``(done, total)`` in rows.

    Returns
    -------
    Replay
        The estimated mean reward, and the rows that counted.

    Examples
    --------
    >>> import numpy as np
    >>> from itlearn import bandits, regret
    >>> rng = np.random.default_rng(0)
    >>> shown = rng.choice(["old", "new"], 100_000)
    >>> clicks = rng.random(100_000) < np.where(shown == "new", 0.2, 0.1)
    >>> score = regret.replay(regret.Thompson(), shown, clicks, bandits.BernoulliNoise(), rng=0)
    >>> round(score.mean_reward, 2)
    0.2
    """
    names, codes = encode("arms", arms, sort=True, tidy=True)
    features: list[Any] | int | None = None
    if checked_policy("policy", policy)._needs_contexts and contexts is None:
        raise TypeError(f"{policy!r} needs contexts=, with a row for each row of the log")
    if contexts is not None:
        features = feature_names("contexts", contexts)
        features = features or as_floats("contexts", contexts, ndim=2).shape[1]
    agent = Agent(names, policy, noise, features=features, rng=rng)
    places, values, table = agent._log(arms, rewards, contexts)
    _require_uniform(places, names)
    with Reporting(progress, "rows") as reporter:
        rows = agent._handle.replay(places, values, table, reporter)
    if not len(rows):
        raise ValueError(f"the policy agreed with none of the {len(places)} rows; give more")
    earned = values[rows].clip(*agent._noise._to_core().reward_range())
    return Replay(
        mean_reward=float(earned.mean()),
        stderr=standard_error(earned),
        # Blank rows were dropped.
        rows=np.flatnonzero(codes >= 0)[rows],
        arms=agent.names[places[rows]],
        rewards=earned,
    )


def _require_uniform(places: Integers, names: list[Any]) -> None:
    """Tests each arm's count, and how often a row repeats the last arm, by Chernoff's bound."""
    counts, total, chance = np.bincount(places, minlength=len(names)), len(places), 1 / len(names)
    threshold = math.log((2 * len(names) + 1) / _FALSE_ALARM)
    surprise = total * kl_bernoulli(counts / total, chance)
    if np.max(surprise) > threshold:
        arm = np.argmax(surprise)
        raise ValueError(
            f"arms has {names[arm]!r} in {counts[arm]:,} of {total:,} rows, so its {len(counts):,} "
            "arms were not chosen uniformly at random and a replay would be biased; give only the "
            "rows that were"
        )
    repeats = np.count_nonzero(np.diff(places) == 0) / max(total - 1, 1)
    if repeats > chance and (total - 1) * kl_bernoulli(repeats, chance) > threshold:
        raise ValueError(
            f"arms repeats the arm of the row before in {repeats:.0%} of its rows, too often for "
            "random choices, so a replay would be biased; put the log in order of time"
        )

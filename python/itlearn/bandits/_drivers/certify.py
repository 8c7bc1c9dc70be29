"""What scores already collected prove."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from itlearn import _core
from itlearn._inputs import label_array
from itlearn.bandits._arms.names import Names
from itlearn.bandits._arms.noise import (
    ExponentialNoise,
    GaussianNoise,
    PoissonNoise,
    UnknownVariance,
)
from itlearn.bandits._drivers.scores import Cells, Scores, in_order_of, long, noise_of_means, wide
from itlearn.bandits._methods.base import Ladder, Method, Pairwise
from itlearn.bandits._questions.asked import Asked, as_split, index_of_control, pose
from itlearn.bandits._questions.goal import as_goal
from itlearn.bandits._results.assumptions import SKEWED
from itlearn.bandits._results.identification import Identification, Status
from itlearn.bandits._results.outcome import build_result

if TYPE_CHECKING:
    from itlearn._inputs import Floats, Integers
    from itlearn.bandits._arms.noise import Noise
    from itlearn.bandits._questions.base import Question

# A log without periods is cut into this many blocks of rows, to test whether the split changed.
_BLOCKS = 16
_CHANGED_SPLIT = (
    "the arms' shares of the rows change over the table, far beyond chance, so a trend could "
    "favour one of them. Give period=, such as the date, so that arms are compared within periods; "
    "or split=, if the shares were fixed and the rows are not in order of time"
)


def certify(
    scores: Any,
    noise: Noise | Mapping[str, Noise],
    m: int = 1,
    *,
    epsilon: float | Mapping[str, float] | None = None,
    delta: float = 0.05,
    question: Question | None = None,
    control: Any = None,
    minimize: bool = False,
    absent: float | Literal["random"] | None = None,
    arm: Any = None,
    score: Any = None,
    item: Any = None,
    unit: Any = None,
    period: Any = None,
    split: Any = None,
) -> Identification:
    """Find the best `m` arms in scores that you already have, and how much those scores prove.

    There are two kinds of data. On *shared items*, such as test questions, the arms are scored on
    the same items and are compared item by item. The answer is then about the population that the
    items were sampled from. With *visitors*, as in the log of an A/B test, each score comes from a
    different person or trial.

    The guarantee is anytime-valid: you may call this again as items or whole periods are added, and
    the chance that any call is wrong stays at most `delta`.

    Parameters
    ----------
    scores : array_like, data frame or dict of columns
        A wide table has a column for each arm and a row for each item, with NaN or null where a
        score is absent. Its column names become the arms' names. A long table has a row for each
        score, and needs `arm` and `score`. For several metrics, give a long table, or a dict of
        wide tables by metric.
    noise : Noise or dict
        What you know about the scores, such as ``Bounded(0, 1)``. For several metrics, a dict by
        metric.
    m : int
        How many arms to select.
    epsilon : float or dict, optional
        How far a selected arm's mean may fall below the m-th best. The result is `certified` only
        if the scores prove that much. If you leave it out, the result is certified for whatever
        epsilon they do prove, so check ``result.epsilon``. A question that gives each arm a verdict
        then uses zero.
    delta : float
        The largest probability of a wrong answer.
    question : Question, optional
        What to prove in place of the best m, such as ``Compare()`` or ``Above(0.8)``.
    control : optional
        The arm to compare with. With m = 1 it is selected unless a challenger is proved better.
    minimize : bool
        Whether the smallest means are the best.
    absent : float or "random", optional
        How to treat a missing score.

        - By default it could be anything. If the noise has a range, it takes the value that is
          worst for the claim being tested. Otherwise it is refused.
        - A number replaces every missing score, such as 0 for a model that failed to answer.
        - ``"random"`` leaves missing scores out. That is valid only if they are missing for reasons
          unrelated to any score.

        NaN is always a missing score, and so is a labelled item that only some arms have. The one
        exception is a dict of lists or arrays of different lengths: the shorter ones have not yet
        reached the later items.
    arm, score : optional
        The columns of a long table that hold each score's arm, and the score. For several metrics,
        `score` is a dict of columns by metric; by default each column has its metric's name.
    item : optional
        The column of a long table that identifies each score's item, or a list of columns. Without
        it, every row is a different visitor. If an arm has several rows for one item, they are
        averaged. So are rows of a wide table that have the same label.
    unit : optional
        The column, or a list of them, that identifies the unit of randomisation when several rows
        are not independent, such as one user's visits or the questions on one passage. Each unit's
        rows are averaged, and it counts in its earliest period.
    period : optional
        The column, or a list of them, that holds the visitors' period, such as the date. Arms are
        compared within periods, so the traffic split may change between them.
    split : array_like or dict, optional
        The shares of visitors that the arms were meant to get. Counts that contradict them, a
        sample ratio mismatch, give the status ``"refuted"``.

    Returns
    -------
    Identification
        The selected arms, the epsilon that the scores prove, and each arm's interval.

    See Also
    --------
    Experiment : Collects only the scores that are needed.

    Examples
    --------
    >>> import numpy as np
    >>> from itlearn import bandits
    >>> difficulty = np.random.default_rng(0).random(1000)
    >>> scores = {"plain": difficulty < 0.70, "worked": difficulty < 0.73}
    >>> result = bandits.certify(scores, bandits.BernoulliNoise(), epsilon=0)
    >>> result.selected, result.certified
    (array(['worked'], dtype=object), True)
    """
    has_control, headers = control is not None, {"item": item, "unit": unit, "period": period}
    asked = pose(question, noise, epsilon, m=m, minimize=minimize, has_control=has_control)
    goal = as_goal(m, 0.0 if epsilon is None else asked.epsilon, delta, asked.minimize)
    tables = _tables(scores, asked, absent, arm, score, headers)
    table, names = tables[0], tables[0].names
    count = table.values.shape[1] if names is None else len(names)
    order = count if names is None else names
    each = zip(asked.for_arms(order).noises, tables, strict=True)
    noises = tuple(noise_of_means(noise) if own.is_averaged else noise for noise, own in each)
    asked = asked._replace(noises=noises, epsilons=tuple(x or 0.0 for x in asked.epsilons))
    if split is not None and table.log is None:
        raise ValueError("split is given, but all arms take the same items; it is for visitors")
    is_unchecked = table.collection == "one period" and split is None
    if is_unchecked and table.log and _split_changes(table.log[0], table.values[0], count):
        raise ValueError(_CHANGED_SPLIT)
    named = Names(names, saved=False) if has_control and names is not None else None
    index, is_random = index_of_control(control, named, count), Cells(asked.noise, absent).is_random
    design = {"paired": table.log is None, "control": index, "split": as_split(split, order)}
    method = _method(table, asked, is_random, has_control)
    outcome = _core.certify(
        [(own.values, own.log, own.lengths) for own in tables],
        is_random,
        (count, asked.noise._to_core(), goal, design | asked.to_core()),
        method._to_core(),
        lambda metric, row, column: tables[metric].cell(row, column),
    )
    status: Status = "no data"
    if math.isfinite(outcome[1]):
        # If no epsilon was asked for, any finite one is an answer about m arms.
        is_open = epsilon is None and asked.selects_m
        status = "proved" if is_open else "unproved"
    reason = None if status == "proved" else _why_unproved(status, table, asked.noise, absent)
    return build_result(
        outcome,
        goal,
        method,
        asked.noise,
        unfinished=status,
        names=None if names is None else label_array(names),
        collection=table.collection,
        control=index,
        reason=reason,
    )


def _why_unproved(status: Status, table: Scores, noise: Noise, absent: Any) -> str | None:
    if status == "no data" and isinstance(noise, UnknownVariance):
        return f"with min_pulls={noise.min_pulls}, some arm's scores are {SKEWED}"
    padding = (len(table.values) - table.lengths).sum()
    if absent is None and (missing := np.count_nonzero(np.isnan(table.values)) - padding):
        return (
            f"{missing:,} of the scores are missing, and each counts as the worst case. If they "
            'are missing by chance, give absent="random"; or give absent= a score to use instead'
        )
    return None


def _tables(
    scores: Any, asked: Asked, absent: Any, arm: Any, score: Any, headers: dict[str, Any]
) -> list[Scores]:
    """Reads `scores` into one table for each metric."""
    cells = [Cells(noise, absent) for noise in asked.noises]
    if any(header is not None for header in (arm, score, *headers.values())):
        if arm is None or (score is None and not asked.metrics):
            raise ValueError("a long table needs both arm= and score=, the names of those columns")
        columns = list(asked.metrics) if score is None else asked.columns("score", score)
        tables = long(scores, {"arm": arm} | headers, columns, cells)
    elif not asked.metrics:
        tables = [wide("scores", scores, cells[0])]
    elif isinstance(scores, Mapping):
        titles = [f"scores[{metric!r}]" for metric in asked.metrics]
        each = list(map(wide, titles, asked.columns("scores", scores), cells))
        tables = [
            in_order_of(each[0], x, (titles[0], y)) for x, y in zip(each, titles, strict=True)
        ]
    else:
        raise TypeError(
            "scores must be a dict of tables by metric, or a long table whose arms are in the "
            "column arm="
        )
    for values, *_ in tables:
        if values.size == 0 or (np.isnan(values[:1]).all() and np.isnan(values).all()):
            raise ValueError("scores holds no score; give a column of scores for each arm")
    return tables


def _method(table: Scores, asked: Asked, is_random: bool, has_control: bool) -> Method:
    """`Pairwise` if it has a bound for this noise and enough rows to pair, or else `Ladder`."""
    pooled, noise = Ladder(independent=False), asked.noise
    if asked.question is not None or has_control:
        return Pairwise()
    if table.log is not None or isinstance(noise, UnknownVariance | GaussianNoise):
        return Pairwise()
    if is_random:
        # The choice depends on which scores are missing and never on their values, so it cannot
        # bias the result.
        present = ~np.isnan(table.values)
        counts = present.sum(axis=0)
        if (present[present[:, counts.argmax()]].sum(axis=0) < counts / 2).any():
            return pooled
    return pooled if isinstance(noise, PoissonNoise | ExponentialNoise) else Pairwise()


def _split_changes(arms: Integers, scores: Floats, count: int) -> bool:
    """Whether the arms' shares of the rows differ between blocks of the log.

    Rows that are grouped by arm or sorted by score say nothing about the order of arrival, so they
    are not tested. For rows in random order, a false alarm has a chance under one in a billion.
    """
    size, steps = len(arms) // _BLOCKS, np.diff(scores)
    if size < 2 or min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)) == 0:
        return False
    blocks = arms[: size * _BLOCKS].reshape(_BLOCKS, size)
    counts = np.array([np.bincount(block, minlength=count) for block in blocks])
    changes = np.count_nonzero(np.diff(blocks), axis=1)
    counts = counts[changes > size * (1 - ((counts / size) ** 2).sum(axis=1)) / 2]
    if len(counts) < 2:
        return False
    # Apply Bernstein's inequality to each block's counts, and to their cumulative sums.
    seen, level = np.concatenate([counts, counts.cumsum(axis=0)]), math.log(4e9 * counts.size)
    expected = seen.sum(axis=1, keepdims=True) * counts.mean(axis=0) / size
    return bool((np.abs(seen - expected) > np.sqrt(2 * level * expected) + level).any())

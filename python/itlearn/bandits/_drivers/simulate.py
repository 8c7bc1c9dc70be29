"""Monte Carlo studies: many runs of several methods on the same arms."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from itlearn import _core
from itlearn._inputs import as_flag, as_integer, as_integers, seed_key
from itlearn._progress import Progress, Reporter
from itlearn._studies import Instances, distinct_labels, entries, offset_reporter, share_runs
from itlearn.bandits._arms.base import call_with_names
from itlearn.bandits._arms.simulator import Simulator, is_paired
from itlearn.bandits._drivers.simulated import Metrics, Simulated, by_metric
from itlearn.bandits._lower_bounds.instance import instance_lower_bound
from itlearn.bandits._methods.base import Ladder, Method
from itlearn.bandits._questions.base import VERDICTS, Answers, Question, Truth
from itlearn.bandits._questions.goal import Goal
from itlearn.bandits._results.identification import UncertifiedWarning
from itlearn.bandits._results.study import Study

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from concurrent.futures import Executor

    from numpy.typing import ArrayLike, NDArray

    from itlearn._inputs import Floats, Integers, Seed
    from itlearn.bandits._arms import Arms

    _Arms = Arms | Simulator | Mapping[str, Arms | Simulator]

# The core's codes for how a run ended.
_PROVED, _HEURISTIC, _CAP = range(3)
# The core's row for a run starts with this many numbers: the low and high words of the total pulls,
# how the run ended, and whether it was refuted. The answer follows.
_ROW_HEADER = 4


class _Design(NamedTuple):
    instances: Instances[Arms | Simulator | Metrics]
    simulated: Simulated
    methods: tuple[Method, ...]
    # One for each budget.
    goals: list[Goal]
    key: int
    keep_pulls: bool


class _Trials(NamedTuple):
    """Arrays whose first axes are methods, budgets and runs."""

    # The core's row for each run.
    rows: NDArray[np.uint64]
    # The m-th best mean and the worst selected one, both negated if the goal is to minimise.
    means: Floats
    # 1 where a question's verdicts or the control rule were broken, else 0; NaN if unknown.
    errors: Floats


def simulate(
    arms: _Arms | Callable[[np.random.Generator], _Arms],
    methods: Iterable[Method | None] | Mapping[Any, Method | None] | Method,
    m: int = 1,
    *,
    epsilon: float | Mapping[str, float] | None = None,
    delta: float = 0.05,
    question: Question | None = None,
    control: Any = None,
    runs: int,
    minimize: bool = False,
    max_pulls: ArrayLike | None = None,
    keep_pulls: bool = False,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: Progress = None,
) -> Study:
    """Compare identification methods in a Monte Carlo study, by running each `runs` times.

    The result of run i depends only on `rng` and i. It does not change with `runs`, the other
    methods or budgets, the threads or the executor. Each run shuffles the arms, so that ties favour
    none of them.

    Parameters
    ----------
    arms : Arms, Simulator or callable
        The arms, or a function ``arms(rng)`` that draws a new problem instance for each run. All
        methods face the same instances. Every instance must have the same kind, number and names of
        arms, and the first decides the default method. Errors and regret are reported for a
        `Simulator` only if it was given its true ``means``.
    methods : list or dict
        The methods, or a dict of them by label. None stands for the default method.
    m, epsilon, delta, question, control, minimize, rng
        As in `identify`.
    runs : int
        How many runs of each method, at each budget.
    max_pulls : int or list of int, optional
        The budget of each run, as in `identify`. A list runs every method afresh at each budget.
    keep_pulls : bool
        Whether to keep the pulls of each arm in each run, as ``study.pulls``.
    executor : concurrent.futures.Executor, optional
        Where to run the study, such as a process pool or a Dask client's ``get_executor()``. By
        default the runs are spread over this process's threads, except that a `Simulator` or a
        `Custom` rule runs on the calling thread.
    progress : bool or callable, optional
        As in `identify`, but it counts runs.

    Returns
    -------
    Study
        Each run's pulls, answer and simple regret. Its ``summary()`` prints as a table.

    Examples
    --------
    >>> from itlearn import bandits
    >>> arms = bandits.Gaussian([0.5, 0.3, 0.0])
    >>> study = bandits.simulate(arms, [bandits.LUCB()], epsilon=0.1, runs=50, rng=0)
    >>> study.total_pulls.shape, bool(study.correct.all())
    ((1, 50), True)

    Regret against budget:

    >>> study = bandits.simulate(arms, [None], max_pulls=[30, 3000], runs=1000, rng=0)
    >>> study.regret.mean(axis=-1).round(1)
    array([[0.1, 0. ]])

    On a fresh instance in each run:

    >>> def draw(rng):
    ...     return bandits.Bernoulli(rng.random(4))
    >>> study = bandits.simulate(draw, [bandits.Uniform()], max_pulls=40, runs=9, keep_pulls=True)
    >>> study.pulls[0, 0]
    array([10, 10, 10, 10])
    """
    key, budgets = seed_key(rng), _listed_budgets(max_pulls)
    instances = Instances(arms, key, by_metric)
    settings = {"epsilon": epsilon, "m": m, "minimize": minimize, "max_pulls": max_pulls}
    simulated = Simulated.posed(instances.first, question, control, **settings)
    first, keep_pulls = simulated.arms, as_flag("keep_pulls", keep_pulls)
    goals = [simulated.goal(m, delta, x) for x in budgets or [max_pulls]]
    goal, (labels, chosen) = goals[0], _labelled(methods, simulated, goals[0])
    count, setups = as_integer("runs", runs, least=1), len(chosen) * len(goals)
    kept = min(goal.m, len(first)) + (keep_pulls + 2 * (question is not None)) * len(first)
    room = (130 + 32 * kept) * count * setups
    _core.require_room(min(room, 2**63), f"a study of {count} runs")
    design = _Design(instances, simulated, chosen, goals, key, keep_pulls)
    trials = _joined(share_runs(_trials, design, count, executor, progress, "runs", setups))
    rows, means, errors = (x if budgets else x[:, 0] for x in trials)
    low, high, ending, refuted = np.moveaxis(rows[..., :_ROW_HEADER], -1, 0)
    width = _answer_width(simulated, goal)
    answers, pulls = np.split(rows[..., _ROW_HEADER:].astype(np.int64), [width], axis=-1)
    selected, verdicts = _named(answers, simulated)
    _warn_of_uncertified(ending, refuted, goal)
    regret, correct = _scores(np.asarray(means, float), goal)
    if not np.isnan(errors).any():
        correct = (errors == 0) & (True if correct is None else correct)
    fits = not high.any() and low.max() < 2**63
    return Study(
        labels=labels,
        methods=chosen,
        max_pulls=budgets or goal.max_pulls,
        total_pulls=low.astype(np.int64) if fits else high * 2.0**64 + low,
        pulls=pulls if keep_pulls else None,
        selected=selected,
        verdicts=verdicts,
        regret=regret,
        correct=correct,
        certified=(ending == _PROVED) & (refuted == 0),
        cut_short=ending == _CAP if goal.spends_all else ending > _HEURISTIC,
        lower_bound=None if instances.is_fresh or question else _lower_bound(first, goal),
        m=goal.m,
        epsilon=None if goal.spends_all else goal.epsilon,
        delta=goal.delta,
    )


def _listed_budgets(max_pulls: Any) -> tuple[int, ...] | None:
    is_list = np.iterable(max_pulls) and not isinstance(max_pulls, str | bytes)
    if not is_list:
        return None
    budgets = tuple(as_integers("max_pulls", max_pulls, ndim=1).tolist())
    if not budgets:
        raise ValueError("max_pulls is empty; give at least one budget")
    return budgets


def _trials(design: _Design, runs: range, reporter: Reporter | None) -> _Trials:
    instances, simulated, methods, goals, key, keep_pulls = design
    first, width, pieces = simulated.arms, _answer_width(simulated, goals[0]), []
    setups = [simulated.setup(goal, method) for method in methods for goal in goals]
    for piece, arms in instances.batches(runs):
        done, total = (piece.start - runs.start) * len(setups), len(runs) * len(setups)
        handles, span = list(map(simulated.handle, arms)), (piece.start, piece.stop)
        part = offset_reporter(reporter, done, total)
        flat = call_with_names(
            first._names, _core.simulate, handles, setups, key, span, keep_pulls, part
        )
        shape = len(methods), len(goals), len(piece)
        rows = np.reshape(flat, (*shape, _ROW_HEADER + width + keep_pulls * len(first)))
        answers = rows[..., _ROW_HEADER : _ROW_HEADER + width].astype(np.int64)
        metrics = [_means_of(own) for own in zip(*map(simulated.metrics, arms), strict=True)]
        means = np.full((*shape, 2), np.nan)
        if simulated.asked.question is None:
            means = _true_means(metrics[0], answers, goals[0])
        pieces.append(_Trials(rows, means, _errors(simulated, metrics, answers)))
    return _joined(pieces)


def _answer_width(simulated: Simulated, goal: Goal) -> int:
    """The length of an answer, which is m arms or else a verdict code for each arm."""
    return goal.m if simulated.asked.selects_m else len(simulated.given)


def _named(answers: Integers, simulated: Simulated) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """The arms selected, and any verdicts, as the user names them."""
    question, names = simulated.asked.question, simulated.arms.names
    if question is None or question._selects_m:
        return answers if names is None else names[answers], None
    is_chosen = answers == VERDICTS.index(question._favourable(simulated.asked.minimize))
    arms = np.arange(answers.shape[-1]) if names is None else names
    selected = np.empty(answers.shape[:-1], object)
    for run in np.ndindex(selected.shape):
        selected[run] = arms[is_chosen[run]]
    return selected, np.array(VERDICTS, object)[answers]


def _errors(simulated: Simulated, metrics: list[Floats], answers: Integers) -> Floats:
    """The `errors` of `_Trials`. `metrics` holds each metric's true means by instance and arm."""
    asked, control = simulated.asked, simulated.control
    question, unknown = asked.question, np.full(answers.shape[:-1], np.nan)
    if any(np.isnan(means).any() for means in metrics):
        return unknown
    if question is None:
        if control is None or answers.shape[-1] > 1:
            return unknown
        scores = -metrics[0] if asked.minimize else metrics[0]
        own = np.take_along_axis(scores[None, None], answers, axis=-1)[..., 0]
        return np.asarray((answers[..., 0] != control) & (own <= scores[:, control]), float)
    each = map(Truth, metrics, map(float, asked.epsilons), asked.minimizes)
    truth = dict(zip(asked.metrics or [""], each, strict=True))
    if question._selects_m:
        blank = np.zeros((*answers.shape[:-1], len(simulated.given)), np.uint8)
        return question._is_wrong(truth, Answers(blank, answers, control)).astype(float)
    return question._is_wrong(truth, Answers(answers.astype(np.uint8), None, control)).astype(float)


def _joined(pieces: list[_Trials]) -> _Trials:
    return _Trials(*(np.concatenate(arrays, axis=2) for arrays in zip(*pieces, strict=True)))


def _means_of(instances: tuple[Arms | Simulator, ...]) -> Floats:
    """The true means by instance and arm, or NaN for a simulator that was given none."""
    unknown = np.broadcast_to(np.nan, len(instances[0]))
    return np.array([unknown if x.means is None else x.means for x in instances])


def _true_means(means: Floats, selected: Integers, goal: Goal) -> Floats:
    """The `means` of `_Trials`."""
    scores = -means if goal.minimize else means
    worst = np.take_along_axis(scores[None, None], selected, axis=-1).min(axis=-1)
    mth_best = np.partition(scores, -goal.m)[:, -goal.m]
    return np.stack(np.broadcast_arrays(mth_best, worst), axis=-1)


def _scores(means: Floats, goal: Goal) -> tuple[Floats | None, NDArray[np.bool_] | None]:
    """Each answer's regret, and whether it is correct."""
    if np.isnan(means).any():
        return None, None
    mth_best, worst = np.moveaxis(means, -1, 0)
    regret = mth_best - worst
    # The two forms of this comparison can round differently, and either counts as correct.
    return regret, (regret <= goal.epsilon) | (worst >= mth_best - goal.epsilon)


def _warn_of_uncertified(ending: NDArray[Any], refuted: NDArray[Any], goal: Goal) -> None:
    if capped := np.count_nonzero(ending == _CAP if goal.max_pulls else ending >= _CAP):
        warnings.warn(
            f"{capped:,} runs stopped uncertified at a cap on their pulls: some arm is tied with "
            "a rival or a limit, or nearly. Ask for a larger epsilon, or give max_pulls.",
            UncertifiedWarning,
            stacklevel=3,
        )
    if refuted.any():
        warnings.warn(
            f"{refuted.sum():,} runs are not certified, because some arm's variance is far above "
            "what the simulator's noise allows. Use Bounded(low, high) or UnknownVariance().",
            UncertifiedWarning,
            stacklevel=3,
        )


def _labelled(
    methods: Any, simulated: Simulated, goal: Goal
) -> tuple[tuple[Any, ...], tuple[Method, ...]]:
    given = entries("methods", methods, Method, "Ladder()")
    chosen = tuple(
        simulated.method(method, goal, f"methods[{place!r}]") for place, method in given.items()
    )
    if isinstance(methods, Mapping):
        return tuple(given), chosen
    default = Ladder(not is_paired(simulated.arms))
    labels = ("Ladder" if x == default else repr(x).removesuffix("()") for x in chosen)
    return distinct_labels(labels), chosen


def _lower_bound(arms: Arms | Simulator, goal: Goal) -> float | None:
    if isinstance(arms, Simulator) or goal.spends_all:
        return None
    m, epsilon, delta, minimize, *_ = goal
    try:
        return instance_lower_bound(arms, m, epsilon=epsilon, delta=delta, minimize=minimize)
    except (TypeError, ValueError):
        # The runs accepted these arguments, so the error means that no bound is known here.
        return None

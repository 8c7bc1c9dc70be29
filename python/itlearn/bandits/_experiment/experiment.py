"""Live experiments: the method asks for pulls, and you tell it what happened."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._inputs import (
    aligned,
    as_flag,
    as_floats,
    as_integer,
    seed_key,
)
from itlearn._locks import new_lock
from itlearn._progress import Progress, Reporting
from itlearn._public import public
from itlearn.bandits._arms.names import Names
from itlearn.bandits._arms.noise import ExponentialNoise, Noise, SubGaussian
from itlearn.bandits._experiment.batch import Batch
from itlearn.bandits._experiment.forecast import Forecast, forecast
from itlearn.bandits._experiment.items import Items
from itlearn.bandits._experiment.saving import Saving
from itlearn.bandits._experiment.state import reads_state, repeated, writes_state
from itlearn.bandits._experiment.telling import Telling, is_one_label
from itlearn.bandits._methods.base import Method
from itlearn.bandits._methods.choice import live_method
from itlearn.bandits._questions.asked import as_split, index_of_control, pose
from itlearn.bandits._questions.goal import as_goal_or_budget, out_of_budget
from itlearn.bandits._results.assumptions import why_held
from itlearn.bandits._results.identification import Identification, UncertifiedWarning
from itlearn.bandits._results.outcome import build_result

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping

    from numpy.typing import ArrayLike, NDArray

    from itlearn._inputs import Integers, Seed
    from itlearn.bandits._questions.base import Question
    from itlearn.bandits._results.assumptions import Collection
    from itlearn.bandits._results.identification import Status

NO_LIMIT = 2**63 - 1
# The most pulls that `run` passes to the user's function at once.
RUN_BATCH = 2**20
# At epsilon 0 a tie never ends, so by default one call of `run` stops after this many pulls.
RUN_TIE_CAP = 10**8


@public
class Experiment(Telling, Saving):
    """Find the best `m` arms in a real trial: an A/B/n test, or a choice of model on a test set.

    Call `ask` to learn which arms to pull, pull them, and report the rewards with `tell_tickets` or
    `tell`. Repeat until `done`. If a function can give the rewards at once, `run` does the whole
    loop. The inference is anytime-valid, so you may read `result` as often as you like.

    By default two arms are compared only within *periods*, such as days, in which both ran, or on
    *items*, such as test questions, that both took. A trend that all arms share therefore does no
    harm, but see `ExponentialNoise`. An experiment is safe to use from several threads.

    Parameters
    ----------
    arms : int or iterable
        The number of arms, or their distinct names: strings, numbers, dates or tuples of these. If
        you give names, all calls take and return names instead of indices.
    noise : Noise or dict
        What is known of the rewards, such as ``BernoulliNoise()`` or ``Bounded(1, 5)``. For a
        question about several metrics, it and `epsilon` are dicts by metric.
    m : int
        How many arms to select.
    question : Question, optional
        What to find out, such as ``Compare()``. By default, the best `m` arms.
    epsilon : float or dict, optional
        How far a selected arm's mean may fall below the m-th best, in the rewards' units. Set it to
        the largest loss that you would not mind. Zero asks for the exact top m.
    max_pulls : int, optional
        The budget for the whole experiment, which is done once that many rewards count. Without
        `epsilon`, it is all spent on the best answer, and the result gives the epsilon proved.
    delta : float
        The largest probability of a wrong answer.
    items : int or iterable, optional
        The size or the labels of a finite set of items, such as a test set. All arms take them in
        the same random order. The answer is about the mean over that set, and never costs more than
        scoring all of it.
    generalize : bool
        Whether `items` are a random sample, and the answer is to be about their population.
    paired : bool
        Whether to use common random numbers. The experiment then hands out seeds as its items, and
        all arms take the same ones. The seeds lie from 2**30 to 2**31 - 1.
    control : optional
        The name or index of a baseline arm, which is never paused. Results report each arm's
        difference from it. With m = 1 it is selected unless another arm is proved better.
    split : array_like or dict, optional
        The shares of traffic that the arms are meant to get. `ask` follows them, and counts that
        refute them (a sample ratio mismatch) give the status "refuted".
    method : Method, optional
        The algorithm. The default is `Pairwise`, or `SequentialHalving` without `epsilon`. For the
        best m under `ExponentialNoise`, with no control or split, it is `Ladder`, which pools.
    minimize : bool
        Whether the smallest means are the best.
    rng : optional
        Anything that ``numpy.random.default_rng`` takes. It seeds the order of pulls and items.

    See Also
    --------
    certify : For scores already collected.

    Examples
    --------
    >>> import numpy as np
    >>> from itlearn import bandits
    >>> rng = np.random.default_rng(0)
    >>> test = bandits.Experiment(["old", "new"], bandits.BernoulliNoise(), epsilon=0.005, rng=0)
    >>> while not test.done:
    ...     tickets, arms = test.ask(size=2000).tickets()
    ...     test.tell_tickets(tickets, rng.random(2000) < np.where(arms == "new", 0.07, 0.05))
    >>> test.result().selected
    array(['new'], dtype=object)
    """

    def __init__(
        self,
        arms: int | Iterable[Any],
        noise: Noise | Mapping[str, Noise],
        m: int = 1,
        *,
        question: Question | None = None,
        epsilon: float | Mapping[str, float] | None = None,
        max_pulls: int | None = None,
        delta: float = 0.05,
        items: int | Iterable[Any] | None = None,
        generalize: bool = False,
        paired: bool = False,
        control: Any = None,
        split: Any = None,
        method: Method | None = None,
        minimize: bool = False,
        rng: Seed = None,
    ) -> None:
        self._names = names = Names(arms) if np.iterable(arms) else None
        self._count = len(names.labels) if names else as_integer("arms", arms, least=1)
        labels = names.labels if names else self._count
        asked = pose(
            question,
            noise,
            epsilon,
            m=m,
            minimize=minimize,
            max_pulls=max_pulls,
            has_control=control is not None,
        ).for_arms(labels)
        goal = as_goal_or_budget(m, asked.epsilon, delta, asked.minimize, max_pulls)
        paired, generalize = as_flag("paired", paired), as_flag("generalize", generalize)
        if generalize and items is None and not paired:
            raise ValueError("generalize is True, but arms share no items; give items= as well")
        shared = Items.new(items, seed_key(rng), has_seeds=paired and items is None)
        count = None if shared.order is None else len(shared.order)
        design = asked.to_core() | {
            "paired": paired or items is not None,
            "items": None if generalize else count,
            "control": index_of_control(control, names, self._count),
            "split": as_split(split, labels),
        }
        is_plain = all(part is None for part in (question, control, split, items)) and not paired
        pools = is_plain and isinstance(asked.noise, ExponentialNoise)
        chosen = live_method(method, goal, pools=pools)._to_core()
        handle = _core.Experiment(self._count, asked.noise._to_core(), goal, design, chosen, count)
        self._lock = new_lock()
        self._adopt(handle, names, shared)

    @writes_state
    def __repr__(self) -> str:
        backlog = self._handle.backlog()
        counts = f"{self._handle.total_pulls():,} rewards, {self.pending:,} pending"
        held = f", {backlog[0]:,} held" if backlog[0] else ""
        reason = None if self.done else why_held(backlog, self._noise, self._name)
        goal = self._goal
        aim = f"max_pulls={goal.max_pulls:_}" if goal.spends_all else f"epsilon={goal.epsilon}"
        question = self._asked.question
        asked = [] if question is None else [f"question={question!r}"]
        asked += [f"m={goal.m}"] * self._asked.selects_m
        return (
            f"Experiment({self._count:,} arms, {', '.join(asked)}, {aim}, "
            f"{counts}{held}{', done' * self.done}{f': {reason}' if reason else ''})"
        )

    @property
    @writes_state
    def done(self) -> bool:
        """Whether the experiment has stopped. Only ``replace=True`` in `tell` can undo that.

        Examples
        --------
        >>> from itlearn import bandits
        >>> test = bandits.Experiment(2, bandits.BernoulliNoise(), epsilon=0.01)
        >>> test.tell_sums([0, 1], 100, [10, 90])
        >>> test.done
        True
        """
        return self._handle.done()

    @property
    @reads_state
    def pending(self) -> int:
        """How many pulls `ask` has handed out that are still waiting for a reward.

        Examples
        --------
        >>> from itlearn import bandits
        >>> test = bandits.Experiment(2, bandits.BernoulliNoise(), epsilon=0.01)
        >>> batch = test.ask(size=100)
        >>> test.pending
        100
        """
        return self._handle.pending()

    @property
    @reads_state
    def held(self) -> int:
        """How many reported rewards do not count yet. Print the experiment to see why.

        A reward is held until it can be compared fairly, such as when the other arms have rewards
        for its period, or when the tickets around it are answered.

        Examples
        --------
        >>> from itlearn import bandits
        >>> test = bandits.Experiment(["a", "b"], bandits.BernoulliNoise(), epsilon=0.01)
        >>> test.tell("a", [0, 1, 1], period="2026-03-02")
        >>> test.held
        3
        >>> test.tell("b", [1, 0, 0], period="2026-03-02")
        >>> test.held
        0
        """
        return self._handle.backlog()[0]

    @reads_state
    def pending_tickets(self) -> tuple[Integers, NDArray[Any]]:
        """The pulls that `ask` has handed out and that are still waiting for a reward.

        Returns
        -------
        tickets : ndarray of int
            Their tickets, for `tell_tickets` or `release`.
        arms : ndarray
            The arm of each ticket.

        Examples
        --------
        >>> from itlearn import bandits
        >>> test = bandits.Experiment(["a", "b"], bandits.BernoulliNoise(), epsilon=0.01)
        >>> batch = test.ask(size=64)
        >>> test.tell("a", [0] * 32)
        >>> set(test.pending_tickets()[1])
        {'b'}
        """
        tickets, arms, _ = self._handle.pending_tickets()
        return tickets, self._named(arms)

    @reads_state
    def pending_items(self) -> NDArray[Any]:
        """The item of each pending pull, in the order of `pending_tickets`.

        Returns
        -------
        ndarray
            The labels or indices given as ``items=``, or seeds under ``paired=True``.

        Examples
        --------
        >>> from itlearn import bandits
        >>> test = bandits.Experiment(2, bandits.Bounded(0, 1), epsilon=0, items=["q1"])
        >>> batch = test.ask()
        >>> test.pending_items()
        array(['q1', 'q1'], dtype=object)
        """
        if not self._design["paired"]:
            raise ValueError("these arms share no items; give the experiment paired=True or items=")
        return self._items.at(self._handle.pending_tickets()[2])

    @writes_state
    def ask(self, max_pulls: int | None = None, *, size: int | None = None) -> Batch:
        """Get the next pulls to make. No pull is handed out twice, unless you `release` it.

        To serve a given amount of traffic, write ``ask(size=...)``. Without `size`, you get only
        what the method wants for its current round, which may be just a few pulls.

        Parameters
        ----------
        max_pulls : int, optional
            The most pulls to return. Later calls return the rest of the round.
        size : int, optional
            The exact number of pulls to return, such as a day's traffic, even if earlier ones are
            still pending. Pulls beyond the current round follow its proportions. You get fewer only
            if the budget or the set of items runs out.

        Returns
        -------
        Batch
            The arms, and how often to pull each. It is empty when the experiment is done. Without
            `size`, it is also empty while the method waits for pending rewards.

        Examples
        --------
        >>> from itlearn import bandits
        >>> test = bandits.Experiment(4, bandits.BernoulliNoise(), epsilon=0.01)
        >>> test.ask(size=10_000).counts
        array([2500, 2500, 2500, 2500])
        """
        if size is None:
            most = NO_LIMIT if max_pulls is None else as_integer("max_pulls", max_pulls, least=0)
        elif max_pulls is None:
            most = as_integer("size", size, least=0, most=2**62)
        else:
            raise ValueError("max_pulls and size are both given; give one of them")
        first, arms, counts, places = self._handle.ask(
            most, size is not None, self._key, self._caller()
        )
        items = self._items.at(places) if self._design["paired"] else None
        return Batch(self._named(arms), counts, first, self._key, items)

    @writes_state
    def add_arms(self, names: int | Iterable[Any], *, variances: ArrayLike | None = None) -> None:
        """Add arms to a running experiment, keeping its tickets, its data and its guarantee.

        A new arm is compared with the others only on periods from now on. On shared items it starts
        from the first item. It gets a smaller share of delta than the original arms, so it takes
        more pulls to decide.

        Parameters
        ----------
        names : iterable or int
            The new arms' names; or how many to add, if the arms are numbered.
        variances : array_like, optional
            Their variance proxies, if the noise is `SubGaussian` with one for each arm.

        Examples
        --------
        >>> from itlearn import bandits
        >>> test = bandits.Experiment(["a", "b"], bandits.BernoulliNoise(), epsilon=0.01)
        >>> test.add_arms(["c"])
        >>> test.ask().arms
        array(['a', 'b', 'c'], dtype=object)
        """
        if self._names:
            added = Names([names] if is_one_label(names) else names, "names").labels  # type: ignore[arg-type]
            all_names, count = Names(self._names.labels + added), len(added)
        elif np.iterable(names):
            added = list(names)
            count = len(added)
            if added != list(range(self._count, self._count + count)):
                raise ValueError(f"names is {names!r:.60}, but the arms are numbered; give a count")
            all_names = None
        else:
            all_names, count, added = None, as_integer("names", names, least=0), []
        noise = self._noise_with(aligned("variances", variances, added or count), count)
        try:
            self._handle.add_arms(count, noise._to_core())
        finally:
            # The arms may have joined although Ctrl-C or a lack of memory ended the call.
            if self._handle.settings()[0]["arms"] > self._count:
                self._adopt(self._handle, all_names, self._items)

    def _noise_with(self, variances: Any, count: int) -> Noise:
        noise = self._noise
        if not isinstance(noise, SubGaussian) or (
            np.ndim(noise.variances) == 0 and variances is None
        ):
            if variances is not None:
                raise ValueError(f"variances is given, but {noise!r} takes none")
            return noise
        if variances is None:
            raise ValueError("each arm has its own variance proxy; give the new ones as variances=")
        added = repeated(as_floats("variances", variances, ndim=(0, 1)), count)
        return SubGaussian(np.concatenate([np.broadcast_to(noise.variances, self._count), added]))

    @writes_state
    def retire(self, names: Any) -> None:
        """Remove arms from a running experiment, for any reason.

        They are never again asked for or selected, and the answer is the best of the other arms.
        Their data are kept, and their tickets can still be answered. Retiring an arm that the
        leaders have not yet beaten makes the run longer.

        Parameters
        ----------
        names
            One arm or several.

        Examples
        --------
        >>> from itlearn import bandits
        >>> test = bandits.Experiment(["a", "b", "c"], bandits.BernoulliNoise(), epsilon=0.01)
        >>> test.retire("b")
        >>> test.ask().arms
        array(['a', 'c'], dtype=object)
        """
        self._handle.retire(self._indices(names, 1))

    def run(
        self,
        pull: Callable[..., Any],
        *,
        max_pulls: int | None = None,
        progress: Progress = None,
    ) -> Identification:
        """Run the experiment to its end, calling your function for the rewards.

        Parameters
        ----------
        pull : callable
            ``pull(arms)``, or ``pull(arms, items)`` if the arms share items. It takes arrays with
            an entry for each of up to 2**20 pulls, and returns their rewards. If it raises an
            exception, that batch is released and all earlier data are kept, so you can call `run`
            again.
        max_pulls : int, optional
            The most pulls to make in this call. By default there is no limit, unless a tie could
            run for ever: at epsilon 0, with no budget and no finite set of items, the call stops
            with a warning after 1e8 pulls.
        progress : bool or callable, optional
            As in `identify`.

        Returns
        -------
        Identification
            The result when the call ended.

        Examples
        --------
        >>> import numpy as np
        >>> from itlearn import bandits
        >>> is_right = np.random.default_rng(0).random((5000, 1)) < [0.6, 0.7, 0.65]
        >>> test = bandits.Experiment(3, bandits.BernoulliNoise(), epsilon=0, items=5000, rng=0)
        >>> result = test.run(lambda models, questions: is_right[questions, models])
        >>> result.selected, result.total_pulls < is_right.size / 10
        (array([1]), True)
        """
        budget = None if max_pulls is None else as_integer("max_pulls", max_pulls, least=0)
        if not callable(pull):
            raise TypeError(f"pull is {pull!r:.60}; give a function from arms to rewards")
        self._check_none_pending()
        must_end = self._goal.epsilon or self._goal.max_pulls or self._items.order is not None
        tie_cap = NO_LIMIT if must_end else RUN_TIE_CAP
        limit, spent = tie_cap if budget is None else budget, 0
        with Reporting(progress, "pulls") as reporter:
            while spent < limit and not self.done:
                spent += self._serve(min(limit - spent, RUN_BATCH), pull)
                if reporter:
                    reporter(spent, budget)
        result = self._identification("cap" if budget is None else "max_pulls")
        if result.status == "cap" and not self.done:
            warnings.warn(
                f"stopped uncertified after {spent:,} pulls: at epsilon=0 a tie is never settled. "
                f"The answer is proved to within {result.epsilon:.3g}; call run again to go on.",
                UncertifiedWarning,
                stacklevel=2,
            )
        return result

    def _check_none_pending(self) -> None:
        if (pending := self.pending) and not self.done:
            raise ValueError(
                f"{pending} pulls are pending; first tell their rewards, or release() them. Those "
                "that another worker asked for must be listed: release(pending_tickets()[0])"
            )

    def _serve(self, most: int, pull: Callable[..., Any]) -> int:
        try:
            if batch := self.ask(most):
                tickets, arguments = batch._in_order_to_score()
                self._answer(tickets, pull(*arguments))
                return len(tickets)
        except BaseException:
            self.release()
            raise
        self._check_none_pending()
        return 0

    def result(self) -> Identification:
        """The answer so far, with the epsilon proved and an interval for each arm.

        You may call this as often as you like. Looking does not raise the error probability.

        Returns
        -------
        Identification

        Examples
        --------
        >>> from itlearn import bandits
        >>> test = bandits.Experiment(["a", "b"], bandits.BernoulliNoise(), epsilon=0.001)
        >>> test.tell_sums(["a", "b"], 1000, [50, 60])
        >>> result = test.result()
        >>> result.selected, result.status, round(result.epsilon, 2)
        (array(['b'], dtype=object), 'running', 0.03)
        """
        return self._identification("running")

    def forecast(self, means: Any = None, *, variances: Any = None) -> Forecast:
        """Estimate how many more pulls the experiment will take.

        It simulates the rest of the experiment some hundreds of times, with means drawn from around
        their current estimates. The range is wide until the gaps between the arms are known to
        within about a third of their size.

        Parameters
        ----------
        means : array_like, dict or Series, optional
            A guess of each arm's mean, taken as true. Arms that a dict leaves out keep their
            estimates, so only those without data need one.
        variances : float or array_like, optional
            A guess of the variance of each arm's rewards. On shared items, it is the variance of
            the part that the arms do not share. By default it comes from the noise or the data. For
            `Bounded` rewards without data, the default is the largest possible variance.

        Returns
        -------
        Forecast
            The median number of further pulls, and a 90% range.

        Examples
        --------
        >>> from itlearn import bandits
        >>> test = bandits.Experiment(["old", "new"], bandits.BernoulliNoise(), epsilon=0.002)
        >>> visitors = test.forecast({"old": 0.050, "new": 0.055}).pulls
        >>> round(visitors / 10_000)  # days
        3
        """
        result = self._identification("running", warns=False)
        return forecast(result, self.done, means, variances)

    @writes_state
    def _outcome(
        self, unfinished: Status
    ) -> tuple[_core._Outcome, Status, str | None, Names | None, Noise]:
        """Reads all that a result needs under one lock, so that the parts agree."""
        outcome, reason = self._handle.result(), None
        if outcome[2] == "unfinished":
            reason = why_held(self._handle.backlog(), self._noise, self._name)
            if self._handle.total_pulls() >= (self._goal.max_pulls or np.inf):
                unfinished, reason = out_of_budget(self._goal, outcome[1])
            elif self._items.order is not None and self._handle.done():
                unfinished, reason = "max_pulls", "the items ran out before the answer was proved"
        return outcome, unfinished, reason, self._names, self._noise

    def _identification(self, unfinished: Status, *, warns: bool = True) -> Identification:
        outcome, unfinished, reason, names, noise = self._outcome(unfinished)
        collection: Collection = "items" if self._design["paired"] else "visitors"
        return build_result(
            outcome,
            self._goal,
            self._method,
            noise,
            unfinished=unfinished,
            names=names.array if names else None,
            collection="item set" if "items" in self._design else collection,
            control=self._design.get("control"),
            reason=reason,
            stacklevel=4 if warns else None,
        )

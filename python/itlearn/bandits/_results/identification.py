"""`Identification`: the result of `identify`, `certify` and `Experiment.result`."""

from __future__ import annotations

import datetime
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from itlearn import _core
from itlearn._frozen import frozen
from itlearn._inputs import as_integers, require
from itlearn._old_pickles import identification_state_from_0_1
from itlearn._public import public
from itlearn.bandits._arms.names import Names
from itlearn.bandits._methods.base import Ladder, Pairwise, Shortlist
from itlearn.bandits._questions.asked import Asked
from itlearn.bandits._questions.base import VERDICTS
from itlearn.bandits._questions.goal import Goal
from itlearn.bandits._results import assumptions as _assumptions
from itlearn.bandits._results import report as _report

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from itlearn._inputs import Floats, Integers
    from itlearn.bandits._arms.noise import Noise
    from itlearn.bandits._methods.base import Method
    from itlearn.bandits._questions.base import Question
    from itlearn.bandits._results.assumptions import Collection

Status = Literal[
    "proved", "heuristic", "refuted", "max_pulls", "cap", "running", "unproved", "no data"
]
_OWN_MEANS = (
    "A threshold or a limit applies to an arm's own interval, which is for its average over the "
    "periods in which it ran."
)


@public
class UncertifiedWarning(RuntimeWarning):
    """Warns that a result does not carry the guarantee that you asked for.

    The data may contradict the assumptions. Or the run may have reached a built-in cap on its
    pulls, which usually means that two arms are tied. The result's `reason` says which.

    Examples
    --------
    >>> import warnings
    >>> from itlearn import bandits
    >>> with warnings.catch_warnings(action="ignore", category=bandits.UncertifiedWarning):
    ...     bandits.identify(bandits.Gaussian([1, 1]), epsilon=0, rng=0).status
    'cap'
    """


@public
@dataclass(frozen=True, eq=False, repr=False)
class Identification:
    """The selected arms, the data behind them, and what those data prove.

    `identify`, `certify` and `Experiment.result` return one. Check `certified` before you act on
    `selected`. Its intervals are confidence sequences: they stay valid however often you look.

    Attributes
    ----------
    selected : ndarray
        The arms that answer the question: names if the arms have them, and otherwise indices. It
        can be empty, as when no arm beats the control under `Compare`. The best estimate comes
        first, but that order is guaranteed only under `Ranking`.
    epsilon : float
        The tolerance that was proved. With probability at least ``1 - delta``, every selected arm's
        mean is within this of the m-th best mean. In a certified result it is at most the epsilon
        that you asked for. For questions that give each arm a verdict, such as `Compare`, it is
        simply the epsilon that you asked for.
    status : str
        Why the run stopped. Only ``"proved"`` is certified.

        - ``"proved"``: the guarantee holds.
        - ``"heuristic"``: the method stopped without a proof, on an unproved threshold.
        - ``"refuted"``: the data contradict the assumptions.
        - ``"max_pulls"``: your budget, or the set of items, ran out first.
        - ``"cap"``: a built-in cap ended the run, usually because of a tie.
        - ``"running"``: the experiment is still in progress.
        - ``"unproved"``: the table given to `certify` does not prove the epsilon asked for.
        - ``"no data"``: some arm has too few rewards to be compared at all.
    reason : str or None
        What refutes or delays the answer, and what to do about it.
    total_pulls, rounds : int
        How many rewards were used, and in how many batches or periods.
    method : Method
    noise : Noise
        The method that ran, and what it assumed about the rewards.
    names : ndarray or None
        The arms' names, in the order of `means`, `pulls`, `lower` and `upper`.

    Examples
    --------
    >>> from itlearn import bandits
    >>> result = bandits.identify(bandits.Bernoulli([0.2, 0.5, 0.3]), epsilon=0.05, rng=0)
    >>> result.selected, result.status
    (array([1]), 'proved')
    """

    selected: NDArray[Any]
    epsilon: float
    status: Status
    total_pulls: int
    rounds: int
    method: Method
    noise: Noise
    names: NDArray[Any] | None
    reason: str | None
    _goal: Goal = field(kw_only=True)
    _evidence: _core.Evidence = field(kw_only=True)
    _collection: Collection = field(kw_only=True)
    # The index of the control.
    _control: int | None = field(kw_only=True)
    _selected_indices: Integers = field(kw_only=True)
    # The code of each arm's verdict, unless the answer is m arms.
    _decisions: NDArray[np.uint8] | None = field(default=None, kw_only=True)
    # Whether this is the view of one metric that `metric` returns.
    _is_one_metric: bool = field(default=False, kw_only=True)

    @property
    def certified(self) -> bool:
        """Whether the requested guarantee holds.

        Examples
        --------
        >>> from itlearn import bandits
        >>> bandits.Experiment(2, bandits.BernoulliNoise(), epsilon=0.1).result().certified
        False
        """
        return self.status == "proved"

    @property
    def delta(self) -> float:
        """The largest probability that the answer is wrong.

        Examples
        --------
        >>> from itlearn import bandits
        >>> bandits.certify([[0, 1]], bandits.BernoulliNoise()).delta
        0.05
        """
        return self._goal.delta

    @property
    def question(self) -> Question | None:
        """The question that was asked, or None for the default, which is to find the best m.

        Examples
        --------
        >>> from itlearn import bandits
        >>> question = bandits.Above(0.5)
        >>> bandits.certify([[0, 1]], bandits.BernoulliNoise(), question=question).question
        Above(threshold=0.5)
        """
        return self._asked.question

    @cached_property
    def verdicts(self) -> NDArray[Any]:
        """What is proved about each arm, as one word for each, shape (n,).

        Each `Question` documents its words. For the best m they are ``"selected"`` and
        ``"rejected"``. An arm about which nothing is proved yet is ``"undecided"``, as is every arm
        of a refuted result. An arm that `Experiment.retire` removed is ``"retired"``.

        With probability at least ``1 - delta`` all the verdicts are right, even before the run
        ends.

        Examples
        --------
        >>> from itlearn import bandits
        >>> scores = {"a": [1] * 90 + [0] * 10, "b": [0, 1] * 50}
        >>> bandits.certify(scores, bandits.BernoulliNoise(), question=bandits.Above(0.55)).verdicts
        array(['above', 'undecided'], dtype=object)
        """
        return frozen(np.array(VERDICTS, object)[self._verdict_codes])

    @cached_property
    def p_values(self) -> Floats | None:
        """Each arm's two-sided, anytime-valid p-value, shape (n,).

        Under `Above`, the null hypothesis is that the arm's mean equals the threshold. Otherwise it
        is that the arm differs from the control by `Compare`'s margin, which is zero by default.
        The p-value is the least `delta` at which the interval excludes that value. It stays valid
        however often you look, and is already adjusted for the number of arms.

        Among thousands of arms, a p-value near 0.05 is rounded up by at most 0.4% of itself.
        The control's own p-value is 1. Without a control or a threshold, this is None.

        Examples
        --------
        >>> from itlearn import bandits
        >>> test = bandits.Experiment(2, bandits.BernoulliNoise(), epsilon=0.001, control=0)
        >>> test.tell_sums([0, 1], 10_000, [500, 700])
        >>> (test.result().p_values < 0.001).tolist()
        [False, True]
        """
        question = self.question
        from_control, null = question._null(self._goal.minimize) if question else (True, 0.0)
        if from_control and self._control is None:
            return None
        return self._evidence.p_values(from_control, null)

    def ranks(self) -> tuple[Integers, Integers]:
        """The best and the worst rank that each arm could have, where 1 is the best of all.

        With probability at least ``1 - delta``, these ranges hold for all arms at all times. If the
        data are kept by period or by item, every pair of arms is tested, so the time grows with the
        square of their number.

        Returns
        -------
        best, worst : ndarray
            Each of shape (n,). A retired arm does not count in the other arms' ranks.

        Examples
        --------
        >>> from itlearn import bandits
        >>> scores = {"a": [0, 1, 1, 1] * 50, "b": [1, 1, 1, 0] * 50, "c": [0, 0, 0, 1] * 50}
        >>> bandits.certify(scores, bandits.BernoulliNoise()).ranks()
        (array([1, 1, 3]), array([2, 2, 3]))
        """
        is_active = np.ones(len(self.pulls), bool)
        is_active[self._evidence.retired()] = False
        if self._evidence.length() is not None:
            better, worse = self._evidence.proved_order()
        else:
            minimize = self._goal.minimize
            low, high = (-self.upper, -self.lower) if minimize else (self.lower, self.upper)
            better = is_active.sum() - np.searchsorted(np.sort(low[is_active]), high, "right")
            worse = np.searchsorted(np.sort(high[is_active]), low, "left")
        return 1 + better, is_active.sum() + ~is_active - worse

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names of the metrics if there are several, and otherwise an empty tuple.

        `means`, `lower` and `upper` describe the first. Use `metric` for the others.

        Examples
        --------
        >>> from itlearn import bandits
        >>> arms = {"speed": bandits.Gaussian([0, 1]), "quality": bandits.Gaussian([1, 0])}
        >>> bandits.identify(arms, epsilon=0.1, question=bandits.ParetoSet(), rng=0).metrics
        ('speed', 'quality')
        """
        return () if self._is_one_metric else self._asked.metrics

    def metric(self, name: str) -> Identification:
        """The same answer, with the means, intervals, differences and epsilon of one metric.

        Parameters
        ----------
        name : str
            One of `metrics`.

        Returns
        -------
        Identification
            Its intervals hold for all arms at once, except with probability `delta`. That
            probability applies to each metric separately.

        Examples
        --------
        >>> from itlearn import bandits
        >>> arms = {"speed": bandits.Gaussian([0, 1]), "size": bandits.Bernoulli([1, 0])}
        >>> result = bandits.identify(arms, epsilon=0.1, question=bandits.ParetoSet(), rng=0)
        >>> result.metric("size").means
        array([1., 0.])
        """
        if not isinstance(name, str) or name not in self.metrics:
            known = f"the metrics {list(self.metrics)}" if self.metrics else "only one metric"
            raise ValueError(f"name is {name!r:.60}, but this result has {known}")
        place, asked = self.metrics.index(name), self._asked
        epsilon, minimize = asked.epsilons[place], asked.minimizes[place]
        return replace(
            self,
            epsilon=epsilon,
            noise=asked.noises[place],
            _goal=self._goal._replace(epsilon=epsilon, minimize=minimize),
            _evidence=self._evidence.metric(place),
            _is_one_metric=True,
        )

    @cached_property
    def _asked(self) -> Asked:
        if (problem := self._evidence.question()) is not None:
            return Asked.from_core(problem)
        return Asked(None, (), (self.noise,), (self._goal.epsilon,), (self._goal.minimize,))

    @cached_property
    def _verdict_codes(self) -> NDArray[np.uint8]:
        if self._decisions is not None and self.status != "refuted":
            return self._decisions
        codes = np.zeros(self._evidence.arms(), np.uint8)
        if self.certified:
            codes[:] = VERDICTS.index("rejected")
            codes[self._selected_indices] = VERDICTS.index("selected")
        codes[self._evidence.retired()] = VERDICTS.index("retired")
        return codes

    @property
    def assumptions(self) -> str:
        """What the guarantee assumes, in plain words, with one assumption on each line.

        Examples
        --------
        >>> from itlearn import bandits
        >>> print(bandits.identify(bandits.Bernoulli([0.1, 0.9]), epsilon=0.1).assumptions)
        Every reward is 0 or 1.
        Each pull is an independent draw from its arm's distribution.
        Different arms' rewards are independent of one another.
        """
        if self.metrics:
            each = {name: self.metric(name).assumptions.splitlines() for name in self.metrics}
            shared = [x for x in each[self.metrics[0]] if all(x in own for own in each.values())]
            lines = [f"{name}: {x}" for name, own in each.items() for x in own if x not in shared]
            return "\n".join(lines + shared)
        # Methods that compare pairs sometimes pool instead, as in some saved experiments.
        may_pool = isinstance(self.method, Pairwise) or (
            self.method._compares_like_for_like and self._collection != "simulated"
        )
        is_pooled = may_pool and self._evidence.length() is None
        method = Ladder(independent=False) if is_pooled else self.method
        lacks_cubes = self._evidence.lacks_cubes()
        text = _assumptions.assumptions(method, self.noise, self._collection, lacks_cubes)
        is_absolute = self.question is not None and self.question._reads_own_means()
        return f"{text}\n{_OWN_MEANS}" if is_absolute and self._collection == "visitors" else text

    @property
    def pulls(self) -> Integers:
        """The number of rewards of each arm, shape (n,).

        Examples
        --------
        >>> from itlearn import bandits
        >>> bandits.certify({"a": [0, 1, 1], "b": [1]}, bandits.BernoulliNoise()).pulls
        array([3, 1])
        """
        return self._evidence.tally()[0]

    @cached_property
    def means(self) -> Floats:
        """Each arm's sample mean, shape (n,). It is a masked array if some arm has no data.

        If two arms ran at different times or on different items, do not subtract their means. Use
        `difference`, which compares them only on the periods or items that they share.

        Examples
        --------
        >>> from itlearn import bandits
        >>> bandits.certify({"a": [0, 1], "b": [1, 1]}, bandits.BernoulliNoise()).means
        array([0.5, 1. ])
        """
        pulls, means = self._evidence.tally()
        return means if pulls.all() else np.ma.masked_array(means, pulls == 0)

    @cached_property
    def lower(self) -> Floats:
        """The lower end of the confidence interval for each arm's mean, shape (n,).

        With probability at least ``1 - delta``, all the arms' intervals hold at all times.

        Examples
        --------
        >>> from itlearn import bandits
        >>> result = bandits.certify([[0, 1]] * 50, bandits.BernoulliNoise())
        >>> result.lower.round(1)
        array([0. , 0.9])
        """
        return self._evidence.mean_ends(upper=False)

    @cached_property
    def upper(self) -> Floats:
        """The upper end of the confidence interval for each arm's mean, shape (n,).

        An arm with no data has the widest interval that the noise allows.

        Examples
        --------
        >>> from itlearn import bandits
        >>> result = bandits.certify([[0, 1]] * 50, bandits.BernoulliNoise())
        >>> result.upper.round(1)
        array([0.1, 1. ])
        """
        return self._evidence.mean_ends(upper=True)

    def difference(self, a: Any, b: Any = None) -> tuple[Any, Any]:
        """A confidence interval for the mean of arm `a` minus the mean of arm `b`.

        With probability at least ``1 - delta``, the intervals of all pairs hold at all times. Under
        `Pairwise`, each uses only the periods or items that its two arms share. The intervals
        against a control, on which verdicts rest, are then a separate family with a `delta` of its
        own.

        Parameters
        ----------
        a, b
            Two arms, or arrays of arms that broadcast together. By default `b` is the control.

        Returns
        -------
        low, high : float or ndarray
            The ends of the interval, with one entry for each pair.

        Examples
        --------
        >>> from itlearn import bandits
        >>> test = bandits.Experiment(["old", "new"], bandits.BernoulliNoise(), epsilon=0.001)
        >>> test.tell_sums(["old", "new"], 10_000, [500, 700])
        >>> [round(end, 2) for end in test.result().difference("new", "old")]
        [0.01, 0.03]
        """
        if b is None and (b := self.control) is None:
            raise TypeError("b is not given, and there is no control; name the arm to compare with")
        first, second = np.broadcast_arrays(self._indices(a, "a"), self._indices(b, "b"))
        return _ends(self._compare(first.ravel(), second.ravel()), first.ndim)

    @property
    def control(self) -> Any:
        """The name or index of the control arm, or None if there is none.

        Examples
        --------
        >>> from itlearn import bandits
        >>> noise = bandits.BernoulliNoise()
        >>> bandits.Experiment(["old", "new"], noise, epsilon=0, control="old").result().control
        'old'
        """
        if self._control is None or self.names is None:
            return self._control
        return self.names.item(self._control)

    def lift(self, arm: Any) -> tuple[Any, Any]:
        """A confidence interval for an arm's relative gain over the control, where 0.1 means 10%.

        The lift is the arm's `difference` from the control, divided by the size of the control's
        mean. These intervals hold together with those for the differences from the control. An end
        is infinite as long as the control's mean could be zero.

        Parameters
        ----------
        arm
            One arm, or an array of them.

        Returns
        -------
        low, high : float or ndarray
            The ends of the interval, with one entry for each arm given.

        Examples
        --------
        >>> from itlearn import bandits
        >>> noise = bandits.BernoulliNoise()
        >>> test = bandits.Experiment(["old", "new"], noise, epsilon=0, control="old")
        >>> test.tell_sums(["old", "new"], 100_000, [5000, 6000])
        >>> [round(end, 1) for end in test.result().lift("new")]
        [0.1, 0.3]
        """
        if self._control is None:
            raise ValueError("a lift is measured against a control; name one with control=")
        given = self._indices(arm, "arm")
        arms = given.ravel()
        differences = self._compare(arms, np.full_like(arms, self._control))
        return _ends(_report.lifts(self, arms, differences), given.ndim)

    def to_pandas(self) -> Any:
        """The result as a pandas table, with a row for each arm in the arms' original order.

        Returns
        -------
        pandas.DataFrame
            The columns are ``arm``, ``selected``, ``pulls``, ``mean``, ``lower`` and ``upper``. A
            control adds ``difference`` and ``lift``, each with its ``_lower`` and ``_upper``. A
            question adds ``verdict``. With several metrics, the estimates are repeated for each, as
            in ``cost_mean``. An estimate without data is NaN.

        Examples
        --------
        >>> from itlearn import bandits
        >>> scores = {"a": [0, 1, 1, 1] * 100, "b": [0, 0, 0, 1] * 100}
        >>> bandits.certify(scores, bandits.BernoulliNoise()).to_pandas().round(1)
          arm  selected  pulls  mean  lower  upper
        0   a      True    400   0.8    0.7    0.8
        1   b     False    400   0.2    0.2    0.3
        """
        import pandas  # type: ignore[import-untyped]

        return pandas.DataFrame(_report.columns(self, np.arange(self._evidence.arms())))

    def to_polars(self) -> Any:
        """The table of `to_pandas`, as a Polars frame.

        Arm names that are tuples, or of mixed types, become text.

        Returns
        -------
        polars.DataFrame

        Examples
        --------
        >>> from itlearn import bandits
        >>> scores = {"a": [0, 1, 1, 1] * 100, "b": [0, 0, 0, 1] * 100}
        >>> bandits.certify(scores, bandits.BernoulliNoise()).to_polars()["selected"].to_list()
        [True, False]
        """
        import polars

        table = _report.columns(self, np.arange(self._evidence.arms()))
        if table["arm"].dtype == object:
            kinds = set(map(type, names := table["arm"].tolist()))
            is_uniform = len(kinds) == 1 and kinds <= {str, float, bool, datetime.date}
            table["arm"] = names if is_uniform else list(map(str, names))
        return polars.DataFrame(table, nan_to_null=True)

    def _compare(
        self, first: Integers, second: Integers, *, of_control: bool = False, length: int = 2**62
    ) -> list[Floats]:
        """The estimate (NaN without data) and the two ends of the interval for each difference.

        With `of_control`, they are instead for the control's own mean, over the data that it shares
        with each first arm. With `length`, only that many periods or items are used.
        """
        if self._evidence.length() is not None:
            return self._evidence.compare(first.copy(), second.copy(), of_control, length)
        means, distinct = np.ma.filled(self.means, np.nan), first != second
        if of_control:
            return [means[second], self.lower[second], self.upper[second]]
        low = np.where(distinct, self.lower[first] - self.upper[second], 0)
        high = np.where(distinct, self.upper[first] - self.lower[second], 0)
        return [means[first] - means[second], low, high]

    @cached_property
    def _names(self) -> Names | None:
        return None if self.names is None else Names(self.names, saved=False)

    def _indices(self, arms: Any, argument: str) -> Integers:
        if self._names:
            return self._names.indices(arms, argument)
        indices, count = as_integers(argument, arms, ndim=(0, 1)), len(self.pulls)
        require(argument, indices, (indices >= 0) & (indices < count), f"from 0 to {count - 1}")
        return indices

    def __getstate__(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in self.__dataclass_fields__}
        # `Shortlist` is private, so a pickle holds its name rather than a class that may move.
        state["method"] = "Shortlist" if self.method == Shortlist() else self.method
        return state | {"_goal": tuple(self._goal), "_evidence": self._evidence.__getnewargs__()[0]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state["_evidence"], tuple):
            state = identification_state_from_0_1(state)
        elif isinstance(state["_evidence"], bytes):
            state = state | {"_evidence": _core.Evidence(state["_evidence"])}
        state["method"] = Shortlist() if state["method"] == "Shortlist" else state["method"]
        vars(self).update(state, selected=frozen(state["selected"]), _goal=Goal(*state["_goal"]))

    def __repr__(self) -> str:
        return self._headline() + _report.as_text(self)

    def _repr_html_(self) -> str:
        return _report.as_html(self, self._headline())

    def _headline(self) -> str:
        shown = [f"{arm!r:.40}" for arm in self.selected[:10].tolist()]
        more = [f"... {len(self.selected):,} in all"] if len(self.selected) > 10 else []
        status = "" if self.certified else f", status={self.status!r}"
        return (
            f"Identification(selected=[{', '.join(shown + more)}], certified={self.certified}"
            f"{status}, epsilon={self.epsilon:.3g}, total_pulls={self.total_pulls:_})"
        )


def _ends(parts: list[Floats], ndim: int) -> tuple[Any, Any]:
    _, low, high = parts
    return (low, high) if ndim else (low.item(), high.item())

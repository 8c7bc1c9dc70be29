"""The ways to give a live experiment its rewards."""

from __future__ import annotations

import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn._inputs import (
    aligned_columns,
    as_flag,
    as_floats,
    as_integers,
    encode,
    is_absent,
    label_key,
    read_rows,
    spelling,
)
from itlearn._inputs.errors import InvalidEntryError
from itlearn.bandits._experiment.state import State, repeated, writes_state

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import ArrayLike

    from itlearn import _core
    from itlearn._inputs import Integers

_SCALARS = frozenset({float, int, bool, np.float64, np.bool_})
_NO_ROWS = np.zeros(0, np.int64)


class Telling(State):
    """The part of `Experiment` that takes rewards in."""

    @writes_state
    def tell(self, arms: Any, rewards: Any, *, period: Any = None, replace: bool = False) -> None:
        """Report rewards by arm, without tickets.

        If some rewards arrive sooner because of their value, as purchases do before non-purchases,
        use `tell_tickets` instead.

        Arms are compared within *periods*. In each period, visitors must have been assigned to the
        arms at random, in constant shares. The first of these rules that applies gives the rewards
        their period:

        1. A single reward joins those before it, in periods whose sizes are fixed beforehand. A new
           `period` label also starts a new period.
        2. With `period`, the rewards go to the period with that label. Report all of an arm's
           rewards for a label in one call. Repeating that call changes nothing. Different rewards
           for the same arm and label need `replace`.
        3. If the counts are exactly those of a batch that this object asked for, for some or all of
           its arms, the rewards go to that batch.
        4. Rewards of two or more arms form a period of their own.
        5. Any other rewards of a single arm are refused.

        Rules 2 and 4 release this object's pending pulls. Two kinds of call release only as many
        pulls as they report: a single reward, and unlabelled rewards that number under a tenth of
        the oldest pending batch.

        Parameters
        ----------
        arms
            The arm of each reward, or one arm for all of them.
        rewards : array_like, dict or DataFrame
            The rewards. With several metrics, a column for each.
        period : optional
            A label such as the date, or one for each reward.
        replace : bool
            Whether these rewards replace those that their arms already have in that period. The
            stopping rule is then tested again. A call that adds rewards to several arms, in shares
            that plainly differ from the period's, is refused.

        Examples
        --------
        >>> from itlearn import bandits
        >>> test = bandits.Experiment(["a", "b"], bandits.Bounded(1, 5), epsilon=0.1)
        >>> test.tell(["a", "b", "a"], [4, 5, 3], period="2026-03-02")
        >>> test.result().means
        array([3.5, 5. ])
        """
        columns = self._by_metric("rewards", rewards)
        if type(rewards) not in _SCALARS or period is not None:
            arms, period, columns = _in_one_order(arms, period, columns)
        values = _vectors(columns)
        self._report(self._handle.tell, (arms, period, replace), len(values[0][1]), values)

    @writes_state
    def tell_sums(
        self,
        arms: Any,
        counts: ArrayLike,
        sums: Any,
        *,
        squares: Any = None,
        cubes: Any = None,
        period: Any = None,
        replace: bool = False,
    ) -> None:
        """Report rewards that are already added up, such as daily totals.

        The totals get their period by the rules of `tell`. Each must cover only that period. If you
        have running totals, subtract the previous ones first. You may instead keep them under one
        label with `replace` while the arms' shares of traffic stay the same, but the guarantee is
        then only approximate.

        Parameters
        ----------
        arms
            The arm of each total.
        counts : array_like of int
            How many rewards each total holds. One number may serve all.
        sums : array_like, dict or DataFrame
            The totals. Series and dicts that are labelled by arm are matched by label. With several
            metrics, a column for each.
        squares, cubes : optional
            The sums of the squared and of the cubed rewards. `GaussianNoise` needs squares.
            `UnknownVariance` needs squares. Give it cubes too for skewed rewards such as revenue,
            or it cannot check that the sample is large enough. Without squares, `Bounded` assumes
            the largest variance that the range allows, which costs pulls. With several metrics,
            give a column for each metric that has them.
        period, replace : optional
            As in `tell`.

        Examples
        --------
        >>> from itlearn import bandits
        >>> test = bandits.Experiment(["a", "b"], bandits.BernoulliNoise(), epsilon=0.01)
        >>> test.tell_sums(["a", "b"], [900, 100], [45, 6], period="2026-03-02")
        >>> test.tell_sums("b", 100, 7, period="2026-03-02", replace=True)
        >>> test.result().means
        array([0.05, 0.07])
        """
        columns = self._by_metric("sums", sums)
        suffixes = [name.removeprefix("sums") for name in columns]
        for name, powers in ("squares", squares), ("cubes", cubes):
            columns |= {} if powers is None else self._by_metric(name, powers, needs_all=False)
        arms, period, columns = _in_one_order(arms, period, {"counts": counts, **columns})
        sizes = as_integers("counts", columns.pop("counts"), ndim=(0, 1))
        given = {column[0]: column for column in _vectors(columns)}
        totals = [
            (given[f"sums{suffix}"], given.get(f"squares{suffix}"), given.get(f"cubes{suffix}"))
            for suffix in suffixes
        ]
        rows = len(totals[0][0][1])
        self._report(
            self._handle.tell_sums, (arms, period, replace), rows, repeated(sizes, rows), totals
        )

    @writes_state
    def tell_tickets(self, tickets: ArrayLike, rewards: Any) -> None:
        """Report rewards by ticket. They may come late, in part and in any order, but once each.

        A *ticket* is the number that identifies one pull from `ask`. With tickets, successes that
        come back sooner than failures cannot bias the result. A reward is `held` until the other
        tickets of its period are answered. If the noise has a range, it can count sooner, once so
        few are open that they can be given their worst possible values.

        Parameters
        ----------
        tickets : array_like of int
            From `Batch.tickets` or `pending_tickets`.
        rewards : array_like, dict or DataFrame
            The reward of each. With several metrics, a column for each.

        Examples
        --------
        >>> from itlearn import bandits
        >>> test = bandits.Experiment(2, bandits.BernoulliNoise(), epsilon=0.01)
        >>> tickets, arms = test.ask(size=100).tickets()
        >>> test.tell_tickets(tickets[:30], [1] * 30)
        >>> test.pending, test.held
        (70, 30)
        """
        columns = self._by_metric("rewards", rewards)
        if type(rewards) not in _SCALARS and type(rewards) not in (np.ndarray, list):
            tickets, *values = aligned_columns({"tickets": tickets, **columns}, key="tickets")
            columns = dict(zip(columns, values, strict=True))
        self._handle.tell_tickets(_tickets(tickets), _vectors(columns))

    @writes_state
    def release(self, tickets: ArrayLike | None = None) -> None:
        """Cancel tickets that were lost by accident, so that other pulls can replace them.

        Never release a ticket because of what its reward would be: a visitor who did not buy is a
        reward of 0, not a lost ticket. If in doubt, leave it open.

        Parameters
        ----------
        tickets : array_like of int, optional
            The tickets to cancel. By default, all the pending ones that this object asked for. In
            an experiment from `open`, that leaves other workers' tickets alone.

        Examples
        --------
        >>> from itlearn import bandits
        >>> test = bandits.Experiment(2, bandits.BernoulliNoise(), epsilon=0.01)
        >>> batch = test.ask()
        >>> test.release()
        >>> test.pending
        0
        """
        self._handle.release(None if tickets is None else _tickets(tickets), self._caller())

    def _answer(self, tickets: Integers, rewards: Any) -> None:
        """Reports what the function given to `run` returned, which is in the tickets' order."""
        columns = _vectors(self._by_metric("rewards", rewards))
        for name, values in columns:
            if len(values) != len(tickets):
                raise ValueError(
                    f"arms has length {len(tickets)} but {name} has length {len(values)}; "
                    "pull must return one reward for each entry of arms"
                )
        names, arrays = self._asked.metrics, [values for _, values in columns]
        self.tell_tickets(tickets, dict(zip(names, arrays, strict=True)) if names else arrays[0])

    def _by_metric(self, name: str, given: Any, *, needs_all: bool = True) -> dict[str, Any]:
        """Each metric's column, under the name that messages give it."""
        asked = self._asked
        if not asked.metrics:
            return {name: given}
        if not needs_all and hasattr(given, "__contains__"):
            asked = asked._replace(
                metrics=tuple(x for x in asked.metrics if x in given) or asked.metrics
            )
        names = (f"{name}[{metric!r}]" for metric in asked.metrics)
        return dict(zip(names, asked.columns(name, given), strict=True))

    def _report(
        self, tell: Callable[..., None], about: tuple[Any, ...], rows: int, *values: Any
    ) -> None:
        arms, period, replace = about
        labels = None if period is None else _periods(period, rows)
        try:
            tell(
                (self._indices(arms, rows), labels, as_flag("replace", replace), self._caller()),
                *values,
            )
        except InvalidEntryError as error:
            raise ValueError(f"arm {self._name(error.index)!r}{error.rest}") from None


def is_one_label(period: Any) -> bool:
    return isinstance(period, str | bytes | tuple) or not np.iterable(period)


def _in_one_order(
    arms: Any, period: Any, numbers: dict[str, Any]
) -> tuple[Any, Any, dict[str, Any]]:
    """The same columns, matched by label and without blank rows."""
    if is_one_label(period):
        arms, *columns = read_rows({"arms": arms}, numbers, key="arms", whole="counts")
    else:
        arms, period, *columns = read_rows(
            {"arms": arms, "period": period}, numbers, key="arms", whole="counts"
        )
    return arms, period, dict(zip(numbers, columns, strict=True))


def _vectors(columns: dict[str, Any]) -> list[_core._Column]:
    return [(name, as_floats(name, x, ndim=(0, 1)).reshape(-1)) for name, x in columns.items()]


def _periods(period: Any, rows: int) -> _core._Periods:
    """The distinct labels as text, and the index of each row's label if there are several."""
    if is_one_label(period):
        if is_absent(period):
            raise ValueError(f"period is {period!r}; give a label, such as the date")
        return [_period_text(period[()] if isinstance(period, np.ndarray) else period)], _NO_ROWS
    labels, codes = encode("period", period, tidy=True)
    if len(codes) != rows:
        raise ValueError(f"period has length {len(codes)} but there are {rows} rows; give one each")
    if rows and codes.min() < 0:
        raise ValueError(f"period[{codes.argmin()}] is missing; give every row a period")
    texts = list(map(_period_text, labels))
    if len(set(texts)) < len(texts):
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        texts, codes = list(places), np.array([places[text] for text in texts])[codes]
    return texts, np.ascontiguousarray(codes)


def _period_text(label: Any) -> str:
    """Equal labels give one text, whichever library they come from. Saved files hold it."""
    key = label_key(label)
    if isinstance(key, tuple):
        return repr(tuple(map(_period_text, key)))
    is_zoned = isinstance(key, datetime.datetime) and key.tzinfo
    return spelling(key.astimezone(datetime.UTC) if is_zoned else key)


def _tickets(tickets: ArrayLike) -> Integers:
    numbers = as_integers("tickets", tickets, ndim=(0, 1)).reshape(-1)
    if type(tickets) is not int and (given := np.asarray(tickets)).dtype.kind == "f":
        # A rounded number could be that of another ticket.
        bits = np.finfo(given.dtype).nmant + 1
        if numbers.max(initial=0) >= 2**bits:
            raise ValueError(
                f"tickets holds {given.dtype} numbers past 2**{bits}, which may have been rounded; "
                "keep tickets as 64-bit integers"
            )
    return numbers

"""Live experiments: the method asks for pulls, and you tell it what happened."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._inputs import as_floats, as_integer, as_integers, seed_key
from itlearn._progress import Progress, Reporting
from itlearn.bandits._choice import chosen_method
from itlearn.bandits._goal import Goal, as_goal
from itlearn.bandits._methods import Method, method_from_core
from itlearn.bandits._names import Names
from itlearn.bandits._noise import Noise, noise_for, noise_from_fields
from itlearn.bandits._result import Identification, UncertifiedWarning, identification

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from numpy.typing import ArrayLike, NDArray

    from itlearn._inputs import Floats, Integers, Seed

NO_LIMIT = 2**63 - 1
# The most that `run` hands to the user's function at once.
RUN_BATCH = 2**20
# At epsilon 0, where a tie would go on for ever, one call of `run` stops here by default.
RUN_TIE_CAP = 10**8


@dataclass(frozen=True, eq=False)
class Batch:
    """Pulls to make: ``counts[i]`` of ``arms[i]``. Its length is the number of arms."""

    arms: NDArray[Any]
    counts: Integers
    _first_ticket: int = field(repr=False)
    _key: int = field(repr=False)

    def __len__(self) -> int:
        return len(self.arms)

    def tickets(self) -> tuple[Integers, NDArray[Any]]:
        """A ticket and an arm for each pull, in the order in which to serve them.

        Arms are shuffled, so that the time of day favours none. Every call gives the same order.
        """
        tickets, places = _core.shuffled_tickets(self._first_ticket, self.counts, self._key)
        return tickets.copy(), self.arms[places]


class Experiment:
    """Find the best `m` arms in a real trial, such as an A/B/n test or a crowd rating.

    Call `ask` for pulls, make them, and `tell` the rewards, until `done`. The guarantee needs each
    arm's rewards to be independent draws from one law that satisfies `noise`. Drift voids it, and
    so do answers that go missing because of their value.

    Parameters
    ----------
    arms
        A count, or distinct names (strings, numbers or tuples of these). With names, every method
        takes and gives those names.
    noise
        What is known of the rewards, such as ``BernoulliNoise()`` or ``Bounded(1, 5)``.
    method
        By default `Ladder`, whose few rounds suit answers that take time.
    rng
        Seeds the order of `Batch.tickets`, the only random thing here.

    The other arguments are those of `identify`. Calls from several threads take turns.
    """

    def __init__(
        self,
        arms: int | Iterable[Any],
        noise: Noise,
        m: int = 1,
        *,
        epsilon: float,
        delta: float = 0.05,
        method: Method | None = None,
        minimize: bool = False,
        rng: Seed = None,
    ) -> None:
        names = Names(arms) if np.iterable(arms) else None
        count = len(names.plain) if names else as_integer("arms", arms, least=1)
        goal = as_goal(m, epsilon, delta, minimize)
        chosen = chosen_method(method, None, goal)
        handle = _core.Experiment(
            count,
            noise_for(noise, names.labels if names else count)._to_core(),
            goal,
            chosen._to_core(),
        )
        self._adopt(handle, names, seed_key(rng))

    def _adopt(self, handle: _core.Experiment, names: Names | None, key: int) -> None:
        problem, method = handle.settings()
        self._handle, self._names, self._key = handle, names, key
        self._count, self._noise = problem["arms"], noise_from_fields(problem["noise"])
        self._goal = Goal(**{name: problem[name] for name in Goal._fields if name in problem})
        self._method = method_from_core(method)

    def __repr__(self) -> str:
        return (
            f"Experiment({self._count:,} arms, m={self._goal.m}, epsilon={self._goal.epsilon}, "
            f"{self._handle.total_pulls():,} rewards, {self.pending:,} pending)"
        )

    @property
    def done(self) -> bool:
        """Whether the answer is final. From then on it stands, whatever is told later."""
        return self._handle.done()

    @property
    def pending(self) -> int:
        """How many pulls are handed out and neither answered nor released."""
        return self._handle.pending()

    def pending_tickets(self) -> tuple[Integers, NDArray[Any]]:
        """The ticket and the arm of each pending pull."""
        tickets, arms = self._handle.pending_tickets()
        return tickets, self._named(arms)

    def ask(self, max_pulls: int | None = None, *, size: int | None = None) -> Batch:
        """Hand out pulls. No pull is handed out twice, unless it is released.

        The batch is empty when the experiment is done, or is waiting for pending pulls.

        Parameters
        ----------
        max_pulls
            The most to hand out. The rest of the round comes in later calls.
        size
            Exactly how many to hand out, such as a day's traffic, even while waiting. Pulls beyond
            the method's request follow its proportions; a sequential method plans them as if
            every reward matched its arm's mean so far.
        """
        if size is None:
            most = NO_LIMIT if max_pulls is None else as_integer("max_pulls", max_pulls, least=0)
        elif max_pulls is None:
            most = as_integer("size", size, least=0, most=2**62)
        else:
            raise ValueError("max_pulls and size are both given; give one of them")
        first_ticket, arms, counts = self._handle.ask(most, size is not None)
        return Batch(self._named(arms), counts, first_ticket, self._key)

    def tell(self, arms: Any, rewards: ArrayLike) -> None:
        """Add new rewards, complete and in arrival order. One arm may go with many rewards.

        Each takes the place of its arm's oldest pending pull, if there is one. If some rewards can
        come back sooner than others because of their value, use `tell_tickets`.
        """
        values = _vector("rewards", rewards)
        self._handle.tell(self._indices(arms, len(values)), values)

    def tell_sums(self, arms: Any, counts: ArrayLike, sums: ArrayLike) -> None:
        """As `tell`, for ``counts[i]`` new rewards of ``arms[i]`` that add up to ``sums[i]``."""
        totals = _vector("sums", sums)
        pulls = _repeated(as_integers("counts", counts, ndim=(0, 1)), len(totals))
        self._handle.tell_sums(self._indices(arms, len(totals)), pulls, totals)

    def tell_tickets(self, tickets: ArrayLike, rewards: ArrayLike) -> None:
        """Answer tickets from `Batch.tickets`: late, in part and in any order, but once each.

        An answer counts only when its arm's earlier tickets are all answered or released, so
        successes that come back sooner than failures cannot bias the result.
        """
        self._handle.tell_tickets(_tickets(tickets), _vector("rewards", rewards))

    def release(self, tickets: ArrayLike | None = None) -> None:
        """Give up on lost tickets, or on all that are pending, so that they are asked for again.

        Never release a ticket because of what its reward would be: a visitor who did not buy is a
        reward of 0, not a lost ticket.
        """
        self._handle.release(None if tickets is None else _tickets(tickets))

    def run(
        self,
        pull: Callable[[NDArray[Any]], ArrayLike],
        *,
        max_pulls: int | None = None,
        progress: Progress = None,
    ) -> Identification:
        """Ask and tell until done, and return the result.

        Parameters
        ----------
        pull
            Takes an array of up to 2**20 arms, one for each pull, and returns their rewards. If it
            raises, that batch is released and all earlier data are kept.
        max_pulls
            The most pulls to make in this call. At epsilon 0 the default is 1e8, with a warning if
            it is reached; otherwise there is none.
        """
        budget = None if max_pulls is None else as_integer("max_pulls", max_pulls, least=0)
        if not callable(pull):
            raise TypeError(f"pull is {pull!r:.60}; give a function from arms to rewards")
        if self.pending and not self.done:
            raise ValueError(
                f"{self.pending} pulls are pending; tell their rewards, or call release(), first"
            )
        tie_cap = NO_LIMIT if self._goal.epsilon else RUN_TIE_CAP
        limit, spent = tie_cap if budget is None else budget, 0
        with Reporting(progress, "pulls") as reporter:
            while spent < limit and not self.done:
                try:
                    arms = self.ask(min(limit - spent, RUN_BATCH)).tickets()[1]
                    self.tell(arms, pull(arms.copy()))
                except BaseException:
                    self.release()
                    raise
                spent += len(arms)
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

    def result(self) -> Identification:
        """The answer so far, with the epsilon proved and an interval for each arm.

        Look as often as you like: it spends none of delta.
        """
        return self._identification("running")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state, pending pulls included, replacing `path` atomically."""
        from itlearn._files import replace_atomically

        replace_atomically(path, self.__getstate__())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Experiment:
        """Resume a saved experiment. The file holds only data: nothing in it is executed."""
        with open(os.fspath(path), "rb") as file:
            content = file.read()
        experiment = cls.__new__(cls)
        try:
            experiment.__setstate__(content)
        except ValueError as error:
            raise ValueError(f"the file {os.fspath(path)!r} {error}") from None
        return experiment

    def __getstate__(self) -> bytes:
        return self._handle.to_bytes({"names": self._names and self._names.plain, "key": self._key})

    def __setstate__(self, content: bytes) -> None:
        import json

        handle, header = _core.Experiment.from_bytes(content)
        try:
            if "format_1_header" in header:
                header = dict(json.loads(header["format_1_header"]))
            names = None if header.get("names") is None else Names(header["names"])
            key = as_integer("key", header["key"], least=0, most=2**64 - 1)
        except (KeyError, TypeError, ValueError, RecursionError):
            raise ValueError("is damaged: its names cannot be read") from None
        self._adopt(handle, names, key)
        if names and len(names.plain) != self._count:
            raise ValueError("is damaged: its names do not match its arms")

    def _identification(self, unfinished: Any) -> Identification:
        return identification(
            self._handle.result(),
            self._goal,
            self._method,
            self._noise,
            unfinished=unfinished,
            names=self._names.array if self._names else None,
            stacklevel=4,
        )

    def _named(self, indices: Integers) -> NDArray[Any]:
        return self._names.array[indices] if self._names else indices

    def _indices(self, arms: Any, length: int) -> Integers:
        if self._names:
            return _repeated(self._names.indices(arms), length)
        return _repeated(as_integers("arms", arms, ndim=(0, 1)), length)


def _vector(name: str, values: ArrayLike) -> Floats:
    return as_floats(name, values, ndim=(0, 1)).reshape(-1)


def _tickets(tickets: ArrayLike) -> Integers:
    return as_integers("tickets", tickets, ndim=(0, 1)).reshape(-1)


def _repeated(values: Integers, length: int) -> Integers:
    """A single number stands for `length` of itself."""
    return values if values.ndim else values.repeat(length)

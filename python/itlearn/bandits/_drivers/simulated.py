"""Simulated arms together with the question that is put to them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from itlearn._inputs import label_key
from itlearn.bandits._arms.simulator import Simulator, checked_arms_or_simulator, is_paired
from itlearn.bandits._methods.base import Pairwise
from itlearn.bandits._methods.choice import chosen_method
from itlearn.bandits._methods.fixed_budget import SequentialHalving
from itlearn.bandits._questions.asked import Asked, index_of_control, pose
from itlearn.bandits._questions.goal import as_goal_or_budget

if TYPE_CHECKING:
    from itlearn import _core
    from itlearn.bandits._arms import Arms
    from itlearn.bandits._methods.base import Method
    from itlearn.bandits._questions.goal import Goal


def by_metric(arms: Any) -> Arms | Simulator | Metrics:
    """Checks the argument `arms`, which may be a dict from each metric's name to its arms."""
    if isinstance(arms, Mapping) and arms and all(hasattr(x, "noise") for x in arms.values()):
        return Metrics({name: checked_arms_or_simulator(own) for name, own in arms.items()})
    return checked_arms_or_simulator(arms)


class Metrics:
    """The same arms under several metrics."""

    def __init__(self, each: dict[Any, Arms | Simulator]) -> None:
        def keys(arms: Arms | Simulator) -> Any:
            return list(map(label_key, arms._names.labels)) if arms._names else len(arms)

        (title, first), *others = each.items()
        for other, arms in others:
            if keys(arms) != keys(first):
                raise ValueError(
                    f"arms[{other!r}] and arms[{title!r}] differ in their arms; give every metric "
                    "the same arms, in the same order"
                )
        self.each, self.names, self._names, self._count = (
            each,
            first.names,
            first._names,
            len(first),
        )
        self.noise = {name: arms.noise for name, arms in each.items()}

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return repr(self.each)


class Simulated(NamedTuple):
    given: Arms | Simulator | Metrics
    # The arms of the main metric.
    arms: Arms | Simulator
    asked: Asked
    control: int | None

    @classmethod
    def posed(
        cls,
        arms: Arms | Simulator | Metrics,
        question: object,
        control: Any,
        *,
        epsilon: object,
        m: object,
        minimize: object,
        max_pulls: object = None,
    ) -> Simulated:
        asked = pose(
            question,
            arms.noise,
            epsilon,
            m=m,
            minimize=minimize,
            max_pulls=max_pulls,
            has_control=control is not None,
            source="arms",
        )
        main = asked.columns("arms", arms.each)[0] if isinstance(arms, Metrics) else arms
        return cls(arms, main, asked, index_of_control(control, arms._names, len(arms)))

    def metrics(self, arms: Arms | Simulator | Metrics) -> list[Arms | Simulator]:
        """The arms of each metric, in the order of `asked`. `arms` may be a fresh instance."""
        if not isinstance(arms, Metrics):
            return [arms]
        return self.asked.columns("arms", arms.each)

    def handle(self, arms: Arms | Simulator | Metrics) -> _core._Simulated:
        handles = [own._handle for own in self.metrics(arms)]
        return handles if len(handles) > 1 else handles[0]

    def goal(self, m: object, delta: object, max_pulls: object) -> Goal:
        return as_goal_or_budget(m, self.asked.epsilon, delta, self.asked.minimize, max_pulls)

    def method(self, method: object, goal: Goal, name: str = "method") -> Method:
        if method is None and (self.asked.question or self.control is not None):
            return SequentialHalving() if goal.spends_all else Pairwise()
        chosen = chosen_method(method, self.arms, goal, name)
        if self.control is not None and not chosen._compares_like_for_like:
            raise ValueError(
                f"{name} is {chosen!r}, which cannot keep a control; use Pairwise(), the default"
            )
        return chosen

    def setup(self, goal: Goal, method: Method) -> _core._Setup:
        shares_items = all(map(is_paired, self.metrics(self.given)))
        design = self.asked.to_core() | {"control": self.control}
        return goal, method._to_core(), shares_items and method._allows_shared_items(), design

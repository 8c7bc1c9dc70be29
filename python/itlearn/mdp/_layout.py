"""A model's sizes and labels, which its results keep."""

from __future__ import annotations

import re
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn._frozen import FrozenArrays, frozen

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from itlearn._inputs import Floats
    from itlearn.mdp._objectives import Objective, Objectives


@dataclass(frozen=True)
class Layout:
    states: int
    actions: int
    objectives: Objectives
    # Whether the rewards had a leading axis of objectives.
    stacked: bool
    labels: tuple[tuple[Any, ...], tuple[Any, ...]] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.states, self.actions

    @property
    def state_labels(self) -> Sequence[Any]:
        return range(self.states) if self.labels is None else self.labels[0]

    @property
    def action_labels(self) -> Sequence[Any]:
        return range(self.actions) if self.labels is None else self.labels[1]

    def labelled(self, states: Sequence[Any], actions: Sequence[Any]) -> Layout:
        return replace(self, labels=(tuple(states), tuple(actions)))

    @contextmanager
    def naming_states(self) -> Iterator[None]:
        """Puts the states' labels in place of their indices in the core's refusals."""
        try:
            yield
        except ValueError as error:
            if self.labels is None or type(error) is not ValueError:
                raise
            labels = self.labels[0]
            text = re.sub(r"state (\d+)", lambda at: f"state {labels[int(at[1])]!r}", str(error))
            raise ValueError(text) from None

    def present(self, figures: Floats) -> Any:
        """Drops the leading axis of objectives, unless the rewards had one."""
        if self.stacked:
            return frozen(figures)
        return frozen(figures[0]) if figures.ndim > 1 else float(figures[0])

    def one_hot(self, actions: Any) -> Floats:
        policy = np.zeros((actions.size, self.actions))
        policy[np.arange(actions.size), actions.ravel()] = 1
        return policy.reshape(*actions.shape, self.actions)


class Labelled(FrozenArrays):
    """What the results of one policy share."""

    _layout: Layout
    returns: Any
    values: Floats

    @property
    def state_labels(self) -> Sequence[Any]:
        """The model's label for each state."""
        return self._layout.state_labels

    @property
    def action_labels(self) -> Sequence[Any]:
        """The model's label for each action."""
        return self._layout.action_labels

    @property
    def named_returns(self) -> dict[Objective, float]:
        """The returns by each objective's name, or else by its index."""
        returns = np.atleast_1d(self.returns).tolist()
        return dict(zip(self._layout.objectives.keys, returns, strict=True))

    @property
    def named_values(self) -> dict[Any, Any]:
        """By each state's label, its value, or a list of one for each objective."""
        return dict(zip(self.state_labels, self.values.T.tolist(), strict=True))


def brief(figures: Any) -> str:
    return np.array2string(np.asarray(figures), precision=6, threshold=8, separator=", ")

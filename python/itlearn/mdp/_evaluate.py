"""Evaluating a policy, and the natural gradient step from one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._frozen import frozen
from itlearn._inputs import as_floats, as_integer, as_integers
from itlearn._progress import Progress, Reporting
from itlearn.mdp._checks import as_tolerance, positive
from itlearn.mdp._layout import Labelled, Layout, brief
from itlearn.mdp._model import MDP, checked_model
from itlearn.mdp._objectives import per_objective

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from itlearn._inputs import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Labelled):
    """What a policy earns. There is a leading axis of objectives if the rewards had one.

    Attributes
    ----------
    values
        The expected discounted total from each state.
    returns
        Their mean under the initial law.
    error_bound
        The most by which a value, an action value or the return may be wrong.
    """

    values: Floats
    returns: Any
    error_bound: Any
    _layout: Layout
    _model: MDP
    _policy: NDArray[Any]

    @cached_property
    def q(self) -> Floats:
        """The value of taking each action and then following the policy; -inf if unavailable."""
        model, values = self._model, np.atleast_2d(self.values)
        later = np.reshape(
            [model._handle.look_ahead(row) for row in values], (-1, *self._layout.shape)
        )
        q = np.where(model.allowed, model._stacked_rewards + later, -np.inf)
        return self._layout.present(q)  # type: ignore[no-any-return]

    @cached_property
    def occupancy(self) -> Floats:
        """The discounted share of time spent on each state and action: (S, A), summing to 1."""
        visits = self._model._handle.visits(self._policy, 1e-12)
        shares = _as_shares(self._layout, self._policy).reshape(self._layout.shape)
        return frozen(visits[:, None] * shares)

    def __repr__(self) -> str:
        return (
            f"Evaluation(returns={brief(self.returns)}, error_bound={np.max(self.error_bound):.2g})"
        )


def _as_policy(model: MDP, name: str, policy: ArrayLike) -> NDArray[Any]:
    """A checked, flat copy: probabilities, or one action for each state."""
    shares = as_floats(name, policy, ndim=(1, 2))
    states, actions = model._layout.shape
    if shares.shape == (states, actions):
        return model._handle.checked_policy(name, shares.ravel())
    if shares.shape != (states,):
        raise ValueError(
            f"{name} has shape {shares.shape}; give {states, actions} probabilities or "
            f"{(states,)} actions"
        )
    chosen = as_integers(name, shares)
    known = (chosen >= 0) & (chosen < actions)
    fine = known & model.allowed[np.arange(states), np.where(known, chosen, 0)]
    if not fine.all():
        state = fine.argmin()
        raise ValueError(
            f"{name}[{state}] is {chosen[state]}; it must be one of the actions available there, "
            f"{np.flatnonzero(model.allowed[state]).tolist()!r:.60}"
        )
    return chosen.astype(np.uint32)


def _as_shares(layout: Layout, policy: NDArray[Any]) -> Floats:
    return policy if policy.dtype == np.float64 else layout.one_hot(policy).ravel()


def evaluate(
    model: MDP,
    policy: ArrayLike,
    *,
    tol: float = 1e-9,
    atol: float | None = None,
    progress: Progress = None,
) -> Evaluation:
    """Find a policy's values, with a certified error.

    The solver suits the chain: iteration where it mixes fast, and a sparse factorisation or
    BiCGStab where it does not.

    Parameters
    ----------
    model
        The `MDP`.
    policy
        Probabilities of shape (S, A), or each state's action index.
    tol
        The error allowed, as a share of the discounted absolute reward that the policy collects.
    atol
        An absolute error, in place of `tol`. Either is floored at what rounding allows.
    progress
        True or False for a bar, or a function of ``(passes, None)``. By default a bar appears after
        two seconds, on a terminal or in a notebook.
    """
    layout, tolerance = checked_model(model)._layout, as_tolerance(tol, atol)
    checked = _as_policy(model, "policy", policy)
    with Reporting(progress, "passes") as reporter:
        values, returns, errors = model._handle.evaluate(checked, tolerance, reporter)
    figures = map(layout.present, (values.reshape(-1, layout.states), returns, errors))
    return Evaluation(*figures, _layout=layout, _model=model, _policy=checked)  # type: ignore[misc]


def pull_of(step_size: float, alpha: float, discount: float) -> float:
    """The share of the way back to the anchor that one step takes."""
    pull = step_size * alpha / (1 - discount)
    if pull > 1 + 1e-9:
        raise ValueError(
            f"alpha is {alpha}; with this step_size and discount it must be at most "
            f"{(1 - discount) / step_size:.12g}, or the steps overshoot the anchor"
        )
    return 1.0 if pull > 1 - 1e-9 else pull


def npg_step(
    model: MDP,
    policy: ArrayLike,
    weights: Any = None,
    *,
    anchor: ArrayLike | None = None,
    alpha: float = 0.0,
    step_size: float,
    steps: int = 1,
    progress: Progress = None,
) -> Floats:
    """Take natural policy gradient steps on a KL-regularised reward (Zhou 2023, Algorithm 3).

    The reward is the weighted one, less ``alpha * log(policy / anchor)``. The result is the new
    policy's probabilities, of shape (S, A).

    Parameters
    ----------
    model
        The `MDP`.
    policy
        Where to start, as for `evaluate`.
    weights
        One for each objective, or a dict. It may be None if there is only one.
    anchor
        By default `policy`.
    alpha
        From 0 to ``(1 - discount) / step_size``. At the upper end the steps are soft policy
        iteration.
    step_size
        The thesis's eta. Logits move by ``step_size / (1 - discount)`` times the action values.
    steps
        How many to take.
    progress
        As for `evaluate`, with ``(steps done, steps)``.
    """
    layout = checked_model(model)._layout
    if weights is None and layout.objectives.count > 1:
        raise ValueError(
            f"weights is None; give one for each of {layout.objectives.count} objectives"
        )
    vector = layout.objectives.vector(
        "weights", per_objective("weights", [1] if weights is None else weights)
    )
    start = _as_shares(layout, _as_policy(model, "policy", policy))
    fixed = start if anchor is None else _as_shares(layout, _as_policy(model, "anchor", anchor))
    eta, strength = positive("step_size", step_size), positive("alpha", alpha, or_zero=True)
    sizes, count = (
        (eta, pull_of(eta, strength, model.discount)),
        as_integer("steps", steps, least=1),
    )
    with Reporting(progress, "steps") as reporter:
        shares = _core.regularised_steps(
            model._handle, (start, fixed), vector.tolist(), sizes, count, reporter
        )
    return shares.reshape(layout.shape)

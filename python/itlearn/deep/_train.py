"""Training a neural policy under a criterion of `itlearn.mdp`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from itlearn import _core
from itlearn._frozen import frozen
from itlearn._inputs import as_flag, as_integer, seed_key
from itlearn._inputs.checks import function, one_of
from itlearn._progress import Progress, Reporter, Reporting
from itlearn.deep._environments import Step, open_environments
from itlearn.deep._learner import Experience, Learner
from itlearn.deep._results import History, Training
from itlearn.deep._returns import guess_ranges, mean_and_error
from itlearn.deep._rollouts import Collector, Totals
from itlearn.mdp import ARNPG, Criterion, WeightRule
from itlearn.mdp._checks import as_discount, positive
from itlearn.mdp._methods import GradientMethod

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from itlearn._inputs import Floats, Seed
    from itlearn.deep._spaces import Spaces


def train(
    env: Any,
    criterion: Criterion | None = None,
    *,
    method: GradientMethod | None = None,
    rewards: Callable[[Step], Any] | None = None,
    names: Sequence[str] | None = None,
    discount: float = 0.99,
    totals: Totals = "discounted",
    horizon: int = 500,
    policy: nn.Module | None = None,
    critic: nn.Module | None = None,
    max_divergence: float = 0.01,
    anneal: bool = True,
    ranges: ArrayLike | None = None,
    device: str | torch.device = "cpu",
    rng: Seed = None,
    progress: Progress = None,
) -> Training:
    """Train a softmax policy on an environment with discrete actions and vector rewards.

    Each update resets the environments, takes `horizon` steps in each, turns the measured returns
    into reward weights by :class:`itlearn.mdp.WeightRule`, and takes one natural gradient step.
    The tabular guarantees do not carry over to networks: the result is measured, not certified.

    Parameters
    ----------
    env
        A Gymnasium id, an environment (which is deep-copied), a function that makes one, or a
        vector environment in any autoreset mode.
    criterion
        As for :func:`itlearn.mdp.solve`. None maximises a single reward.
    method
        ``ARNPG``, ``NPGPD`` or ``CRPO``; by default ``ARNPG(200)``. Its ``rollouts`` is the number
        of environments, 10 by default. A ``step_size`` is the tabular one, and is still cut to
        `max_divergence`; with None, each step goes as far as that allows.
    rewards
        A function from a :class:`Step` to a sequence or a dict of rewards. By default they are
        the environment's own, which may be a vector as in MO-Gymnasium.
    names
        Names for rewards that do not come as a dict.
    discount
        For advantages, and for discounted totals.
    totals
        What the criterion judges. ``"discounted"``: discounted totals from a reset, as in
        `itlearn.mdp`. ``"episode"``: plain totals of whole episodes, each of which is run to its
        end. ``"rollout"``: plain totals of `horizon` steps, across resets.
    policy, critic
        Your own modules, from a batch of observations to a logit for each action and to a value
        for each objective. Copies are trained, in evaluation mode.
    max_divergence
        The most mean KL divergence that one update may move the policy by.
    anneal
        Whether that shrinks to a twentieth over the second half of training, so that the last
        policy settles.
    ranges
        Roughly how far each return varies between policies. They are the units of the method's
        step sizes. If it sets none they are guessed from the first batch, and otherwise are 1.
    device
        Where the networks live. On the CPU one seed gives one answer.
    """
    method = ARNPG(200) if method is None else method
    one_of("totals", totals, "discounted", "episode", "rollout")
    plan = _Plan.checked(method, discount, max_divergence, anneal)
    _check_parts(criterion, rewards, totals, policy=policy, critic=critic)
    horizon = as_integer("horizon", horizon, least=1, most=2**32)
    place, reporting = _as_device(device), Reporting(progress, "updates")
    generator = np.random.default_rng(seed_key(rng))
    _core.require_room(4096 * horizon * (method.rollouts or 10), "horizon times rollouts")

    with (
        closing(open_environments(env, method.rollouts)) as envs,
        reporting as reporter,
        _one_thread() if _is_small(envs.spaces, policy, critic) else nullcontext(),
        torch.enable_grad(),
    ):
        collector = Collector(envs, rewards, horizon, totals)
        learner = Learner(collector, policy, critic, plan.discount, place, generator)
        labels, first = _names(names, collector), learner.measure()
        rule = _rule(criterion, plan, labels or collector.objectives, ranges, first)
        history = _run(learner, collector, rule, plan, first, reporter)
    returns = history.returns[-1]
    return Training(
        policy=learner.policy.plain(),
        returns=returns,
        stderr=history.stderr[-1],
        objective=rule.objective(returns),
        violation=rule.violation(returns),
        multipliers=frozen(rule.multipliers),
        names=labels,
        method=method,
        history=history,
        _spaces=envs.spaces,
    )


@dataclass(frozen=True)
class _Plan:
    method: GradientMethod
    inner_steps: int
    discount: float
    max_divergence: float
    anneal: bool

    @classmethod
    def checked(cls, method: Any, discount: float, max_divergence: float, anneal: bool) -> _Plan:
        if not isinstance(method, GradientMethod):
            raise TypeError(f"method is {method!r:.60}; give an instance of ARNPG, NPGPD or CRPO")
        inner_steps = getattr(method, "inner_steps", 1)
        if not isinstance(inner_steps, int):
            raise ValueError(
                f"method has inner_steps={inner_steps!r}; for a network, give a number"
            )
        limit = positive("max_divergence", max_divergence)
        if limit > 10:
            raise ValueError(f"max_divergence is {limit}; it must be at most 10")
        return cls(method, inner_steps, as_discount(discount), limit, as_flag("anneal", anneal))

    @property
    def updates(self) -> int:
        return self.method.steps * self.inner_steps

    def trust(self, update: int) -> float:
        late = max(2 * update / self.updates - 1, 0.0) if self.anneal else 0.0
        return self.max_divergence * math.pow(20, -late)


def _run(
    learner: Learner,
    collector: Collector,
    rule: WeightRule,
    plan: _Plan,
    experience: Experience,
    reporter: Reporter | None,
) -> History:
    method = plan.method
    longest = math.inf if method.step_size is None else method.step_size / (1 - plan.discount)
    measured, steps = [mean_and_error(experience.totals)], [collector.steps]
    followed: list[Floats] = []
    moves: list[float] = []
    earlier = None
    for _ in range(method.steps):
        weights = latest = rule.step(measured[-1][0])
        if rule.name == "OMDA" and earlier is not None:
            # The optimistic step with one policy: take back the last guess, and guess again.
            weights = 2 * latest - earlier
        earlier, alpha, reach = latest, 0.0, longest
        if plan.inner_steps > 1:
            learner.drop_anchor()
        for inner in range(plan.inner_steps):
            length, moved = learner.improve(
                experience, weights, alpha, reach, plan.trust(len(moves))
            )
            if inner == 0:
                # As in the tabular method, alpha x step is at most 1, and by default equals it.
                given = getattr(method, "alpha", None)
                alpha = (1 / length if length else 0.0) if given is None else given
                reach = min(longest, 1 / alpha) if alpha else longest
            experience = learner.measure()
            measured.append(mean_and_error(experience.totals))
            steps.append(collector.steps)
            followed.append(weights)
            moves.append(moved)
            if reporter:
                reporter(len(moves), plan.updates)
    columns = *zip(*measured, strict=True), steps, followed, moves
    return History(*(frozen(np.array(column)) for column in columns))


def _rule(
    criterion: Criterion | None,
    plan: _Plan,
    objectives: int | tuple[str, ...],
    ranges: ArrayLike | None,
    first: Experience,
) -> WeightRule:
    method = plan.method
    # Numbers among the settings are in the rewards' own units, unless the user gives others.
    numbers = {
        n for n in ("step_size", "alpha", "dual_step_size") if getattr(method, n, None) is not None
    }
    if ranges is None and not numbers:
        ranges = guess_ranges(first.batch, first.totals, first.lengths)
    rule = WeightRule(criterion, method, objectives, discount=plan.discount, ranges=ranges)
    if ranges is None and "dual_step_size" not in numbers and rule.name not in ("IMD", "CRPO"):
        raise ValueError(f"method sets {min(numbers)}, so {rule.name} needs its dual_step_size too")
    return rule


def _check_parts(criterion: Any, rewards: Any, totals: Totals, **networks: Any) -> None:
    if not (criterion is None or isinstance(criterion, Criterion)):
        raise TypeError(f"criterion is {criterion!r:.60}; give an instance, such as mdp.MaxMin()")
    if getattr(criterion, "per_step", False) and totals != "discounted":
        raise ValueError(
            f"criterion has per_step limits, which need totals='discounted', not {totals!r}"
        )
    if rewards is not None:
        function("rewards", rewards, "one Step")
    for name, network in networks.items():
        if not (network is None or isinstance(network, nn.Module)):
            raise TypeError(f"{name} is {network!r:.60}; give a torch.nn.Module, or None")


def _names(names: Any, collector: Collector) -> tuple[str, ...] | None:
    if names is None:
        return collector.names
    if collector.names is not None:
        raise ValueError("names is given, but the rewards come as a dict that names them already")
    listed = tuple(names) if hasattr(names, "__len__") and not isinstance(names, str) else ()
    if not len(listed) == len({n for n in listed if isinstance(n, str)}) == collector.objectives:
        raise ValueError(f"names is {names!r:.60}; give {collector.objectives} distinct strings")
    return listed


def _is_small(spaces: Spaces, *networks: nn.Module | None) -> bool:
    weights = sum(
        p.numel() for network in networks if network is not None for p in network.parameters()
    )
    return math.prod(spaces.shape) <= 256 and weights <= 10**5


@contextmanager
def _one_thread() -> Iterator[None]:
    """Small networks gain nothing from threads, which spin and slow the environments down."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _as_device(device: Any) -> torch.device:
    try:
        place = torch.device(device)
        torch.zeros(1, device=place).cpu()
    except (RuntimeError, AssertionError, TypeError, ValueError, ImportError) as error:
        raise ValueError(
            f"device is {device!r:.60}, which PyTorch cannot use; try 'cpu'. {error!s:.200}"
        ) from None
    return place

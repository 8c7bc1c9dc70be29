"""Finding the table of a Gymnasium environment, and making sure that its steps follow it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

# Gymnasium's wrappers whose steps change no move and no reward.
_PASSIVE = {
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "Autoreset", "AutoResetWrapper"),
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
    *("Wrapper", "ObservationWrapper", "TimeAwareObservation", "FrameStackObservation"),
}
# The start law's name in Gymnasium, and in older environments.
_START_LAWS = "initial_state_distrib", "isd"


@dataclass(frozen=True)
class Environment:
    """`table[state][action]` lists outcomes. Their rewards pass through `reward_maps` in turn."""

    table: Any
    initial: Any = None
    reward_maps: tuple[Callable[[Any], Any], ...] = ()


def _own(layer: Any, name: str) -> Any:
    """An attribute of this very layer. Older wrappers pass on those of the layers inside."""
    return None if inspect.getattr_static(layer, name, None) is None else getattr(layer, name)


def _from_library(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("gymnasium", "gym")


def _definers(layer: Any, method: str) -> list[type]:
    """The classes that define a method of this layer, starting with the one in force."""
    return [kind for kind in type(layer).__mro__ if method in vars(kind)]


def _reward_map(wrapper: Any) -> Callable[[Any], Any] | None:
    """The function that a wrapper applies to rewards, if any. Other changes are refused."""
    for stepper in _definers(wrapper, "step")[:1]:
        if _from_library(stepper) and stepper.__name__ == "RewardWrapper":
            mapper = _definers(wrapper, "reward")[0]
            if _from_library(mapper) and mapper.__name__ == "TransformReward":
                return wrapper.reward  # type: ignore[no-any-return]
        if not (_from_library(stepper) and stepper.__name__ in _PASSIVE):
            raise ValueError(
                f"env's wrapper {type(wrapper).__name__} may change its moves or rewards, which "
                "the table P does not show. To model the table as it stands, pass env.unwrapped"
            )
    return None


def _require_plain_steps(holder: Any) -> None:
    remedy = "To model the table as it stands, pass env.unwrapped.P, with initial="
    if _own(holder, "fickle_passenger") and _own(holder, "fickle_probability") != 0:
        raise ValueError(f"env has a fickle passenger, whom its table P does not show. {remedy}")
    # Whoever writes an environment writes its table too, but a subclass inherits another's.
    steppers = _definers(holder, "step")
    inherited = [
        kind for kind in steppers[1:] if _from_library(kind) and ".envs." in kind.__module__
    ]
    if inherited and not _from_library(steppers[0]):
        raise ValueError(
            f"env's class {steppers[0].__name__} overrides the step of {inherited[0].__name__}, so "
            f"its moves or rewards may not be those of the table P. {remedy}"
        )


def read_environment(env: Any) -> Environment:
    """`env` may also be the table itself. The outermost layer that has a table gives the model."""
    if isinstance(env, Mapping | list | tuple):
        return Environment(env)
    layers = [env]
    while (inner := _own(layers[-1], "env")) is not None and inner not in layers:
        layers.append(inner)
    if (inner := getattr(env, "unwrapped", env)) not in layers:
        layers.append(inner)
    depth = next((i for i, layer in enumerate(layers) if _own(layer, "P") is not None), None)
    if depth is None:
        return Environment(None)
    table = layers[depth].P
    # A wrapper may only pass on the table of a layer inside it.
    depth = max(i for i, layer in enumerate(layers) if i == depth or _own(layer, "P") is table)
    _require_plain_steps(layers[depth])
    maps = filter(None, map(_reward_map, reversed(layers[:depth])))
    laws = (_own(layer, name) for layer in layers for name in _START_LAWS)
    return Environment(table, next((law for law in laws if law is not None), None), tuple(maps))

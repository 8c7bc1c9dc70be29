"""Copies of a user's environment that behave as it does now, and not as it was first made."""

from __future__ import annotations

import copy
import inspect
from types import FunctionType
from typing import Any

import gymnasium as gym
from gymnasium.utils import EzPickle


def faithful_copies(env: gym.Env[Any, Any], count: int) -> list[gym.Env[Any, Any]] | None:
    """`count` independent copies, or None if `env` holds something that cannot be copied."""
    layers = [env]
    while isinstance(layers[-1], gym.Wrapper):
        layers.append(layers[-1].env)
    if any(_calls_back(value, layers) for layer in layers for value in vars(layer).values()):
        return None
    copies = []
    for _ in range(count):
        # EzPickle's copy calls the constructor again, which forgets every change made since.
        rebuilt = [layer for layer in layers if isinstance(layer, EzPickle)]
        memo: dict[int, Any] = {id(layer): object.__new__(type(layer)) for layer in rebuilt}
        try:
            for layer in rebuilt:
                vars(memo[id(layer)]).update(copy.deepcopy(vars(layer), memo))
            copies.append(copy.deepcopy(env, memo))
        except Exception:
            # Physics engines, emulators and connections each refuse in their own way.
            return None
        if sum(isinstance(part, EzPickle) for part in memo.values()) > len(rebuilt):
            return None
    return copies


def _calls_back(value: object, layers: list[gym.Env[Any, Any]]) -> bool:
    """Whether `value` is a function that refers to the environment. Its copies would, too."""
    function = getattr(value, "__func__", value) if inspect.ismethod(value) else value
    if not isinstance(function, FunctionType):
        return False
    try:
        closure = inspect.getclosurevars(function)
    except ValueError:
        return True
    referred = (
        *closure.nonlocals.values(),
        *closure.globals.values(),
        *(function.__defaults__ or ()),
    )
    owners = {id(each.__self__ if inspect.ismethod(each) else each) for each in referred}
    return any(id(layer) in owners for layer in layers)

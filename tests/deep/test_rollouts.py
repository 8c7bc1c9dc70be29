"""Ends of episodes, in every way that Gymnasium resets."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from itlearn import deep, mdp
from itlearn.deep._environments import open_environments
from itlearn.deep._returns import TRACE_DECAY, advantages
from itlearn.deep._rollouts import Collector
from pytest import approx


class Clock(gym.Env):
    """Counts the steps, in an array that it overwrites, and ends at `length`."""

    observation_space = gym.spaces.Box(0, 99, (1,))
    action_space = gym.spaces.Discrete(2, start=5)

    def __init__(self, length=3, ending="terminated"):
        self.length, self.ending, self.time = length, ending, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time[0] = 0
        return self.time, {"time": 0}

    def step(self, action):
        assert self.action_space.contains(action)
        assert self.time[0] < self.length
        self.time += 1
        over = bool(self.time[0] == self.length)
        ends = over and self.ending == "terminated", over and self.ending == "truncated"
        return self.time, 1.0, *ends, {"time": int(self.time[0])}


class Fresh(gym.ObservationWrapper):
    """Gymnasium's own vectors keep a final observation without copying it."""

    def observation(self, observation):
        return observation.copy()


def separate():
    clocks = iter([Clock(3, "terminated"), Clock(5, "truncated")])
    return lambda: next(clocks)


def vector(kind, mode, **settings):
    makers = [lambda: Fresh(Clock(3, "terminated")), lambda: Fresh(Clock(5, "truncated"))]
    return lambda: kind(makers, autoreset_mode=mode, **settings)


@pytest.mark.parametrize(
    "make",
    [
        separate,
        *(vector(SyncVectorEnv, mode, copy=False) for mode in AutoresetMode),
        vector(AsyncVectorEnv, AutoresetMode.SAME_STEP, context="fork"),
    ],
)
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_every_autoreset_mode_gives_the_same_transitions(make):
    def rewards(step):
        return step.reward, step.next_observation[0] - step.observation[0], step.info["time"]

    env, rng = make(), np.random.default_rng(0)
    collector = Collector(open_environments(env, 2), rewards, 7, "discounted")
    for _ in range(2):
        batch = collector.collect(lambda seen: np.zeros((2, 2)), rng)
        times = [0, 1, 2, 0, 1, 2, 0, 0, 1, 2, 3, 4, 0, 1]
        assert batch.observations[:, 0].tolist() == times
        assert batch.rewards.tolist() == [[1, 1, time + 1] for time in times]
        assert batch.stops.tolist() == [3, 6, 7, 12, 14]
        assert batch.finals[:, 0].tolist() == [3, 3, 1, 5, 2]
        assert batch.terminal.tolist() == [True, True, False, False, False]
        assert batch.delays.tolist() == [0, 3, 6, 0, 5]
    if make is not separate:
        env.close()


def test_advantages_match_the_plain_recursion():
    rng = np.random.default_rng(0)
    collector = Collector(open_environments(separate(), 2), lambda _: rng.random(2), 7, "episode")
    batch = collector.collect(lambda seen: np.zeros((2, 2)), rng)
    assert batch.stops.tolist() == [3, 6, 9, 14, 19]
    values, finals = rng.random((19, 2)), rng.random((5, 2))
    expected = np.zeros((19, 2))
    for stretch, (start, stop) in enumerate(zip([0, 3, 6, 9, 14], batch.stops, strict=True)):
        following, carried = finals[stretch] * (stretch > 2), 0
        for t in reversed(range(start, stop)):
            carried = batch.rewards[t] + 0.9 * following - values[t] + 0.9 * TRACE_DECAY * carried
            expected[t], following = carried, values[t]
    assert advantages(batch, values, finals, 0.9) == approx(expected)


@pytest.mark.parametrize(
    ("ending", "totals", "expected"),
    [
        ("terminated", "discounted", approx(1 + 0.7 + 0.49)),
        ("truncated", "discounted", approx(1 / 0.3)),
        ("truncated", "episode", 3),
        ("terminated", "rollout", 20),
    ],
)
def test_each_kind_of_total(ending, totals, expected):
    def make():
        blind = gym.spaces.Box(0, 1, (1,))
        return gym.wrappers.TransformObservation(Clock(3, ending), partial(np.multiply, 0), blind)

    method = mdp.ARNPG(1, rollouts=2)
    result = deep.train(make, method=method, discount=0.7, totals=totals, horizon=20, rng=0)
    assert result.returns[0] == expected


def test_a_discounted_return_uses_the_later_episodes_of_a_rollout_too():
    rng = np.random.default_rng(0)
    settings = {"rewards": lambda _: rng.standard_normal(), "horizon": 300, "rng": 0}
    result = deep.train(Clock(3), method=mdp.ARNPG(1, rollouts=3), **settings)
    assert result.stderr[0] == approx(np.sqrt(3 / 300), rel=0.2)


def test_an_endless_episode_is_refused(monkeypatch):
    monkeypatch.setattr("itlearn.deep._rollouts.LONGEST_EPISODE", 50)
    with pytest.raises(ValueError, match="TimeLimit"):
        deep.train(Clock(10**6), totals="episode", horizon=5)

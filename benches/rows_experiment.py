"""How fast a live experiment takes in rewards."""

import time
from functools import partial

import numpy as np
from itlearn import bandits
from rows import Gauge

REWARDS = 2 * 10**6


def experiment(arms, named=False):
    names = [f"arm {arm}" for arm in range(arms)] if named else arms
    return bandits.Experiment(names, bandits.Bounded(0, 1), epsilon=1e-3, rng=0)


def nanoseconds_a_reward(arms, by_ticket=False, named=False):
    """For pulls that were asked for, answered in shuffled order."""
    rewards, times = np.random.default_rng(0).random(REWARDS), []
    for _ in range(3):
        live = experiment(arms, named)
        tickets, pulled = live.ask(size=REWARDS).tickets()
        start = time.perf_counter()
        live.tell_tickets(tickets, rewards) if by_ticket else live.tell(pulled, rewards)
        times.append(time.perf_counter() - start)
    return 1e9 * min(times) / REWARDS


def microseconds_a_call(arms):
    live = experiment(arms)
    pulled = live.ask(size=20_000).tickets()[1].tolist()
    start = time.perf_counter()
    for arm in pulled:
        live.tell(arm, 0.5)
    return 1e6 * (time.perf_counter() - start) / len(pulled)


ROWS = [
    Gauge(
        f"Experiment.{call}, {arms:,} {kind}: ns for each reward",
        100,
        partial(nanoseconds_a_reward, arms, **how),
    )
    for call, kind, sizes, how in (
        ("tell", "arms", (100, 10**6), {}),
        ("tell", "named arms", (100, 10**4), {"named": True}),
        ("tell_tickets", "arms", (100, 10**6), {"by_ticket": True}),
    )
    for arms in sizes
] + [
    Gauge(
        f"Experiment.tell of one reward, {arms:,} arms: us", 10, partial(microseconds_a_call, arms)
    )
    for arms in (100, 10**7)
]

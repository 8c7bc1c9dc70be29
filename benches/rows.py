"""What a row of the scoreboard is, and how the two sides are timed."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

DATA = Path(os.environ.get("ITLEARN_DATA", Path(__file__).parents[2] / "shared" / "data"))
# Seconds. OpenBLAS keeps a core spinning for about 0.1 s after a call. A turn must outlast that.
TURN = 0.2


class Unavailable(Exception):
    """A row cannot run on this machine."""


@dataclass(frozen=True)
class Race:
    """Our call against a baseline's. `prepare` returns both, and a check of their two answers."""

    name: str
    target: float
    prepare: Callable

    def run(self):
        ours, baseline, agree = self.prepare()
        (our_time, our_answer), (their_time, their_answer) = best_times(ours, baseline)
        if not agree(our_answer, their_answer):
            raise AssertionError(f"{self.name}: the two answers disagree")
        ratio = their_time / our_time
        cells = duration(our_time), duration(their_time), f"{ratio:.1f}x", f">= {self.target:g}x"
        return cells, ratio >= self.target


@dataclass(frozen=True)
class Gauge:
    """A figure with a ceiling of its own, such as bytes for each arm."""

    name: str
    target: float
    measure: Callable

    def run(self):
        figure = self.measure()
        shown = f"{figure:,.0f}" if figure >= 1000 else f"{figure:.4g}"
        return ("", "", shown, f"<= {self.target:,g}"), figure <= self.target


def best_times(*calls, budget=2.0):
    """Each call's least time and last answer. They take turns, so a noisy spell hits them alike."""
    best, started, turns = [(np.inf, None)] * len(calls), time.perf_counter(), 0
    while turns < 3 or time.perf_counter() - started < budget:
        for place, call in enumerate(calls):
            turn_ends = time.perf_counter() + TURN
            while time.perf_counter() < turn_ends:
                # The last answer is freed first, outside the timing.
                best[place], answer = (best[place][0], None), None
                start = time.perf_counter()
                answer = call()
                best[place] = min(best[place][0], time.perf_counter() - start), answer
        turns += 1
    return best


def best_time(call, budget=1.0):
    return best_times(call, budget=budget)[0][0]


def in_draws(call, units=1, budget=1.0):
    """The time of `call` for each of its `units`, in NumPy's time per standard normal in bulk."""
    rng = np.random.default_rng(0)
    (ours, _), (million, _) = best_times(call, lambda: rng.standard_normal(10**6), budget=budget)
    return ours / units / (million / 10**6)


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def in_fresh_process(code):
    """The numbers that `code` prints."""
    run = subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parent, stdout=subprocess.PIPE, check=True
    )
    return [float(word) for word in run.stdout.split()]


def peak_growth(call):
    """The bytes by which `call` raises this process's resident memory at its peak."""

    def status(field):
        lines = Path("/proc/self/status").read_text().splitlines()
        return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])

    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    call()
    return status("VmHWM") - before

"""Files with a right checksum and wrong fields are refused, or make an experiment that works.

For a longer search, set ITLEARN_FUZZ_TRIALS.
"""

import contextlib
import copy
import os
import warnings

import numpy as np
import pytest
from itlearn.bandits import Experiment
from live_runs import SETUPS, any_call, arguments, rewards
from saved_fields import decode, encode, leaves

TRIALS = int(os.environ.get("ITLEARN_FUZZ_TRIALS", "40"))
WHOLE = [0, 1, 2, 3, 4, 5, 6, 100, 2**31, 2**32 - 1, 2**53, 2**62, 2**63 - 1, 2**63, 2**64 - 1]
REAL = [0.0, -0.0, 1.0, -1.0, 0.5, 5e-324, 1e-300, 1e-12, 1e12, 1e100, -1e100, 1e200, 1.7e308]
REAL += [np.inf, -np.inf, np.nan]
TEXT = [
    "",
    "Ladder",
    "Pairwise",
    "MedElim",
    "TopTwo",
    "Bounded",
    "PoissonNoise",
    "proved",
    "random",
]
TEXT += ["unknown", "unfinished", "UnknownVariance", "ExponentialNoise", "BernoulliNoise", "told"]


def one_of(rng, options):
    return options[rng.integers(len(options))]


def mutated(value, rng):
    if rng.random() < 0.03:
        return one_of(rng, [True, -1, 0.5, "a", [], [[]], {}, np.zeros(2), np.zeros(2, "<u4")])
    if isinstance(value, np.ndarray | list):
        if not len(value) or rng.random() < 0.25:
            longer = (
                np.resize(value, len(value) + 1) if isinstance(value, np.ndarray) else value * 2
            )
            return one_of(rng, [value[:-1], value[::-1], value[:0], longer])
        value, place = copy.copy(value), rng.integers(len(value))
        entry = mutated(value[place] if isinstance(value, list) else value[place].item(), rng)
        with contextlib.suppress(OverflowError, TypeError, ValueError):
            value[
                slice(None) if isinstance(entry, int | float) and rng.random() < 0.2 else place
            ] = entry
        return value
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return min(one_of(rng, [value + 1, value - 1, 2 * value, one_of(rng, WHOLE)]), 2**64 - 1)
    if isinstance(value, float):
        return one_of(rng, [-value, value * 1e3, one_of(rng, REAL), one_of(rng, REAL)])
    return one_of(rng, TEXT)


def mutate(fields, rng):
    """Changes or drops a field or two of a copy. Says which."""
    fields, done = copy.deepcopy(fields), []
    for _ in range(rng.integers(1, 3)):
        path, value = one_of(rng, list(leaves(fields)))
        parent = fields
        for name in path[:-1]:
            parent = parent[name]
        if rng.random() < 0.05:
            del parent[path[-1]]
        else:
            parent[path[-1]] = mutated(value, rng)
        done.append((path, parent.get(path[-1]) if isinstance(parent, dict) else None))
    return encode(fields), done


def exercise(live, setup, seed):
    def check():
        result = live.result()
        figures = [result.epsilon], np.ma.filled(result.means, 0), result.lower, result.upper
        assert not np.isnan(np.concatenate(figures)).any()
        repr(result), repr(live)

    steps = [check, *(lambda step=step: any_call(live, setup, (*seed, step)) for step in range(6))]
    for step in *steps, live.release, check:
        # A list of pulls is only as wrong as the file if it is long, but it would be slow.
        if live.pending < 10**5 or step in (check, live.release):
            with contextlib.suppress(ValueError, TypeError, MemoryError):
                step()
    with contextlib.suppress(ValueError, TypeError, MemoryError):
        live.run(
            lambda arms, items=None: rewards(setup, arms, np.random.default_rng(0)), max_pulls=300
        )
        check()


def mid_run(setup, seed):
    """A saved state, and the changes that followed it."""
    live, changes = Experiment(**arguments(setup)), []
    for step in range(seed % 25):
        any_call(live, setup, (seed, step))
    live.ask(size=9)
    state = live.__getstate__()
    live._handle.keep_journal(True)
    for step in range(100, 110):
        any_call(live, setup, (seed, step))
        if (change := live._handle.take_change()) == b"":
            break
        changes += [change] if change else []
    return state, changes


def try_once(setup, state, changes, seed):
    """Whether the file was accepted."""
    rng, live = np.random.default_rng(seed), Experiment.__new__(Experiment)
    parts = [state, *changes] if rng.random() < 0.3 else [state]
    place = rng.integers(len(parts))
    parts[place], what = mutate(decode(parts[place]), rng)
    try:
        with warnings.catch_warnings(action="ignore"):
            try:
                live.__setstate__(parts[0])
                live._handle.replay(parts[1:])
            except (ValueError, MemoryError):
                return False
            exercise(live, setup, seed)
    except BaseException as error:
        error.add_note(f"{setup} {seed}: {what}")
        raise
    return True


@pytest.mark.parametrize("setup", SETUPS)
def test_wrong_fields_never_crash_or_give_nan(setup):
    first, accepted = 1000 * list(SETUPS).index(setup), 0
    for seed in range(first, first + TRIALS // 20):
        state, changes = mid_run(setup, 7 * seed)
        accepted += sum(try_once(setup, state, changes, (seed, trial)) for trial in range(20))
    assert 0 < accepted < TRIALS

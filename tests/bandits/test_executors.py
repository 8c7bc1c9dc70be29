"""Sharing numbered runs out over an executor."""

import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from itlearn import _executors
from itlearn._executors import checked_executor, map_runs


class Counted:
    """Stands for a large array, and counts how often it is pickled."""

    def __init__(self):
        self.sent = 0

    def __reduce__(self):
        self.sent += 1
        return np.arange, (500,)


@pytest.mark.parametrize("runs", [0, 1, 2, 3, 1000])
def test_chunks_cover_the_runs_in_order(runs):
    heard = [(0, runs)]
    with ThreadPoolExecutor(3) as pool:
        chunks = map_runs(lambda _, chunk: chunk, None, runs, pool, lambda *at: heard.append(at))
    assert [run for chunk in chunks for run in chunk] == list(range(runs))
    assert heard == sorted(heard)
    assert heard[-1] == (runs, runs)
    assert not _executors._kept


def test_data_cross_to_each_process_about_once():
    data = Counted()
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        chunks = map_runs(np.take, data, 500, pool)
    np.testing.assert_array_equal(np.concatenate(chunks), np.arange(500))
    assert data.sent < len(chunks)


def test_a_worker_that_lost_the_data_gets_them_again(monkeypatch):
    monkeypatch.setattr(_executors, "_keep", lambda *_: None)
    with ThreadPoolExecutor(2) as pool:
        chunks = map_runs(np.take, np.arange(50), 50, pool)
    np.testing.assert_array_equal(np.concatenate(chunks), np.arange(50))


def test_slow_runs_find_every_worker(monkeypatch):
    monkeypatch.setattr(_executors, "PATIENCE_SECONDS", 0)
    everyone = threading.Barrier(12, timeout=60)
    with ThreadPoolExecutor(12) as pool:
        assert sorted(map_runs(lambda *_: everyone.wait(), None, 12, pool)) == list(range(12))


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_exception_ends_the_job(error):
    started = []

    def task(_, chunk):
        started.extend(chunk)
        time.sleep(0.01)
        raise error

    with ThreadPoolExecutor(1) as pool, pytest.raises(error):
        map_runs(task, None, 1000, pool)
    assert len(started) < 100


def test_only_executors_are_taken():
    with pytest.raises(TypeError, match=r"executor is 4.*get_executor"):
        checked_executor(4)

"""Every area under a cap on memory, and from several Python threads at once."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from jobs import JOBS
from support import ROOT, run_python


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", JOBS)
def test_a_cap_on_memory_gives_an_error_and_not_an_abort(name):
    code = f"""
        import resource, sys
        sys.path.insert(0, {str(ROOT / "tests")!r})
        from jobs import JOBS
        small, large = JOBS[{name!r}](20_000), JOBS[{name!r}](2_000_000)
        small()
        for megabytes in (4, 8, 12, 18, 27, 40, 60, 90, 135, 200, 300):
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), -1))
            try:
                large()
                break
            except MemoryError:
                print("refused")
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        small()
    """
    # Otherwise the allocator holds on to address space that the cap does not see as free.
    tight = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "65536"}
    assert run_python(code, OMP_NUM_THREADS="2", **tight).startswith("refused")


def test_python_threads_may_share_inputs_and_call_at_once():
    calls = [prepare(20_000) for prepare in JOBS.values()]
    expected = [pickle.dumps(call()) for call in calls]
    twice = [call for call in calls for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda call: pickle.dumps(call()), twice))
    assert found[::2] == found[1::2] == expected

"""Times every public function at three sizes, on shapes unlike the scoreboard's.

It prints each time, and the time for each element at the largest size. Arguments keep only the
lines whose names contain one.

Each sweep_*.py lists its `TOPICS`: generators of a name, the sizes, and a function from a size to
the job to time.
"""

import sys
import time
import warnings
from importlib import import_module
from pathlib import Path

from rows import duration


def topics():
    for path in sorted(Path(__file__).parent.glob("sweep_*.py")):
        yield from import_module(path.stem).TOPICS


def least_time(job):
    """Of up to three runs, or of one that is long."""
    times = []
    while len(times) < 3 and sum(times) < 0.3:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def main(filters):
    warnings.simplefilter("ignore")
    for topic in topics():
        for name, sizes, prepare in topic():
            if not filters or any(word in f"{topic.__name__}: {name}" for word in filters):
                times = [least_time(prepare(size)) for size in sizes]
                cells = "".join(
                    f"{size:>9,}:{duration(seconds):>9}"
                    for size, seconds in zip(sizes, times, strict=True)
                )
                print(f"{name:<46}{cells}{times[-1] / sizes[-1] * 1e9:>12,.0f} ns", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

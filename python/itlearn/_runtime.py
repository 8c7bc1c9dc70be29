"""Process-wide settings: threads and SIMD."""

from typing import TypedDict

from itlearn import _core
from itlearn._inputs import as_integer


class BuildInfo(TypedDict):
    version: str
    threads: int
    simd: str
    simd_available: list[str]


def get_num_threads() -> int:
    """How many threads work on a call.

    The default is ``OMP_NUM_THREADS`` if set, else the cores that this process may use.
    """
    return _core.get_num_threads()


def set_num_threads(n: int) -> None:
    """Use `n` threads from now on. Results do not depend on it."""
    _core.set_num_threads(as_integer("n", n, least=1))


def set_simd_level(level: str) -> None:
    """Force one of ``build_info()["simd_available"]``, for tests and comparisons.

    ``"avx512"`` and ``"avx2"`` give the same bits. ``"scalar"`` has no fused multiply-add, so its
    last digits differ.
    """
    _core.set_simd_level(level)


def build_info() -> BuildInfo:
    """The version, the number of threads, and the SIMD levels in force and available."""
    return {
        "version": _core.version(),
        "threads": _core.get_num_threads(),
        "simd": _core.simd_level(),
        "simd_available": _core.simd_levels(),
    }

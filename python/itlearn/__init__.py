"""Information-theoretic learning with a Rust core.

The work is in :mod:`itlearn.bandits`, :mod:`itlearn.mdp`, :mod:`itlearn.generalization` and
:mod:`itlearn.info`.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from itlearn import _core
from itlearn._runtime import build_info, get_num_threads, set_num_threads, set_simd_level

if TYPE_CHECKING:
    from itlearn import bandits as bandits
    from itlearn import deep as deep
    from itlearn import generalization as generalization
    from itlearn import info as info
    from itlearn import mdp as mdp
    from itlearn import plot as plot

__all__ = ["build_info", "get_num_threads", "set_num_threads", "set_simd_level"]
__version__ = _core.version()


def __getattr__(name: str) -> ModuleType:
    if name in ("bandits", "deep", "generalization", "info", "mdp", "plot"):
        return import_module(f"itlearn.{name}")
    raise AttributeError(f"module 'itlearn' has no attribute {name!r}")

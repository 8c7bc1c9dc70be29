"""Pickles made by 0.1.0 look for the lower bounds' results under this name."""

import sys
from importlib import import_module

for _module in ("_complexity", "_instance", "_threshold_test", "_worst_case"):
    sys.modules[f"{__name__}.{_module}"] = import_module(f"itlearn.bandits._lower_bounds.{_module}")

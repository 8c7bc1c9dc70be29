import os
import sys

import itlearn
import pytest

os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(autouse=True)
def restore_runtime_settings():
    before = itlearn.build_info()
    yield
    itlearn.set_num_threads(before["threads"])
    itlearn.set_simd_level(before["simd"])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")

import itlearn
import pytest


@pytest.fixture(autouse=True)
def restore_runtime_settings():
    before = itlearn.build_info()
    yield
    itlearn.set_num_threads(before["threads"])
    itlearn.set_simd_level(before["simd"])

import pytest

import gemmlab as gl


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and gl.backend_name() != "gpu":
        pytest.skip("needs an NVIDIA GPU")

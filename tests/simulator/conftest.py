import pytest

import gemmlab as gl
from gemmlab import runtime


@pytest.fixture
def kernel_of(tmp_path):
    """Loads the kernel `k` of a source, as `k.cu`, on a simulated H100."""

    def load(source, defines=None):
        (tmp_path / "k.cu").write_text(source)
        return gl.load(tmp_path / "k.cu", defines).get_function("k")

    with runtime.simulating(runtime.devices.DEVICES["h100"]):
        yield load

import numpy as np
import pytest

import gemmlab as gl

GATHER = """\
__global__ void gather(const float* from, float* to, int step) {
  float value = from[threadIdx.x * step];  // <b>
  to[threadIdx.x] = value;
}
"""


@pytest.fixture
def gather(cuda_file):
    return gl.load(cuda_file(GATHER)).get_function("gather")


def test_counts_stand_beside_their_source_and_their_ideal(gather):
    source, out = gl.to_gpu(np.arange(256, dtype=np.float32)), gl.empty(32, np.float32)
    report = gl.profile(gather, source, out, 8, grid=1, block=32)
    assert report.counters["global_load_sectors"] == 32
    assert report.counters["global_store_sectors"] == 4
    assert report.bytes_read == {"from": 128, "to": 0}
    np.testing.assert_array_equal(out.get(), np.arange(0, 256, 8))

    _, load, store, total, footer = repr(report).splitlines()
    assert footer == "Counted in the H100's SASS."
    assert " ".join(load.split()).startswith("kernel.cu:2 32 (ideal 4) float value = from[")
    assert " ".join(store.split()) == "kernel.cu:3 4 (ideal 4) to[threadIdx.x] = value;"
    assert total.split()[:2] == ["total", "32"]
    page = report._repr_html_()
    assert page.count("<mark>") == 2
    assert "&lt;b&gt;" in page


def test_a_function_is_summed_over_its_launches(gather):
    def twice(host):
        source, out = gl.to_gpu(host[1:]), gl.empty(32, np.float32)
        for step in (1, 2):
            gather(source, out, step, grid=1, block=32)
        return out

    report = gl.profile(twice, np.arange(65, dtype=np.float32))
    assert [report[i].counters["global_load_sectors"] for i in (0, 1)] == [4, 8]
    assert report.counters["global_load_sectors"] == 12
    assert report.bytes_read == {"host": 256}
    assert sum(n for opcode, n in report.opcodes.items() if opcode.startswith("ld.global")) == 2
    assert report.result.get()[1] == 3


def test_a_function_without_launches_is_refused():
    with pytest.raises(ValueError, match="launched no kernel"):
        gl.profile(np.sum, np.ones(3))

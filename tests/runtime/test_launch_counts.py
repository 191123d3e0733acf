"""Which code gl.profile counts, and what it says when that cannot be the SASS."""

import numpy as np
import pytest

import gemmlab as gl
from gemmlab import runtime

KERNEL = """\
__global__ void kernel(const float* x, int* index, float* y) {
  __shared__ float tile[32][32];
  const int lane = threadIdx.x;
  for (int i = 0; i < 32; ++i) tile[i][lane] = x[lane];
  __syncthreads();
  float sum = 0;
  for (int i = 0; i < 4; ++i) sum += tile[lane][i];
  %s
}
"""
MERGED, AS_WRITTEN = 32, 4 * 32  # wavefronts of the loads on line 7


@pytest.fixture
def profile(cuda_file):
    def run(ending, index=None):
        kernel = gl.load(cuda_file(KERNEL % ending)).get_function("kernel")
        x = gl.to_gpu(np.linspace(-1, 1, 32, dtype=np.float32))
        index = gl.to_gpu(8 * np.arange(32, dtype=np.int32)) if index is None else index
        return gl.profile(kernel, x, index, gl.empty(256, np.float32), grid=1, block=32)

    return run


@pytest.mark.parametrize("device", ["t4", "h100", "rtx5090"])
def test_merged_loads_count_once_on_every_device(profile, device):
    with runtime.simulating(runtime.DEVICES[device]):
        report = profile("y[lane] = sum;")
    assert (report.counted, report.notes) == ("SASS", [])
    loads = {line: counts["shared_load_wavefronts"] for (_, line), counts in report.lines.items()}
    assert loads[7] == report.counters["shared_load_wavefronts"] == MERGED
    assert report.counters["ideal_shared_load_wavefronts"] == 4
    assert report.counters["local_load_sectors"] == 0


def test_an_array_in_local_memory_is_counted(profile):
    fill = "float own[256]; for (int i = 0; i < index[8]; ++i) own[i] = sum + i;"
    report = profile(f"{fill} y[lane] = own[index[0]];")
    assert report.counters["local_store_sectors"] == 64 * 4
    assert report.counters["local_load_sectors"] == 4
    assert "local store sectors" in repr(report)


def test_indices_are_those_that_the_launch_saw(profile):
    index = gl.to_gpu(8 * np.arange(32, dtype=np.int32))
    report = profile("y[index[lane]] = sum;", index)
    profile("index[lane] = lane;", index)
    assert (report.counted, report.counters["global_store_sectors"]) == ("SASS", 32)


def test_every_trip_of_a_loop_is_counted(profile):
    loop = '_Pragma("unroll 1") for (int i = 0; i < index[4]; ++i) sum += tile[0][lane * i];'
    report = profile(f"{loop} y[lane] = sum;")
    conflicts = 1 + sum(np.gcd(stride, 32) for stride in range(1, 32))
    assert report.counters["shared_load_wavefronts"] == MERGED + conflicts


@pytest.mark.parametrize(
    ("ending", "sectors"),
    [
        ("y[lane] = sum; if (x[lane] > 0) y[32 + lane] = 1;", 4 + 2),
        ("y[lane] = sum; if (x[lane] < 0) return; y[32 + lane] = y[lane] * 2;", 4 + 2),
        ("y[x[lane] > 0 ? 8 * lane : lane] = sum;", 2 + 16),
        ("y[x[lane] > 0 ? 64 + size_t(lane) / index[1] : lane] = sum;", 2 + 1),
        ("y[index[lane]] = sum; index[lane] = lane;", 32 + 4),
        ("index[lane] = lane; __syncthreads(); y[index[31 - lane]] = sum;", 4 + 4),
    ],
)
def test_accesses_that_data_steers_are_counted_in_ptx(profile, ending, sectors):
    report = profile(ending)
    assert report.counted == "PTX"
    assert report.counters["global_store_sectors"] == sectors
    assert report.counters["shared_load_wavefronts"] == AS_WRITTEN
    assert "local_load_sectors" not in report.counters
    for text in repr(report), report._repr_html_():
        assert "counted in PTX" in text and "kernel.cu:8" in text


@pytest.mark.parametrize(
    "result",
    ["sum / x[lane]", "sqrtf(sum * sum)", "1.0 / sum", "x[size_t(lane) / index[1]] / sum / x[0]"],
)
def test_a_branch_between_pieces_of_arithmetic_leaves_the_sass_counted(profile, result):
    report = profile(f"y[lane] = {result};")
    assert (report.counted, report.counters["shared_load_wavefronts"]) == ("SASS", MERGED)
    assert "warp_instructions of kernel is approximate" in report.notes[0]


def test_recursion_is_counted_in_ptx(cuda_file):
    code = """
        __device__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        __global__ void kernel(int* y) { y[threadIdx.x] = fib(threadIdx.x); }
    """
    kernel = gl.load(cuda_file(code)).get_function("kernel")
    report = gl.profile(kernel, gl.empty(8, np.int32), grid=1, block=8)
    assert report.counted == "PTX" and "is recursive" in report.notes[0]


def test_a_kernel_that_an_h100_cannot_compile_is_counted_in_ptx(profile):
    with runtime.simulating(runtime.DEVICES["t4"]):
        report = profile("static_assert(__CUDA_ARCH__ == 750); y[lane] = sum;")
    assert report.counted == "PTX" and "could not be compiled for the H100" in report.notes[0]


@pytest.mark.parametrize(("stage", "copies"), [("mma", True), ("hopper", False)])
def test_copies_are_counted_in_the_same_places_in_ptx_and_sass(stage, copies):
    report = gl.profile(gl.matmul, *gl.operands(128, 128, 64, "f16", "nt"), stage=stage)[-1]
    assert report.counted == "SASS" and report.counters["global_load_bytes"]
    for name in "global_load_sectors", "shared_copy_wavefronts":
        assert report.counters[name] == report.launches[0].counts.ptx.totals[name]
        assert bool(report.counters[name]) == copies

"""Sectors and wavefronts, held to what Nsight Compute counted on an H100."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import line_of, run

HERE = Path(__file__).parent / "counters"
RECORDED = json.loads((HERE / "h100.json").read_text())
PATTERNS = (HERE / "access_patterns.cu").read_text()


@pytest.mark.parametrize("kernel", sorted({case["kernel"] for case in RECORDED}))
def test_counts_match_the_h100(kernel):
    name = "shared_load_wavefronts" if "shared" in kernel else "global_store_sectors"
    recorded, simulated = {}, {}
    for case in (case for case in RECORDED if case["kernel"] == kernel):
        data = np.zeros(4 * 2080, np.float32)
        counts = run(PATTERNS, np.int32(case["index"]), data, name=kernel, count=True)
        recorded[case["pattern"]], simulated[case["pattern"]] = case["count"], counts.totals[name]
    assert simulated == recorded


TRANSPOSE = """
__device__ float fetch(const float* p) { return __ldg(p); }  // fetch
extern "C" __global__ void k(const float* in, float* out) {
  __shared__ float tile[32][32];
  const int x = threadIdx.x, y = threadIdx.y;
  tile[y][x] = fetch(in + 32 * x + y);  // fill
  __syncthreads();
  if (x < 16) out[(blockIdx.x * 32 + y) * 32 + x] = tile[x][y];  // drain
}"""


@pytest.fixture(scope="module")
def transpose():
    arrays = np.zeros(1024, np.float32), np.zeros(3 * 1024, np.float32)
    return run(TRANSPOSE, *arrays, grid=3, block=(32, 32), count=True)


def at(table, marker):
    (found,) = [v for (_, line), v in table.items() if f"k.cu:{line}" == line_of(TRANSPOSE, marker)]
    return found


def test_costs_and_ideals_go_to_the_authors_lines(transpose):
    warps = 3 * 32
    fetch, fill, drain = (at(transpose.lines, each) for each in ("fetch", "fill", "drain"))
    assert fetch["global_load_sectors"] == 32 * warps
    assert fetch["ideal_global_load_sectors"] == 4 * warps
    assert fill["shared_store_wavefronts"] == fill["ideal_shared_store_wavefronts"] == warps
    assert drain["shared_load_wavefronts"] == 16 * warps
    assert drain["ideal_shared_load_wavefronts"] == warps
    assert drain["global_store_sectors"] == 2 * warps
    assert {Path(file).name for file, _ in transpose.lines} == {"k.cu"}


def test_bytes_and_instructions_are_counted(transpose):
    assert transpose.totals["global_load_bytes"] == 3 * 4096
    assert transpose.totals["global_store_bytes"] == 3 * 2048
    assert list(transpose.bytes_read.values()) == [3 * 4096]
    assert transpose.opcodes["bar.sync"] == transpose.opcodes["ret"] == 3 * 32
    assert transpose.totals["warp_instructions"] == sum(transpose.opcodes.values())


def test_the_worst_access_of_a_line_is_kept(transpose):
    (load,) = [each for each in at(transpose.samples, "drain") if not each.is_store]
    assert (load.space, load.width, load.cost) == ("shared", 4, 16)
    assert load.active.tolist() == [True] * 16 + [False] * 16
    assert np.diff(load.addresses[:16]).tolist() == [128] * 15


def test_threads_meet_again_after_a_loop_of_uneven_length():
    source = """extern "C" __global__ void k(int* out) {
      int x = out[threadIdx.x];
      while (x != 1) { if (x == 40) break; x = x % 2 ? 3 * x + 1 : x / 2; }
      out[threadIdx.x] = x;
    }"""
    counts = run(source, np.arange(1, 33, dtype=np.int32), count=True)
    assert counts.totals["global_store_sectors"] == 4

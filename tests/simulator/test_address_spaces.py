"""Pointers into the wrong memory, and tensor maps that are misplaced or edited."""

import numpy as np
import pytest
from harness import line_of, twins

import gemmlab as gl

PRELUDE = """#include <mma.h>
using namespace nvcuda;
struct alignas(64) Map { char bytes[128]; };
#define SHARED(p) "r"((unsigned)__cvta_generic_to_shared(p))
#define PTX(text, ...) asm volatile(text :: __VA_ARGS__ : "memory")
#define LDMATRIX(space, operand) asm volatile( \\
    "ldmatrix.sync.aligned.m8n8.x1" space ".b16 {%0}, [%1];" : "=r"(out[threadIdx.x]) : operand)
#define LOAD_BOX(map) \\
  PTX("mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], 64;" \\
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes" \\
      " [%1], [%2, {0, 0}], [%0];" \\
      "{ .reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra W; }", \\
      SHARED(&full), SHARED(tile), "l"(map)); \\
  for (int i = 0; i < 16; ++i) out[i] = tile[i]
__shared__ __align__(128) int tile[256];
__shared__ long long full;
"""
DATA = np.arange(256, dtype=np.int32).reshape(16, 16)

POINTERS = {
    "ldmatrix of a converted global pointer": ('LDMATRIX(".shared", SHARED(in));', "global"),
    "ldmatrix of a generic global pointer": ('LDMATRIX("", "l"(in));', "global"),
    "ldmatrix of a local array": (
        'int4 own[2] = {}; own[in[1]].x = 1; LDMATRIX(".shared", SHARED(own));',
        "own local",
    ),
    "cp.async the wrong way round": (
        'PTX("cp.async.ca.shared.global [%0], [%1], 4;", SHARED(out), "l"(tile));',
        "shared",
    ),
    "cp.async to global": (
        'PTX("cp.async.ca.shared.global [%0], [%1], 4;", SHARED(out), "l"(in));',
        "global",
    ),
    "an mbarrier in global": ('PTX("mbarrier.init.b64 [%0], 1;", "l"(out));', "global"),
    "WMMA of a local array": (
        "float own[256] = {}; wmma::fragment<wmma::accumulator, 16, 16, 16, float> f; "
        "wmma::load_matrix_sync(f, own, 16, wmma::mem_row_major); out[0] = f.x[0];",
        "own local",
    ),
}


@pytest.mark.parametrize("name", POINTERS)
def test_a_pointer_into_the_wrong_space_is_named(kernel_of, name):
    body, words = POINTERS[name]
    source = f"{PRELUDE}__global__ void k(const int* in, int* out) {{\n{body}  // here\n}}"
    with pytest.raises(gl.KernelError, match=f"wrong address space: .* {words}") as caught:
        kernel_of(source)(gl.to_gpu(DATA), gl.to_gpu(DATA), grid=1, block=32)
    assert caught.value.finding.label == line_of(source, "here")


def test_a_shared_address_that_is_taken_for_a_pointer_is_named(kernel_of):
    body = 'LDMATRIX("", "l"(__cvta_generic_to_shared(tile)));'
    kernel = kernel_of(f"{PRELUDE}__global__ void k(int* out) {{ {body} }}")
    with pytest.raises(gl.KernelError, match="shared-memory address of byte 0 of tile"):
        kernel(gl.to_gpu(DATA), grid=1, block=32)


def test_converting_a_global_pointer_is_no_fault_until_it_is_used(kernel_of):
    source = f"""{PRELUDE}__global__ void k(int* out, int far) {{
      int* p = far ? out : tile;
      const unsigned at = __cvta_generic_to_shared(p);
      if (__isShared(p)) PTX("st.shared.b32 [%0], 7;", "r"(at)); else *p = 7;
    }}"""
    out = gl.empty(1, np.int32)
    kernel_of(source)(out, 1, grid=1, block=1)
    assert out.get()[0] == 7


EDIT = (
    'PTX("tensormap.replace.tile.global_address.global.b1024.b64 [%0], %1;", "l"(kept), "l"(in));'
)
RELEASE = 'PTX("fence.proxy.tensormap::generic.release.gpu;", );'
ACQUIRE = 'PTX("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;", "l"(kept));'
MAPS = {
    "no __grid_constant__": ("«|__grid_constant__»", "LOAD_BOX(&map);", "__grid_constant__"),
    "a copy": ("__grid_constant__", "«Map|auto&» own = map; LOAD_BOX(&own);", "never by value"),
    "in shared": (
        "__grid_constant__",
        "__shared__ Map near; near = map; LOAD_BOX(«&near|&map»);",
        "tensormap.cp_fenceproxy",
    ),
    "an array": ("__grid_constant__", "LOAD_BOX(«in|&map»);", "other than a tensor map"),
    "no release": (
        "__grid_constant__",
        f"*kept = map; {EDIT} «|{RELEASE}» {ACQUIRE} LOAD_BOX(kept);",
        "generic.release",
    ),
    "no acquire": (
        "__grid_constant__",
        f"*kept = map; {EDIT} {RELEASE} «|{ACQUIRE}» LOAD_BOX(kept);",
        "generic.acquire",
    ),
    "a second edit": (
        "__grid_constant__",
        f"*kept = map; {RELEASE} {ACQUIRE} {EDIT} {RELEASE} «|{ACQUIRE}» LOAD_BOX(kept);",
        "generic.acquire",
    ),
}


@pytest.mark.parametrize("name", MAPS)
def test_a_tensor_map_that_tma_cannot_see_is_named(kernel_of, name):
    qualifier, body, words = MAPS[name]
    source = f"""{PRELUDE}
    __global__ void k(const {qualifier} Map map, Map* kept, const int* in, int* out) {{
      {body}  // here
    }}"""
    data, out = gl.to_gpu(DATA), gl.empty((4, 4), np.int32)
    args = gl.tensor_map(data, (4, 4)), gl.empty(128, np.uint8), data, out
    broken, mended = twins(source)
    with pytest.raises(gl.KernelError, match=words) as caught:
        kernel_of(broken, {"BROKEN": 1})(*args, grid=1, block=1)
    assert caught.value.finding.label == line_of(source, "here")
    for _ in range(2):  # the second time, the map is one that an earlier launch wrote
        kernel_of(mended)(*args, grid=1, block=1)
        assert np.array_equal(out.get(), DATA[:4, :4])


@pytest.mark.parametrize(("fill", "outside"), [(0, 0), (1, np.nan)])
def test_each_block_builds_a_map_of_its_own_from_zeros(kernel_of, fill, outside):
    source = f"""{PRELUDE}
    #define SET(field, type, values, ...) \\
      PTX("tensormap.replace.tile." field ".shared::cta.b1024." type " [%0], " values ";", \\
          SHARED(built), ##__VA_ARGS__)
    __global__ void k(Map* maps, const int* in, int* all) {{
      __shared__ __align__(128) int built[32];
      Map* kept = maps + blockIdx.x;
      int* out = all + 16 * blockIdx.x;
      built[threadIdx.x] = 0;
      __syncwarp();
      if (threadIdx.x == 0) {{
        SET("global_address", "b64", "%1", "l"(in + 4 * blockIdx.x));
        SET("rank", "b32", "1"); SET("elemtype", "b32", "7"); SET("fill_mode", "b32", "{fill}");
        SET("global_dim", "b32", "0, 3"); SET("global_dim", "b32", "1, %1", "r"(2 + blockIdx.x));
        SET("box_dim", "b32", "0, 4"); SET("box_dim", "b32", "1, 4");
        SET("element_stride", "b32", "0, 1"); SET("global_stride", "b64", "0, 128");
      }}
      __syncwarp();
      PTX("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned"
          " [%0], [%1], 128;", "l"(kept), SHARED(built));
      if (threadIdx.x == 0) {{ {ACQUIRE} LOAD_BOX(kept); }}
    }}"""
    data, out = DATA.astype(np.float32), gl.empty((2, 4, 4), np.int32)
    kernel_of(source)(
        gl.empty(256, np.uint8), gl.to_gpu(data.view(np.int32)), out, grid=2, block=32
    )
    expected = np.full((2, 4, 4), outside, np.float32)
    expected[0, :2, :3], expected[1, :3, :3] = data[:4:2, :3], data[:6:2, 4:7]
    np.testing.assert_array_equal(out.get().view(np.float32), expected)

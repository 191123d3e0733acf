"""A value that nothing has set is named when it matters, and only then."""

import numpy as np
import pytest
from harness import assert_blames, twins

import gemmlab as gl
from gemmlab import runtime

I = np.arange(32)  # noqa: E741

PRELUDE = """struct Pair { float value; int index; };
struct Padded { double value; char tag; };
struct Bits { unsigned low : 3, high : 5; };
__device__ __noinline__ float twice(float x) { return 2 * x; }
__device__ void add_to(float& sum, float x) { sum += x; }
#define MMA(d, a, b) asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}," \\
  "{%4, %5}, {%6}, {%0, %1, %2, %3};" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) \\
  : "r"(a[0]), "r"(a[1]), "r"(b))
constexpr unsigned ONES = 0x3C003C00;
extern "C" __global__ void k(const float* in, float* out, int n) {
  const int t = threadIdx.x;
"""


@pytest.fixture
def launch(tmp_path):
    def run(source, *arrays, grid=1):
        path = tmp_path / str(abs(hash(source))) / "k.cu"
        path.parent.mkdir(exist_ok=True)
        path.write_text("#include <mma.h>\n#line 1\n" + source if "wmma" in source else source)
        given = arrays or (gl.to_gpu(I.astype("f4")), gl.to_gpu(np.zeros(256, "f4")))
        kernel = runtime.load(path, backend=runtime.fallback_backend()).get_function("k")
        kernel(*given, 4, grid=grid, block=32)
        return given[-1].get()

    with runtime.simulating():
        yield run


# name: body, the start of `out` from the mended kernel
UNSET = {
    "a sum in a loop": (
        """float sum«| = 0»;
        for (int i = 0; i < n; ++i) sum += in[i];  // here
        out[t] = sum;  // there""",
        [6],
    ),
    "a sum that is folded to NaN": (
        """float sum«| = 0»;
        for (int i = 0; i < 4; ++i) sum += in[i];  // here
        out[t] = sum;  // there""",
        [6],
    ),
    "a sum that is folded to 0": (
        """int sum«| = 0»;
        for (int i = 0; i < 4; ++i) sum += (int)in[i];  // here
        out[t] = sum;""",
        [6],
    ),
    "an array of sums": (
        """int acc[2][2]«| = {}»;
        for (int i = 0; i < 4; ++i) acc[i / 2][i % 2] += (int)in[i];  // here
        out[t] = acc[0][0] + acc[1][1];""",
        [3],
    ),
    "an array of which only a part is cleared": (
        """float acc[8];
        for (int i = 0; i < «7|8»; ++i) acc[i] = 1;
        out[t] = acc[t % 8];  // here""",
        [1] * 32,
    ),
    "a maximum": (
        """float best«| = 0»;
        for (int i = 0; i < n; ++i) best = fmaxf(best, in[i]);  // here
        out[t] = best;""",
        [3],
    ),
    "a constant on one path": (
        "float x«| = 0»;\n if (t < n) x = 1;\n out[t] = x;  // here",
        I < 4,
    ),
    "a guarded load, into shared memory": (
        """__shared__ float s[32]; float x«| = 0»;
        if (t < n) x = in[t];
        s[t] = x;  // here
        __syncthreads(); out[t] = s[t ^ 1];""",
        [1, 0, 3, 2, 0],
    ),
    "a field": ("Pair p; p.value = 1; «|p.index = 2;»\n out[t] = p.value + p.index;  // here", [3]),
    "a branch": ("bool ok«| = false»; if (t < n) ok = true;\n if (ok) out[t] = 1;  // here", I < 4),
    "a loop counter": ("for (int i«| = 0»; i < n; ++i) out[t] += in[i];  // here", [6]),
    "an address": ("int at«| = 0»; if (t < n) at = t;\n out[t] = in[at];  // here", I * (I < 4)),
    "through calls": (
        "float x«| = 1»; if (t == 40) x = in[0];\n add_to(x, 1);\n out[t] = twice(x);  // there",
        [4],
    ),
    "through a shuffle": (
        """float x; if (t == 0) x = in[3];
        out[t] = __shfl_sync(~0u, x, «1|0»);  // here""",
        [3] * 32,
    ),
    "an atomic": ("float x«| = 1»;\n atomicAdd(out + t, x);  // here", [1]),
    "an mma accumulator": (
        """float d[4]«| = {}»; const unsigned a[2] = {ONES, ONES};
        MMA(d, a, ONES);  // here
        out[t] = d[0];""",
        [8] * 32,
    ),
    "rows of an mma operand": (
        """float d[4] = {}; unsigned a[2]; a[0] = ONES;
        MMA(d, a, ONES);  // here
        out[t] = d[«2|1»];""",
        [8] * 32,
    ),
    "a WMMA fragment": (
        """using namespace nvcuda::wmma;
        fragment<matrix_a, 16, 16, 16, half, row_major> a; fill_fragment(a, 1);
        fragment<matrix_b, 16, 16, 16, half, row_major> b; fill_fragment(b, 1);
        fragment<accumulator, 16, 16, 16, float> d; «|fill_fragment(d, 0);»
        mma_sync(d, a, b, d);  // here
        store_matrix_sync(out, d, 16, mem_row_major);""",
        [16] * 256,
    ),
}


@pytest.mark.parametrize("name", UNSET)
def test_an_unset_value_is_named_and_its_twin_runs(name, launch):
    body, expected = UNSET[name]
    broken, mended = twins(PRELUDE + body + "\n}")
    for _ in range(2):
        with pytest.raises(gl.KernelError, match="unset value") as caught:
            launch(broken)
    assert_blames(str(caught.value), broken)
    np.testing.assert_array_equal(launch(mended)[: len(expected)], expected)


HARMLESS = {
    "selected away": ("float x; if (t < n) x = in[t]; out[t] = t < n - 1 ? x : 7;", [0, 1, 2, 7]),
    "summed, and never stored": (
        """float x, sum = 0; if (t < n) x = in[t];
        for (int i = 0; i < n; ++i) sum += x * in[i];
        if (t < n - 1) out[t] = sum;""",
        [0, 6, 12, 0],
    ),
    "masked away": (
        "int x; if (t < n) x = in[t]; out[t] = x & ((t - n) >> 31);",
        [0, 1, 2, 3, 0],
    ),
    "a word built byte by byte": (
        """union { unsigned word; unsigned char bytes[4]; } u;
        for (int i = 0; i < n - 2; ++i) u.bytes[i] = in[i + 1];
        out[t] = u.word & 0xFFFF;""",
        [0x201],
    ),
    "bit fields": ("Bits b; b.high = t; out[t] = b.high;", I),
    "a struct's padding": (
        """__shared__ Padded s[32]; Padded p[2];
        for (int i = 0; i < n / 2; ++i) p[i].value = t, p[i].tag = i;
        s[t] = p[t % 2]; __syncthreads(); out[t] = s[t ^ 1].value + s[t].tag;""",
        (I ^ 1) + I % 2,
    ),
    "a vector's spare element": (
        "float4 v; v.x = v.y = v.z = in[t]; ((float4*)out)[t] = v;",
        [0, 0, 0],
    ),
    "a guarded instruction": (
        """float x; asm("{.reg .pred p; setp.lt.s32 p, %1, %2; @p ld.global.f32 %0, [%3];}"
          : "=f"(x) : "r"(t), "r"(n), "l"(in + t));
        out[t] = t < n ? x : 0;""",
        I * (I < 4),
    ),
    "an argument whose result is dropped": (
        "float x; if (t < n) x = in[t]; x = twice(x); if (t < n - 1) out[t] = x;",
        [0, 2, 4, 0],
    ),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_an_unset_value_that_comes_to_nothing_is_allowed(name, launch):
    body, expected = HARMLESS[name]
    np.testing.assert_array_equal(launch(PRELUDE + body + "\n}")[: len(expected)], expected)


def test_the_last_block_is_rehearsed_and_leaves_no_trace(launch, capsys):
    broken, mended = twins(
        PRELUDE
        + """int x«| = 1»; if (blockIdx.x < 2) x = 1;
        atomicAdd(out + t, x);  // here
        if (t == 0) printf("*"); }"""
    )
    with pytest.raises(gl.KernelError, match=r"block \(2, 0, 0\).*unset value"):
        launch(broken, grid=3)
    assert launch(mended, grid=3)[0] == 3
    assert capsys.readouterr().out == "***"


def on_ints(body):
    return 'extern "C" __global__ void k(int* in, int* out, int n) {int t = threadIdx.x;\n' + body


READS_OF_IN = {
    "in place": "in[t] += 1; out[t] = in[t] - 1;",
    "a copy": "out[t] = in[t];",
    "a branch": "if (in[t] < 1) out[t] = -1;",
    "an atomic": "out[t] = atomicAdd(in + t, 1);",
    "a tile": "__shared__ int s[32]; s[t] = in[t]; __syncwarp(); out[t] = s[t ^ 1];",
    "cp.async": """__shared__ int s[32]; asm volatile("cp.async.ca.shared.global [%0], [%1], 4;"\
    "cp.async.wait_all;" :: "r"((int)__cvta_generic_to_shared(s + t)), "l"(in + t) : "memory");\
    out[t] = s[t];""",
}


@pytest.mark.parametrize("name", READS_OF_IN)
def test_a_read_of_unwritten_global_memory_is_named(name, launch):
    source = on_ints(READS_OF_IN[name] + "  // here\n}")
    with pytest.raises(gl.KernelError, match=r"uninitialised global.*byte 0 .*argument 1") as error:
        launch(source, gl.empty(32, "i4"), gl.empty(32, "i4"))
    assert_blames(str(error.value), source)
    assert (launch(source, gl.empty(32, "i4").fill(-1), gl.empty(32, "i4")) == -1).all()


def test_each_way_of_writing_counts_for_its_own_elements(launch):
    copy, backend = on_ints("out[t] = in[t]; }"), runtime.get_backend()
    x, out = gl.empty(32, "i4"), gl.empty(32, "i4")
    steps = {
        0: lambda: x[:4].set(np.full(4, -1, "i4")),
        16: lambda: x[4:8][::-1].fill(-1),
        32: lambda: x.__setitem__(slice(8, 16, 2), -1),
        36: lambda: x[9:16:2].values.fill(-1),
        64: lambda: backend.write(x.ptr + 64, np.full(16, 255, "u1")),
        80: lambda: backend.zero(x.ptr + 80, 16, None),
        96: lambda: launch(on_ints("if (t >= 24) out[t] = -1; }"), out, x),
    }
    for first_unwritten, write in steps.items():
        x.get(), repr(x)
        with pytest.raises(gl.KernelError, match=f"reads byte {first_unwritten} "):
            launch(copy, x, out)
        write()
    np.testing.assert_array_equal(launch(copy, x, out), np.where(I // 4 == 5, 0, -1))


def test_unwritten_padding_may_be_loaded_and_staged(launch):
    x = gl.empty((32, 4), "i4")
    x[:, :3] = 2
    source = on_ints(
        """__shared__ int s[128];
        for (int i = t; i < 128; i += 32) s[i] = in[i];
        __syncwarp(); const int4 v = ((int4*)in)[t];
        out[t] = v.x + v.y + s[4 * t + 2] + (n > 4 ? v.w : 0); }"""
    )
    assert (launch(source, x, gl.empty(32, "i4")) == 6).all()

"""PyCUDA's habits. These run on the GPU where there is one, and on the simulator otherwise."""

import inspect
import sys
from types import ModuleType

import numpy as np
import pytest

import gemmlab as gl
from gemmlab import runtime

VARIABLES = """
__constant__ float weights[3];
namespace totals { __device__ int calls = 10; }
__device__ float2 unused[4][2];

__global__ void weigh(float* x) { x[threadIdx.x] *= weights[threadIdx.x]; }
__global__ void count() { atomicAdd(&totals::calls, 1); }
__global__ void report(int* out) { *out = totals::calls; }
template <int STEP> __global__ void step(float* x) { *x = weights[STEP]; totals::calls += STEP; }
"""
WEIGHTS = np.array([2, 3, 5], np.float32)


def test_a_program_in_pycudas_style():
    module = gl.SourceModule("""
        __global__ void multiply(float* dest, float* a, float* b, int n) {
          const int i = threadIdx.x;
          if (i < n) dest[i] = a[i] * b[i], b[i] += 1;
        }""")
    a, b, dest = np.arange(6, dtype="f4"), np.full(6, 2, "f4"), np.zeros(6, "f4")
    multiply = module.get_function("multiply")
    multiply(gl.Out(dest), gl.In(a), gl.InOut(b), np.int32(5), block=(32, 1, 1))
    np.testing.assert_array_equal(dest, [0, 2, 4, 6, 8, np.nan])
    assert b.tolist() == [3, 3, 3, 3, 3, 2]
    multiply(gl.Out(dest), gl.In(a), gl.In(b), 6, block=32, grid=(1, 1))
    assert b.tolist() == [3, 3, 3, 3, 3, 2]


@pytest.fixture(scope="module")
def add_index():
    source = "__global__ void add(int* x) { x[threadIdx.x] += threadIdx.x; }"
    return gl.SourceModule(source).get_function("add")


def test_host_arguments_keep_their_order_and_their_gaps(add_index):
    columns = np.zeros((2, 3), "i4", order="F")
    add_index(gl.InOut(columns), block=6)
    assert columns.tolist() == [[0, 2, 4], [1, 3, 5]]
    whole = np.full(6, 10, ">i4")
    add_index(gl.InOut(whole[::2]), block=3)
    assert whole.tolist() == [10, 10, 11, 10, 12, 10]


def test_no_result_is_copied_back_over_another():
    both = gl.SourceModule("__global__ void f(int* a, int* b) { a[0] = 1, b[1] = 2; }")
    kernel, x = both.get_function("f"), np.zeros(4, "i4")
    with pytest.raises(ValueError, match="arguments 1 and 2 are copied back to the same memory"):
        kernel(gl.InOut(x), gl.Out(x[1:]), block=1)
    kernel(shared := gl.InOut(x), shared, block=1)
    assert x.tolist() == [1, 2, 0, 0]
    kernel(gl.InOut(x[1::2]), gl.InOut(x[::2]), block=1)
    assert x.tolist() == [1, 1, 2, 0]


def test_pycudas_own_wrappers_serve_as_well(add_index, monkeypatch):
    if gl.backend_name() != "gpu":
        wrapper = {"__module__": "pycuda.driver", "__init__": lambda me, x: setattr(me, "array", x)}
        monkeypatch.setitem(sys.modules, "pycuda.driver", ModuleType("pycuda.driver"))
        sys.modules["pycuda.driver"].InOut = type("InOut", (), wrapper)
    x = np.ones(3, "i4")
    add_index(sys.modules["pycuda.driver"].InOut(x), block=3)
    assert x.tolist() == [1, 2, 3]


def test_host_arguments_that_cannot_work_are_refused(add_index):
    with pytest.raises(TypeError, match=r"gl\.In takes a numpy array, not a list"):
        gl.In([1, 2])
    with pytest.raises(ValueError, match="read-only"):
        gl.Out(np.broadcast_to(np.int32(1), 3))
    with pytest.raises(TypeError, match="points to int32, but the array holds int64"):
        add_index(gl.In(np.arange(3)), block=3)


def test_host_arguments_can_be_profiled_and_estimated(add_index):
    x = np.ones(32, "i4")
    assert gl.profile(add_index, gl.InOut(x), block=32).bytes_read == {"x": 128}
    assert gl.estimate(add_index, gl.InOut(x), block=32, gpu="h100").seconds > 0
    assert x.tolist() == list(range(1, 33))


def test_constant_memory_is_set_from_the_host():
    module, x = gl.SourceModule(VARIABLES), np.ones(3, "f4")
    pointer, nbytes = module.get_global("weights")
    gl.memcpy_htod(pointer, WEIGHTS)
    module.get_function("weigh")(gl.InOut(x), block=3)
    assert (x.tolist(), nbytes, module.get_global("unused")[1]) == ([2, 3, 5], 12, 64)
    gl.profile(module.get_function("weigh"), gl.InOut(x), block=3)
    assert x.tolist() == [4, 9, 25]


def test_a_modules_kernels_share_its_variables_and_another_module_does_not():
    for _ in range(2):
        module, out = gl.SourceModule(VARIABLES), np.zeros(1, "i4")
        module.get_function("count")(block=5)
        module.get_function("report")(gl.Out(out), block=1)
        assert out[0] == 15
        module.get_function("count")(block=2)
        gl.memcpy_dtoh(out, module.get_global("totals::calls")[0])
        assert out[0] == 17


def test_instances_of_a_template_share_them_too():
    module, x, calls = gl.SourceModule(VARIABLES), np.zeros(1, "f4"), np.zeros(1, "i4")
    kernels = {step: module.get_function(f"step<{step}>") for step in (1, 2)}
    gl.memcpy_htod(module.get_global("weights")[0], WEIGHTS)
    for step, kernel in kernels.items():
        kernel(gl.Out(x), block=1)
        assert x[0] == WEIGHTS[step]
    module.get_function("report")(gl.Out(calls), block=1)
    assert calls[0] == 13


def test_instances_share_a_variable_that_is_a_template():
    module = gl.SourceModule("""
        template <class T> __device__ T total;
        template <int N> __global__ void add(int* x) { *x = total<int> += N; }""")
    x, seen = np.zeros(1, "i4"), []
    for name in "add<1>", "add<20>", "add<1>":
        module.get_function(name)(gl.Out(x), block=1)
        seen.append(x[0])
    gl.memcpy_dtoh(x, module.get_global("total<int>")[0])
    assert (seen, x[0]) == ([1, 21, 22], 22)


@pytest.mark.parametrize("dtype, order", [("f4", "F"), (">f4", "C")])
def test_a_copy_keeps_each_element_in_any_order_of_axes_or_bytes(dtype, order):
    values = np.arange(6).reshape(2, 3)
    array, back = gl.empty((2, 3), "f4"), np.zeros((2, 3), dtype, order)
    gl.memcpy_htod(array, values.astype(dtype, order))
    gl.memcpy_dtoh(back, array)
    assert array.get().tolist() == back.tolist() == values.tolist()


def test_copies_to_and_from_variables_are_checked():
    module = gl.SourceModule(VARIABLES)
    with pytest.raises(ValueError, match=r"no __device__ or __constant__ 'weight'.*weights"):
        module.get_global("weight")
    with pytest.raises(ValueError, match="has 24 bytes, but there are 12"):
        gl.memcpy_htod(module.get_global("weights")[0], np.ones(3))
    with pytest.raises(TypeError, match="comes first in what get_global returns"):
        gl.memcpy_htod(module.get_global("weights"), WEIGHTS)
    with pytest.raises(ValueError, match="has gaps"):
        gl.memcpy_htod(gl.empty(6, "f4")[::2], WEIGHTS)
    array, back = gl.empty(3, "f4"), np.empty(3, "f4")
    gl.memcpy_htod(array, WEIGHTS)
    gl.memcpy_dtoh(back, array)
    assert back.tolist() == [2, 3, 5]


def test_errors_give_the_lines_of_the_python_file():
    line = inspect.currentframe().f_lineno
    with pytest.raises(gl.CompileError, match=rf"test_source_module\.py:{line + 4} does not"):
        gl.SourceModule("""
            __global__ void f(int* x) {
              *x = undeclared, printf("\\n");
            }""")
    with pytest.raises(gl.CompileError, match=r"source\.cu:2 does not"):
        gl.SourceModule("\n".join(["__global__ void f() {", "undeclared;", "}"]))


def test_headers_are_found_in_the_current_folder_and_edits_are_seen(cuda_file, monkeypatch):
    source = '#include "a.h"\n#include <b.h>\n__global__ void f(int* x) { *x = A + B + C; }'
    other, x = cuda_file("#define B 20", "other/b.h").parent, np.zeros(1, "i4")
    monkeypatch.chdir(other.parent)
    for a in 1, 2:
        cuda_file(f"#define A {a}", "a.h")
        module = gl.SourceModule(source, options=["-DC=300"], include_dirs=[other], no_extern_c=1)
        module.get_function("f")(gl.Out(x), block=1)
        assert x[0] == 320 + a


def test_an_unwritable_cache_is_done_without(cuda_file, monkeypatch):
    monkeypatch.setenv("GEMMLAB_CACHE", str(cuda_file("") / "under a file"))
    assert "4242" in gl.SourceModule("__global__ void f(int* x) { *x = 4242; }").ptx


def test_warnings_are_shown_once(cuda_file, capsys):
    source = """\
        #include <mma.h>
        using namespace nvcuda::wmma;
        __global__ void f(half* out) {
          half mine[256]; int unused;
          fragment<matrix_a, 16, 16, 16, half, row_major> a;
          load_matrix_sync(a, mine, 16);
          *out = a.x[0];
        }"""
    path = cuda_file(source)
    gl.load(path), gl.load(path)
    shown = capsys.readouterr().err
    assert shown.count('kernel.cu(4): warning #177-D: variable "unused"') == 1
    assert "wmma load or store on local memory" in shown
    assert str(path.parent) not in shown


def test_the_lessons_kernels_have_no_warnings():
    for path in (runtime.course_folder("kernels") / "lessons").glob("*.cu"):
        arch = "sm_100a" if path.name.startswith("tcgen05") else "sm_90a"
        assert not runtime.build(path, arch).warnings


@pytest.mark.gpu
def test_pycuda_reaches_a_variable_and_every_stream_sees_it():
    import pycuda.driver as cuda

    module, stream = gl.SourceModule(VARIABLES), cuda.Stream()
    cuda.memcpy_htod(module.get_global("weights")[0], WEIGHTS)
    x = gl.to_gpu(np.ones(3, "f4"))
    for each in None, stream, stream.handle:
        module.get_function("weigh")(x, block=3, stream=each)
        cuda.Context.synchronize()
    assert x.get().tolist() == (WEIGHTS**3).tolist()

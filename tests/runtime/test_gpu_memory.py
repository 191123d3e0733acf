"""Memory is never reused while a stream needs it, and contexts are left as they were found."""

import gc
import time
import weakref

import numpy as np
import pytest

import gemmlab as gl
from gemmlab import runtime

pytestmark = pytest.mark.gpu

SOURCE = """
__global__ void idle(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}
__global__ void copy(const float* from, float* to) { to[threadIdx.x] = from[threadIdx.x]; }
"""
SLOW = 200_000_000  # cycles
ONES = np.ones((256, 256), np.float32)


@pytest.fixture
def module(cuda_file):
    return gl.load(cuda_file(SOURCE))


def on_gpu(library, array):
    if library == "pycuda":
        return gl.to_gpu(array)
    module = pytest.importorskip(library)
    return module.asarray(array) if library == "cupy" else module.tensor(array, device="cuda")


@pytest.mark.parametrize("library", ["pycuda", "torch", "cupy"])
@pytest.mark.parametrize("first", ["default", "blocking", "non-blocking"])
@pytest.mark.parametrize("second", ["blocking", "non-blocking"])
def test_a_dropped_result_outlives_the_stream_that_reads_it(module, library, first, second):
    ones, zeros, out = (on_gpu(library, x) for x in (ONES, 0 * ONES, 0 * ONES))
    from pycuda.driver import Stream

    streams = {"blocking": Stream, "non-blocking": lambda: Stream(1), "default": lambda: None}
    writer, reader = streams[first](), streams[second]()
    idle, wait = module.get_function("idle"), runtime.get_backend().synchronize
    for cycles in 0, SLOW:  # the first round loads the kernels, which waits for the GPU
        d = gl.matmul(ones, ones, stream=writer)
        wait()
        idle(cycles, grid=1, block=1, stream=reader)
        gl.matmul(d[:], ones, out=out, stream=reader)
        del d
        others = [gl.matmul(zeros, ones, stream=writer) for _ in range(4)]
        wait()
        assert (gl.to_host(out) == 256 * 256).all()
        assert not any(gl.to_host(other).any() for other in others)
        del others
        wait()


def test_a_dropped_result_outlives_a_bare_pycuda_launch(module):
    ones, zeros, out = map(gl.to_gpu, (ONES, 0 * ONES, 0 * ONES))
    from pycuda import driver

    writer, reader = driver.Stream(), driver.Stream()
    bare = driver.module_from_buffer(module.cubin)
    idle, copy = bare.get_function("_Z4idlex"), bare.get_function("_Z4copyPKfPf")
    d = gl.matmul(ones, ones, stream=writer)
    writer.synchronize()
    idle(np.int64(SLOW), grid=(1, 1), block=(1, 1, 1), stream=reader)
    copy(d, out, grid=(1, 1), block=(256, 1, 1), stream=reader)
    del d
    other = gl.matmul(zeros, ones, stream=writer)
    assert (gl.to_host(out)[0] == 256).all()
    assert not other.get().any()


def test_a_result_may_be_dropped_while_a_graph_is_captured():
    from gemmlab.gpu import timing

    ones, out, stream = gl.to_gpu(ONES), gl.to_gpu(0 * ONES), timing.new_stream()
    earlier = [gl.matmul(ones, ones), gl.matmul(ones, ones, stream=stream)]

    def work():
        earlier.clear()
        gl.matmul(ones, ones, out=out, stream=stream)

    timing.Graph(work, stream).replay()
    assert (gl.to_host(out) == 256).all()


def test_arrays_are_let_go_once_the_stream_is_done():
    torch = pytest.importorskip("torch")
    a, side = on_gpu("torch", ONES), torch.cuda.Stream()
    gl.matmul(a, a, stream=side)
    alive = weakref.ref(a)
    del a
    for _ in range(500):
        if alive() is not None:
            time.sleep(0.01)
    assert alive() is None


@pytest.mark.parametrize(
    "make", [gl.to_gpu, lambda x: gl.matmul(gl.to_gpu(x), np.eye(256, dtype="f4"))]
)
def test_memory_is_freed_once(make):
    old = make(ONES)
    view = old[1:]
    old.gpudata.free()
    new = make(2 * ONES)
    for freed in old, view:
        with pytest.raises(ValueError, match="has been freed"):
            gl.matmul(freed, new)
    del old, view, freed
    gc.collect()
    newer = make(3 * ONES)
    assert (new.get() == 2).all()
    assert (newer.get() == 3).all()


@pytest.mark.release  # it takes all of the GPU's memory, so no other test may run beside it
def test_a_product_has_the_memory_that_pytorch_keeps(run_python):
    pytest.importorskip("torch")
    script = """
        import numpy as np, torch, gemmlab as gl
        a = torch.ones((2047, 2047), dtype=torch.float16, device="cuda")
        host = a.cpu().numpy()
        assert gl.plan(a, a).workspace_bytes > 2**23
        def take_all_into_the_cache():
            held, size = [], torch.cuda.mem_get_info()[0] - 2**26
            while size > 2**20:
                try:
                    held.append(torch.empty(size, dtype=torch.int8, device="cuda"))
                except torch.cuda.OutOfMemoryError:
                    size //= 2
        gl.matmul(a[:3], a)
        for x in a, host:
            take_all_into_the_cache()
            assert (gl.to_host(gl.matmul(x, x)[:4]) == 2047).all()
    """
    run_python(script)


def test_another_context_may_be_current_and_stays_so(run_python):
    script = """
        import numpy as np, gemmlab as gl
        a, b = gl.operands(200, 300, 400, "f16")
        x, y = gl.to_gpu(a), gl.to_gpu(b)
        import pycuda.driver, pycuda.gpuarray
        from cuda.bindings import driver
        other = pycuda.driver.Device(0).make_context()
        theirs = pycuda.gpuarray.to_gpu(a)
        for first in a, x, theirs:
            for stage in None, "mma":
                gl.check(gl.matmul(first, y, stage=stage), a, b)
                assert int(driver.cuCtxGetCurrent()[1]) == other.handle
        assert gl.compare(["mma"], type="f16", sizes=[256])
        assert int(driver.cuCtxGetCurrent()[1]) == other.handle
        del first, theirs
        other.pop()
        gl.check(gl.matmul(x, y).get(), a, b)
    """
    run_python(script)


@pytest.mark.parametrize(
    "first", ["x = gl.to_gpu(a); gl.matmul(x, b)", "import torch; x = torch.ones(1).cuda()"]
)
def test_a_forked_child_is_told_about_fork(run_python, first):
    pytest.importorskip("torch")
    script = f"""
        import os, gemmlab as gl
        a, b = gl.operands(4, 4, 4)
        {first}
        if os.fork() == 0:
            try:
                gl.matmul(a, b)
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        print(gl.check(gl.matmul(a, b), a, b))
    """
    told, verdict = run_python(script, GEMMLAB_BACKEND="gpu").stdout.splitlines()
    assert "fork" in told
    assert "spawn" in told
    assert verdict.startswith("Correct")


def test_an_overflow_is_checked_for_inside_a_graph_too(run_python):
    pytest.importorskip("torch")
    script = """
        import torch, gemmlab as gl
        a = torch.ones((16, 16), dtype=torch.int8, device="cuda")
        c, graph = torch.ones(16, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
        gl.matmul(a, a, c)
        with torch.cuda.graph(graph):
            d = gl.matmul(a, a, c)
        graph.replay()
        assert (gl.to_host(d) == 17).all()
        c.fill_(2**31 - 1)
        graph.replay()
        with gl.fails(gl.KernelError, "trap"):
            gl.to_host(d)
        import os; os._exit(0)
    """
    run_python(script)

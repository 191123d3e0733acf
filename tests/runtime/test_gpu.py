"""What only hardware can show. Anything that could kill the context runs in its own process."""

import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gemmlab as gl
from gemmlab import runtime

pytestmark = pytest.mark.gpu

SOURCE = """
__global__ void add(const float* x, float* y, float step, long long delay) {
  for (long long start = clock64(); clock64() - start < delay;) {}
  y[threadIdx.x] = x[threadIdx.x] + step;
}
__global__ void wild(float* x) { x[1ll << 40] = 1; }
"""
WARP = {"grid": 1, "block": 32}
SLOW = 20_000_000  # cycles: long enough for work on a wrong stream to overtake


@pytest.fixture
def path(cuda_file):
    return cuda_file(SOURCE)


@pytest.fixture
def add(path):
    return gl.load(path).get_function("add")


@pytest.fixture
def timing():
    from gemmlab.gpu import timing

    return timing


def zeros():
    return gl.to_gpu(np.zeros(32, np.float32))


def add_through_scratch(add, x, step, stream, delay=0):
    scratch = add.backend.scratch(128, stream)
    add(x, scratch.address, step, 0, stream=stream, **WARP)
    add(scratch.address, x, 0, delay, stream=stream, **WARP)


def test_arrays_are_pycudas_own(path):
    from pycuda import driver, gpuarray

    x = zeros()
    assert type(x) is gpuarray.GPUArray
    bare = driver.module_from_buffer(gl.load(path).cubin).get_function("_Z3addPKfPffx")
    bare(x.gpudata, x, np.float32(2), np.int64(0), grid=(1, 1), block=(32, 1, 1))
    assert (x.copy().get() == 2).all()


def test_the_gpu_takes_the_simulators_arrays(add):
    with runtime.simulating():
        x = zeros()
    add(x, x, 3, 0, **WARP)
    assert (x.get() == 3).all()


def test_a_mirrored_view_keeps_its_misalignment(cuda_file):
    path = cuda_file("__global__ void wide(float4* x) { x[0] = x[1]; }")
    with pytest.raises(gl.KernelError, match="align"):
        gl.load(path, backend="sim").get_function("wide")(zeros()[1:], grid=1, block=1)


def test_an_aligned_struct_arrives_on_a_foreign_stream(cuda_file, timing):
    source = """
        struct alignas(64) Wide { int values[32]; };
        __global__ void f(const __grid_constant__ Wide wide, char c, int* out) {
          *out = wide.values[31] + c;
        }
    """
    stream, out = timing.new_stream(), gl.empty(1, np.int32)
    kernel = gl.load(cuda_file(source)).get_function("f")
    kernel(np.arange(32, dtype=np.int32), 100, out, grid=1, block=1, stream=stream.handle)
    assert gl.to_host(out)[0] == 131


def test_threads_share_the_context_but_not_their_scratch(add, timing):
    streams = [timing.new_stream() for _ in range(4)]

    def work(index):
        x = zeros()
        for _ in range(50):
            add_through_scratch(add, x, index, streams[index], delay=10_000)
        return gl.to_host(x)[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [0, 50, 100, 150]


def test_scratch_memory_is_recycled():
    backend = runtime.get_backend()
    addresses = {backend.scratch(2**20 + 256 * i, None).address for i in range(2000)}
    assert len(addresses) < 100


def test_a_graph_replays_its_launches_and_keeps_its_scratch(add, timing):
    x, stream = zeros(), timing.new_stream()
    graph = timing.Graph(lambda: [add_through_scratch(add, x, 1, stream) for _ in range(5)], stream)
    assert len(graph.memory) == 1
    assert (x.get() == 0).all()
    start = timing.Event().record(stream)
    graph.replay()
    graph.replay()
    assert timing.Event().record(stream).seconds_since(start) > 0
    assert (x.get() == 10).all()


def test_a_failed_capture_leaves_the_stream_usable(add, timing):
    x, stream = zeros(), timing.new_stream()
    with pytest.raises(ZeroDivisionError):
        timing.Graph(lambda: 1 / 0, stream)
    add_through_scratch(add, x, 1, stream)
    assert (x.get() == 1).all()


def test_too_much_memory_is_named_and_the_next_call_works():
    x = zeros()
    for allocate in (gl.empty, lambda *what: runtime.kind_of(x).empty(x, *what)):
        with pytest.raises(MemoryError, match=f"{2**40:,}"):
            allocate((2**20, 2**20), np.int8)
    assert (zeros().get() == 0).all()


def test_tensor_maps_are_encoded_or_explained():
    backend, x = runtime.get_backend(), gl.empty((64, 64), np.float16)
    if backend.device.capability < 90:
        pytest.skip("needs a GPU with TMA")
    encoded = backend.tensor_map(x.ptr, "f16", (64, 64), (128,), (64, 8), 128)
    assert len(encoded) == 128
    assert struct.pack("Q", x.ptr) in encoded
    with pytest.raises(ValueError, match="multiples of 16 bytes"):
        backend.tensor_map(x.ptr, "f16", (63, 64), (126,), (64, 8), 128)


def test_pytorch_tensors_are_used_on_their_current_stream(add):
    torch = pytest.importorskip("torch")
    x, side = torch.zeros(32, device="cuda"), torch.cuda.Stream()
    kind = runtime.kind_of(x)
    add(x, x, 0, 0, **WARP)
    assert (x * 2).sum() == 0  # loading a kernel waits for the GPU, which would hide a wrong order
    with torch.cuda.stream(side):
        assert kind.current_stream() == runtime.as_stream(side) == side.cuda_stream
        add(x, x, 1, SLOW, **WARP)
        assert (x * 2).sum() == 64
    for stream in (None, side.cuda_stream):
        result = kind.empty(x, (2, 3), gl.bfloat16, stream)
        assert kind.describe(result.T) == (result.data_ptr(), (3, 2), (1, 3), gl.bfloat16)
    with pytest.raises(MemoryError, match=f"{2**40:,}"):
        kind.empty(x, (2**40,), np.int8)


def test_scratch_works_inside_pytorchs_graphs(add):
    torch = pytest.importorskip("torch")
    x, graph = torch.zeros(32, device="cuda"), torch.cuda.CUDAGraph()
    add_through_scratch(add, x, 1, None)
    with torch.cuda.graph(graph):
        add_through_scratch(add, x, 1, runtime.kind_of(x).current_stream())
    graph.replay()
    graph.replay()
    assert (gl.to_host(x) == 3).all()


def test_cupy_arrays_are_used_on_their_current_stream(add):
    cupy = pytest.importorskip("cupy")
    x, side = cupy.asarray(np.arange(32, dtype=np.float32)), cupy.cuda.Stream(non_blocking=True)
    kind = runtime.kind_of(x)
    add(x, x, 0, 0, **WARP)
    with side:
        assert kind.current_stream() == runtime.as_stream(side) == side.ptr
        add(x, x, 1, SLOW, **WARP)
        assert x.get()[0] == 1
    assert gl.to_host(x[::-8]).tolist() == [32, 24, 16, 8]
    assert kind.empty(x, (2, 3), np.float16, side.ptr).shape == (2, 3)


@pytest.mark.parametrize(
    "first",
    ["pass", "import torch; torch.ones(1, device='cuda')", "import pycuda.autoprimaryctx"],
    ids=["gemmlab", "torch", "pycuda"],
)
def test_cuda_libraries_share_a_process_and_it_exits_cleanly(path, run_python, first):
    pytest.importorskip("torch")
    script = f"""
        {first}
        import numpy as np, gemmlab as gl
        add = gl.load({str(path)!r}).get_function("add")
        ours = gl.to_gpu(np.zeros(32, np.float32))
        add(ours, ours, 1, 0, grid=1, block=32)
        import torch, pycuda.autoprimaryctx
        with torch.cuda.stream(torch.cuda.Stream()):
            theirs = torch.ones(32, device="cuda") * 10
            add(theirs, theirs, 1, {SLOW}, grid=1, block=32)
            theirs = theirs * 2
        torch.cuda.synchronize()
        add(theirs, ours, 1, 0, grid=1, block=32)
        print(ours.get()[0])
    """
    done = run_python(script)
    assert done.stdout == "23.0\n"
    assert all(line.startswith("gemmlab: ") for line in done.stderr.splitlines()), done.stderr


def test_a_worker_thread_may_be_the_first_to_use_the_gpu(path, run_python):
    script = f"""
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, gemmlab as gl
        def work(x):
            x = gl.to_gpu(x)
            gl.load({str(path)!r}).get_function("add")(x, x, 1, 0, grid=1, block=32)
            return x
        with ThreadPoolExecutor(1) as pool:
            x = pool.submit(work, np.zeros(32, np.float32)).result()
        print(work(x).get()[0])
    """
    done = run_python(script)
    assert done.stdout == "2.0\n"
    assert len(done.stderr.splitlines()) == 1, done.stderr


def test_a_fault_names_the_kernel_and_the_way_on(path, run_python):
    script = f"""
        import numpy as np, gemmlab as gl
        x, wild = gl.empty(1, np.float32), gl.load({str(path)!r}).get_function("wild")
        launch = lambda: wild(x, grid=1, block=1)
        for call in (launch, launch, lambda: gl.to_host(x), lambda: gl.empty(1, np.int8)):
            try:
                call()
            except gl.KernelError as error:
                print(error)
    """
    done = run_python(script)
    messages = done.stdout.splitlines()
    assert len(messages) == 4
    for message in messages:
        assert all(word in message for word in ("wild (kernel.cu)", "restart", "simulator"))
    assert "WARNING" not in done.stderr


def test_a_module_is_loaded_by_whoever_launches_it_even_inside_a_graph():
    import pycuda.driver as cuda
    from cuda.bindings import driver

    from gemmlab.gpu.context import check
    from gemmlab.runtime import gpu_backend

    def fresh(step):
        module = gl.SourceModule(f"__global__ void add(char, int* x) {{ *x += {step}; }}")
        return module.get_function("add"), gpu_backend._module(module.backend.gpu, module.build)

    x, stream = gl.to_gpu(np.zeros(1, "i4")), cuda.Stream()
    (first, by_pycuda), (second, by_driver) = fresh(1), fresh(10)
    mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL
    check(driver.cuStreamBeginCapture(stream.handle, mode))
    first(0, x, block=1, stream=stream)
    second(0, x, block=1, stream=stream.handle)
    graph = check(driver.cuStreamEndCapture(stream.handle))
    check(driver.cuGraphLaunch(check(driver.cuGraphInstantiate(graph, 0)), stream.handle))
    stream.synchronize()
    assert x.get()[0] == 11
    assert (by_pycuda._in_driver, by_driver._in_pycuda) == (None, None)

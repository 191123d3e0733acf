"""No kernel depends on the order in which its blocks start, or on how many run at once."""

from collections import deque

import pytest
from placing import small

import gemmlab as gl
from gemmlab import runtime
from gemmlab.simulator.execution import batches as running
from gemmlab.simulator.machine.launch import Launch


@pytest.fixture
def last_block_first(monkeypatch):
    """A simulated GPU that holds one block, or one cluster, and starts from the grid's end."""

    def batches(self):
        starts = range(0, self.blocks, self.cluster_size)
        return deque((start, start + self.cluster_size) for start in reversed(starts))

    monkeypatch.setattr(Launch, "batches", batches)
    monkeypatch.setattr(running, "_THREADS_PER_SM", {90: 0.001})
    with runtime.simulating():
        yield


@pytest.mark.parametrize(
    ("stage", "settings"),
    [
        ("registers", {}),
        ("thin", {"BM": 32}),
        ("mma", {}),
        ("hopper", {}),
        ("hopper", {"CLUSTER": 2}),
    ],
)
def test_serial_split_k_finishes(last_block_first, stage, settings):
    a, b = gl.operands(40, 2 if stage == "thin" else 40, 520, "f16")
    serial = small(stage).variant(SERIAL_SPLIT=1, **settings)
    assert gl.plan(a, b, stage=serial, split_k=3).split_k > 1
    d, sums = gl.matmul_reduce_k(a, b, stage=serial, split_k=3)
    gl.check(d, a, b)
    gl.check_sums(sums, a, b)


UNCLAIMED = "struct Unclaimed : Config { static constexpr bool serial_split = 0; };\nusing Output"


def test_a_kernel_that_takes_its_slice_by_its_index_does_not(last_block_first):
    by_index = gl.edited(
        "registers.cu", {"Scheduler<Config>": "Scheduler<Unclaimed>", "using Output": UNCLAIMED}
    )
    serial = small("registers").variant(file=by_index, SERIAL_SPLIT=1)
    with pytest.raises(gl.KernelError, match="deadlock"):
        gl.matmul(*gl.operands(8, 8, 64), stage=serial, split_k=2)


@pytest.mark.gpu
def test_serial_split_k_finishes_while_another_kernel_holds_half_the_gpu(cuda_file, run_python):
    source = """
        __global__ void hold(volatile int* stop, int* gave_up) {
          for (long long start = clock64(); !*stop;)
            if (clock64() - start > 4'000'000'000) { *gave_up = 1; return; }
        }
    """
    script = f"""
        import numpy as np, gemmlab as gl
        from gemmlab import runtime
        backend, (a, b) = runtime.get_backend(), gl.operands(512, 512, 16384, "f16")
        from pycuda.driver import Stream
        hold = gl.load({str(cuda_file(source))!r}).get_function("hold")
        x, y, d = gl.to_gpu(a), gl.to_gpu(b), gl.empty((512, 512), np.float16)
        stages = [s for s in gl.STAGES.values() if s.name in ("mma", "hopper")]
        for stage in (s for s in stages if s.runs_on(backend.device, "f16")):
            options = dict(stage=stage.variant(SERIAL_SPLIT=1), split_k=16, out=d, stream=Stream(1))
            gl.matmul(x, y, **options)
            flags, side = gl.to_gpu(np.zeros(2, np.int32)), Stream(1)
            room = dict(block=32, shared=backend.device.shared_per_block, stream=side)
            hold(flags, flags[1:], grid=backend.device.sm_count // 2 + 2, **room)
            gl.matmul(x, y, **options)
            options["stream"].synchronize()
            assert not side.is_done(), "the product waited for the other kernel's SMs"
            flags[:1].set_async(np.ones(1, np.int32), options["stream"])
            gl.check(d, a, b)
    """
    run_python(script)

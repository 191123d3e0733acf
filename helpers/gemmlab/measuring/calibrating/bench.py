"""Launching a microbenchmark, and reading its cycles or its time."""

import statistics
from pathlib import Path
from typing import Any

import numpy as np

from gemmlab import runtime
from gemmlab.estimator import read_kernel
from gemmlab.measuring import timing

KB, MB = 2**10, 2**20
WALK_UNROLL = 8  # as in memory.cu


class Bench:
    def __init__(self) -> None:
        self.backend: Any = runtime.get_backend("gpu")
        self.device = self.backend.device
        self.counter = runtime.empty(1, np.int64)
        self.memory = runtime.empty(1024 * MB, np.uint8)

    def kernel(self, file: str, name: str, **defines: Any) -> runtime.Kernel:
        return runtime.load(Path(__file__).with_name(file), defines, "gpu").get_function(name)

    def cycles(self, kernel: runtime.Kernel, *args: Any, block: int, grid: int = 1) -> float:
        """What the kernel's own clock shows: the median of a few launches."""
        readings = []
        for _ in range(3):
            kernel(self.counter, *args, grid=grid, block=block)
            readings.append(int(runtime.to_host(self.counter)[0]))
        return statistics.median(readings)

    def seconds(self, kernel: runtime.Kernel, *args: Any, **geometry: Any) -> float:
        """The time of a launch, taken as the benchmark takes it."""
        stream = timing.shared_stream()
        runner = timing.Runner(lambda stream: kernel(*args, **geometry, stream=stream), stream)
        runner.run()
        runner.calibrate()
        runner.capture()
        timing.race([runner])
        return runner.seconds

    def own_cycles(self, kernel: runtime.Kernel) -> int:
        """The fixed stalls in a trip of the kernel's first loop, which are not to be measured."""
        build = kernel.module.build
        code = read_kernel(build.cubin, build.ptx, kernel.signature.symbol)
        branch = next(op for op in code if op.opcode == "BRA" and (op.target or 0) < op.index)
        return sum(op.stall for op in code[branch.target : branch.index + 1])

    def walk(self, name: str, span: int, strides: tuple[int, int, int], grid: int) -> float:
        """Seconds for one warp's access, over all the warps of `grid` full blocks."""
        kernel, times = self.kernel("memory.cu", name), []
        for trips in 16, 48:
            arguments = self.counter, self.memory.ptr, span - 1, *strides, trips
            times.append(self.seconds(kernel, *arguments, grid=grid, block=1024))
        return (times[1] - times[0]) / (32 * WALK_UNROLL * 32 * grid)

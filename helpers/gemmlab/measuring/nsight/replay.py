"""A launch saved with its memory, so that another process can repeat it under the profiler."""

import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gemmlab import runtime
from gemmlab.runtime.backend import Dim3

_ALIGNMENT = 1024  # copies keep their place in a run of this many bytes


@dataclass(frozen=True)
class SavedLaunch:
    image: bytes  # a cubin, or PTX
    symbol: str
    grid: Dim3
    block: Dim3
    shared: int
    params: list[bytes]
    memory: dict[int, np.ndarray]  # runs of bytes that do not overlap, by their address
    ordinal: int = 0


def words(param: bytes) -> list[int]:
    """What may be pointers in a parameter. A tensor map too holds its address as such a word."""
    return np.frombuffer(param, "<u8", len(param) // 8).tolist()


def relocated(param: bytes, moves: list[tuple[int, int, int]]) -> bytes:
    """The parameter after each run of memory, from `low` to `high`, has moved to `start`."""
    moved = [
        next((word - low + start for low, high, start in moves if low <= word <= high), word)
        for word in words(param)
    ]
    return np.array(moved, "<u8").tobytes() + param[8 * len(moved) :]


def profiled(launch: Callable[[], object]) -> None:
    """Run a launch with the profiler on."""
    from cuda.bindings import driver

    from gemmlab.gpu.context import check

    check(driver.cuCtxSynchronize())
    check(driver.cuProfilerStart())
    launch()
    check(driver.cuCtxSynchronize())
    check(driver.cuProfilerStop())


def replay(saved: SavedLaunch) -> None:
    from gemmlab.gpu import context, launching

    backend = runtime.get_backend("gpu").on(saved.ordinal)
    gpu = context.open_gpu(saved.ordinal)
    blocks, moves = [], []
    for low, data in sorted(saved.memory.items(), reverse=True):  # a start wins over an end
        blocks.append(backend.scratch(data.size + _ALIGNMENT, None))
        start = blocks[-1].address + (low - blocks[-1].address) % _ALIGNMENT
        backend.write(start, data)
        moves.append((low, low + data.size, start))
    params = [relocated(param, moves) for param in saved.params]
    # Through the driver, which places the parameters itself.
    module = launching.Module(gpu, saved.image, uses_variables=True)
    function = launching.Function(module, saved.symbol, [(len(p), 1) for p in params], saved.symbol)
    launch = function.launcher(saved.grid, saved.block, saved.shared)
    # There is no warm-up, since it could change what the kernel reads.
    with gpu.current():
        profiled(lambda: launch(params, None))


def main() -> None:
    replay(pickle.loads(Path(sys.argv[1]).read_bytes()))

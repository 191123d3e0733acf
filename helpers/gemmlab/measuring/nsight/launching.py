"""One launch under Nsight Compute. The profiler cannot join a live process, so a child runs it."""

import pickle
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gemmlab import runtime
from gemmlab.runtime.arguments import is_device_array
from gemmlab.runtime.arrays import _overlapping
from gemmlab.runtime.kernel import Geometry, _dim3

from . import ncu
from .replay import SavedLaunch, words

# The child finds gemmlab and its dependencies wherever this process did.
_CHILD = "import sys; sys.path[:] = sys.argv[2:]; from {}.replay import main; main()"


def measure(
    kernel: runtime.Kernel, *args: Any, grid: Geometry, block: Geometry, shared: int = 0
) -> dict[str, Any]:
    """Nsight Compute's metrics for one launch, which works on copies of the arrays.

    The key "instructions" has the counts and stall samples of each instruction of the SASS.
    """
    if kernel.backend.name != "gpu":
        raise ncu.Unavailable(
            f"Nsight Compute needs a GPU, and {kernel.name} runs on the simulator. Use "
            "gl.estimate, which needs none, or run `gemmlab doctor` to see why none is in use."
        )
    metrics, arguments = ncu.available_metrics(), kernel.on_device(args)
    with tempfile.TemporaryDirectory(prefix="gemmlab-") as folder:
        launch, report = Path(folder, "launch.pickle"), Path(folder, "launch.ncu-rep")
        with launch.open("wb") as file:
            pickle.dump(save(kernel, arguments, grid, block, shared), file, protocol=5)
        command = [sys.executable, "-c", _CHILD.format(__package__), launch, *sys.path]
        ncu.profile(command, report, metrics, by_instruction=True)
        return {**ncu.read_metrics(report)[0], "instructions": ncu.read_instructions(report)}


def save(
    kernel: runtime.Kernel, args: Sequence[Any], grid: Geometry, block: Geometry, shared: int
) -> SavedLaunch:
    kernel.prepare(grid, block, shared)  # refuses a bad geometry
    args = [runtime.borrow(arg) if runtime.is_foreign(arg) else arg for arg in args]
    params = kernel._pack(args)
    arrays = [(runtime.kind_of(arg), arg) for arg in args if is_device_array(arg)]
    spans = [runtime.span(kind.describe(array)) for kind, array in arrays]
    homes = [kind.backend for kind, _ in arrays]

    backend: Any = kernel.backend
    if (ordinal := runtime.common_gpu(kind for kind, _ in arrays)) is not None:
        backend = backend.on(ordinal)
    for arg, param in zip(args, params, strict=True):
        if not is_device_array(arg):  # a struct, a tensor map or a bare address
            for found in filter(None, (_allocation(backend, word) for word in words(param))):
                spans.append(found)
                homes.append(backend)
    memory: dict[int, np.ndarray] = {
        low: homes[members[0]].read(low, high - low) for low, high, members in _overlapping(spans)
    }

    build = kernel.module.build
    image = build.ptx.encode() + b"\0" if backend.imposed else build.cubin
    geometry = _dim3("grid", grid), _dim3("block", block), shared
    symbol = kernel.signature.symbol
    return SavedLaunch(image, symbol, *geometry, params, memory, backend.gpu.ordinal)


def _allocation(backend: Any, address: int) -> tuple[int, int] | None:
    """The ends of the allocation that an address lies in, if it is an address at all."""
    from cuda.bindings import driver

    with backend.gpu.current():
        status, start, nbytes = driver.cuMemGetAddressRange(address)
    return None if status else (int(start), int(start) + nbytes)

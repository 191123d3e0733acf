"""A real GPU as a back end."""

from dataclasses import replace
from functools import cache

from gemmlab.gpu import context, launching, memory, tensor_maps

from . import edits
from .backend import Dim3, Launcher
from .compiler import Build
from .devices import Device


class GpuBackend:
    name = "gpu"
    generation = staticmethod(edits.recent_generation)
    empty = staticmethod(memory.poisoned_array)
    temporary = staticmethod(memory.temporary_array)
    read = staticmethod(memory.read)
    write = staticmethod(memory.write)
    scratch = staticmethod(memory.scratch)
    zero = staticmethod(memory.zero)
    tensor_map = staticmethod(tensor_maps.encode)
    synchronize = staticmethod(context.synchronize)

    def __init__(self, imposed: Device | None) -> None:
        real = _hardware()
        self.device = real
        if imposed:
            self.device = replace(
                real,
                name=f"{real.name} limited to the features of the {imposed.name}",
                capability=imposed.capability,
                shared_per_block=min(imposed.shared_per_block, real.shared_per_block),
                shared_per_sm=min(imposed.shared_per_sm, real.shared_per_sm),
            )
        self.arch = min(real, self.device, key=lambda device: device.capability).arch

    def launcher(self, build: Build, symbol: str, grid: Dim3, block: Dim3, shared: int) -> Launcher:
        return _function(build, symbol).launcher(grid, block, shared)


@cache
def _hardware() -> Device:
    gpu = context.activate().device
    major, minor = gpu.compute_capability()
    return Device(
        gpu.name(),
        10 * major + minor,
        gpu.multiprocessor_count,
        context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        context.attribute("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
    )


@cache
def _function(build: Build, symbol: str) -> launching.Function:
    signature = build.signatures[symbol]
    # An imposed, older GPU's cubin would not load here, so the driver translates its PTX.
    image = build.cubin if build.arch == _hardware().arch else build.ptx.encode() + b"\0"
    label = f"{signature.name} ({build.path.name})"
    starts_early = "griddepcontrol.wait" in build.entry_ptx(symbol)
    return launching.Function(image, symbol, len(signature.parameters), label, starts_early)

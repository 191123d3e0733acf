"""A real GPU as a back end."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from gemmlab.gpu import context, launching, memory, probe, streams, tensor_maps
from gemmlab.gpu.context import Gpu

from . import edits
from .backend import Dim3, Launcher
from .compatibility import with_compiler
from .compiler import Build
from .devices import Device


class GpuBackend:
    name = "gpu"
    generation = staticmethod(edits.recent_generation)

    def __init__(self, imposed: Device | None, gpu: Gpu | None = None) -> None:
        self.gpu, self.imposed = gpu or context.default_gpu(), imposed
        self.device = real = _hardware(self.gpu)
        if imposed:
            self.device = replace(
                real,
                name=f"{real.name} limited to the features of the {imposed.name}",
                capability=imposed.capability,
                shared_per_block=min(imposed.shared_per_block, real.shared_per_block),
                shared_per_sm=min(imposed.shared_per_sm, real.shared_per_sm),
            )
        self.arch = self.device.arch

        self.empty = self._bound(memory.poisoned_array)
        self.temporary = self._bound(memory.temporary_array)
        self.result = self._bound(memory.result_array)
        self.read = self._bound(memory.read)
        self.read_after = self._bound(memory.read_after)
        self.write = self._bound(memory.write)
        self.write_after = self._bound(memory.write_after)
        self.scratch = self._bound(memory.scratch)
        self.zero = self._bound(memory.zero)
        self.free_bytes = self._bound(memory.free_bytes)
        self.reclaim = self._bound(memory.reclaim)
        self.tensor_map = self._bound(tensor_maps.encode)
        self.default_waits_for = self._bound(streams.default_waits_for)
        self.is_capturing = self._bound(streams.is_capturing)
        self.keep_until_done = self._bound(streams.keep_until_done)
        self.synchronize = self._bound(context.synchronize)

    def on(self, ordinal: int) -> "GpuBackend":
        return self if ordinal == self.gpu.ordinal else _on_another_gpu(self.imposed, ordinal)

    def launcher(self, build: Build, symbol: str, grid: Dim3, block: Dim3, shared: int) -> Launcher:
        return _function(self.gpu, build, symbol).launcher(grid, block, shared)

    def variable(self, build: Build, symbol: str) -> int:
        return _module(self.gpu, build).variable(symbol)

    def _bound(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return partial(function, self.gpu)


@cache
def _on_another_gpu(imposed: Device | None, ordinal: int) -> GpuBackend:
    status = replace(probe.examine(), capability=probe.capability_of(ordinal))
    if not (status := with_compiler(status, imposed)).usable:
        raise RuntimeError(f"GPU {ordinal} cannot be used: {status.problem} {status.remedy}")
    return GpuBackend(imposed, context.open_gpu(ordinal))


@cache
def _hardware(gpu: Gpu) -> Device:
    major, minor = gpu.device.compute_capability()
    return Device(
        gpu.device.name(),
        10 * major + minor,
        gpu.device.multiprocessor_count,
        gpu.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        gpu.attribute("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
        gpu.attribute("SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO") <= 2,
    )


@cache
def _module(gpu: Gpu, build: Build) -> launching.Module:
    # An imposed, older GPU's cubin would not load here, so the driver translates its PTX.
    image = build.cubin if build.arch == _hardware(gpu).arch else build.ptx.encode() + b"\0"
    return launching.Module(gpu, image, any(each.is_used for each in build.variables.values()))


@cache
def _function(gpu: Gpu, build: Build, symbol: str) -> launching.Function:
    signature = build.signatures[symbol]
    parameters = [(each.size, each.alignment) for each in signature.parameters]
    label = f"{signature.name} ({build.path.name})"
    is_dependent = "griddepcontrol.wait" in build.entry_ptx(symbol)
    return launching.Function(_module(gpu, build), symbol, parameters, label, is_dependent)

"""Launching a kernel, with its arguments and geometry checked first."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

from .advice import suggest_size
from .arguments import is_device_array, pack_all, takes_bytes
from .arrays import to_gpu
from .backend import Backend, Dim3, Launcher, Stream
from .backend_selection import fallback_backend, simulation_forced
from .compiler import Build
from .devices import REGISTERS_PER_SM
from .dlpack import borrow, is_foreign
from .host_arguments import as_host_argument
from .kinds import as_stream, common_gpu, is_array, keep_while_in_use, kind_of
from .recording import Launch, is_dry_run, traces
from .signature import Signature
from .staging import needs_staging, staged
from .tensor_maps import TensorMap
from .variables import Variables

Geometry = int | Sequence[int]

_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)


class Home(Protocol):
    """What a kernel's module has."""

    build: Build
    backend: Backend
    variables: Variables
    path: Path
    defines: dict[str, object]
    arch: str
    ptx: str
    cubin: bytes

    @property
    def source_hash(self) -> str: ...


class Kernel:
    """One `__global__` function. Call it as in PyCUDA: `kernel(*args, grid=..., block=...)`."""

    def __init__(self, module: Home, signature: Signature) -> None:
        self.module, self.signature, self.backend = module, signature, module.backend
        self.name = signature.name
        self.registers, self.spill_bytes = signature.registers, signature.spill_bytes
        self.static_shared = signature.static_shared
        self._launcher = lru_cache(maxsize=256)(self._make_launcher)
        self._has_run = False

    def __repr__(self) -> str:
        return f"<kernel {self.name} of {self.module.path.name}>"

    def __call__(
        self, *args: Any, grid: Geometry = 1, block: Geometry, shared: int = 0, stream: Any = None
    ) -> None:
        if is_dry_run():
            args = self.on_device(args)
        if has_borrowed := any(map(is_foreign, args)):
            args = tuple(map(borrow, args))
        arrays = [arg.array if type(arg) is TensorMap else arg for arg in args]
        kinds = {i: kind_of(array) for i, array in enumerate(arrays) if is_device_array(array)}
        backend = self.backend
        if backend.name == "gpu" and simulation_forced.get():
            backend = fallback_backend()
        elif (ordinal := common_gpu(kinds.values())) is not None:
            backend = backend.on(ordinal)
        launch = self._launcher(backend, _dim3("grid", grid), _dim3("block", block), shared)
        if stream is None:
            stream = next(filter(None, (kind.current_stream() for kind in kinds.values())), None)
        is_default, stream = stream is None, as_stream(stream)

        foreign = [i for i, kind in kinds.items() if kind.memory != backend.name]
        try:
            if foreign or needs_staging(self.signature, args):
                with staged(self.signature, args, foreign, backend) as params:
                    launch(params, stream)
            else:
                launch(self._pack(args), stream)
        except ValueError as error:
            named = zip(self.signature.parameters, args, strict=True)
            sides = {
                p.name: arg
                for p, arg in named
                if p.name.lower() in ("m", "n", "k") and not is_array(arg)
            }
            suggest_size(error, **sides)
            raise
        if backend.name != "gpu":
            return
        # A GPU reports a fault at some later call. Waiting once pins most faults on this one.
        if has_borrowed or (is_default and not self._has_run):
            self._has_run = True
            backend.synchronize()
        elif not is_default:
            keep_while_in_use((arrays[i] for i in kinds), kinds.values(), stream)

    def prepare(self, grid: Geometry, block: Geometry, shared: int = 0) -> Launcher:
        """Check the geometry once. The result takes each parameter's bytes, and a stream."""
        return self._launcher(self.backend, _dim3("grid", grid), _dim3("block", block), shared)

    def on_device(self, args: Sequence[Any]) -> tuple[Any, ...]:
        """The arguments, with a device copy of each host array that does not stand for a struct."""
        structs = {i for i, each in enumerate(self.signature.parameters) if takes_bytes(each)}
        return tuple(_on_device(arg, i in structs) for i, arg in enumerate(args))

    def _make_launcher(self, backend: Backend, grid: Dim3, block: Dim3, shared: int) -> Launcher:
        shared = operator.index(shared)
        self._check_geometry(backend, grid, block, shared)
        build, variables = self.module.build, self.module.variables
        run = backend.launcher(build, self.signature.symbol, grid, block, shared)
        if variables.must_be_lent(build, backend):
            run = variables.lent(build, backend)(run)

        def launch(params: Sequence[bytes], stream: Stream = None) -> None:
            counts = run(params, stream)
            for launches in traces.get():
                launches.append(Launch(self, grid, block, shared, counts))

        return launch

    def _pack(self, args: Sequence[Any]) -> list[bytes]:
        return pack_all(self.signature, args)

    def _check_geometry(self, backend: Backend, grid: Dim3, block: Dim3, shared: int) -> None:
        signature, device, threads = self.signature, backend.device, math.prod(block)
        for what, sides, limits in (("grid", grid, _MAX_GRID), ("block", block, _MAX_BLOCK)):
            for axis, side, limit in zip("xyz", sides, limits, strict=True):
                if not 1 <= side <= limit:
                    raise ValueError(f"{self.name}: {what}.{axis} must be 1 to {limit}, not {side}")
        if threads > signature.max_threads:
            cause = "a GPU allows" if signature.max_threads == 1024 else "__launch_bounds__ allows"
            raise ValueError(
                f"{self.name}: block {block} has {threads} threads, "
                f"but {cause} {signature.max_threads}"
            )
        if signature.required_block not in ((), block):
            raise ValueError(
                f"{self.name} was compiled for a block of {signature.required_block}, not {block}"
            )
        registers, places = _round_up(self.registers, 8), _round_up(threads, 4 * 32)
        if registers * places > REGISTERS_PER_SM:
            raise ValueError(
                f"{self.name}: a block of {threads} threads with {self.registers} registers each "
                f"needs more than the {REGISTERS_PER_SM} registers of an SM. They are handed out "
                f"eight at a time to four warps at a time, which makes {places} × {registers}."
            )
        if not 0 <= shared <= device.shared_per_block - self.static_shared:
            raise ValueError(
                f"{self.name}: {shared} dynamic and {self.static_shared} static bytes of shared "
                f"memory do not fit the {device.shared_per_block} of a block on the {device.name}"
            )
        if any(side % part for side, part in zip(grid, signature.cluster, strict=False)):
            raise ValueError(
                f"{self.name}: grid {grid} is not a whole number of {signature.cluster} clusters"
            )


def _on_device(arg: Any, is_struct: bool) -> Any:
    if isinstance(arg, TensorMap):
        return TensorMap(_on_device(arg.array, False), arg.box, arg.swizzle)
    if host := as_host_argument(arg):
        return to_gpu(host.array)
    return to_gpu(arg) if not is_struct and is_array(arg) and not is_device_array(arg) else arg


def _dim3(what: str, sides: Any) -> Dim3:
    try:
        given = tuple(map(operator.index, sides if hasattr(sides, "__len__") else (sides,)))
    except TypeError:
        raise TypeError(f"{what} must be integers (divide with //), not {sides!r}") from None
    if not 1 <= len(given) <= 3:
        raise ValueError(f"{what} must have one to three sides, not {sides!r}")
    x, y, z = (*given, 1, 1)[:3]
    return x, y, z


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step

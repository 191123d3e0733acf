"""Launching a kernel, with its arguments and geometry checked first."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from .advice import suggest_size
from .arguments import is_device_array, pack
from .arrays import mirrored, to_gpu
from .backend import Backend, Dim3, Launcher, Stream
from .choice import fallback_backend, simulation_forced
from .devices import REGISTERS_PER_SM
from .dlpack import borrow, is_foreign
from .kinds import as_stream, common_gpu, is_array, keep_while_in_use, kind_of
from .recording import Launch, is_dry_run, traces
from .signature import Signature

if TYPE_CHECKING:
    from .module import Module

Geometry = int | Sequence[int]

_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)


class Kernel:
    """One `__global__` function. Call it as in PyCUDA: `kernel(*args, grid=..., block=...)`."""

    def __init__(self, module: "Module", signature: Signature) -> None:
        self.module, self.signature, self.backend = module, signature, module.backend
        self.name = signature.name
        self.registers, self.spill_bytes = signature.registers, signature.spill_bytes
        self.static_shared = signature.static_shared
        self._launcher = lru_cache(maxsize=256)(self._make_launcher)
        self._has_run = False

    def __repr__(self) -> str:
        return f"<kernel {self.name} of {self.module.path.name}>"

    def __call__(
        self, *args: Any, grid: Geometry, block: Geometry, shared: int = 0, stream: Any = None
    ) -> None:
        if is_dry_run():
            args = self.on_device(args)
        if has_borrowed := any(map(is_foreign, args)):
            args = tuple(map(borrow, args))
        kinds = {i: kind_of(arg) for i, arg in enumerate(args) if is_device_array(arg)}
        backend = self.backend
        if backend.name == "gpu" and simulation_forced.get():
            backend = fallback_backend()
        elif (ordinal := common_gpu(kinds.values())) is not None:
            backend = backend.on(ordinal)
        launch = self._launcher(backend, _dim3("grid", grid), _dim3("block", block), shared)
        params = self._pack(args)
        if stream is None:
            stream = next(filter(None, (kind.current_stream() for kind in kinds.values())), None)
        is_default, stream = stream is None, as_stream(stream)

        try:
            if foreign := [i for i, kind in kinds.items() if kind.memory != backend.name]:
                with mirrored([args[i] for i in foreign], backend) as addresses:
                    for i, address in zip(foreign, addresses, strict=True):
                        params[i] = address.to_bytes(8, "little")
                    launch(params, stream)
            else:
                launch(params, stream)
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
            keep_while_in_use((args[i] for i in kinds), kinds.values(), stream)

    def prepare(self, grid: Geometry, block: Geometry, shared: int = 0) -> Launcher:
        """Check the geometry once. The result takes each parameter's bytes, and a stream."""
        return self._launcher(self.backend, _dim3("grid", grid), _dim3("block", block), shared)

    def on_device(self, args: Sequence[Any]) -> tuple[Any, ...]:
        """The arguments, with a device copy of each host array that does not stand for a struct."""
        structs = {i for i, each in enumerate(self.signature.parameters) if each.form == "struct"}
        return tuple(
            to_gpu(arg) if i not in structs and is_array(arg) and not is_device_array(arg) else arg
            for i, arg in enumerate(args)
        )

    def _make_launcher(self, backend: Backend, grid: Dim3, block: Dim3, shared: int) -> Launcher:
        shared = operator.index(shared)
        self._check_geometry(backend, grid, block, shared)
        run = backend.launcher(self.module.build, self.signature.symbol, grid, block, shared)

        def launch(params: Sequence[bytes], stream: Stream = None) -> None:
            counts = run(params, stream)
            for launches in traces.get():
                launches.append(Launch(self, grid, block, shared, counts))

        return launch

    def _pack(self, args: Sequence[Any]) -> list[bytes]:
        parameters = self.signature.parameters
        if len(args) != len(parameters):
            names = ", ".join(parameter.name for parameter in parameters)
            raise TypeError(
                f"{self.name}({names}) takes {len(parameters)} arguments, "
                f"but {len(args)} were given"
            )
        params = []
        for parameter, value in zip(parameters, args, strict=True):
            try:
                params.append(pack(parameter, value))
            except (TypeError, ValueError) as error:
                label = f"`{parameter.declaration}`" if parameter.declaration else parameter.name
                raise type(error)(f"{self.name}: parameter {label} {error}") from None
        return params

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

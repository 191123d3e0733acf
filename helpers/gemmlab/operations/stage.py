"""What every stage has and does. Each module of stages/ overrides what is its own."""

import operator
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from gemmlab.runtime import Backend, Device, Module, find_kernel, load
from gemmlab.runtime.fitted_constants import kernel_constants

from . import cost, launching
from .choice import Choice, Configuration, Layout, Settings, Task
from .exports import Exports, Packer, exports_of
from .packing import add_packing
from .product import FP8, Product, ceil_div, type_name
from .scales import fp8_settings
from .settings import SET_BY_THE_CALL, defines_epilogue, epilogue_header, settings_in
from .steps import Steps

TILE_SIDES = ("TILE", "BM", "BN", "BK", "WM", "WN", "TM", "TN")
COUNTS = ("STAGES", "CLUSTER", "CLUSTER_N", "CLUSTER_K", "GROUP")
File = str | os.PathLike[str]


def tilings(names: str, *rows: str) -> list[Settings]:
    """Tilings stand between commas, with a value for each name. The first is the default."""
    each = ",".join(rows).split(",")
    return [dict(zip(names.split(), map(int, values.split()), strict=True)) for values in each]


class Support(NamedTuple):
    """A stage's offer for one type."""

    capability: int  # the oldest GPU that runs it; 75 means 7.5
    peak: float  # roughly its best on an H100, in TFLOP/s; only used to choose
    tilings: Sequence[Settings]
    a: Layout = Layout()
    b: Layout = Layout()


@dataclass(frozen=True, eq=False, repr=False)
class Stage:
    """One kernel file, and all that is needed to launch it on any product."""

    name: str
    file: str
    lesson: str
    support: Mapping[str, Support]
    fuses_sums: bool = False
    settings: Settings = field(default_factory=dict)
    epilogue: str = ""  # a header that defines EPILOGUE
    family: str = ""  # the stage that this is a variant of, whose fitted constants it shares
    host_settings: ClassVar[tuple[str, ...]] = ("SERIAL_SPLIT",)  # which the file need not read
    packing_settings: ClassVar[Settings] = {}
    parameter_count: ClassVar[int] = 1
    takes_batches: ClassVar[bool] = False
    takes_groups: ClassVar[tuple[str, ...]] = ()  # the sides along which it does: "m" and "k"

    def __repr__(self) -> str:
        return f"<stage {self.name}: {Path(self.file).name}, {' '.join(self.types)}>"

    @property
    def types(self) -> tuple[str, ...]:
        return tuple(self.support)

    @property
    def is_pinned(self) -> bool:
        """Whether one tile holds for every shape. K is then split only if the call asks."""
        return any(side in self.settings for side in TILE_SIDES)

    @property
    def has_own_epilogue(self) -> bool:
        return bool(self.epilogue) or "EPILOGUE" in self.settings or defines_epilogue(self.file)

    def runs_on(self, device: Device, type: str) -> bool:
        return type in self.support and self.support[type].capability <= device.capability

    def takes(self, product: Product) -> bool:
        if product.grouped:
            return product.grouped in self.takes_groups
        return self.takes_batches or not product.batch

    def may_gain_by_turning(self, product: Product) -> bool:
        """Whether the transposed product could fit the tiles better."""
        return product.m < min(64, product.n)

    def variant(
        self,
        file: File | None = None,
        name: str | None = None,
        *,
        epilogue: File | None = None,
        **settings: Any,
    ) -> "Stage":
        """This stage with other settings, such as `BM=64`, or with your own copy of its file.

        `epilogue` is a functor's CUDA text, a file that holds one, or an expression of `x`.
        """
        for key in settings.keys() & {*TILE_SIDES, *COUNTS}:
            settings[key] = operator.index(settings[key])
            if settings[key] < 1:
                raise ValueError(f"{key} must be at least 1, not {settings[key]}")
        path = self.file if file is None else str(find_kernel(file))
        header = self.epilogue if epilogue is None else epilogue_header(epilogue)
        return _variant(self, path, name, header, tuple(settings.items()))

    def tilings_for(self, product: Product) -> Sequence[Settings]:
        return self.support[product.type].tilings[: 1 if self.is_pinned else None]

    def configure(self, given: Settings, task: Task) -> Configuration:
        """Add the settings that follow from a tiling. One that is given always wins."""
        return Configuration(given, (given["BM"], given["BN"], given.get("BK", 1)))

    def own_choices(self, task: Task) -> Iterator[Choice]:
        """Further choices, for a call that leaves every setting and the split of K open."""
        return iter(())

    def improve(self, unsplit: Choice, device: Device, may_split: bool) -> Choice:
        """A chance to change a choice that has one slice of K."""
        return unsplit

    def work(self, choice: Choice, device: Device) -> cost.Work:
        product, peak = choice.product, self.support[choice.product.type].peak
        if product.grouped == "k":  # each tile has its share of K
            share = product.along_k(0, ceil_div(product.k, product.batches))
            choice = choice._replace(product=share)
        work = cost.work_of(choice, peak, device)
        if not product.batch:
            return work
        arrays = sum(map(product.bytes_of, (product.a, product.b, product.d)))
        copies = 1 if product.grouped else product.batches
        return work._replace(memory_bytes=arrays, other_bytes=work.other_bytes * copies)

    def tiling_key(self, choice: Choice) -> tuple[Any, ...]:
        """Choices with the same key share a fitted speed."""
        return tuple(map(choice.configuration.settings.get, ("BM", "BN", "WM", "WN")))

    def cost_key(self, choice: Choice) -> tuple[str, str, tuple[Any, ...]]:
        return self.family or self.name, choice.product.type, self.tiling_key(choice)

    def estimate(self, choice: Choice, device: Device) -> float:
        constants = kernel_constants(device.name, *self.cost_key(choice))
        return cost.predict(self.work(choice, device), constants)

    def fitted(self, choice: Choice, backend: Backend) -> Choice | None:
        """The choice, unless its kernel needs more shared memory than there is."""
        module = self.load(self.file, choice, backend)
        fits = exports_of(module, "gemm")["shared_bytes"] <= backend.device.shared_per_block
        return choice._replace(module=module) if fits else None

    def add_launches(self, steps: Steps, choice: Choice) -> Settings:
        """Pack, multiply and reduce. Returns the settings as they were compiled."""
        exports = exports_of(choice.module or self.load(self.file, choice, steps.backend), "gemm")
        choice, settings = launching.as_compiled(choice, exports), exports.module.defines
        if len(exports.module.get_function("gemm").signature.parameters) != self.parameter_count:
            raise ValueError(f"gemm of {self.file} does not take this stage's parameters")
        workspace = launching.reserve_workspace(steps, choice, exports)
        if choice.slices:
            early = {"EARLY_START": settings.get("EARLY_START", 0), **self.packing_settings}
            packed = add_packing(steps, choice.operands, early, batch=choice.product.batch)
            choice = choice._replace(operands=packed)
        if choice.slices or choice.product.semiring:
            first = self.first_parameters(choice, exports, workspace, steps.backend)
            launching.add_gemm(steps, choice, exports, workspace, first)
        if settings["PARALLEL_SPLIT"]:
            launching.add_reduction(steps, choice, exports, workspace)
        return {key: exports.get(key.lower(), value) for key, value in settings.items()}

    def first_parameters(
        self, choice: Choice, exports: Exports, workspace: launching.Workspace, backend: Backend
    ) -> list[Packer]:
        """Those that the kernel takes before its Params."""
        return []

    def load(self, file: str, choice: Choice, backend: Backend) -> Module:
        defines, headers = self.macros_and_headers(choice)
        return load(file, defines, backend, headers=headers)

    def macros_and_headers(self, choice: Choice) -> tuple[Settings, dict[str, str]]:
        product, (a, b) = choice.product, choice.operands
        defines = {
            "TYPE": product.type.upper(),
            "OUT_TYPE": type_name(product.d.dtype).upper(),
            "A_K_MAJOR": int(a.k_major),
            "B_K_MAJOR": int(b.k_major),
            "HAS_C": int(product.c is not None),
            "VECTOR_STORE": int(product.stores_vectors),
            "SUM_A": int(product.sums == "a"),
            "SUM_B": int(product.sums == "b"),
        }
        if product.batch:
            defines["BATCH_DIMS"] = len(product.batch)
        if product.grouped:
            defines[f"GROUPED_{product.grouped.upper()}"] = 1
        if product.type in FP8:
            defines |= fp8_settings(product)
        headers = {}
        if product.semiring:
            defines["HAS_OPERATORS"] = 1
            headers["semiring_operators.cuh"] = product.semiring.header(product.d.dtype)
        if self.epilogue:  # the number tells one functor's saved results from another's
            defines["HAS_EPILOGUE"] = zlib.crc32(self.epilogue.encode())
            headers["own_epilogue.cuh"] = self.epilogue
        return defines | choice.configuration.settings, headers


@lru_cache(maxsize=1024)  # the same request gives the same object, whose plans are then reused
def _variant(
    stage: Stage, file: str, name: str | None, epilogue: str, settings: tuple[tuple[str, Any], ...]
) -> Stage:
    known = settings_in(file) | set(stage.host_settings)
    for key, _ in settings:
        if key in SET_BY_THE_CALL:
            raise ValueError(f"{key} follows from a call's arrays and options, such as split_k")
        if key not in known:
            raise ValueError(f"{Path(file).name} has no setting {key}")
    if epilogue and defines_epilogue(file):
        raise ValueError(f"{Path(file).name} defines an EPILOGUE, so it cannot be given another")
    words = [stage.name if file == stage.file else Path(file).name]
    words += [f"{key}={value}" for key, value in settings]
    name = name or " ".join(words + ["fused"] * (epilogue != stage.epilogue))
    own = {"settings": stage.settings | dict(settings), "family": stage.family or stage.name}
    return replace(stage, name=name, file=file, epilogue=epilogue, **own)  # type: ignore[arg-type]

"""From a product to the launches that compute it: pack, multiply, finish."""

from dataclasses import replace
from typing import Any

from gemmlab.runtime import Backend, Device, Module, load

from . import steps
from .choosing import choose
from .product import (
    DTYPES,
    VECTOR_BYTES,
    Product,
    Slot,
    View,
    accumulator,
    ceil_div,
    round_up,
    type_name,
)
from .settings import settings_in
from .stage import Choice, Operand, Settings, Stage
from .stages import STAGES
from .steps import Addresses, PackJob, Partials, Step

MAX_GRID_Y = 65535
FINISH_THREADS = 256
TURNS_PER_TILE = 32  # a counter for each warp


class Plan:
    """The compiled launches for one product. It holds no addresses, so later calls reuse it."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.steps: list[Step] = []
        self.workspace_bytes = 0
        self.stage: Stage | None = None  # an empty result needs none
        self.defines: Settings = {}
        self.split_k = 1

    def __repr__(self) -> str:
        shown = ("BM", "BN", "BK", "WM", "WN", "TM", "TN", "STAGES", "CLUSTER")
        tile = "".join(f" {key}={self.defines[key]}" for key in shown if key in self.defines)
        split = f", {self.split_k} slices of K" if self.split_k > 1 else ""
        title = f"stage {self.stage.name.split()[0]}{tile}{split}" if self.stage else "no product"
        return "\n  ".join([title, *(step.description for step in self.steps)])

    def run(self, addresses: Addresses, alpha: Any, beta: Any, stream: Any) -> None:
        """Launch every step, given the address for each Slot."""
        for step in self.steps:
            step.run(addresses, alpha, beta, stream)

    def reserve(self, nbytes: int) -> int:
        """Make room in the workspace, and return where it starts."""
        start = round_up(self.workspace_bytes, 256)
        self.workspace_bytes = start + nbytes
        return start


def make_plan(
    product: Product,
    stage: Stage | None,
    split_k: int | None,
    backend: Backend,
    skips_product: bool = False,
) -> Plan:
    plan, fused = Plan(backend), False
    if product.m and product.n:
        wanted = product.along_k(0, 0) if skips_product else product
        choice = choose(wanted, stage, split_k, backend.device)
        fused = choice.stage.fuses_sums and not skips_product
        add_product(
            plan, choice if fused else choice._replace(product=replace(choice.product, sums=None))
        )
    if product.sums and not fused:
        _add_separate_sums(plan, product)
    return plan


def add_product(plan: Plan, choice: Choice) -> None:
    plan.stage, plan.split_k = choice.stage, max(1, choice.slices)
    if choice.stage.arguments == "plain":
        plan.defines = dict(choice.stage.settings)
        _add_plain(plan, choice)
    else:
        plan.defines = defines_for(choice)
        _add_library(plan, choice)


def defines_for(choice: Choice) -> Settings:
    product, (a, b) = choice.product, choice.operands
    defines = {
        "TYPE": product.type.upper(),
        "OUT_TYPE": type_name(product.d.dtype).upper(),
        "A_K_MAJOR": int(a.k_major),
        "B_K_MAJOR": int(b.k_major),
        "HAS_C": int(product.c is not None),
        "VECTOR_STORE": int(product.stores_vectors),
    }
    if product.sums:
        defines[f"SUM_{product.sums.upper()}"] = 1
    if choice.splits_b:
        defines |= _low_scale(choice.stage)
    if product.semiring:
        defines["HAS_OPERATORS"] = 1
    elif not product.k:
        defines["PARALLEL_SPLIT"] = 1  # of no slices: `finish` alone makes the result
    return defines | choice.geometry.settings


def _low_scale(stage: Stage) -> Settings:
    """How pack.cu scales B's low parts, if it and the kernel, perhaps a reader's copy, can."""
    agreed = all("LOW_SCALE" in settings_in(file) for file in (stage.file, "pack.cu"))
    return {"LOW_SCALE": 1024} if agreed else {}


def _add_library(plan: Plan, choice: Choice) -> None:
    product, geometry, defines = choice.product, choice.geometry, defines_for(choice)
    semiring = product.semiring
    headers = {"semiring_operators.cuh": semiring.header(product.d.dtype)} if semiring else {}
    module = load(choice.stage.file, defines, plan.backend, headers=headers)
    partials = _reserve_partials(plan, choice)

    if product.k or semiring:
        choice = choice._replace(operands=_add_packing(plan, choice, choice.operands))
        if choice.stage.has_tma:
            arguments = steps.maps_and_params(choice, partials, plan.backend)
        else:
            arguments = steps.params(choice, partials)
        grid = _grid(choice, plan.backend.device)
        kernel = module.get_function("gemm")
        plan.steps.append(
            steps.launch_step(kernel, grid, geometry.block, geometry.shared, arguments)
        )
    if defines.get("PARALLEL_SPLIT"):
        _add_finish(plan, module, choice, partials)


def _grid(choice: Choice, device: Device) -> tuple[int, int]:
    if choice.geometry.settings.get("PERSISTENT", choice.stage.has_tma):
        return choice.persistent_blocks(device), 1
    if choice.stage.has_tma:
        return choice.tiles * choice.slices, 1
    return choice.tiles + choice.cut_tiles, max(1, choice.slices)


def _reserve_partials(plan: Plan, choice: Choice) -> Partials:
    product, size = choice.product, accumulator(choice.product.type).itemsize
    if choice.cut_tiles:
        rows, cols, _ = choice.geometry.tile
        products = plan.reserve(choice.cut_tiles * rows * cols * size)
        turns = _add_counters(plan, 2 * choice.cut_tiles * TURNS_PER_TILE)
        return Partials(products=products, turns=turns)
    if choice.slices <= 1:
        return Partials()
    pitch = round_up(product.n, VECTOR_BYTES // size)
    if choice.geometry.settings.get("SERIAL_SPLIT"):
        claims = choice.tiles * (1 + choice.slices)  # of kernels/include/claim.cuh
        turns = _add_counters(plan, choice.tiles * TURNS_PER_TILE + claims)
        return Partials(pitch, plan.reserve(product.m * pitch * size), turns=turns)
    products = plan.reserve(choice.slices * product.m * pitch * size)
    return Partials(pitch, products, plan.reserve(choice.slices * _sum_count(product) * size))


def _add_counters(plan: Plan, count: int) -> int:
    """Make room for counters that start at zero, and return where they start."""
    nbytes = count * 4
    start = plan.reserve(nbytes)
    plan.steps.append(steps.zero_step(plan.backend, start, nbytes))
    return start


def _sum_count(product: Product) -> int:
    return {"a": product.m, "b": product.n, None: 0}[product.sums]


def _add_finish(plan: Plan, module: Module, choice: Choice, partials: Partials) -> None:
    product = choice.product
    run = VECTOR_BYTES // accumulator(product.type).itemsize if product.stores_vectors else 1
    runs = product.m * ceil_div(product.n, run) + _sum_count(product)
    # Several threads share a run only while that is what it takes to fill the GPU.
    helpers = 1
    while helpers < min(32, choice.slices / 4) and runs * helpers < 2**17:
        helpers *= 2
    block = (FINISH_THREADS // helpers, helpers)
    kernel, arguments = module.get_function("finish"), steps.params(choice, partials)
    plan.steps.append(steps.launch_step(kernel, (ceil_div(runs, block[0]),), block, 0, arguments))


def _add_packing(
    plan: Plan, choice: Choice, operands: tuple[Operand, Operand]
) -> tuple[Operand, Operand]:
    """Copy the operands that need it to the workspace, and return both as the kernel finds them."""
    product, arguments = choice.product, choice.stage.arguments
    jobs, found = [], []
    for operand, name in zip(operands, "ab", strict=True):
        if operand.packed and product.k:
            source, dtype = operand.lines, operand.lines.dtype
            split = name == "b" and choice.splits_b
            rows = source.rows * (2 if split else 1)
            pitch = source.cols if arguments == "plain" else _padded_pitch(source)
            start = plan.reserve(rows * pitch * dtype.itemsize)
            target = View(Slot.WORKSPACE, dtype, rows, source.cols, pitch, 1, offset=start)
            jobs.append(PackJob(source, target, split))
            operand = operand._replace(lines=target)
        found.append(operand)
    if jobs:
        defines = {
            "TYPE": type_name(product.a.dtype).upper(),
            "EARLY_START": choice.geometry.settings.get("EARLY_START", 0),
            "INVITE_NEXT": int(choice.stage.has_tma),
        } | (_low_scale(choice.stage) if choice.splits_b else {})
        module = load("pack.cu", defines, plan.backend)
        kernel, grid = module.get_function("pack"), (sum(job.blocks for job in jobs),)
        plan.steps.append(steps.launch_step(kernel, grid, (256,), 0, steps.pack_arguments(jobs)))
    return found[0], found[1]


def _padded_pitch(lines: View) -> int:
    """Long lines start on whole cache lines, where the padding costs little and loads less."""
    size = lines.dtype.itemsize
    return round_up(lines.cols, (128 if lines.cols * size >= 512 else VECTOR_BYTES) // size)


def _add_plain(plan: Plan, choice: Choice) -> None:
    """A plain kernel writes a dense A·B and no more. `finish` adds whatever else is asked."""
    product, (tile_rows, tile_cols, _) = choice.product, choice.geometry.tile
    kernel = load(choice.stage.file, plan.defines, plan.backend).get_function("gemm")
    support, (m, n) = choice.stage.support[product.type], (product.m, product.n)
    direct = choice.slices == 1 and product.d.is_dense and not (product.c or product.scaled)
    start = 0 if direct else plan.reserve(choice.slices * product.d.rows * n * 4)

    for index in range(choice.slices):
        part = product.along_k(index * choice.k_per_slice, (index + 1) * choice.k_per_slice)
        a, b = part.a, part.b.T
        operands = _add_packing(plan, choice, (support.a.operand(a), support.b.operand(b)))
        partial = View(Slot.WORKSPACE, DTYPES["f32"], m, n, n, 1, offset=start + index * m * n * 4)
        views = operands[0].lines, operands[1].lines, product.d if direct else partial
        for top in range(0, m, MAX_GRID_Y * tile_rows):
            rows = min(m - top, MAX_GRID_Y * tile_rows)
            grid = ceil_div(n, tile_cols), ceil_div(rows, tile_rows)
            arguments = steps.plain_arguments(*views, top, rows)
            plan.steps.append(steps.launch_step(kernel, grid, choice.geometry.block, 0, arguments))
    if not direct:
        defines = {"HAS_C": product.c is not None, "VECTOR_STORE": product.stores_vectors}
        _add_finish(plan, load("finish.cu", defines, plan.backend), choice, Partials(n, start))


def _add_separate_sums(plan: Plan, product: Product) -> None:
    """Where the main kernel cannot sum, multiply the operand by ones, and read it a second time."""
    x = product.a if product.sums == "a" else product.b.T
    if not x.rows:
        return
    ones = View(x.slot, x.dtype, x.cols, 1, 1, 1)  # never read
    sums = View(Slot.SUMS, accumulator(product.type), x.rows, 1, 1, 1)
    summing = Product(type_name(x.dtype), x, ones, None, sums)
    first = len(plan.steps)
    _add_library(
        plan, choose(summing, STAGES["thin"].variant(B_IS_ONES=1), None, plan.backend.device)
    )
    plan.steps[first:] = map(steps.unscaled, plan.steps[first:])

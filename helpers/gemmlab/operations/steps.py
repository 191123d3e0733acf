"""The launches that a plan is made of. Each turns a call's addresses into a kernel's arguments."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from gemmlab.runtime import Backend, Kernel

from .geometry import IN_BOXES
from .product import DTYPES, Product, Slot, View, accumulator, ceil_div
from .stage import Choice, Operand

Addresses = tuple[int, ...]  # one for each Slot
Arguments = Callable[[Addresses, Any, Any], Sequence[bytes]]  # given those, alpha and beta


class Step(NamedTuple):
    description: str
    run: Callable[[Addresses, Any, Any, Any], None]  # given addresses, alpha, beta and a stream


class Partials(NamedTuple):
    """Where split-K keeps its work, in bytes from the start of the workspace."""

    pitch: int = 0
    products: int = 0
    sums: int = 0
    turns: int = 0


def launch_step(
    kernel: Kernel, grid: tuple[int, ...], block: tuple[int, ...], shared: int, arguments: Arguments
) -> Step:
    launch = kernel.prepare(grid, block, shared)
    arguments = lru_cache(maxsize=4)(arguments)  # a loop tends to pass the same arrays again

    def run(addresses: Addresses, alpha: Any, beta: Any, stream: Any) -> None:
        launch(arguments(addresses, alpha, beta), stream)

    sides = (" × ".join(str(n) for n in each if n > 1) or "1" for each in (grid, block))
    return Step(
        "{} of {}: {} blocks of {} threads".format(kernel.name, kernel.module.path.name, *sides),
        run,
    )


def zero_step(backend: Backend, offset: int, nbytes: int) -> Step:
    def run(addresses: Addresses, alpha: Any, beta: Any, stream: Any) -> None:
        backend.zero(addresses[Slot.WORKSPACE] + offset, nbytes, stream)

    return Step("clear the turn counters", run)


def params(choice: Choice, partials: Partials) -> Arguments:
    """The Params struct of kernels/include/params.cuh."""
    product, (a, b) = choice.product, (operand.lines for operand in choice.operands)
    c, d = product.c or product.d, product.d
    scale = accumulator(product.type).char
    pack = struct.Struct(f"Qq Qq Qqq Qqq 4Q 6i 2{scale}").pack
    a_pitch, b_pitch = a.pitch, b.pitch
    k_per_slice = choice.cut_depth or choice.k_per_slice
    sizes = (product.m, product.n, product.k, k_per_slice, choice.slices, partials.pitch)

    def arguments(at: Addresses, alpha: Any, beta: Any) -> list[bytes]:
        sums, workspace = at[Slot.SUMS :]
        # fmt: off
        return [pack(
            at[a.slot] + a.offset, a_pitch,
            at[b.slot] + b.offset, b_pitch,
            at[c.slot], c.row_stride, c.col_stride,
            at[d.slot], d.row_stride, d.col_stride,
            sums,
            workspace + partials.products, workspace + partials.sums, workspace + partials.turns,
            *sizes, alpha, beta,
        )]
        # fmt: on

    return arguments


def maps_and_params(choice: Choice, partials: Partials, backend: Backend) -> Arguments:
    """The Maps struct of kernels/hopper.cu, and then its Params."""
    product, settings, (a, b) = choice.product, choice.geometry.settings, choice.operands
    rows, cols, depth = choice.geometry.tile
    a_map = _operand_map(product, "a", a, rows if a.k_major else depth, backend)
    b_map = _operand_map(product, "b", b, (cols if b.k_major else depth) // choice.cluster, backend)
    d_map = (
        _result_map(choice, partials, backend)
        if settings["TMA_STORE"] == IN_BOXES
        else lambda _: bytes(128)
    )
    rest = params(choice, partials)
    return lambda at, alpha, beta: [a_map(at) + b_map(at) + d_map(at), *rest(at, alpha, beta)]


def _operand_map(
    product: Product, name: str, operand: Operand, box_lines: int, backend: Backend
) -> Callable[[Addresses], bytes]:
    lines, size = operand.lines, operand.lines.dtype.itemsize
    element = {"int8": "u8", "tf32x3": "f32"}.get(product.type, product.type)
    if product.type == "tf32" and product.sums == name:
        element = "f32"  # a "tf32" map rounds as it loads, and the sums should see every bit
    box = (128 // size, box_lines)
    description = (element, (lines.cols, lines.rows), (lines.pitch * size,), box, 128)
    return lambda at: backend.tensor_map(at[lines.slot] + lines.offset, *description)


def _result_map(
    choice: Choice, partials: Partials, backend: Backend
) -> Callable[[Addresses], bytes]:
    product, d = choice.product, choice.product.d
    if choice.slices > 1:
        dtype, pitch = accumulator(product.type), partials.pitch
        d = View(Slot.WORKSPACE, dtype, product.m, pitch, pitch, 1, offset=partials.products)
    size = d.dtype.itemsize
    shape, strides = (d.cols, d.rows, choice.slices), (d.pitch * size, d.rows * d.pitch * size)
    description = ("f16" if size == 2 else "f32", shape, strides, (128 // size, 16, 1), 128)
    return lambda at: backend.tensor_map(at[d.slot] + d.offset, *description)


def plain_arguments(a: View, b: View, d: View, top: int, rows: int) -> Arguments:
    """(a, b, d, m, n, k) for `rows` rows of a dense product, from row `top` on."""
    size = DTYPES["f32"].itemsize
    starts = ((a, top * a.cols * size), (b, 0), (d, top * d.cols * size))
    sizes = [struct.pack("i", side) for side in (rows, d.cols, a.cols)]
    return lambda at, alpha, beta: [
        *(struct.pack("Q", at[view.slot] + view.offset + skip) for view, skip in starts),
        *sizes,
    ]


class PackJob(NamedTuple):
    """The Job struct of kernels/pack.cu."""

    source: View
    target: View
    split: bool

    @property
    def blocks(self) -> int:
        source = self.source
        side, chunk = 128 if source.dtype.itemsize == 1 else 64, 16 // source.dtype.itemsize
        if source.row_stride == 1 and source.col_stride != 1:
            return ceil_div(source.rows, side) * ceil_div(source.cols, side)
        return ceil_div(source.rows * ceil_div(source.cols, chunk), side * side // chunk)


def pack_arguments(jobs: Sequence[PackJob]) -> Arguments:
    pack = struct.Struct("Qqq Qq 4i").pack
    both = [(job.source, job.target, job.blocks, job.split) for job in (jobs[0], jobs[-1])]
    # fmt: off
    return lambda at, alpha, beta: [
        pack(
            at[source.slot] + source.offset, source.row_stride, source.col_stride,
            at[target.slot] + target.offset, target.row_stride,
            source.rows, source.cols, blocks, split,
        )
        for source, target, blocks, split in both
    ]
    # fmt: on


def unscaled(step: Step) -> Step:
    """The same step with alpha = 1 and beta = 0, whatever the call's are."""
    return step._replace(
        run=lambda addresses, alpha, beta, stream: step.run(addresses, 1, 0, stream)
    )

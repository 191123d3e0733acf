"""Moving data: `mov`, `ld`, `st`, and conversions between address spaces."""

import numpy as np

from ..machine import Machine
from ..machine.flags import BLOCK_SCOPE, DEVICE_SCOPE
from ..machine.spaces import WINDOWS, to_shared
from ..masks import Array
from ..memory.allocations import (
    LOCAL_WINDOW,
    RANK_SHIFT,
    SHARED_WINDOW,
    WINDOW_BITS,
    rank_bits,
    rank_in,
)
from ..ops import Op, Run, instruction
from ..ptx.idioms import polls_a_flag, seeds_compare_and_swap
from ..ptx.types import DTYPES
from . import access
from .packing import pack, stack, unpack

_CACHE_OPERATORS = ("ca", "cg", "cs", "lu", "wb", "wt", "nc", "weak")


def take_scope(op: Op) -> int:
    """Without a scope, an atomic's is the device."""
    near = op.take("cta", "cluster", "gpu", "sys", "gl") in ("cta", "cluster")
    return BLOCK_SCOPE if near else DEVICE_SCOPE


@instruction("mov")
def _move(op: Op) -> Run:
    kind = op.type()
    targets, sources = (op.vector(text) for text in op.operands)
    if len(targets) == len(sources) == 1:
        read, write = op.reader(sources[0], kind), op.writer(targets[0], kind)
        return lambda m: write(m, read(m))
    part = f"b{8 * DTYPES[kind].itemsize // max(len(targets), len(sources))}"
    if len(sources) > 1:
        reads, write = [op.reader(text, part) for text in sources], op.writer(targets[0], kind)
        return lambda m: write(m, pack(stack([read(m) for read in reads])))
    read, writes = op.reader(sources[0], kind), [op.writer(text, part) for text in targets]

    def run(m: Machine) -> None:
        parts = unpack(read(m), DTYPES[part])
        for position, write in enumerate(writes):
            write(m, parts[..., position])

    return run


def _memory_operand(op: Op, text: str) -> tuple[str, bool]:
    """The space to look in, and whether it is data rather than parameters or constants."""
    is_data = "const" not in op.modifiers
    space = op.space()
    op.ignore(*_CACHE_OPERATORS, "v2", "v4", "v8")
    op.ignore_cache_hints()
    if space != "param":
        return space, is_data
    on_stack = text.strip("[]").partition("+")[0] in op.function.stack
    return "local" if on_stack or not op.function.definition.is_kernel else "global", False


@instruction("ld", "ldu")
def _load(op: Op) -> Run:
    space, is_data = _memory_operand(op, op.operands[1])
    order = op.take("volatile", "relaxed", "acquire", "cv")
    strong = polls_a_flag(op) if order == "volatile" else bool(order)
    strong = strong or seeds_compare_and_swap(op)
    take_scope(op)
    kind = op.type()
    dtype, address = DTYPES[kind], op.address(op.operands[1], space)
    writes = [op.writer(text, kind) for text in op.vector(op.operands[0])]
    count = len(writes)

    def deal(m: Machine, values: Array) -> None:
        for position, write in enumerate(writes):
            write(m, values[..., position])

    def run(m: Machine) -> None:
        access.load(m, space, address(m), dtype, count, counted=is_data, strong=strong, into=deal)

    return run


@instruction("st")
def _store(op: Op) -> Run:
    space, _ = _memory_operand(op, op.operands[0])
    order, scope, kind = op.take("volatile", "relaxed", "release"), take_scope(op), op.type()
    address = op.address(op.operands[0], space)
    reads = [op.reader(text, kind) for text in op.vector(op.operands[1])]
    op.stored = values = lambda m: stack([read(m) for read in reads])

    def run(m: Machine) -> None:
        if order == "release":
            m.clocks.fence(scope)
        access.store(m, space, address(m), values(m), strong=bool(order))

    return run


@instruction("cvta")
def _convert_address(op: Op) -> Run:
    inward, space, kind = op.take("to"), op.space(), op.type()
    base = WINDOWS.get(space, 0) << WINDOW_BITS
    if space == "param" and kind == "u64" and op.function.definition.is_kernel:
        upper = np.uint64(op.kernel.parameters.address >> 32 << 32)  # Triton keeps only 32 bits
        return op.compute(lambda a: a | upper, kind, kind)
    if not base or kind == "u32":
        return op.compute(lambda a: a, kind, kind)
    if inward and base == SHARED_WINDOW << WINDOW_BITS:
        return op.compute(to_shared, kind, kind)
    return op.compute((lambda a: a - base) if inward else lambda a: a + base, kind, kind)


@instruction("isspacep")
def _is_in_space(op: Op) -> Run:
    wanted = WINDOWS.get(op.space())

    def test(address: Array) -> Array:
        window = address >> WINDOW_BITS
        return window == wanted if wanted else window > LOCAL_WINDOW

    return op.compute(test, "pred", "u64")


@instruction("mapa")
def _map_to_rank(op: Op) -> Run:
    op.space()
    kind = op.type()
    keep = ~np.array(0xFF << RANK_SHIFT, DTYPES[kind])
    return op.compute(lambda a, rank: a & keep | rank_bits(rank), kind, kind, "u32")


@instruction("getctarank")
def _rank_of_address(op: Op) -> Run:
    op.space()
    (address,), write = op.readers(op.type()), op.writer(op.operands[0], "u32")

    def run(m: Machine) -> None:
        rank = rank_in(address(m).astype(np.int32))
        write(m, np.where(rank < 0, m.special("%cluster_ctarank"), rank).astype(np.int32))

    return run


@instruction("createpolicy")
def _cache_policy(op: Op) -> Run:
    op.modifiers.clear()
    write = op.writer(op.operands[0], "b64")
    return lambda m: write(m, np.zeros((1, 1, 1), np.uint64))


@instruction(
    "prefetch",
    "prefetchu",
    "cp.async.bulk.prefetch",
    "applypriority",
    "nanosleep",
    "setmaxnreg",
    "griddepcontrol",
    "pmevent",
)
def _only_affects_speed(op: Op) -> Run:
    """Launches run one after another, so there is no earlier grid to wait for either."""
    op.modifiers.clear()
    return lambda m: None

"""One warp allocates columns of tensor memory for its block, and one frees them."""

import numpy as np

from ...checks.tensor_memory import COLUMNS, tensor_memory_of
from ...machine import Machine
from ...ops import Op, Run, instruction
from .. import access
from ..mbarrier import barrier_address
from .operands import blocks_of, by_whole_warps, invalid, take_group, warps


def _check_count(m: Machine, count: int) -> None:
    if count.bit_count() != 1 or not 32 <= count <= COLUMNS:
        raise invalid(m, f"tensor memory comes in 32, 64, 128, 256 or 512 columns, not {count}")


@instruction("tcgen05.alloc")
def _allocate(op: Op) -> Run:
    group = take_group(op)
    by_whole_warps(op)
    target, columns = barrier_address(op, op.operands[0]), op.reader(op.operands[1], "u32")

    def run(m: Machine) -> None:
        starts = np.zeros((*m.shape[:2], 1, 1), np.uint32)
        for block, warp, who, count in warps(m, columns):
            blocks_of(m, block, group)
            _check_count(m, count)
            starts[block, warp] = tensor_memory_of(m).allocate(block, count, who)
        access.store(m, "shared", target(m)[..., :1], starts, by="warp", counted=False)

    return run


@instruction("tcgen05.dealloc")
def _free(op: Op) -> Run:
    group = take_group(op)
    by_whole_warps(op)
    address, columns = (op.reader(text, "u32") for text in op.operands)

    def run(m: Machine) -> None:
        for block, _, who, start, count in warps(m, address, columns):
            blocks_of(m, block, group)
            _check_count(m, count)
            tensor_memory_of(m).free(block, start, count, who)

    return run


@instruction("tcgen05.relinquish_alloc_permit")
def _relinquish(op: Op) -> Run:
    take_group(op)
    by_whole_warps(op)

    def run(m: Machine) -> None:
        for block, _, who in warps(m):
            tensor_memory_of(m).relinquish(block, who)

    return run

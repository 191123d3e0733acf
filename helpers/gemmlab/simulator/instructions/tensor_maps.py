"""How TMA finds a tensor map, and how a kernel edits one: `tensormap.replace` and its fences."""

from bisect import bisect_left
from typing import Any

import numpy as np

from gemmlab.findings import Kind

from ..checks.convergence import converged
from ..checks.shadow import shadow_of
from ..machine import Machine
from ..machine.addressing import locate
from ..machine.spaces import WINDOWS, wrong_space
from ..machine.stamps import time_of
from ..masks import ALL, WARP, expand
from ..memory import tensor_map
from ..memory.allocations import WINDOW_BITS
from ..memory.tensor_map import CHUNK, LAYOUT, TensorMap
from ..ops import Op, Run, instruction
from . import access

_ALIGNMENT = 64
_IN_LOCAL = (
    "This tensor map is a copy on the thread's stack: declare the kernel's parameter "
    "`const __grid_constant__`, and pass it on by pointer or by reference, never by value."
)
_IN_SHARED = "Publish a map that is built in shared memory with tensormap.cp_fenceproxy."


class _Fences:
    """TMA caches tensor maps, so an edit must be released by its writer, then acquired."""

    def __init__(self, m: Machine) -> None:
        self.acquired: dict[tuple[int, int], int] = {}  # when, by block and address


def fetch_tensor_map(m: Machine, address: int, block: int) -> TensorMap:
    """The map that a copy by this block of the batch is given."""
    for space, advice in (("local", _IN_LOCAL), ("shared", _IN_SHARED)):
        if address >> WINDOW_BITS == WINDOWS[space]:
            kind, text = wrong_space(m, "global or constant", space)
            raise m.fault(kind, f"{text}. {advice}")
    if address % _ALIGNMENT:
        text = f"a tensor map must lie at a multiple of {_ALIGNMENT} bytes"
        raise m.fault(Kind.MISALIGNED, f"misaligned address: {text}")
    halves = address + np.array([[[0, _ALIGNMENT]]])
    (place,) = locate(m, "global", halves, _ALIGNMENT, ALL)
    data = place.region.rows(np.dtype(np.uint8), place.width)[place.index].tobytes()
    if (tensor := tensor_map.decode_tensor_map(data)) is None:
        rule = tensor_map.broken_rule(tensor_map.read_fields(data))
        text = f"this copy is given something other than a tensor map, in which {rule}"
        raise m.fault(Kind.INVALID_OPERAND, text)
    if not tensor.is_dense:
        raise m.op.unsupported("a tensor map with an interleave or with element strides")
    shadow = shadow_of(place.region)
    if shadow.stamps is not None and (edit := int(time_of(shadow.stamps_at(place)).max())):
        _check_fences(m, edit, m.state(_Fences).acquired.get((block, address), 0))
    return tensor


def _check_fences(m: Machine, edit: int, acquired: int) -> None:
    """These are the times of the map's last change, and of this block's last acquire of it."""
    releases = m.launch.tensor_map_releases
    first = bisect_left(releases, edit)
    if first == len(releases):
        remedy = "Its writer must run fence.proxy.tensormap::generic.release after that."
    elif acquired < releases[first]:
        remedy = "Run fence.proxy.tensormap::generic.acquire on it after its release."
    else:
        return
    where = m.launch.kernel.location(m.launch.position_at(edit))
    text = f"missing proxy fence: TMA may not see the tensor map as it was written at {where}."
    m.report(m.fault(Kind.MISSING_FENCE, f"{text} {remedy}"))


@instruction("tensormap.replace")
def _replace(op: Op) -> Run:
    op.ignore("tile", "b1024")
    field_type, offset = LAYOUT.fields[op.need(*LAYOUT.names)][:2]  # type: ignore[index, misc]
    space, kind = op.space(), op.type()
    if field_type.shape:
        if not 0 <= (ordinal := op.integer(op.operands[1])) < field_type.shape[0]:
            raise op.unsupported(f"dimension {ordinal}")
        offset += ordinal * field_type.base.itemsize
    address, value = op.address(op.operands[0], space), op.reader(op.operands[-1], kind)

    def run(m: Machine) -> None:
        access.store(m, space, address(m) + offset, value(m)[..., None], counted=False)

    return run


@instruction("tensormap.cp_fenceproxy")
def _copy_and_release(op: Op) -> Run:
    op.modifiers.clear()
    op.gate = converged(WARP)
    target, source = op.address(op.operands[0], "global"), op.address(op.operands[1], "shared")
    chunks, word = np.arange(0, tensor_map.SIZE, CHUNK), np.dtype(np.uint64)

    def run(m: Machine) -> None:
        options: dict[str, Any] = {"by": "warp", "counted": False}
        data = access.load(m, "shared", source(m)[:, :, :1] + chunks, word, 2, **options)
        access.store(m, "global", target(m)[:, :, :1] + chunks, data, **options)
        m.launch.tensor_map_releases.append(m.note_event())

    return run


@instruction("fence.proxy.tensormap::generic")
def _fence(op: Op) -> Run:
    is_release = op.need("release", "acquire") == "release"
    op.modifiers.clear()
    if is_release:
        return lambda m: m.launch.tensor_map_releases.append(m.note_event())
    address = op.address(op.operands[0], "generic")

    def run(m: Machine) -> None:
        active = expand(m.mask, m.shape)
        blocks, maps = (expand(each, m.shape)[active].tolist() for each in (m.blocks, address(m)))
        pairs = zip(blocks, maps, strict=True)
        m.state(_Fences).acquired.update(dict.fromkeys(pairs, m.note_event()))

    return run

"""`cp.async.bulk`: one thread has the TMA unit copy a run of bytes, or a box of a tensor."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gemmlab.findings import Kind

from ..checks.mbarriers import mbarriers_of
from ..checks.reads import Read
from ..checks.shadow import restamp, shadow_of
from ..checks.unset import memory as unset
from ..machine import Machine
from ..machine.addressing import in_blocks, locate
from ..machine.groups import Groups
from ..machine.stamps import PENDING, with_time
from ..masks import ALL, Array, Mask, expand, first_of, some
from ..memory import tensor_map
from ..memory.allocations import RANK_SHIFT
from ..memory.regions import Place, Write
from ..memory.tensor_map import CHUNK
from ..ops import Op, Reader, Run, instruction
from ..ptx.types import DTYPES
from . import access
from .atomics import UPDATES, update_at
from .rounding import to_tf32

_BYTE = np.dtype(np.uint8)


class _BulkReads(Groups):
    """A store is done with shared memory before it is done with global memory."""

    latest: Op

    def __init__(self, m: Machine) -> None:
        super().__init__(m)
        m.on_exit = self._check_exit

    def _check_exit(self, m: Machine) -> None:
        if some(early := self.unfinished() & ~m.running_blocks()[:, None, None]):
            text = (
                "missing wait: the block exits, and gives up its shared memory, while this store "
                "may still be reading it. Commit its group, then run cp.async.bulk.wait_group.read."
            )
            raise m.fault_of(
                Kind.MISSING_WAIT, first_of(early, m.thread_stamps)[0], text, self.latest
            )


class _BulkWrites(Groups):
    pass


class _Issuer:
    """The thread that issues a copy."""

    def __init__(self, m: Machine, thread: tuple[int, ...]) -> None:
        self.m, self.thread, self.block = m, thread, thread[0]
        self.who = self.pick(m.thread_stamps)

    def value(self, read: Reader) -> int:
        return int(self.pick(read(self.m)).item())

    def pick(self, array: Array) -> Array:
        """This thread's element, in the shape of a register."""
        block, warp, lane = map(operator.mod, self.thread, array.shape)
        return array[block : block + 1, warp : warp + 1, lane : lane + 1]

    def block_and_offset(self, read: Reader) -> tuple[int, int]:
        """Where an address in the cluster's shared memory leads."""
        return self.resolve(self.value(read))

    def resolve(self, address: int) -> tuple[int, int]:
        if address < 1 << RANK_SHIFT:
            return self.block, address
        offset, blocks = self.m.resolve_ranks(np.full((1, 1, 1), address), self.m.mask)
        return self.pick(blocks).item(), offset.item()

    def shared_place(self, block: int, addresses: Array) -> Place:
        span = range(int(addresses.min()), int(addresses.max()) + CHUNK)
        start = np.full((1, 1, 1), block * self.m.shared.stride)
        return in_blocks(self.m, start, addresses[None, None], CHUNK, ALL, span)

    def read(self, place: Place) -> Read:
        return Read(place, self.who, ALL, self.m.launch.note_event(self.m.op))


def _issuers(m: Machine) -> Iterator[_Issuer]:
    """Each active thread in turn, as the only active one."""
    mask = m.mask
    for thread in np.argwhere(expand(mask, m.shape)).tolist():
        m.mask = np.zeros(m.shape, bool)
        m.mask[*thread] = True
        yield _Issuer(m, tuple(thread))
    m.mask = mask


@dataclass
class _Box:
    """What is copied, in chunks of 16 bytes."""

    addresses: Array  # in global memory
    sizes: Array  # how much of each chunk lies inside the tensor
    in_shared: Callable[[int], Array]  # the chunks' shared addresses, given the start
    alignment: int  # of that start
    element: str = "u8"

    def shared_addresses(self, m: Machine, start: int) -> Array:
        if start % self.alignment:
            raise m.fault(
                Kind.MISALIGNED,
                f"misaligned address: this copy needs shared memory aligned to {self.alignment} "
                f"bytes, and this is {start % self.alignment} past that",
            )
        return self.in_shared(start)


def _run_of_bytes(op: Op, text: str) -> Callable[[_Issuer], _Box]:
    address, length = op.address(text, "global"), op.reader(op.operands.pop(2), "u32")

    def box(issuer: _Issuer) -> _Box:
        nbytes = issuer.value(length)
        if nbytes % CHUNK or not 0 < nbytes < 1 << RANK_SHIFT:
            raise issuer.m.fault(
                Kind.INVALID_OPERAND,
                f"a bulk copy moves a positive multiple of 16 bytes, not {nbytes}",
            )
        offsets = np.arange(0, nbytes, CHUNK)
        sizes = np.full(len(offsets), CHUNK)
        return _Box(issuer.value(address) + offsets, sizes, lambda start: start + offsets, CHUNK)

    return box


def _box_of_tensor(op: Op, text: str) -> Callable[[_Issuer], _Box]:
    op.ignore("tile", "1d", "2d", "3d", "4d", "5d")
    pointer, _, coordinates = text.strip("[]").partition(",")
    address = op.address(pointer, "generic")
    readers = [op.reader(each, "s32") for each in op.vector(coordinates)]

    def box(issuer: _Issuer) -> _Box:
        m = issuer.m
        tensor = _read_tensor_map(m, issuer.value(address))
        corner = [issuer.value(read) for read in readers]
        if len(corner) != len(tensor.shape):
            raise m.fault(
                Kind.INVALID_OPERAND,
                f"a {len(corner)}-D copy is given a {len(tensor.shape)}-D tensor map",
            )
        if corner[0] * tensor.element_size % CHUNK:
            raise m.fault(
                Kind.MISALIGNED,
                f"misaligned address: column {corner[0]} is no multiple of 16 bytes in",
            )
        addresses, sizes = tensor.chunks(corner)
        return _Box(
            addresses,
            sizes,
            lambda start: tensor.shared_addresses(start, len(sizes)),
            128,
            tensor.element,
        )

    return box


def _read_tensor_map(m: Machine, address: int) -> tensor_map.TensorMap:
    halves = address + np.array([[[0, tensor_map.SIZE // 2]]])
    (place,) = locate(m, "generic", halves, tensor_map.SIZE // 2, ALL)
    if place.region.space != "global":
        raise m.fault(
            Kind.ADDRESS_SPACE,
            "a tensor map must be in global memory or a __grid_constant__ parameter",
        )
    data = place.region.rows(_BYTE, place.width)[place.index].tobytes()
    if (tensor := tensor_map.decode_tensor_map(data)) is None:
        raise m.fault(Kind.INVALID_OPERAND, "this copy is given something other than a tensor map")
    return tensor


def _fetch(issuer: _Issuer, box: _Box) -> Array:
    m, inside = issuer.m, np.flatnonzero(box.sizes)
    values = np.zeros((len(box.sizes), CHUNK), np.uint8)
    if len(inside):
        addresses, sizes = box.addresses[None, None, inside], box.sizes[None, None, inside]
        (place,) = locate(m, "global", addresses, CHUNK, ALL, sizes)
        unset.check_copied(m, place)
        access.check_read(m, issuer.read(place))
        values[inside] = place.region.rows(_BYTE, CHUNK).take(place.index[0, 0], axis=0)
        if some(sizes < CHUNK):
            values *= np.arange(CHUNK) < box.sizes[:, None]
    if box.element == "tf32":
        return to_tf32(values.view(np.uint32), "rn")
    return values


def _load(op: Op, describe: Callable[[_Issuer], _Box]) -> Run:
    op.need("mbarrier::complete_tx::bytes")
    target, barrier = op.address(op.operands[0], "shared"), op.address(op.operands[2], "shared")
    multicast = op.reader(op.operands[3], "b16") if op.take("multicast::cluster") else None

    def run(m: Machine) -> None:
        deliveries = []
        for issuer in _issuers(m):
            box = describe(issuer)
            values = _fetch(issuer, box)[None, None]
            block, start = issuer.block_and_offset(target)
            barrier_block, offset = issuer.block_and_offset(barrier)
            if multicast:
                targets = issuer.value(multicast)
                ranks = [rank for rank in range(targets.bit_length()) if targets >> rank & 1]
                blocks = [issuer.resolve(rank + 1 << RANK_SHIFT)[0] for rank in ranks]
            elif barrier_block == block:
                blocks = [block]
            else:
                raise m.fault(
                    Kind.INVALID_OPERAND,
                    "a copy's mbarrier must be in the block that receives the data",
                )
            addresses = box.shared_addresses(m, start)
            for block in blocks:
                signal = mbarriers_of(m).find(block, offset, issuer.who)
                place = issuer.shared_place(block, addresses)
                write = access.store_at(m, place, issuer.who, values, counted=False)
                deliveries.append((write, signal, values.nbytes))
        # The writes were checked as the issuers' own. From now on only the mbarrier orders them.
        for write, signal, nbytes in deliveries:
            stamp = mbarriers_of(m).vouch(signal, m.clocks.advance())
            restamp(write, np.full_like(write.stamp, stamp))
            mbarriers_of(m).deliver(signal, nbytes)
        shadow_of(m.shared).skip_judging(m)

    return run


def _store(op: Op, describe: Callable[[_Issuer], _Box]) -> Run:
    op.need("bulk_group")
    source = op.address(op.operands[1], "shared")
    update, kind = op.take(*UPDATES), op.take(*DTYPES)
    op.ignore("noftz")

    def run(m: Machine) -> None:
        for issuer in _issuers(m):
            box = describe(issuer)
            block, start = issuer.block_and_offset(source)
            # As on an H100, a chunk that lies partly inside the tensor is stored whole.
            inside = box.sizes > 0
            if not some(inside):
                continue
            read = issuer.read(issuer.shared_place(block, box.shared_addresses(m, start)[inside]))
            access.hold_open(m, read, m.state(_BulkReads), issuer.pick)
            m.state(_BulkReads).latest = op
            access.check_read(m, read, counted=False)
            data = m.shared.rows(_BYTE, CHUNK).take(read.place.index, axis=0)
            (place,) = locate(m, "global", box.addresses[None, None, inside], CHUNK, ALL)
            if update:
                dtype = DTYPES[kind or box.element.replace("tf32", "f32")]
                update_at(m, place, issuer.who, UPDATES[update], [data.view(dtype)])
            else:
                _write_until_waited(issuer, access.store_at(m, place, issuer.who, data))

    return run


def _write_until_waited(issuer: _Issuer, write: Write) -> None:
    m, op = issuer.m, issuer.m.op
    m.clocks.judge_writes()
    restamp(write, write.stamp | PENDING)

    def finish(due: Mask) -> None:
        if issuer.pick(due):
            restamp(write, with_time(write.stamp, m.launch.note_event(op)))
            shadow_of(write.place.region).skip_judging(m)

    m.state(_BulkWrites).add(m.mask, finish)


@instruction("cp.async.bulk", "cp.reduce.async.bulk")
def _copy(op: Op) -> Run:
    if op.take("L2::cache_hint"):
        op.operands.pop()
    describe = _box_of_tensor if op.take("tensor") else _run_of_bytes
    spaces = op.space(), op.space()
    if spaces == ("shared", "global"):
        return _load(op, describe(op, op.operands[1]))
    if spaces == ("global", "shared"):
        return _store(op, describe(op, op.operands[0]))
    raise op.unsupported("a copy from shared to shared memory")


@instruction("cp.async.bulk.commit_group")
def _commit(op: Op) -> Run:
    def run(m: Machine) -> None:
        m.state(_BulkReads).commit(m.mask)
        m.state(_BulkWrites).commit(m.mask)

    return run


@instruction("cp.async.bulk.wait_group")
def _wait(op: Op) -> Run:
    only_reads, allowed = op.take("read"), op.integer(op.operands[0])

    def run(m: Machine) -> None:
        m.clocks.judge_writes()
        m.state(_BulkReads).wait(m.mask, allowed)
        if not only_reads:
            m.state(_BulkWrites).wait(m.mask, allowed)

    return run

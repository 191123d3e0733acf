"""What one bulk copy moves, and the one thread that issues it."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gemmlab.findings import Kind

from ..checks.reads import Read
from ..machine import Machine
from ..machine.addressing import in_blocks
from ..machine.spaces import require_shared
from ..masks import ALL, Array, expand
from ..memory.allocations import RANK_SHIFT, rank_bits
from ..memory.regions import Place
from ..memory.tensor_map import CHUNK, TensorMap
from ..ops import Op, Reader
from .tensor_maps import fetch_tensor_map


class Issuer:
    """The thread that issues a copy."""

    def __init__(self, m: Machine, thread: tuple[int, ...]) -> None:
        self.m, self.thread, self.block = m, thread, thread[0]
        self.who = self.pick(m.thread_stamps)

    @property
    def stamp(self) -> int:
        return int(self.who.item())

    def value(self, read: Reader) -> int:
        return int(self.pick(read(self.m)).item())

    def pick(self, array: Array) -> Array:
        """This thread's element, in the shape of a register."""
        block, warp, lane = map(operator.mod, self.thread, array.shape)
        return array[block : block + 1, warp : warp + 1, lane : lane + 1]

    def block_and_offset(self, read: Reader) -> tuple[int, int]:
        """Where an address in the cluster's shared memory leads."""
        return self.resolve(self.value(read))

    def blocks_in(self, multicast: Reader) -> list[int]:
        """The blocks whose ranks are set in a mask."""
        ranks = self.value(multicast)
        return [self.resolve(rank_bits(r))[0] for r in range(ranks.bit_length()) if ranks >> r & 1]

    def resolve(self, address: int) -> tuple[int, int]:
        if address < 1 << RANK_SHIFT:
            return self.block, address
        require_shared(self.m, np.full((1, 1, 1), address), self.m.mask)
        offset, blocks = self.m.resolve_ranks(np.full((1, 1, 1), address), self.m.mask)
        return self.pick(blocks).item(), offset.item()

    def shared_place(self, block: int, addresses: Array) -> Place:
        span = range(int(addresses.min()), int(addresses.max()) + CHUNK)
        start = np.full((1, 1, 1), block * self.m.shared.stride)
        return in_blocks(self.m, start, addresses[None, None], CHUNK, ALL, span)

    def read(self, place: Place) -> Read:
        return Read(place, self.who, ALL, self.m.note_event())


def issuers(m: Machine) -> Iterator[Issuer]:
    """Each active thread in turn, as the only active one."""
    mask = m.mask
    for thread in np.argwhere(expand(mask, m.shape)).tolist():
        m.mask = np.zeros(m.shape, bool)
        m.mask[*thread] = True
        yield Issuer(m, tuple(thread))
    m.mask = mask


@dataclass
class Box:
    """What is copied, in chunks of 16 bytes."""

    addresses: Array  # in global memory
    sizes: Array  # how much of each chunk lies inside the tensor
    in_shared: Callable[[int], Array]  # the chunks' shared addresses, given the start
    alignment: int  # of that start
    tensor: TensorMap | None = None

    @property
    def element(self) -> str:
        return self.tensor.element if self.tensor else "u8"

    def shared_addresses(self, m: Machine, start: int) -> Array:
        if start % self.alignment:
            raise m.fault(
                Kind.MISALIGNED,
                f"misaligned address: this copy needs shared memory aligned to {self.alignment} "
                f"bytes, and this is {start % self.alignment} past that",
            )
        return self.in_shared(start)


def run_of_bytes(op: Op, text: str) -> Callable[[Issuer], Box]:
    address, length = op.address(text, "global"), op.reader(op.operands.pop(2), "u32")

    def box(issuer: Issuer) -> Box:
        nbytes = issuer.value(length)
        if nbytes % CHUNK or not 0 < nbytes < 1 << RANK_SHIFT:
            raise issuer.m.fault(
                Kind.INVALID_OPERAND,
                f"a bulk copy moves a positive multiple of 16 bytes, not {nbytes}",
            )
        offsets = np.arange(0, nbytes, CHUNK)
        sizes = np.full(len(offsets), CHUNK)
        return Box(issuer.value(address) + offsets, sizes, lambda start: start + offsets, CHUNK)

    return box


def box_of_tensor(op: Op, text: str) -> Callable[[Issuer], Box]:
    op.ignore("tile", "1d", "2d", "3d", "4d", "5d")
    pointer, _, coordinates = text.strip("[]").partition(",")
    address = op.address(pointer, "generic")
    readers = [op.reader(each, "s32") for each in op.vector(coordinates)]

    def box(issuer: Issuer) -> Box:
        m = issuer.m
        tensor = fetch_tensor_map(m, issuer.value(address), issuer.block)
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
        return Box(
            addresses,
            sizes,
            lambda start: tensor.shared_addresses(start, len(sizes)),
            128,
            tensor,
        )

    return box

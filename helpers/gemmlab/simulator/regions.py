"""From addresses to bytes: finds the memory that an access means, and checks that it fits."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from . import budget
from .function import align_up
from .local_arrays import Tags
from .masks import ALL, Array, Mask, expand, first_of, project, simplify, some, widened
from .memory import (
    LOCAL_WINDOW,
    POISON,
    RANK_SHIFT,
    SHARED_WINDOW,
    WINDOW_BITS,
    Allocation,
)
from .ordering import UNWRITTEN
from .shadow import Shadow

if TYPE_CHECKING:
    from .machine import Machine

_SPACE_OF_WINDOW = {SHARED_WINDOW: "shared", LOCAL_WINDOW: "local"}
_ONE_ARRAY = "a local array, which has room for"


class Region:
    """Bytes that a kernel can address."""

    space: str
    known: Array | None = None  # the bits that something has set; None if that is not followed

    def __init__(self, data: Array, blank: int = 0) -> None:
        self.bytes = data
        self.shadow = Shadow(data.size, blank)

    def rows(self, dtype: np.dtype, count: int) -> Array:
        return self.bytes.view(dtype).reshape(-1, count)

    def describe(self, offset: int) -> str:
        raise NotImplementedError


@dataclass(slots=True)
class Place:
    """Where an access lands. Inactive threads have the address of an active one."""

    region: Region
    address: Array
    index: Array  # into the region, in rows of `width` bytes
    width: int
    mask: Mask
    low: int  # the span of the bytes touched; for shared memory, within a block
    high: int
    sizes: Array | None = None  # how many of the `width` bytes each thread wants, if not all

    def describe(self, row: int) -> str:
        return self.region.describe(row * self.width)


class GlobalRegion(Region):
    space = "global"

    def __init__(self, allocation: Allocation, name: str) -> None:
        super().__init__(allocation.padded)
        self.allocation = allocation
        self.name = name
        self.known = allocation.known_bits()

    def describe(self, offset: int) -> str:
        return f"byte {offset} of {self.name}"

    def place(
        self,
        m: "Machine",
        address: Array,
        width: int,
        mask: Mask,
        span: range,
        sizes: Array | None = None,
    ) -> Place:
        base, size = self.allocation.address, self.allocation.bytes.size
        offset = address - base
        if span.start < base or span.stop > base + size:
            outside = mask & ((offset < 0) | (offset + (width if sizes is None else sizes) > size))
            if some(outside):
                target = self.describe(*first_of(outside, offset))
                text = f"out of bounds: {width}-byte access to {target}, which has {size} bytes"
                raise m.launch.stray(m.fault(text, outside))
        return Place(self, address, _rows(offset, width), width, mask, span.start, span.stop, sizes)


class SharedRegion(Region):
    """The shared memory of all blocks of a batch, one after another."""

    space = "shared"

    def __init__(self, blocks: int, variables: list[tuple[int, int, str]]) -> None:
        self.variables = variables
        self.stride = align_up(variables[-1][1], 128)
        super().__init__(np.full(blocks * self.stride, POISON, np.uint8), UNWRITTEN)
        self.starts = np.arange(blocks).reshape(-1, 1, 1) * self.stride

    def _nearest(self, offset: int) -> tuple[int, int, str]:
        used = [each for each in self.variables if each[0] < each[1]] or self.variables
        return min(used, key=lambda each: max(each[0] - offset, offset - each[1] + 1))

    def describe(self, offset: int) -> str:
        start, _, name = self._nearest(offset % self.stride)
        return f"byte {offset % self.stride - start} of {name}"

    def place(self, m: "Machine", address: Array, width: int, mask: Mask, span: range) -> Place:
        starts = self.starts
        if span.stop > 1 << RANK_SHIFT and m.launch.cluster_size > 1:
            address, blocks = m.visit(address, mask)
            starts = blocks * self.stride
            span = range(int(address.min()), int(address.max()) + width)
        return self.place_from(m, starts, address, width, mask, span)

    def place_from(
        self, m: "Machine", starts: Array, address: Array, width: int, mask: Mask, span: range
    ) -> Place:
        """A place in the blocks whose memory begins at `starts`."""
        for start, end, _ in self.variables:
            if start <= span.start and span.stop <= end:
                break
        else:
            self._check_each(m, address, width, mask)
        index = _rows(address + starts if self.starts.size > 1 else address, width)
        return Place(self, address, index, width, mask, span.start, span.stop)

    def _check_each(self, m: "Machine", address: Array, width: int, mask: Mask) -> None:
        outside = mask
        for start, end, _ in self.variables:
            outside = outside & ((address < start) | (address + width > end))
        if some(outside):
            (offset,) = first_of(outside, address.astype(np.int32))
            start, end, name = self._nearest(offset)
            target = f"byte {offset - start} of {name}, which has {end - start} bytes"
            text = f"out of bounds: {width}-byte access to {target}"
            raise m.launch.stray(m.fault(text, outside))


class LocalRegion(Region):
    """The stacks of all threads of a batch, one after another."""

    space = "local"

    def __init__(self, shape: tuple[int, int, int], stack_size: int) -> None:
        super().__init__(np.empty(0, np.uint8))
        self.tags = Tags(stack_size)
        self.shape = shape
        self.stacks = self.bytes.reshape(*shape, 0)
        self.known_stacks = self.stacks
        self.origins = np.empty(0, object)  # for each byte, of the unset value last stored there
        self.most = budget.MAX_LOCAL_BYTES // math.prod(shape)  # bytes for each thread

    def reserve(self, size: int) -> None:
        held = self.stacks.shape[-1]
        if size > held:
            stride = align_up(max(size, min(2 * held, self.most)), 32)
            self.stacks = widened(self.stacks, stride, POISON)
            self.known_stacks = widened(self.known_stacks, stride)
            self.origins = np.append(self.origins, np.empty(stride - held, object))
            self.bytes, self.known = self.stacks.reshape(-1), self.known_stacks.reshape(-1)
            self.starts = np.arange(0, self.bytes.size, stride).reshape(self.shape)

    def forget(self, part: slice, threads: Mask) -> None:
        """A new call begins in this part of the stacks."""
        np.copyto(self.known_stacks[..., part], 0, where=threads[..., None])
        self.origins[part] = None

    def copy(self, target: slice, source: slice, threads: Mask) -> None:
        for stacks in self.stacks, self.known_stacks:
            np.copyto(stacks[..., target], stacks[..., source], where=threads[..., None])
        self.origins[target] = self.origins[source]

    def place(self, m: "Machine", address: Array, width: int, mask: Mask, span: range) -> Place:
        frame = m.frame
        if m.launch.is_rehearsal and span.stop > frame.top:
            address, starts, ends = self.tags.strip(address)
            _check_local(m, address - starts, ends - starts, width, mask, _ONE_ARRAY)
            span = range(int(address.min()), int(address.max()) + width)
        start, end, name = 0, frame.top, "the thread's local arrays, which have"
        if own := frame.function.local_bounds.get(m.op):
            start, end, name = frame.base + own.start, frame.base + own.stop, _ONE_ARRAY
        if span.start < start or span.stop > end:
            _check_local(m, address - start, np.full((1, 1, 1), end - start), width, mask, name)
        index = _rows(address + self.starts, width)
        return Place(self, address, index, width, mask, span.start, span.stop)


def _check_local(
    m: "Machine", offset: Array, size: Array, width: int, mask: Mask, name: str
) -> None:
    if some(outside := mask & ((offset < 0) | (offset + width > size))):
        byte, room = first_of(outside, offset, size)
        text = f"out of bounds: {width}-byte access to byte {byte} of {name} {room} bytes"
        raise m.launch.in_source(m.fault(text, outside))


def _rows(offset: Array, width: int) -> Array:
    return offset >> (width.bit_length() - 1)


def locate(
    m: "Machine", space: str, address: Array, width: int, mask: Mask, sizes: Array | None = None
) -> list[Place]:
    """One place for each piece of memory that the threads of `mask` address."""
    if mask is not ALL:
        active = project(mask, address.shape)
        if np.count_nonzero(active) < active.size:
            active = expand(active, address.shape)
            address = np.where(active, address, address.flat[active.argmax()])
    flat = address.ravel()
    low, high = int(flat[flat.argmin()]), int(flat[flat.argmax()])

    span = range(low, high + width)
    if space == "shared":
        place = m.shared.place(m, address, width, mask, span)
    elif space == "local":
        place = m.local.place(m, address, width, mask, span)
    else:
        window = low >> WINDOW_BITS
        if high >> WINDOW_BITS != window:
            windows = address >> WINDOW_BITS
            masks = [simplify(mask & (windows == each)) for each in np.unique(windows)]
            return [at for part in masks for at in locate(m, space, address, width, part, sizes)]
        if space == "generic" and window in _SPACE_OF_WINDOW:
            within = address - (window << WINDOW_BITS)
            return locate(m, _SPACE_OF_WINDOW[window], within, width, mask)
        region = m.launch.region(window)
        if region is None:
            kind = "a null pointer" if window == 0 else "in no live allocation"
            raise m.fault(f"out of bounds: address {low % 2**64:#x} is {kind}", mask)
        place = region.place(m, address, width, mask, span, sizes)

    if some(flat & (width - 1)):
        misaligned = mask & (address & (width - 1) != 0)
        raise m.fault(
            f"misaligned address: a {place.region.space} access of {width} bytes needs a "
            f"multiple of {width}, and this is {first_of(misaligned, address)[0] % width} past one",
            misaligned,
        )
    return [place]

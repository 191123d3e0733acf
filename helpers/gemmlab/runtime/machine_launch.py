"""A launch on the simulator, put in the estimator's terms: SASS, parameters and arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .backend import Dim3
from .compiler import Build

if TYPE_CHECKING:
    from gemmlab import estimator

_SMALL = 2**20  # bytes


@dataclass(frozen=True)
class Call:
    build: Build
    symbol: str
    params: list[bytes]
    grid: Dim3
    block: Dim3
    shared: int
    buffers: "list[estimator.Buffer]"

    def compiled_for(self, arch: str) -> Build:
        old = self.build
        new = old.for_arch(arch)
        if new.sources != old.sources:
            raise ValueError(f"{old.path.name} has changed since it was loaded, so load it again")
        return new

    def machine_launch(self) -> "estimator.Launch":
        from gemmlab import estimator

        signature = self.build.signatures[self.symbol]
        x, y, z = (*signature.cluster, 1, 1, 1)[:3]
        return estimator.Launch(
            estimator.read_kernel(self.build.cubin, self.build.ptx, self.symbol),
            int(self.build.arch.removeprefix("sm_").rstrip("a")),
            [
                (data, p.alignment)
                for data, p in zip(self.params, signature.parameters, strict=True)
            ],
            self.buffers,
            self.grid,
            self.block,
            (x, y, z),
            signature.registers,
            signature.static_shared + self.shared,
        )


def may_steer(dtype: np.dtype | None, nbytes: int) -> bool:
    """Whether an array may hold indices. A large one of bytes is an operand."""
    return dtype is not None and dtype.kind in "iub" and (dtype.itemsize > 1 or nbytes <= _SMALL)


def buffer_of(block: Any) -> "estimator.Buffer":
    from gemmlab import estimator

    is_known = may_steer(block.dtype, block.bytes.size) and not block.is_blank
    return estimator.Buffer(block.address, block.bytes.size, block.bytes if is_known else None)


def snapshots(blocks: Iterable[Any], params: Sequence[bytes]) -> "list[estimator.Buffer]":
    """Buffers with copies of the integers that a launch's parameters point to."""
    words = {
        int.from_bytes(data[at : at + 8], "little")
        for data in params
        for at in range(0, len(data) - 7, 8)
    }
    return [
        replace(each, integers=each.integers.copy())
        if each.integers is not None and any(0 <= w - each.address < each.size for w in words)
        else replace(each, integers=None)
        for each in map(buffer_of, blocks)
    ]


def unless_changed(snapshot: "estimator.Buffer", block: Any) -> "estimator.Buffer":
    """What a launch read from an array that it also wrote cannot be told afterwards."""
    is_same = snapshot.integers is not None and np.array_equal(snapshot.integers, block.bytes)
    return snapshot if is_same else replace(snapshot, integers=None)

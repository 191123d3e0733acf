"""The shape of a launch: its grid, clusters and blocks, and the special registers that tell it."""

import math
from collections.abc import Sequence

from ..masks import LANES, WARP, Array
from ..memory.allocations import RESERVED_SHARED
from .kernel import Kernel
from .stamps import WHOLE_WARP, block_of, slot_of

Dimensions = tuple[int, int, int]


def _unravel(number: Array | int, sizes: Sequence[int]) -> list[Array | int]:
    return [number % sizes[0], number // sizes[0] % sizes[1], number // (sizes[0] * sizes[1])]


class Grid:
    """Blocks are numbered cluster by cluster, so that a batch holds whole clusters."""

    def __init__(
        self, kernel: Kernel, grid: Dimensions, block: Dimensions, shared: int, multiprocessors: int
    ) -> None:
        self.multiprocessors = multiprocessors
        self.kernel = kernel
        self.grid, self.block, self.dynamic_shared = grid, block, shared
        self.cluster = kernel.definition.directive("reqnctapercluster") or (1, 1, 1)
        self.clusters = [size // part for size, part in zip(grid, self.cluster, strict=True)]
        self.cluster_size, self.block_size = math.prod(self.cluster), math.prod(block)
        self.blocks = math.prod(grid)
        self.warps = -(-self.block_size // WARP)
        dynamic = (kernel.dynamic_start, kernel.dynamic_start + shared, "dynamic shared memory")
        self.shared_variables = [*kernel.shared_variables, dynamic]

    def _block_index(self, number: Array | int) -> list[Array | int]:
        outer = _unravel(number // self.cluster_size, self.clusters)
        inner = _unravel(number % self.cluster_size, self.cluster)
        return [a * size + b for a, size, b in zip(outer, self.cluster, inner, strict=True)]

    def indices(self, stamp: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The blockIdx and threadIdx of a stamp."""
        block = self._block_index(block_of(stamp))
        thread = _unravel(slot_of(stamp) * WARP + stamp % WARP, self.block)
        return tuple(map(int, block)), tuple(map(int, thread))

    def name_thread(self, stamp: int) -> str:
        block, thread = self.indices(stamp)
        return f"block {block}, {'the warp of ' if stamp & WHOLE_WARP else ''}thread {thread}"

    def special(self, name: str, blocks: Array, threads: Array) -> Array | int | None:
        """The value of a special register for these blocks and threads."""
        stem, _, axis = name.partition(".")
        rank, cluster = blocks % self.cluster_size, blocks // self.cluster_size
        if axis in ("x", "y", "z"):
            vectors: dict[str, Sequence[Array | int]] = {
                "%tid": _unravel(threads, self.block),
                "%ntid": self.block,
                "%ctaid": self._block_index(blocks),
                "%nctaid": self.grid,
                "%clusterid": _unravel(cluster, self.clusters),
                "%nclusterid": self.clusters,
                "%cluster_ctaid": _unravel(rank, self.cluster),
                "%cluster_nctaid": self.cluster,
            }
            return vectors[stem]["xyz".index(axis)] if stem in vectors else None
        lane = 1 << LANES
        scalars: dict[str, Array | int] = {
            "WARP_SZ": WARP,
            "%laneid": LANES,
            "%warpid": threads // WARP,
            "%gridid": 1,
            "%reserved_smem_offset_1": RESERVED_SHARED[0],
            "%nwarpid": 64,
            "%smid": blocks % self.multiprocessors,
            "%nsmid": self.multiprocessors,
            "%lanemask_eq": lane,
            "%lanemask_lt": lane - 1,
            "%lanemask_le": 2 * lane - 1,
            "%lanemask_ge": -lane,
            "%lanemask_gt": -2 * lane,
            "%cluster_ctarank": rank,
            "%cluster_nctarank": self.cluster_size,
            "%is_explicit_cluster": ".explicitcluster" in self.kernel.definition.directives,
            "%dynamic_smem_size": self.dynamic_shared,
            "%total_smem_size": sum(end - start for start, end, _ in self.shared_variables),
        }
        return scalars.get(name)

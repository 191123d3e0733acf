"""How flags order threads that no barrier does.

An access is over for the reader of a flag if a fence has published it, if the thread that set a
flag knew it to be over, if it is older than the flag's value, and if the reader's cluster has read
a flag that the accessing cluster set, or one that was set after such a read.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from .masks import Array, Mask, both, expand, some
from .ordering import STRONG, block_of, slot_of, time_of

if TYPE_CHECKING:
    from .machine import Machine
    from .regions import Place

BLOCK_SCOPE, DEVICE_SCOPE = 0, 1
_WORD = 4


class Flags:
    def __init__(self, blocks: int, warps: int, cluster_size: int) -> None:
        self.are_read = False
        self._cluster_size = cluster_size
        # For each warp, the time up to which its accesses are fenced at each scope, and signalled.
        self._published = [np.zeros((blocks, warps), np.int32) for _ in range(2)]
        self._signalled = np.zeros((blocks, warps), np.int32)
        self._has_news = np.zeros(blocks // cluster_size, bool)  # it has fenced, or heard
        # Sets of clusters, as bits: whose news each cluster has heard, and each flag carries.
        self._heard: dict[int, int] = defaultdict(int)
        self._carried: dict[int, int] = defaultdict(int)

    def _clusters(self, m: "Machine") -> Array:
        return (m.first_block + m.blocks) // self._cluster_size

    def _raise_to(self, m: "Machine", times: Array, blocks: Array, known: Array) -> None:
        first = m.first_block + blocks - blocks % self._cluster_size
        owners = first[:, None] + np.arange(self._cluster_size)
        np.maximum.at(times, owners, known[:, :, : times.shape[1]])

    def publish(self, m: "Machine", scope: int) -> None:
        """The running threads run a fence."""
        blocks, known = m.clocks.knowledge(m.mask)
        for published in self._published[: scope + 1]:
            self._raise_to(m, published, blocks, known)
        self._has_news[(m.first_block + blocks) // self._cluster_size] = True

    def _words(self, m: "Machine", place: "Place", threads: Mask) -> Iterator[tuple[int, int]]:
        """Each cluster among these threads, with each word of global memory that it touches."""
        if place.region.space == "global":
            arrays = np.broadcast_arrays(threads, self._clusters(m), place.address // _WORD)
            clusters, words = (each[arrays[0]].tolist() for each in arrays[1:])
            for cluster, word in set(zip(clusters, words, strict=True)):
                yield from ((cluster, word + i) for i in range(max(place.width // _WORD, 1)))

    def set(self, m: "Machine", place: "Place") -> None:
        """The running threads write what may be a flag."""
        has_news = self._has_news[self._clusters(m)]
        if some(has_news) and some(threads := both(m.mask, place.mask) & has_news):
            self._raise_to(m, self._signalled, *m.clocks.release(threads))
            for cluster, word in self._words(m, place, threads):
                self._carried[word] |= self._heard[cluster] | 1 << cluster

    def read(self, m: "Machine", place: "Place", stamps: Array) -> None:
        """The running threads have read values that were written with these stamps."""
        self.are_read = True
        is_flag = place.mask & (stamps & STRONG != 0)
        m.clocks.read_flag(place.mask, np.where(is_flag, time_of(stamps) + 1, 0))
        for cluster, word in self._words(m, place, is_flag) if self._carried else ():
            if news := self._carried.get(word):
                self._heard[cluster] |= news
                self._has_news[cluster] = True

    def are_over(self, m: "Machine", earlier: Array, later: Array, near: Mask) -> Mask:
        """Whether flags can vouch for the accesses `earlier` to the threads `later`."""
        warps, time = self._signalled.shape[1], time_of(earlier)
        warp = block_of(earlier) * warps + np.minimum(slot_of(earlier), warps - 1)
        fenced = np.where(near, *(each.take(warp, mode="clip") for each in self._published))
        signalled = m.clocks.in_lane(self._signalled.take(warp, mode="clip"), earlier)
        over = (time < fenced) & (time < signalled)
        if some(far := over & ~near):
            count = len(self._has_news)
            reader, writer = (block_of(each) // self._cluster_size for each in (later, earlier))
            pairs = expand(reader * count + writer, far.shape)
            distinct = np.unique(pairs[far]).tolist()
            if deaf := [p for p in distinct if not self._heard[p // count] >> p % count & 1]:
                over &= ~np.isin(pairs, deaf)
        return over | (earlier & STRONG != 0)

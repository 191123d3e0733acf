"""How flags order threads that no barrier does.

An access is over for the reader of a flag if a fence has published it, if the thread that set a
flag knew it to be over, if it is older than the flag's value, and if the reader's cluster has read
a flag that the accessing cluster set, or one that was set after such a read.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ..masks import Array, Mask, expand, some
from ..memory.regions import Place
from .lanes import LaneTimes
from .stamps import STRONG, block_of, slot_of, time_of

BLOCK_SCOPE, DEVICE_SCOPE = 0, 1
_WORD = 4


class Flags:
    def __init__(self, blocks: int, warps: int, cluster_size: int, lanes: LaneTimes) -> None:
        self._lanes = lanes
        self.are_read = False
        self._cluster_size = cluster_size
        # For each warp, the time up to which its accesses are fenced at each scope, and signalled.
        self._published = [np.zeros((blocks, warps), np.int32) for _ in range(2)]
        self._signalled = np.zeros((blocks, warps), np.int32)
        self._has_news = np.zeros(blocks // cluster_size, bool)  # it has fenced, or heard
        # Sets of clusters, as bits: whose news each cluster has heard, and each flag carries.
        self._heard: dict[int, int] = defaultdict(int)
        self._carried: dict[int, int] = defaultdict(int)

    def _raise_to(self, times: Array, blocks: Array, known: Array) -> None:
        first = blocks - blocks % self._cluster_size
        owners = first[:, None] + np.arange(self._cluster_size)
        np.maximum.at(times, owners, known[:, :, : times.shape[1]])

    def publish(self, blocks: Array, known: Array, scope: int) -> None:
        """Warps of these blocks, whose clocks are `known`, run a fence."""
        for published in self._published[: scope + 1]:
            self._raise_to(published, blocks, known)
        self._has_news[blocks // self._cluster_size] = True

    def have_news(self, blocks: Array) -> Mask:
        return self._has_news[blocks // self._cluster_size]

    def signal(self, blocks: Array, known: Array) -> None:
        """Warps of these blocks, whose clocks are `known`, set a flag."""
        self._raise_to(self._signalled, blocks, known)

    def _words(self, blocks: Array, place: Place, threads: Mask) -> Iterator[tuple[int, int]]:
        """Each cluster among these threads, with each word of global memory that it touches."""
        if place.region.space == "global":
            arrays = np.broadcast_arrays(
                threads, blocks // self._cluster_size, place.address // _WORD
            )
            clusters, words = (each[arrays[0]].tolist() for each in arrays[1:])
            for cluster, word in set(zip(clusters, words, strict=True)):
                yield from ((cluster, word + i) for i in range(max(place.width // _WORD, 1)))

    def send(self, blocks: Array, place: Place, threads: Mask) -> None:
        """The flags that these threads set carry their clusters' news."""
        for cluster, word in self._words(blocks, place, threads):
            self._carried[word] |= self._heard[cluster] | 1 << cluster

    def hear(self, blocks: Array, place: Place, threads: Mask) -> None:
        """These threads have read flags, and learn the news that those carry."""
        self.are_read = True
        for cluster, word in self._words(blocks, place, threads) if self._carried else ():
            if news := self._carried.get(word):
                self._heard[cluster] |= news
                self._has_news[cluster] = True

    def are_over(self, earlier: Array, later: Array, near: Mask) -> Mask:
        """Whether flags can vouch for the accesses `earlier` to the threads `later`."""
        warps, time = self._signalled.shape[1], time_of(earlier)
        warp = block_of(earlier) * warps + np.minimum(slot_of(earlier), warps - 1)
        fenced = np.where(near, *(each.take(warp, mode="clip") for each in self._published))
        signalled = self._lanes.in_lane(self._signalled.take(warp, mode="clip"), earlier)
        over = (time < fenced) & (time < signalled)
        if some(far := over & ~near):
            count = len(self._has_news)
            reader, writer = (block_of(each) // self._cluster_size for each in (later, earlier))
            pairs = expand(reader * count + writer, far.shape)
            distinct = np.unique(pairs[far]).tolist()
            if deaf := [p for p in distinct if not self._heard[p // count] >> p % count & 1]:
                over &= ~np.isin(pairs, deaf)
        return over | (earlier & STRONG != 0)

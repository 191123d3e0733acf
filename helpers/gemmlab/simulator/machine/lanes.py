"""Which lanes a warp's clock speaks for.

A clock has one time for each warp. That is enough while the lanes act together. When only some of
them arrive at an mbarrier or set a flag, this table says how far that time holds for each lane.
"""

import numpy as np

from ..masks import WARP, Array, expand, some
from .stamps import BY_BARRIER, WHOLE_WARP, warp_of

_MAX_ROWS = 1 << 17  # the older half is then forgotten, and holds for all lanes
_WARP_BITS = 28


class LaneTimes:
    def __init__(self) -> None:
        self.size = 0
        self._keys = np.empty(_MAX_ROWS, np.int64)  # in order of time, then of warp
        self._rows = np.empty((_MAX_ROWS, WARP), np.int32)

    def record(self, time: int, warps: Array, rows: Array) -> None:
        """For these warps, numbered as in a stamp, `time` stands for the times in `rows`."""
        if self.size + len(rows) > _MAX_ROWS:
            kept = slice(self.size - _MAX_ROWS // 2, self.size)
            self.size = _MAX_ROWS // 2
            self._keys[: self.size], self._rows[: self.size] = self._keys[kept], self._rows[kept]
        new = slice(self.size, self.size + len(rows))
        self._keys[new], self._rows[new], self.size = time << _WARP_BITS | warps, rows, new.stop

    def look_up(self, times: Array, warps: Array, lanes: Array) -> Array:
        """What each time stands for in that lane of that warp."""
        if not self.size:
            return expand(times, np.broadcast_shapes(times.shape, lanes.shape))
        keys = times.astype(np.int64) << _WARP_BITS | warps
        found = self._keys[: self.size - 1].searchsorted(keys)
        return np.where(self._keys[found] == keys, self._rows[found, lanes], times)

    def in_lane(self, times: Array, stamps: Array) -> Array:
        """Times from the clocks of these stamps' warps, as they hold for the stamps' own lanes."""
        if not (self.size and some(by_lane := stamps & (WHOLE_WARP | BY_BARRIER) == 0)):
            return times
        return np.where(by_lane, self.look_up(times, warp_of(stamps), stamps % WARP), times)

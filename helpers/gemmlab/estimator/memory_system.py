"""The queues between one SM's warps and their data: L1, and that SM's share of L2 and DRAM."""

import math
from typing import NamedTuple

import numpy as np

from .caches import Traffic
from .calibration import Calibration
from .launch import Buffer
from .tracing.accesses import LINE, SECTOR, Access


class Cost(NamedTuple):
    """The cycles that one warp's access takes of each queue."""

    l1: float
    l2: float
    dram: float
    latency: float  # after the last queue


class Tariff:
    """Turns accesses into costs.

    `rounds` has, for each block that the busiest SM gets, how many SMs get that many. They share
    L2 and DRAM. `load` is how busy those two are, which lengthens their latencies.
    """

    def __init__(
        self,
        gpu: Calibration,
        traffic: dict[Buffer | None, Traffic],
        rounds: dict[float, int],
        load: dict[str, float] | None = None,
    ) -> None:
        self.gpu, self.traffic, self.rounds = gpu, traffic, rounds
        self.latency = {
            level: _latency(gpu, level, (load or {}).get(level, 0)) for level in ("L2", "DRAM")
        }

    def costs(self, access: Access) -> list[Cost]:
        """One for each warp of the block."""
        gpu = self.gpu
        l1 = access.wavefronts * gpu["shared_interval"]
        if access.space == "shared":
            l1 = l1 * (2 if access.action == "atomic" else 1)  # a load, and then a store
            return [Cost(cycles, 0, 0, gpu["shared_latency"]) for cycles in l1.tolist()]
        if access.landing:
            l1 = np.maximum(l1, access.landing.wavefronts)
        elif access.action == "load" and access.space != "bulk":
            l1 = l1 + access.l2_sectors * SECTOR / LINE  # what arrives is written to the same banks

        traffic = self.traffic.get(access.buffer, Traffic(0, 0, False))
        sector, lone = self._l2_cycles(access.action, traffic.is_shared)
        request = self._l2_cycles(access.action, is_shared=False)[1]
        # L2 serves sectors in aligned pairs. One that comes alone takes as long as a request.
        moved = access.l2_sectors * sector + access.l2_lone_sectors * max(lone - sector, 0)
        l2 = np.maximum(moved, access.l2_requests * request) * access.receivers
        dram = (
            access.l2_sectors
            * traffic.from_dram
            * self._shared_out(0, SECTOR / gpu["dram_copy_bandwidth"])
        )
        latency = self.latency["L2"] + traffic.waits_for_dram * (
            self.latency["DRAM"] - self.latency["L2"]
        )
        if access.space == "bulk":
            latency += gpu["tma_latency"] - gpu["l2_latency"]
        elif not access.l2_sectors.any():  # or else all warps wait for the one that asked first
            latency = gpu["l1_latency"]
        each_warp = zip(l1.tolist(), l2.tolist(), dram.tolist(), strict=True)
        return [Cost(*cycles, latency) for cycles in each_warp]

    def _l2_cycles(self, action: str, is_shared: bool) -> tuple[float, float]:
        """For a sector, and for a request."""
        gpu, way = self.gpu, "read" if action in ("load", "copy") else "write"
        sector, request = SECTOR / gpu[f"l2_{way}_bandwidth"], gpu[f"l2_{way}_request_interval"]
        if action == "atomic":
            sector = gpu["atomic_interval"]
        elif way == "read" and is_shared:  # at times, SMs ask for a line together and get it once
            saving = math.sqrt(gpu["l2_read_bandwidth"] / gpu["l2_common_bandwidth"])
            sector, request = sector * saving, request * saving
        return (
            self._shared_out(SECTOR / gpu[f"sm_{way}_bandwidth"], sector),
            self._shared_out(gpu[f"sm_{way}_request_interval"], request),
        )

    def _shared_out(self, alone: float, for_all: float) -> float:
        """An SM's cycles for something that takes so many of its own port, and of the whole GPU."""
        total = sum(count * max(alone, sms * for_all) for sms, count in self.rounds.items())
        return total / sum(self.rounds.values())


def _latency(gpu: Calibration, level: str, load: float) -> float:
    """Between the two that were measured. Queues grow about as the square of the load."""
    idle, loaded = gpu[f"{level.lower()}_latency"], gpu[f"{level.lower()}_loaded_latency"]
    bandwidth = gpu["l2_read_bandwidth" if level == "L2" else "dram_copy_bandwidth"]
    return idle + (loaded - idle) * (load * bandwidth * loaded / gpu["loading_bytes"]) ** 2


class Queues:
    """Each serves its requests in order, and is known by when it will next be free."""

    def __init__(self, gpu: Calibration) -> None:
        self.l1 = self.reads = self.writes = self.dram = 0.0
        self.write_buffer = gpu["l2_latency"]  # cycles of stores that may wait without blocking L1

    def pass_l1(self, now: float, cycles: float) -> float:
        self.l1 = max(self.l1, now) + cycles
        return self.l1

    def read(self, now: float, cost: Cost) -> float:
        """When the data arrives."""
        if cost.l2:
            self.reads = now = max(self.reads, now) + cost.l2
        if cost.dram:
            self.dram = max(self.dram, now - cost.l2) + cost.dram
            now = max(now, self.dram)
        return now + cost.latency - 1

    def write(self, now: float, cost: Cost, through_l1: bool) -> float:
        """When the data has left the SM."""
        self.writes = done = max(self.writes, now) + cost.l2
        if cost.dram:
            self.dram = max(self.dram, now) + cost.dram
            done = max(done, self.dram)
        if through_l1:
            self.l1 = max(self.l1, done - self.write_buffer)
        return done

"""From a launch to its time, and to how busy each unit is meanwhile."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from . import rules_of_thumb as rules
from .calibration import Calibration
from .counting import Counts, count
from .l1 import L1, l1_bytes, left_by_neighbours
from .l2 import Traffic, beyond_l1
from .launch import Buffer, CannotEstimate, Launch
from .memory_system import Tariff
from .occupancy import Occupancy, occupancy_of
from .sampling import Sample, sample_blocks
from .sass import Instruction
from .sm import Span
from .timing import Timer
from .tracing.accesses import Access, where
from .tracing.registers import VARIABLE_WINDOW
from .tracing.tiles import tiles_read
from .tracing.trace import Trace, weighted
from .utilisation import SHARED_BY_SMS, as_reported, demand_of, load_on_memory

_NOTICEABLE_LOAD = 0.3
_WAVES_SCOUTED = 8


@dataclass
class Prediction:
    seconds: float
    occupancy: Occupancy
    busy: dict[str, float]  # for each unit, the share of the time, over all SMs
    counts: Counts
    stalls: dict[tuple[Instruction, str], float]  # in cycles of one SM's warps
    timeline: dict[int | str, list[Span]]  # of one block: each warp, its "loads" and its "wgmma"
    guesses: set[Instruction]  # branches and accesses that data decides
    written: set[int]  # the addresses of the arrays that it changes


def predict(launch: Launch, gpu: Calibration) -> Prediction:
    occupancy, sms = occupancy_of(launch, gpu), gpu.limits["sms"]
    samples = sample_blocks(launch)
    typical = samples[0]
    # Lighter blocks free their places sooner, but the launch is no shorter than one heavy block.
    blocks = sum(each.blocks * each.instructions for each in samples) / typical.instructions
    is_crowded = launch.blocks > sms * occupancy.blocks
    # With few blocks, two heavy ones may share an SM however light the others are.
    placed = blocks if is_crowded else min(launch.blocks, max(blocks, 2 * sms))
    on_busiest = math.ceil(placed / sms - 1e-9)
    resident = min(occupancy.blocks, on_busiest)
    traffic = _follow_caches(launch, samples, occupancy, resident, blocks, gpu)
    rounds = {sms: on_busiest - 1, max(blocks - sms * (on_busiest - 1), 1): 1}
    if len(rounds) == 1:
        rounds = {sms: 1}

    counts: defaultdict[Instruction, Counter[str]] = defaultdict(Counter)
    for sample in samples:
        for op, found in count(sample.trace).items():
            counts[op].update({name: n * sample.blocks for name, n in found.items()})

    # The load on memory and on the tensor cores slows the GPU, so a busy launch is timed again.
    load: dict[str, float] = {}
    timing = None
    # With programmatic dependent launch, it starts while the launch before it ends.
    starts_early = any(op.opcode == "ACQBULK" for op in counts)
    for is_first in True, False:
        slowed = gpu.at_clock(_clock(gpu, counts, load))
        timer = Timer(typical.trace, slowed, Tariff(slowed, traffic, rounds, load))
        if not (is_first and timer.is_slow(resident)):  # or else the busiest unit gives the load
            timing = timer.time(resident, on_busiest)
        demand = demand_of(typical.trace, slowed, Tariff(slowed, traffic, {sms: 1}))
        turns = {unit: blocks / sms if unit in SHARED_BY_SMS else on_busiest for unit in demand}
        floor = max(demand[unit] * turns[unit] for unit in demand)
        cycles = max(timing.cycles if timing else 0, floor)
        cycles += 0 if starts_early else slowed["launch_latency"]
        busy = {unit: each * blocks / sms / cycles for unit, each in demand.items()}
        load = load_on_memory(busy) | {"tensor": busy["tensor"]}
        if timing and max(load.values()) < _NOTICEABLE_LOAD:
            break
    assert timing
    return Prediction(
        cycles / slowed["clock"],
        occupancy,
        as_reported(busy, gpu),
        counts,
        timing.longest_run.stalls,
        timing.longest_run.timeline,
        set().union(*(sample.guesses for sample in samples)),
        {address for sample in samples for address in _written(sample.trace)},
    )


def _follow_caches(
    launch: Launch,
    samples: list[Sample],
    occupancy: Occupancy,
    resident: int,
    blocks: float,
    gpu: Calibration,
) -> dict[Buffer | None, Traffic]:
    caches = [L1(l1_bytes(launch, gpu, occupancy.blocks) / resident) for _ in samples]
    for sample, cache in zip(samples, caches, strict=True):
        _require_inside_arrays(sample.trace)
        cache.follow(sample.trace)
    trace, wave = samples[0].trace, resident * gpu.limits["sms"]
    tiles = tiles_read(launch, trace, _WAVES_SCOUTED * wave)
    shares = left_by_neighbours(tiles, caches[0], resident, blocks / wave, gpu)
    return {
        buffer: each._replace(from_neighbours=shares.get(buffer, 0))
        for buffer, each in beyond_l1(trace, tiles, blocks, wave, gpu).items()
    }


def _require_inside_arrays(trace: Trace) -> None:
    """What the caches catch depends on the arrays' sizes, so these must be the real ones."""
    for visit, _ in weighted(trace):
        for index, access in visit.effects.items():
            if not isinstance(access, Access) or access.space != "global" or access.buffer:
                continue
            if access.sectors.any() and access.first >> 32 != VARIABLE_WINDOW:
                op = visit.block.ops[index - visit.block.start]
                raise CannotEstimate(
                    f"{where(op)} goes outside the arrays that were given. They must have their "
                    "full size, which np.empty provides at no cost"
                )


def _written(trace: Trace) -> set[int]:
    effects = (effect for visit, _ in weighted(trace) for effect in visit.effects.values())
    accesses = (each for each in effects if isinstance(each, Access))
    return {x.buffer.address for x in accesses if x.buffer and x.action in ("store", "atomic")}


def _clock(gpu: Calibration, counts: Counts, load: dict[str, float]) -> float:
    """A GPU lowers its clock when its tensor cores wake up, and further the harder they work."""
    opcodes = {op.opcode for op in counts}
    if any(opcode.endswith("GMMA") for opcode in opcodes):
        share = float(np.interp(load.get("tensor", 0), rules.POWER_LIMITED, (0, 1)))
        share += share**2 * rules.DRAM_POWER * load.get("DRAM", 0)
        return gpu["mma_f16_clock"] + share * (gpu["wgmma_clock"] - gpu["mma_f16_clock"])
    return min(gpu["mma_f16_clock"], gpu["clock"]) if opcodes & {"HMMA", "IMMA"} else gpu["clock"]

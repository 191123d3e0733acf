"""From a launch to its time, and to how busy each unit is meanwhile."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from .caches import L1, beyond_l1
from .calibration import Calibration
from .costs import ALU, FMA, FP64, INTEGER_FMA, SPECIAL, TENSOR, pipe_costs, wgmma_wavefronts
from .counting import Counts, count
from .launch import CannotEstimate, Launch
from .memory_system import Tariff
from .occupancy import SCHEDULERS, Occupancy, occupancy_of
from .sampling import sample_blocks
from .sass import Instruction
from .sm import Span
from .timing import Timer
from .tracing.accesses import Access, where
from .tracing.registers import VARIABLE_WINDOW
from .tracing.trace import Trace, weighted

_NOTICEABLE_LOAD = 0.3
_L2_REACHABLE = 0.9  # what it shows for a saturated L2. This scales the report, and not the time.
_UNIT_OF_PIPE = {FMA: "FMA", ALU: "ALU", FP64: "FP64", SPECIAL: "special", TENSOR: "tensor"}


@dataclass
class Prediction:
    seconds: float
    occupancy: Occupancy
    busy: dict[str, float]  # for each unit, the share of the time, over all SMs
    counts: Counts
    stalls: dict[tuple[Instruction, str], float]  # in cycles of one SM's warps
    timeline: dict[int | str, list[Span]]  # of one block: each warp, its "loads" and its "wgmma"
    guesses: set[Instruction]  # branches on data
    written: set[int]  # the addresses of the arrays that it changes


def predict(launch: Launch, gpu: Calibration) -> Prediction:
    occupancy, sms = occupancy_of(launch, gpu), gpu.limits["sms"]
    samples = sample_blocks(launch)
    typical = samples[0]
    # Lighter blocks free their places sooner, but the launch is no shorter than one heavy block.
    blocks = sum(each.blocks * each.instructions for each in samples) / typical.instructions
    is_crowded = launch.blocks > sms * occupancy.blocks
    on_busiest = math.ceil((blocks if is_crowded else launch.blocks) / sms - 1e-9)
    resident = min(occupancy.blocks, on_busiest)
    for sample in samples:
        _require_inside_arrays(sample.trace)
        L1(launch, gpu, resident).follow(sample.trace)
    traffic = beyond_l1(typical.trace, blocks, resident * sms, gpu)
    rounds = {sms: on_busiest - 1, max(blocks - sms * (on_busiest - 1), 1): 1}
    if len(rounds) == 1:
        rounds = {sms: 1}

    counts: defaultdict[Instruction, Counter[str]] = defaultdict(Counter)
    for sample in samples:
        for op, found in count(sample.trace).items():
            counts[op].update({name: n * sample.blocks for name, n in found.items()})

    # The load on memory and on the tensor cores slows the GPU, so a busy launch is timed again.
    busy: dict[str, float] = {}
    timing = None
    for is_first in True, False:
        slowed = gpu.at_clock(_clock(gpu, counts, busy.get("tensor", 0)))
        timer = Timer(typical.trace, slowed, Tariff(slowed, traffic, rounds, busy))
        if not (is_first and timer.is_slow(resident)):  # or else the busiest unit gives the load
            timing = timer.time(resident, on_busiest)
        demand = _demand(typical.trace, slowed, Tariff(slowed, traffic, {sms: 1}))
        turns = {unit: blocks / sms if unit in ("L2", "DRAM") else on_busiest for unit in demand}
        floor = max(demand[unit] * turns[unit] for unit in demand)
        cycles = max(timing.cycles if timing else 0, floor) + slowed["launch_latency"]
        busy = {unit: each * blocks / sms / cycles for unit, each in demand.items()}
        if timing and max(busy["L2"], busy["DRAM"], busy["tensor"]) < _NOTICEABLE_LOAD:
            break
    assert timing
    # Nsight Compute gives these two as shares of peaks that no kernel reaches.
    busy["L2"] *= _L2_REACHABLE
    pins = 2e3 * gpu.limits["memory_khz"] * gpu.limits["memory_bits"] / 8
    busy["DRAM"] *= gpu["dram_copy_bandwidth"] * gpu["clock"] / pins
    return Prediction(
        cycles / slowed["clock"],
        occupancy,
        busy,
        counts,
        timing.longest_run.stalls,
        timing.longest_run.timeline,
        set().union(*(sample.guesses for sample in samples)),
        {address for sample in samples for address in _written(sample.trace)},
    )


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


def _clock(gpu: Calibration, counts: Counts, tensor_load: float) -> float:
    """A GPU lowers its clock when its tensor cores wake up, and further the harder they work."""
    opcodes = {op.opcode for op in counts}
    if any(opcode.endswith("GMMA") for opcode in opcodes):
        return gpu["mma_f16_clock"] + tensor_load * (gpu["wgmma_clock"] - gpu["mma_f16_clock"])
    return min(gpu["mma_f16_clock"], gpu["clock"]) if opcodes & {"HMMA", "IMMA"} else gpu["clock"]


def _demand(trace: Trace, gpu: Calibration, tariff: Tariff) -> dict[str, float]:
    """The cycles for which one block keeps each unit of an SM busy."""
    pipes: defaultdict[int, float] = defaultdict(float)
    issue = l1 = reads = writes = dram = 0.0
    for op, counts in count(trace).items():
        issue += (executions := counts["warp_instructions"]) / SCHEDULERS
        for pipe, cycles in pipe_costs(op, gpu).items():
            pipes[pipe] += executions * cycles / SCHEDULERS
        if op.opcode.endswith("GMMA"):
            l1 += executions * wgmma_wavefronts(op)
        l1 += executions * (op.opcode == "SHFL")
    for visit, weight in weighted(trace):
        for index, access in visit.effects.items():
            if isinstance(access, Access):
                # A copy that bypasses L1 only sends its addresses down the pipe.
                is_bypass = "BYPASS" in visit.block.ops[index - visit.block.start].modifiers
                passes = access.wavefronts > 0 if is_bypass else access.wavefronts
                costs = [weight * sum(each) for each in zip(*tariff.costs(access), strict=True)]
                l1, dram = l1 + weight * int(passes.sum()), dram + costs[2]
                if access.action in ("load", "copy"):
                    reads += costs[1]
                else:
                    writes += costs[1]
    pipes[FMA] = max(pipes[FMA], pipes[INTEGER_FMA])
    units = {name: pipes[pipe] for pipe, name in _UNIT_OF_PIPE.items()}
    return {"issue": issue, **units, "L1": l1, "L2": max(reads, writes), "DRAM": dram}

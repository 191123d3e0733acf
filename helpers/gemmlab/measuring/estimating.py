"""Estimates for the launches that a function makes, on a GPU that need not be here."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from gemmlab import estimator, runtime
from gemmlab.errors import CompileError
from gemmlab.estimator import Calibration, CannotEstimate, Instruction
from gemmlab.measuring.findings import Findings, Place

# The truth is usually within these multiples. What the model leaves out mostly costs time.
LOW, HIGH = 0.85, 1.25
MOST_LAUNCHES = 32  # that differ from each other


def estimate_launches(
    gpu: Calibration, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> list[Findings]:
    device = device_of(gpu)
    calls = runtime.dry_run(device, function, args, kwargs)
    if (count := len(set(map(_sameness, calls)))) > MOST_LAUNCHES:
        raise CannotEstimate(
            f"it makes {count} different launches, and {MOST_LAUNCHES} is the most"
        )
    return list(_estimate_each(calls, gpu, device))


def device_of(gpu: Calibration) -> runtime.Device:
    sms, per_block, per_sm = (gpu.limits[name] for name in ("sms", "shared_per_block", "shared"))
    return runtime.Device(gpu.gpu, gpu.capability, sms, per_block, per_sm)


def _sameness(call: runtime.Call) -> tuple[Any, ...]:
    return call.build, call.symbol, *call.params, call.grid, call.block, call.shared


def _estimate_each(
    calls: list[runtime.Call], gpu: Calibration, device: runtime.Device
) -> Iterator[Findings]:
    known: dict[tuple[Any, ...], Findings] = {}
    written: set[int] = set()  # no kernel ran, so these do not hold what later ones would read
    for call in calls:
        if (key := _sameness(call)) not in known:
            buffers = [
                replace(b, integers=None) if b.address in written else b for b in call.buffers
            ]
            name = call.build.signatures[call.symbol].name
            try:
                ready = replace(call, build=call.compiled_for(device.arch), buffers=buffers)
                launch = ready.machine_launch()
                prediction = estimator.predict(launch, gpu)
            except (CannotEstimate, CompileError) as error:
                raise CannotEstimate(f"no estimate for {name} on the {gpu.gpu}: {error}") from None
            written |= prediction.written
            known[key] = _findings(ready, launch.blocks, prediction, gpu)
        yield known[key]


def _findings(
    call: runtime.Call, blocks: int, prediction: estimator.Prediction, gpu: Calibration
) -> Findings:
    counters: Counter[str] = Counter()
    executed: Counter[str] = Counter()
    for op, counts in prediction.counts.items():
        counters.update(counts)
        executed[".".join((op.opcode, *op.modifiers))] += round(counts["warp_instructions"])
    return Findings(
        call.build,
        call.symbol,
        gpu.gpu,
        "estimated",
        prediction.seconds,
        LOW * prediction.seconds,
        HIGH * prediction.seconds,
        blocks,
        gpu.limits["sms"],
        prediction.occupancy,
        prediction.busy,
        {name: round(count) for name, count in counters.items()},
        shares_by_line(prediction.stalls),
        prediction.timeline,
        sorted(set(map(place_of, prediction.guesses))),
        dict(executed),
    )


def place_of(op: Instruction) -> Place:
    file, line = op.blamed
    return Path(file).name, line


def shares_by_line(stalls: dict[tuple[Instruction, str], float]) -> dict[tuple[Place, str], float]:
    """The largest comes first."""
    total = sum(stalls.values())
    shares: defaultdict[tuple[Place, str], float] = defaultdict(float)
    for (op, reason), amount in stalls.items():
        shares[place_of(op), reason] += amount / total
    return dict(sorted(shares.items(), key=lambda item: -item[1]))

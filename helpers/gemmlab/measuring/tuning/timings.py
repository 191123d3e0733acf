"""The times of many ways to compute many products on one GPU, and the file that holds them."""

import dataclasses
import json
import math
import os
from dataclasses import dataclass, field
from pathlib import Path

from gemmlab.files import write_whole
from gemmlab.measuring.problems import Problem
from gemmlab.runtime import Device

from .sample import Case, Key

FORMAT = 1
SHIPPED = Path(__file__).with_name("h100_timings.json")


@dataclass
class Timings:
    device: Device
    times: dict[Case, dict[Key, float]] = field(default_factory=dict)  # microseconds a call

    def save(self, path: str | os.PathLike[str]) -> None:
        """A line for each product, with three numbers for each choice: kernel, slices and time."""
        kernels = sorted({name for times in self.times.values() for name, _ in times})
        numbers = {name: number for number, name in enumerate(kernels)}
        lines = []
        for (problem, stage), times in self.times.items():
            flat = [
                x for (name, slices), time in times.items() for x in (numbers[name], slices, time)
            ]
            lines.append(
                json.dumps([dataclasses.astuple(problem), stage, flat], separators=(",", ":"))
            )
        head = json.dumps({"format": FORMAT, "device": vars(self.device), "kernels": kernels})
        write_whole(path, f'{head[:-1]}, "products": [\n' + ",\n".join(lines) + "\n]}\n")


def load(path: str | os.PathLike[str] = SHIPPED) -> Timings:
    try:
        document = json.loads(Path(path).read_bytes())
        if document["format"] != FORMAT:
            raise ValueError(f"its format is {document['format']}, and not {FORMAT}")
        timings, kernels = Timings(Device(**document["device"])), document["kernels"]
        for problem, stage, flat in document["products"]:
            triples = zip(flat[::3], flat[1::3], flat[2::3], strict=True)
            times = {(kernels[number], slices): float(time) for number, slices, time in triples}
            if not all(0 < time < math.inf for time in times.values()):
                raise ValueError("a time is not a positive number")
            timings.times[Case(Problem(*problem), stage)] = times
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(
            f"{path} is damaged, or holds no timings for the planner: {error!r}"
        ) from None
    return timings

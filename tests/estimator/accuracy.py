"""Estimates beside what a GPU measured. To print the manual's figures and draw its picture:

python tests/estimator/accuracy.py SET GPU [PICTURE]

SET is a folder here. It stands for the sets inside it too.
"""

import functools
import itertools
import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from launches import load_cases
from record_launches import tensor_map

import gemmlab as gl
from gemmlab import runtime
from gemmlab.measuring.nsight.findings import findings_from
from gemmlab.teaching import style

COUNTED = {
    "instructions": ["warp_instructions"],
    "shared wavefronts": ["shared_load_wavefronts", "shared_store_wavefronts"],
    "spill traffic": ["local_load_sectors", "local_store_sectors"],
}


@dataclass
class Outcome:
    name: str
    family: str
    seconds: float
    estimate: object
    measured: object  # Nsight Compute's findings, if it ran
    cpu_seconds: float

    @property
    def ratio(self):
        return self.estimate.seconds / self.seconds

    @property
    def error(self):
        return max(self.ratio, 1 / self.ratio)

    def count_ratio(self, what):
        """None if neither counted any."""
        both = self.estimate.counters, self.measured.counters
        ours, theirs = (sum(counters[name] for name in COUNTED[what]) for counters in both)
        return (ours / theirs if theirs else np.inf) if ours or theirs else None


@functools.cache
def recording(set_name, gpu):
    return json.loads((Path(__file__).parent / set_name / f"{gpu}.json").read_text())["cases"]


def recorded_cases(folder, gpu):
    """Each case that the GPU ran, with the name of its set."""
    here = Path(__file__).parent
    files = sorted((here / folder).rglob(f"{gpu}.json"))
    names = [file.parent.relative_to(here).as_posix() for file in files]
    return [(case, name) for name in names for case in load_cases(name)]


def outcome_of(case, set_name, gpu="h100"):
    device, recorded = runtime.DEVICES[gpu], recording(set_name, gpu)[case.name]
    with runtime.simulating(device):
        kernel = gl.load(case.file, case.defines).get_function(case.function)
    build, symbol, arrays = kernel.module.build, kernel.signature.symbol, []

    def array(shape, dtype):
        arrays.append(gl.empty(shape, dtype))  # a tensor map does not keep its array alive
        return arrays[-1]

    def launch():
        arguments = case.arguments(array, tensor_map)
        kernel(*arguments, grid=case.grid, block=case.block, shared=case.shared)

    start = time.process_time()
    estimate = gl.estimate(launch, gpu=gpu)
    spent, metrics = time.process_time() - start, recorded.get("metrics")
    measured = metrics and findings_from(build, symbol, device, "recorded", metrics, {})
    return Outcome(case.name, case.family, recorded["seconds"], estimate, measured, spent)


def scores(outcomes):
    def size(outcome):
        return outcome.family, outcome.name.rpartition(" ")[2]

    pairs = [
        (a, b)
        for a, b in itertools.permutations(outcomes, 2)
        if size(a) == size(b) and a.seconds > 1.25 * b.seconds
    ]
    errors = [each.error for each in outcomes]
    found = {
        "launches": len(outcomes),
        "median error": np.median(errors) - 1,
        "nine in ten": np.percentile(errors, 90),
        "worst": max(errors),
        "in range": np.mean([x.estimate.low <= x.seconds <= x.estimate.high for x in outcomes]),
        "pairs": len(pairs),
        "in order": np.mean([a.estimate.seconds > b.estimate.seconds for a, b in pairs] or [1]),
    }
    if profiled := [each for each in outcomes if each.measured]:
        found["same limiter"] = np.mean(
            [x.estimate.limiter == x.measured.limiter for x in profiled]
        )
        for what in COUNTED:
            ratios = [r for each in profiled if (r := each.count_ratio(what)) is not None]
            found[f"{what} counted"] = len(ratios)
            found[f"{what} within 5%"] = sum(abs(ratio - 1) <= 0.05 for ratio in ratios)
    return found


def table(found):
    """The manual's column for one GPU."""
    cells = {
        "Median error": f"{found['median error']:.1%}",
        "Nine in ten are within": f"{found['nine in ten']:.2f}×",
        "Worst": f"{found['worst']:.2f}×",
        "The range holds the truth": f"{found['in range']:.0%}",
        "Variants 25% apart in the right order": f"{found['in order']:.0%} of {found['pairs']}",
    }
    if "same limiter" in found:
        cells["The same limiter as Nsight Compute"] = f"{found['same limiter']:.0%}"
        for what in COUNTED:
            share = f"{found[f'{what} within 5%']} of {found[f'{what} counted']}"
            cells[f"{what.capitalize()} within 5% of it"] = share
    return cells


@style.styled()
def scatter(outcomes, gpu):
    figure = style.new_figure(7.5, 5.6)
    axes = figure.subplots()
    times = [1e6 * each.seconds for each in outcomes]
    ends = np.array([min(times) / 1.5, max(times) * 1.5])
    axes.fill_between(ends, ends / 1.3, ends * 1.3, color=style.PALE, label="within 1.3×")
    axes.loglog(ends, ends, color=style.GREY, linewidth=1)
    limiters = sorted({each.measured.limiter for each in outcomes})
    for limiter, colour, marker in zip(limiters, style.PALETTE, style.MARKERS, strict=False):
        chosen = [x for x in outcomes if x.measured.limiter == limiter]
        points = zip(*((1e6 * x.seconds, 1e6 * x.estimate.seconds) for x in chosen), strict=True)
        axes.plot(*points, marker, color=colour, fillstyle="none", mew=1.5, label=limiter)
    axes.set(xlabel="measured (µs)", ylabel="estimated (µs)", xlim=ends, ylim=ends)
    axes.set_title(f"{len(outcomes)} launches on {outcomes[0].estimate.gpu}", loc="left")
    axes.legend(title="limiter, by Nsight Compute", alignment="left")
    return style.Picture(figure, f"estimated against measured time on the {gpu}")


def main(folder, gpu, picture=None):
    outcomes = []
    for case, set_name in recorded_cases(folder, gpu):
        try:
            outcomes.append(outcome_of(case, set_name, gpu))
        except gl.CannotEstimate as error:
            print(f"{case.name}: {error}")
    for each in sorted(outcomes, key=lambda each: -each.error)[:8]:
        print(f"{each.ratio:.2f}× of {1e6 * each.seconds:.0f} µs: {each.name}")
    for name, cell in table(scores(outcomes)).items():
        print(f"{name}: {cell}")
    spent = [each.cpu_seconds for each in outcomes]
    print(f"an estimate takes {np.median(spent):.1f} s here, and at most {max(spent):.1f} s")
    if picture:
        scatter(outcomes, gpu).save(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])

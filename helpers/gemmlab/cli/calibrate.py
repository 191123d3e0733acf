"""Measure this GPU, so that `gl.estimate` can model it and the planner can choose for it."""

import argparse
import math
import secrets
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from tqdm import tqdm

from gemmlab import runtime
from gemmlab.measuring import tuning
from gemmlab.measuring.calibrating import calibrate
from gemmlab.measuring.calibrations import own_calibration_file
from gemmlab.measuring.tuning import collecting, sample, timings
from gemmlab.runtime import fitted_constants

SAVE_SECONDS = 10  # the most timing that killing the process can lose


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--only", choices=("estimates", "planner"), help="default: both")
    add("--output", type=Path, metavar="FILE", help="for estimates (default: where they look)")
    add("--seconds", type=float, default=180, help="to time the planner's choices (default: 180)")
    add("--timings", type=Path, metavar="FILE", help="fit the planner to these, and time nothing")
    parser.epilog = "The part for estimates takes about ten seconds. Only --timings needs no GPU."


def run(args: argparse.Namespace) -> int:
    if not 0 < args.seconds < math.inf:
        raise ValueError(f"--seconds must be a positive number, not {args.seconds:g}")
    parts = {args.only} if args.only else {"planner"} if args.timings else {"estimates", "planner"}
    if (args.output and "estimates" not in parts) or (args.timings and "planner" not in parts):
        raise ValueError("--output is only for estimates, and --timings only for the planner")
    if "estimates" in parts:
        _calibrate_estimates(args.output)
    if "planner" in parts:
        _refit_planner(timings.load(args.timings) if args.timings else _time_choices(args.seconds))
    return 0


def _calibrate_estimates(output: Path | None) -> None:
    calibration = calibrate()
    path = output or own_calibration_file(calibration.gpu)
    path.parent.mkdir(parents=True, exist_ok=True)
    calibration.save(path)
    print(f"Measured on {calibration.gpu}. Times are in cycles, and rates in bytes a cycle.")
    for name, value in calibration.constants.items():
        print(f"  {name:28}{value:>14,.4g}")
    print(f"Saved in {path}\n")


def _time_choices(seconds: float) -> timings.Timings:
    backend = runtime.get_backend()
    if backend.name != "gpu" or getattr(backend, "imposed", None):
        raise ValueError(
            "the planner is fitted on a real GPU, with GEMMLAB_DEVICE unset (see `gemmlab doctor`)"
        )
    found, started = timings.Timings(backend.device), time.monotonic()
    path, saved = fitted_constants.own_file(backend.device.name).with_suffix(".timings.json"), 0.0
    path.parent.mkdir(parents=True, exist_ok=True)
    print(f"Timing the planner's choices for {seconds:g} s, into {path}", flush=True)
    # Fresh shapes, since the constants in use must not have seen those that are held out.
    timed = collecting.collect(sample.cases(secrets.randbits(32)), seconds)
    with closing(timed), tqdm(total=seconds, bar_format="{l_bar}{bar}| {elapsed}{postfix}") as bar:
        try:
            for case, times in timed:
                found.times[case], elapsed = times, min(seconds, time.monotonic() - started)
                bar.set_postfix_str(f"{len(found.times)} products", refresh=False)
                bar.update(elapsed - bar.n)
                if elapsed > saved + SAVE_SECONDS:
                    found.save(path)
                    saved = elapsed
        finally:
            if found.times:
                found.save(path)
    return found


def _refit_planner(found: timings.Timings) -> None:
    gpu = found.device.name
    shipped = fitted_constants.read(fitted_constants.SHIPPED)
    refit = tuning.refit(found, shipped, fitted_constants.constants_for(gpu))
    print(f"On {len(refit.after)} products that the fit did not see, the planner's pick on {gpu}")
    print("is slower than the best that was timed by:")
    for name, regrets in ("the constants in use", refit.before), ("the new fit", refit.after):
        print(f"  {name:22}{regrets.mean():6.1%} on average, {np.max(regrets):4.0%} at worst")
    if refit.is_better:
        fitted_constants.write(path := fitted_constants.own_file(gpu), gpu, refit.constants)
        print(f"Saved in {path}, for programs that start from now on.")
    else:
        print("The constants in use are kept.")

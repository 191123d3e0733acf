"""Measure this GPU's latencies and rates, so that `gl.estimate` can model it."""

import argparse
from pathlib import Path

from gemmlab.measuring.calibrating import calibrate
from gemmlab.measuring.calibrations import own_calibration_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "default: where gl.estimate looks for it"
    parser.add_argument("--output", type=Path, metavar="FILE", help=text)


def run(args: argparse.Namespace) -> int:
    calibration = calibrate()
    path = args.output or own_calibration_file(calibration.gpu)
    path.parent.mkdir(parents=True, exist_ok=True)
    calibration.save(path)
    print(f"Measured on {calibration.gpu}. Times are in cycles, and rates in bytes a cycle.")
    for name, value in calibration.constants.items():
        print(f"  {name:28}{value:>14,.4g}")
    print(f"Saved in {path}")
    return 0

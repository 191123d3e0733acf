"""How fast a kernel is, and why: estimated anywhere, or measured by Nsight Compute."""

import os
from collections.abc import Callable
from typing import Any

from gemmlab import runtime
from gemmlab.measuring.calibrations import find_calibration
from gemmlab.measuring.estimating import estimate_launches
from gemmlab.measuring.nsight import nsight_findings
from gemmlab.runtime.kernel import Geometry

from .report import SpeedReport


def estimate(
    function: Callable[..., Any],
    /,
    *args: Any,
    gpu: str | os.PathLike[str] | None = None,
    **kwargs: Any,
) -> SpeedReport:
    """How long `function(*args, **kwargs)` would take on a GPU, and why. No kernel runs.

    `function` is a kernel, or anything that launches kernels. Arrays may be of any size, on the
    host or not, and keep their values. `gpu` is a name such as "h100", or a calibration's file.
    """
    return SpeedReport(estimate_launches(find_calibration(gpu), function, *args, **kwargs))


def nsight(
    kernel: runtime.Kernel, /, *args: Any, grid: Geometry, block: Geometry, shared: int = 0
) -> SpeedReport:
    """Run one launch under Nsight Compute, on copies of its arrays."""
    if not isinstance(kernel, runtime.Kernel):
        raise TypeError(f"gl.nsight takes one kernel, from get_function, not {kernel!r}")
    return SpeedReport([nsight_findings(kernel, *args, grid=grid, block=block, shared=shared)])

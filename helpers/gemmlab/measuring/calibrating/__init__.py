"""`gemmlab calibrate`: the microbenchmarks that give the estimator its constants."""

from typing import Any

from gemmlab import runtime
from gemmlab.estimator import Calibration
from gemmlab.measuring import benchmark, timing

from .microbenchmarks import measure_constants

_LIMITS = {
    "sms": "MULTIPROCESSOR_COUNT",
    "threads": "MAX_THREADS_PER_MULTIPROCESSOR",
    "blocks": "MAX_BLOCKS_PER_MULTIPROCESSOR",
    "registers": "MAX_REGISTERS_PER_MULTIPROCESSOR",
    "shared": "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
    "shared_per_block": "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    "reserved_shared": "RESERVED_SHARED_MEMORY_PER_BLOCK",
    "memory_khz": "MEMORY_CLOCK_RATE",
    "memory_bits": "GLOBAL_MEMORY_BUS_WIDTH",
}


def calibrate() -> Calibration:
    """Measure this machine's GPU, which should be idle. It takes some seconds, and 1 GiB."""
    backend: Any = runtime.get_backend("gpu")
    if backend.imposed:
        raise ValueError("a calibration is of the real GPU, so unset GEMMLAB_DEVICE")
    with timing.tools().in_default_context():
        constants = measure_constants()
    limits = {name: backend.gpu.attribute(attribute) for name, attribute in _LIMITS.items()}
    versions = benchmark.as_results([]).versions
    return Calibration(backend.device.name, backend.device.capability, versions, limits, constants)

"""A model of the GPU that says how long a launch takes, and why, without running it.

`tracing` follows a few blocks through the kernel's SASS. `sm` replays that trace on one SM's
schedulers and queues, whose constants all come from a `Calibration`. It knows nothing of GEMM.
"""

from .calibration import SHIPPED, Calibration, load_calibration
from .counting import Counts, count_every_block
from .launch import Buffer, CannotEstimate, Launch
from .model import Prediction, predict
from .occupancy import Occupancy
from .sass import INSTRUCTION_BYTES, Instruction, read_kernel
from .sm import Span

__all__ = [
    "INSTRUCTION_BYTES",
    "SHIPPED",
    "Buffer",
    "Calibration",
    "CannotEstimate",
    "Counts",
    "Instruction",
    "Launch",
    "Occupancy",
    "Prediction",
    "Span",
    "count_every_block",
    "load_calibration",
    "predict",
    "read_kernel",
]

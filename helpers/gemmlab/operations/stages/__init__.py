"""Every stage, in the order of the lessons. The tests, the benchmark and `matmul` all read this."""

from .dmma import DMMA
from .dp4a import DP4A
from .hopper import HOPPER
from .mma import MMA
from .plain import COALESCED, NAIVE, TILED
from .registers import REGISTERS
from .thin import THIN
from .wmma import WMMA

_STAGES = NAIVE, COALESCED, TILED, REGISTERS, DP4A, WMMA, DMMA, MMA, HOPPER, THIN
STAGES = {stage.name: stage for stage in _STAGES}

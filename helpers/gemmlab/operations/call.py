"""A call of `matmul` or one of its siblings, as it was made. Nothing here has been checked."""

from typing import Any, NamedTuple

from .semirings import Semiring
from .stage import Stage

Array = Any  # of numpy, PyCUDA, PyTorch, CuPy or the simulator, or one that offers DLPack


class Options(NamedTuple):
    out_dtype: Any = None
    stage: str | Stage | None = None
    precision: str | None = None
    split_k: int | None = None
    sums: str | None = None  # the operand to sum along K: "a" or "b"
    semiring: Semiring | None = None


class Call(NamedTuple):
    """out = alpha·a·b + beta·c"""

    a: Array
    b: Array
    c: Array | None
    out: Array | None
    alpha: float
    beta: float
    options: Options
    stream: Any = None

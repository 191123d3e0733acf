"""Pairs of operators that stand in for multiply and add."""

import math
import numbers
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Semiring:
    """Each result starts at `zero` and becomes `add(acc, multiply(a, b))` for k = 0, 1, ...

    `multiply` is a C expression of `a` and `b`, and `add` one of `acc` and the product `x`.
    For int32, an infinite `zero` means that end of the type's range.
    """

    multiply: str
    add: str
    zero: float
    name: str = field(default="custom", compare=False)

    def __post_init__(self) -> None:
        for part, expression in (("multiply", self.multiply), ("add", self.add)):
            if not isinstance(expression, str):
                raise TypeError(f"{part} must be a C expression in a string, not {expression!r}")
        if not isinstance(self.zero, numbers.Real | np.bool_):
            raise TypeError(f"zero must be a number, not {self.zero!r}")

    def header(self, dtype: np.dtype) -> str:
        """The three functions that semiring.cu calls."""
        return (
            f"__device__ Acc semiring_zero() {{ return {self._zero_in_c(dtype)}; }}\n"
            + _function("multiply", "Acc a, Acc b", self.multiply)
            + _function("add", "Acc acc, Acc x", self.add)
        )

    def _zero_in_c(self, dtype: np.dtype) -> str:
        zero = float(self.zero)
        if math.isinf(zero):
            return "HIGHEST" if zero > 0 else "LOWEST"
        if dtype.kind == "f":
            return 'nan("")' if math.isnan(zero) else zero.hex()
        if not (zero.is_integer() and -(2**31) <= zero < 2**31):
            raise ValueError(f"zero={self.zero!r} is not a value of {dtype}")
        return f"{int(zero)}ll"


def _function(part: str, parameters: str, expression: str) -> str:
    # With #line, the compiler blames the reader's expression by name.
    here = f'\n#line 1 "Semiring.{part}"\n'
    return (
        f"__device__ Acc semiring_{part}({parameters}) {{ return ({here}{expression}{here}); }}\n"
    )


# plus, times, minimum and maximum are in kernels/include/operators.cuh.
SEMIRINGS = {
    semiring.name: semiring
    for semiring in (
        Semiring("a * b", "acc + x", 0, "plus_times"),
        Semiring("plus(a, b)", "minimum(acc, x)", math.inf, "min_plus"),
        Semiring("plus(a, b)", "maximum(acc, x)", -math.inf, "max_plus"),
        Semiring("maximum(a, b)", "minimum(acc, x)", math.inf, "min_max"),
        Semiring("minimum(a, b)", "maximum(acc, x)", -math.inf, "max_min"),
        Semiring("times(a, b)", "minimum(acc, x)", math.inf, "min_times"),
        Semiring("times(a, b)", "maximum(acc, x)", -math.inf, "max_times"),
        Semiring("a & b", "acc | x", False, "or_and"),
    )
}

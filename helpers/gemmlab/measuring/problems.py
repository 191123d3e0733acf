"""A problem names one product to compute: its shape, its type and how the operands are stored."""

import operator
from dataclasses import dataclass

import ml_dtypes
import numpy as np

DTYPES: dict[str, np.dtype] = {
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "int8": np.dtype(np.int8),
    "tf32": np.dtype(np.float32),
    "tf32x3": np.dtype(np.float32),
    "int32": np.dtype(np.int32),
    "bool": np.dtype(np.bool_),
}
PRECISIONS = ("tf32", "tf32x3")
LAYOUTS = ("nn", "nt", "tn", "tt")
INTEGER_LIMITS = {"int8": (-128, 128), "int32": (0, 1 << 20), "bool": (0, 2)}


@dataclass(frozen=True)
class Problem:
    """D (m×n) = A (m×k) · B (k×n).

    `layout` has a letter for A and one for B: "n" is row-major, and "t" is stored transposed.
    `sums` ("a" or "b") also asks for that operand's sums along K.
    """

    m: int
    n: int
    k: int
    type: str = "f32"
    layout: str = "nn"
    semiring: str | None = None
    sums: str | None = None

    def __post_init__(self) -> None:
        for side in "mnk":
            object.__setattr__(self, side, operator.index(getattr(self, side)))
        if min(self.shape) < 0:
            raise ValueError(f"the sides of a product cannot be negative: {self.shape}")
        for name, allowed in (("type", DTYPES), ("layout", LAYOUTS), ("sums", (None, "a", "b"))):
            if (given := getattr(self, name)) not in allowed:
                raise ValueError(f"{name} must be one of {list(allowed)}, not {given!r}")

    def __str__(self) -> str:
        parts = [self.semiring, self.type, f"{self.m}×{self.n}×{self.k}", self.layout]
        return " ".join(filter(None, parts)) + (f" with sums of {self.sums}" if self.sums else "")

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.m, self.n, self.k

    @property
    def dtype(self) -> np.dtype:
        return DTYPES[self.type]

    @property
    def out_dtype(self) -> np.dtype:
        return DTYPES["int32"] if self.type == "int8" else self.dtype

    @property
    def sums_dtype(self) -> np.dtype:
        return DTYPES[{"f64": "f64", "int8": "int32"}.get(self.type, "f32")]

    @property
    def precision(self) -> str | None:
        return self.type if self.type in PRECISIONS else None

    @property
    def orders(self) -> list[str]:
        """The memory orders of A and B, as numpy spells them."""
        return ["C" if letter == "n" else "F" for letter in self.layout]

    @property
    def operations(self) -> int:
        return 2 * self.m * self.n * self.k

    @property
    def least_bytes(self) -> int:
        """The traffic of a kernel that reads each operand once and writes the result once."""
        read = (self.m + self.n) * self.k * self.dtype.itemsize
        return read + self.m * self.n * self.out_dtype.itemsize


def type_name(dtype: np.dtype) -> str:
    """The course's name for a numpy type."""
    return next((name for name, known in DTYPES.items() if known == dtype), dtype.name)


def operands(
    m: int, n: int, k: int, type: str = "f32", layout: str = "nn", seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Seeded random A (m×k) and B (k×n): standard normal floats, or uniform integers.

    The values depend on the seed and not on the layout. With layout "nt", B has K contiguous.
    """
    problem = Problem(m, n, k, type, layout)
    rng = np.random.default_rng(seed)

    def draw(shape: tuple[int, int], order: str) -> np.ndarray:
        limits = INTEGER_LIMITS.get(type)
        values = rng.integers(*limits, size=shape) if limits else rng.standard_normal(shape)
        return values.astype(problem.dtype, order="F" if order == "F" else "C")

    return draw((m, k), problem.orders[0]), draw((k, n), problem.orders[1])

"""What an instruction descriptor asks of `tcgen05.mma`: a shape, types and a few switches."""

from dataclasses import dataclass
from functools import lru_cache

import ml_dtypes
import numpy as np

from .layouts import INSTRUCTION_DESCRIPTOR, SCALED_DESCRIPTOR, unpack

FP4 = np.dtype(ml_dtypes.float4_e2m1fn)
_FP8 = {0: ml_dtypes.float8_e4m3fn, 1: ml_dtypes.float8_e5m2}
_SCALES = {0: ml_dtypes.float8_e4m3fn, 1: ml_dtypes.float8_e8m0fnu}
_FLOAT_SUMS: dict[int, type] = {0: np.float16, 1: np.float32}
# For each kind, the types that the descriptor's numbers stand for: in A and B, then in D or scales.
KINDS: dict[str, tuple[dict[int, type], dict[int, type]]] = {
    "kind::f16": ({0: np.float16, 1: ml_dtypes.bfloat16}, _FLOAT_SUMS),
    "kind::tf32": ({2: np.float32}, {1: np.float32}),
    "kind::i8": ({0: np.uint8, 1: np.int8}, {2: np.int32}),
    "kind::f8f6f4": (_FP8, _FLOAT_SUMS),
    "kind::mxf8f6f4": (_FP8, {1: _SCALES[1]}),
    "kind::mxf4": ({1: FP4.type}, {1: _SCALES[1]}),
    "kind::mxf4nvf4": ({1: FP4.type}, _SCALES),
}
_PADDED_TYPES = 3, 4, 5  # of 6 and 4 bits, in the kinds that are named f8f6f4


@dataclass(frozen=True)
class Factor:
    dtype: np.dtype
    k_major: bool
    is_negated: bool
    scale_byte: int


@dataclass(frozen=True)
class Product:
    m: int
    n: int
    a: Factor
    b: Factor
    sums: np.dtype
    scales: np.dtype | None
    saturates: bool


@lru_cache(256)
def product_of(kind: str, bits: int, group: int) -> Product:
    """Raises ValueError for what the ISA forbids, and NotImplementedError for what is left out."""
    is_scaled = kind.startswith("kind::mx")
    fields = unpack(SCALED_DESCRIPTOR if is_scaled else INSTRUCTION_DESCRIPTOR, bits)
    inputs, others = KINDS[kind]

    def type_in(field: str, types: dict[int, type]) -> np.dtype:
        if kind.endswith("f8f6f4") and types is inputs and fields[field] in _PADDED_TYPES:
            raise NotImplementedError("6-bit and padded 4-bit operands")
        if fields[field] not in types:
            choices = " or ".join(f"{code} ({each.__name__})" for code, each in types.items())
            raise ValueError(f"its {field} is {fields[field]}, but {kind} takes {choices}")
        return np.dtype(types[fields[field]])

    def factor(name: str) -> Factor:
        dtype, k_major = type_in(f"{name} type", inputs), not fields[f"transpose {name}"]
        if dtype == FP4 and not k_major:
            raise ValueError(f"it transposes {name}, but 4-bit operands must have K contiguous")
        byte = fields.get(f"{name} scale byte", 0)
        return Factor(dtype, k_major, bool(fields[f"negate {name}"]), byte)

    m, n = 16 * fields["M / 16"], 8 * fields["N / 8"]
    heights = (128,) if is_scaled and group == 1 else (64 * group, 128 * group)
    if m not in heights:
        raise ValueError(f"its M is {m}, and must be {' or '.join(map(str, heights))}")
    if n % (8 * group) or not 0 < n <= 256:
        raise ValueError(f"its N is {n}, and must be a multiple of {8 * group} up to 256")
    if fields["sparse"]:
        raise ValueError("it says that A is sparse, which needs tcgen05.mma.sp")
    if is_scaled and m != 128 * group:
        raise NotImplementedError("block scales with 64 rows in each block")
    sums = np.dtype(np.float32) if is_scaled else type_in("D type", others)
    scales = type_in("scale type", others) if is_scaled else None
    return Product(m, n, factor("A"), factor("B"), sums, scales, bool(fields.get("saturate")))

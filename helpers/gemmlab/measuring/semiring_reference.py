"""References for semiring products: numpy for the built-in ones, a plain loop for the reader's."""

from pathlib import Path
from typing import Any

import numpy as np

from gemmlab import runtime
from gemmlab.measuring.reference import Expected, is_exact
from gemmlab.measuring.rounding import EXTRA_ROUNDINGS, roundoff
from gemmlab.operations import SEMIRINGS, Semiring
from gemmlab.operations.product import accumulator, type_name

# name: (add, multiply). The checker treats plus_times as the ordinary product that it is.
OPERATORS: dict[str, tuple[np.ufunc, np.ufunc]] = {
    "min_plus": (np.minimum, np.add),
    "max_plus": (np.maximum, np.add),
    "min_max": (np.minimum, np.maximum),
    "max_min": (np.maximum, np.minimum),
    "min_times": (np.minimum, np.multiply),
    "max_times": (np.maximum, np.multiply),
}
TYPES = ("f32", "f64", "int32", "bool")
TERMS_AT_ONCE = 1 << 17  # fits the processor's cache
MOST_TERMS_IN_NUMPY = 1 << 30  # a few seconds' worth
THREADS = 256


def built_in_name(semiring: Any) -> str | None:
    """The name of a built-in semiring, or None for one that the reader wrote."""
    if isinstance(semiring, str):
        if semiring not in SEMIRINGS:
            raise ValueError(f"semiring must be one of {list(SEMIRINGS)}, not {semiring!r}")
        return semiring
    if not isinstance(semiring, Semiring):
        raise TypeError(f"semiring must be a name or a Semiring, not {type(semiring).__name__}")
    return next((name for name, known in SEMIRINGS.items() if known == semiring), None)


def semiring_product(a: np.ndarray, b: np.ndarray, semiring: Any) -> Expected:
    if type_name(a.dtype) not in TYPES:
        raise TypeError(f"a semiring takes {', '.join(TYPES)}, not {type_name(a.dtype)}")
    name = built_in_name(semiring)
    if name is None:
        return _step_by_step(a, b, semiring)
    if name == "or_and":
        return Expected((a != 0).astype(np.float32) @ (b != 0).astype(np.float32) > 0)
    if a.size * b.shape[1] > MOST_TERMS_IN_NUMPY and runtime.backend_name() == "gpu":
        return Expected(_step_by_step(a, b, SEMIRINGS[name]).values)
    return Expected(_with_numpy(a, b, *OPERATORS[name]))


def _held_in(dtype: np.dtype, value: Any) -> Any:
    """Integer types stand in for infinity with their extremes."""
    if dtype.kind == "i" and np.isinf(value):
        return np.iinfo(dtype).max if value > 0 else np.iinfo(dtype).min
    return value


def _with_numpy(a: np.ndarray, b: np.ndarray, add: np.ufunc, multiply: np.ufunc) -> np.ndarray:
    (m, k), n = a.shape, b.shape[1]
    zero = _held_in(a.dtype, np.inf if add is np.minimum else -np.inf)
    saturates = a.dtype.kind == "i" and multiply in (np.add, np.multiply)

    def terms(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if not saturates:
            return multiply(left, right)
        limits = np.iinfo(a.dtype)
        wide = multiply(left, right, dtype=np.int64).clip(limits.min, limits.max)
        return np.where((left == zero) | (right == zero), zero, wide)

    result = np.full((m, n), zero, a.dtype)
    b = np.ascontiguousarray(b)
    depth = max(1, TERMS_AT_ONCE // max(n, 1))
    for start in range(0, k, depth):
        span = slice(start, start + depth)
        for row in range(m):
            result[row] = add(result[row], add.reduce(terms(a[row, span, None], b[span])))
    return result


def _step_by_step(a: np.ndarray, b: np.ndarray, semiring: Semiring) -> Expected:
    (m, k), n, type = a.shape, b.shape[1], type_name(a.dtype)
    start = np.full((m, n), _held_in(accumulator(type), semiring.zero), accumulator(type))
    if 0 in (m, n, k):
        return Expected(start.astype(a.dtype))
    headers = {"semiring_operators.cuh": semiring.header(a.dtype)}
    module = runtime.load(
        Path(__file__).with_suffix(".cu"), {"TYPE": type.upper()}, headers=headers
    )
    kernel = module.get_function("reference")
    arrays = [runtime.to_gpu(np.ascontiguousarray(x)) for x in (a, b, start, start)]
    kernel(*arrays, m, n, k, grid=(-(-m * n // THREADS), 1), block=(THREADS, 1, 1))
    fused, separate = (runtime.to_host(x) for x in arrays[2:])
    if is_exact(a.dtype):
        return Expected(separate.astype(a.dtype))
    values = separate.astype(np.float64)
    rounding = (k + EXTRA_ROUNDINGS) * roundoff(a.dtype) * np.abs(values)
    return Expected(values, 4 * np.abs(fused - values) + rounding)

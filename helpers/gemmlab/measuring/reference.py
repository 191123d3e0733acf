"""What a product should be, and how far rounding may move a right answer away from that.

The textbook bound, K·u·Σ|a·b|, is so loose at large K that it hides a dropped tile. An addition
errs by u times the running sum, and with mixed signs that sum stays far below Σ|a·b|. So we
estimate the size of the running sums from two sides, and allow K·u times that:

- the trend: K is cut into a few spans, and the magnitudes of the spans' sums are added up;
- the scatter: √Σ(a·b)², which is how far terms of mixed sign wander inside a span.

All K errors may point the same way, as they do when a tensor core truncates.
"""

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

Epilogue = Callable[[np.ndarray], np.ndarray]

SPANS = 8
BLOCK_ROWS = 512  # keeps temporaries small
EXTRA_ROUNDINGS = 8  # alpha, beta and the joining of partial sums
EPILOGUE_ROUNDINGS = 16  # library functions such as tanhf err by several units
# The relative error of one term when both of its factors are truncated.
TERM_ERROR = {None: 0.0, "tf32": 2.0**-9, "tf32x3": 2.0**-19}
TF32_DROPPED_BITS = 13


@dataclass
class Expected:
    """Reference values, and the distance that a right result may lie from each."""

    values: np.ndarray
    slack: np.ndarray | float = 0.0


def is_exact(dtype: np.dtype) -> bool:
    return dtype.kind in "iub"


def roundoff(dtype: np.dtype) -> float:
    """u: the largest relative error of rounding to this type."""
    return float(ml_dtypes.finfo(dtype).eps) / 2


def accumulator(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float64 if dtype == np.float64 else np.float32)


class Product:
    """The reference for alpha·A·B + beta·C."""

    def __init__(
        self,
        a: np.ndarray,
        b: np.ndarray,
        c: np.ndarray | None,
        alpha: float,
        beta: float,
        precision: str | None,
    ) -> None:
        self.a, self.b, self.alpha, self.precision = a, b, alpha, precision
        self.sum_dtype = accumulator(a.dtype)
        if is_exact(a.dtype):
            self.expected = _scaled_integers(_integer_product(a, b), c, alpha, beta)
            return
        # An f64 reference rounds as much as an f64 kernel does.
        self.unit = roundoff(self.sum_dtype) * (2 if a.dtype == np.float64 else 1)
        steps = a.shape[1] + EXTRA_ROUNDINGS
        self.relative = steps * self.unit + TERM_ERROR[precision]
        values, slack = _product_and_trend(a, b)
        values *= alpha
        slack *= abs(alpha) * self.relative
        slack += steps * max(abs(alpha), 1) * float(np.finfo(self.sum_dtype).smallest_subnormal)
        if c is not None and beta != 0:
            addend = beta * c.astype(np.float64)
            values += addend
            slack += 2 * steps * self.unit * np.abs(addend)  # C may start the running sum
        self.expected = Expected(values, slack)

    def widen(self, rows: np.ndarray) -> None:
        """Add the scatter to these rows' slack. It costs another product, and few rows need it."""
        if is_exact(self.a.dtype):
            return
        a, b = self.a[rows], self.b
        extra = 2 * self.relative * _scatter(a, b)
        if self.precision == "tf32":
            extra += _tf32_drift(a, b)
        assert isinstance(self.expected.slack, np.ndarray)
        self.expected.slack[rows] += abs(self.alpha) * extra


def _product_and_trend(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (m, k), n = a.shape, b.shape[1]
    product, trend = np.zeros((m, n)), np.zeros((m, n))
    length = max(1, -(-k // SPANS))
    for start in range(0, k, length):
        span = slice(start, start + length)
        right = b[span].astype(np.float64)
        for top in range(0, m, BLOCK_ROWS):
            rows = slice(top, top + BLOCK_ROWS)
            part = a[rows, span].astype(np.float64) @ right
            product[rows] += part
            trend[rows] += np.abs(part, out=part)
    return product, trend


def _scatter(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    def scaled_squares(x: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        x = np.abs(x.astype(np.float64))
        scale = x.max(axis=axis, keepdims=True, initial=np.finfo(np.float64).tiny)
        x /= scale  # or large f64 values would overflow when squared
        return np.square(x, out=x), scale

    (left, left_scale), (right, right_scale) = scaled_squares(a, 1), scaled_squares(b, 0)
    return np.sqrt(left @ right) * left_scale * right_scale


def _tf32_drift(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How far tf32 inputs move the product. Repeated values err alike and so never average out."""
    kept = np.uint32(0xFFFFFFFF << TF32_DROPPED_BITS & 0xFFFFFFFF)

    def product(carry: int) -> np.ndarray:
        left, right = (((x.view(np.uint32) + carry) & kept).view(np.float32) for x in (a, b))
        return left.astype(np.float64) @ right.astype(np.float64)

    exact = a.astype(np.float64) @ b.astype(np.float64)
    truncated, rounded = product(0), product(1 << (TF32_DROPPED_BITS - 1))
    return np.maximum(np.abs(truncated - exact), np.abs(rounded - exact))


def _integer_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.itemsize == 1:  # f64 holds these sums exactly, and BLAS is far faster
        return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64)
    return a.astype(np.int64) @ b.astype(np.int64)


def _scaled_integers(
    product: np.ndarray, c: np.ndarray | None, alpha: float, beta: float
) -> Expected:
    addend = np.zeros((), np.int64) if c is None or beta == 0 else c
    if alpha == int(alpha) and beta == int(beta) and is_exact(addend.dtype):
        total = int(alpha) * product + int(beta) * addend.astype(np.int64)
        return Expected(total.astype(np.int32).astype(np.int64))  # int32 accumulators wrap
    scaled, added = alpha * product.astype(np.float64), beta * addend.astype(np.float64)
    unit = EXTRA_ROUNDINGS * roundoff(np.dtype(np.float32))
    return Expected(scaled + added, unit * (np.abs(scaled) + np.abs(added)))


def through_epilogue(expected: Expected, epilogue: Epilogue, sum_dtype: np.dtype) -> Expected:
    """Apply the epilogue to the reference, and to both ends of the interval around it."""
    unit = EPILOGUE_ROUNDINGS * roundoff(sum_dtype)
    before = expected.values
    values = np.asarray(epilogue(before.copy()))
    if is_exact(before.dtype) and is_exact(values.dtype):
        return Expected(values)
    values = values.astype(np.float64)
    size = np.abs(np.where(np.isfinite(values), values, 0))
    # The mean stands for the terms that cancel inside the epilogue, such as a bias.
    slack = unit * (size + size.sum() / max(size.size, 1))
    if not is_exact(before.dtype):
        reach = np.where(np.isfinite(before), expected.slack + unit * np.abs(before), 0)
        below, above = (np.abs(epilogue(before + side * reach) - values) for side in (-1, 1))
        slack += np.fmax(below, above)
    return Expected(values, slack)


def wrong_elements(result: np.ndarray, expected: Expected) -> np.ndarray:
    """Where the result is not what some value within the slack would round to."""
    values = expected.values
    if is_exact(values.dtype) and is_exact(result.dtype):
        return result != values
    slack = expected.slack
    if not is_exact(result.dtype):
        slack = slack + roundoff(result.dtype) * np.abs(values)  # a store may truncate
    slack = np.where(np.isfinite(values) & ~np.isnan(slack), slack, 0)

    # Rounding the interval's ends settles overflow and subnormals with no case of their own.
    def stored(x: np.ndarray) -> np.ndarray:
        return np.rint(x) if is_exact(result.dtype) else x.astype(result.dtype)

    right = (stored(values - slack) <= result) & (result <= stored(values + slack))
    return ~(right | (np.isnan(values) & np.isnan(result)))

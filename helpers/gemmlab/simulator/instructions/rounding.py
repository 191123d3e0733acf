"""Correctly rounded arithmetic in every IEEE mode, from numpy's round-to-nearest.

An exact result is carried as a pair: the nearest f64, and a number with the sign of its error.
"""

from fractions import Fraction

import ml_dtypes
import numpy as np

from ..masks import Array, some

Exact = tuple[Array, Array]
MODES = ("rn", "rz", "rm", "rp")

_SPLITTER = 2.0**27 + 1
_BELOW_F32, _HALFWAY = np.uint64((1 << 29) - 1), np.uint64(1 << 28)
_SAFE_PRODUCT = 2.0**-900  # above this, no part of a split product underflows


def exact_sum(a: Array, b: Array) -> Exact:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(value: Array) -> tuple[Array, Array]:
    scaled = value * _SPLITTER
    high = scaled - (scaled - value)
    return high, value - high


def exact_product(a: Array, b: Array) -> Exact:
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def exact_fma(a: Array, b: Array, c: Array) -> Exact:
    """Boldo and Melquiond's method, with rational arithmetic at the ends of the range."""
    product, product_error = exact_product(a, b)
    total, total_error = exact_sum(c, product)
    value, error = exact_sum(total, to_odd(*exact_sum(total_error, product_error)))
    unsure = ~((np.abs(product) > _SAFE_PRODUCT) & np.isfinite(value))
    if some(unsure):
        np.copyto(value, np.where(np.isinf(c) & np.isfinite(a * 0 + b), c, total), where=unsure)
        np.copyto(error, 0, where=unsure)
        unsure &= (a != 0) & (b != 0) & np.isfinite(a) & np.isfinite(b) & np.isfinite(c)
        if some(unsure):
            operands = [np.broadcast_to(each, value.shape)[unsure].tolist() for each in (a, b, c)]
            value[unsure], error[unsure] = zip(*map(_rational_fma, *operands), strict=True)
    return value, error


def _rational_fma(a: float, b: float, c: float) -> tuple[float, int]:
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        nearest = float(exact)
    except OverflowError:
        return (np.inf, -1) if exact > 0 else (-np.inf, 1)
    return nearest, (exact > nearest) - (exact < nearest)


def _residual(first: Array, second: Array, target: Array) -> Array:
    """A number with the sign of `target - first * second`, even if that underflows."""
    value, error = exact_fma(-first, second, target)
    return np.where(value == 0, error, value)


def exact_quotient(a: Array, b: Array) -> Exact:
    quotient = a / b
    return quotient, _residual(quotient, b, a) * np.sign(b)


def exact_root(a: Array) -> Exact:
    root = np.sqrt(a)
    return root, _residual(root, root, a)


def to_odd(value: Array, error: Array) -> Array:
    """Mark an inexact value in its last bit, so that rounding it again is harmless."""
    bits = value.view(f"i{value.itemsize}")
    inexact = np.abs(error) > 0
    too_large = inexact & (np.signbit(error) != np.signbit(value))
    return ((bits - too_large) | inexact).view(value.dtype)


def _redirect(nearest: Array, error: Array, mode: str) -> Array:
    """Step from the nearest value to its neighbour wherever `mode` wants the other side."""
    negative = np.signbit(nearest)
    outward = np.where(negative, error < 0, error > 0)  # the exact value has more magnitude
    inward = np.where(negative, error > 0, error < 0)
    grows = {"rz": np.False_, "rm": negative, "rp": ~negative}[mode]
    bits = nearest.view(f"i{nearest.itemsize}")
    return (bits + (outward & grows) - (inward & ~grows)).view(nearest.dtype)


def narrow(value: Array, dtype: np.dtype, mode: str = "rn") -> Array:
    """Round to a type that is no wider."""
    if dtype == ml_dtypes.bfloat16 and value.itemsize > 4:  # which converts by way of f32
        single = value.astype(np.float32)
        value = to_odd(single, value - single)
    nearest = value.astype(dtype)
    return (
        nearest if mode == "rn" else _redirect(nearest, value - nearest.astype(value.dtype), mode)
    )


def round_exact(exact: Exact, dtype: np.dtype, mode: str) -> Array:
    if dtype != np.float64:
        return narrow(to_odd(*exact), dtype, mode)
    return exact[0] if mode == "rn" else _redirect(*exact, mode)


@np.errstate(under="raise")
def _narrow_unless_subnormal(value: Array) -> Array:
    return value.astype(np.float32)


def fma_f32(a: Array, b: Array, c: Array) -> Array:
    """The product is exact in f64. Rounding the sum twice can only go wrong from halfway."""
    product = a.astype(np.float64) * b.astype(np.float64)
    total = product + c
    if not some(total.view(np.uint64) & _BELOW_F32 == _HALFWAY):
        try:
            return _narrow_unless_subnormal(total)  # for those, halfway is somewhere else
        except FloatingPointError:
            pass
    return to_odd(*exact_sum(product, c.astype(np.float64))).astype(np.float32)


def to_tf32(bits: Array, mode: str) -> Array:
    """Round f32, given as uint32, to ten bits of mantissa. "rna" takes ties away from zero."""
    bias = {"rna": 0x1000, "rn": 0xFFF + (bits >> 13 & 1), "rz": 0}[mode]
    rounded = (bits + bias) & np.uint32(0xFFFFE000)
    return np.where(np.isnan(bits.view(np.float32)), np.uint32(0x7FFFE000), rounded)


def flush_subnormals(value: Array) -> Array:
    tiny = ml_dtypes.finfo(value.dtype).smallest_normal
    return np.where(np.abs(value) < tiny, value * value.dtype.type(0), value)

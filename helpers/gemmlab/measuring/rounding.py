"""How far rounding can move one sum, worked out from the terms that go into it.

The textbook bound, K·u·Σ|a·b|, holds for any data, and so hides a dropped tile at large K.
These terms allow far less:

- A running sum lies on a grid, one unit in its last place apart. Adding a term loses the
  **residue**: the part of the term that lies off that grid. Small whole numbers have none.
- Residues of random data cancel, and those of constant data pile up. So we add them up, on each
  grid that the running sum can reach, and allow some standard deviations on top.
- The order of the additions is unknown, but it does not depend on the values. A kernel sums runs
  of terms, or every n-th term, and `reach` bounds both.
- Tensor cores truncate each term, and the sum after every few. The second loss never cancels.

Arrays of terms have a row for each sum.
"""

import itertools
from collections.abc import Callable

import ml_dtypes
import numpy as np

EXTRA_ROUNDINGS = 8  # of each product, of alpha and beta, and the joining of partial sums
GRIDS = 8  # each half as wide as the one before
DEVIATIONS = 6  # beyond the residues' own reach, which is about as many again
SHORTEST_GROUP = 4  # the fewest terms that a tensor core adds at once
TF32X3_ERROR = 2.0**-18  # of one term: the split, and the short sums on tensor cores
TF32_DROPPED_BITS = 13


def roundoff(dtype: np.dtype) -> float:
    """u: the largest relative error of rounding to this type."""
    return float(ml_dtypes.finfo(dtype).eps) / 2


def sum_type(dtype: np.dtype) -> np.dtype:
    """The floating-point type in which a kernel sums and scales operands of this type."""
    return np.dtype(np.float64 if dtype == np.float64 else np.float32)


def allowance(
    a: np.ndarray, b: np.ndarray, addend: np.ndarray, alpha: float, precision: str | None
) -> np.ndarray:
    """The error that a right kernel may have in alpha·Σ a[i]·b[i] + addend[i], for each i."""
    unit, terms = roundoff(sum_type(a.dtype)), a.astype(np.float64) * b.astype(np.float64)
    truncates = a.dtype.itemsize == 2 or precision == "tf32"
    drift = abs(alpha) * _tf32_drift(a, b) if precision == "tf32" else np.zeros(len(a))
    least = _largest_as_stored(a, b) if truncates else 0

    def summing(scale: float) -> np.ndarray:
        scaled = scale * np.column_stack([addend / alpha, terms])  # C may start the running sum
        size = np.maximum(reach(scaled), abs(scale) * least)
        worst = scaled.shape[1] * unit * size * (1.5 if truncates else 1)
        spacing = np.ldexp(unit, np.frexp(size)[1])
        measured = spacing * _losses(scaled / spacing[:, None], truncates)
        # Operands that were cut to tf32 have other residues than the ones that we measured.
        return abs(alpha / scale) * np.where(drift > 0, worst, np.fmin(measured, worst))

    magnitude = abs(alpha) * np.abs(terms).sum(axis=1)
    error = np.max([summing(scale) for scale in {1, alpha}], axis=0)  # alpha comes first or last
    error += drift + EXTRA_ROUNDINGS * unit * (magnitude + np.abs(addend))
    return error + (TF32X3_ERROR * magnitude if precision == "tf32x3" else 0)


def reach(terms: np.ndarray) -> np.ndarray:
    """How large a running sum can grow. The Fourier transform finds periodic signs."""
    length = 1 << (terms.shape[1] - 1).bit_length()
    return np.maximum(_largest_run(terms), np.abs(np.fft.rfft(terms, length)).max(axis=1))


def _largest_run(terms: np.ndarray) -> np.ndarray:
    running = terms.cumsum(axis=1)
    return running.max(axis=1, initial=0) - running.min(axis=1, initial=0)


def _losses(terms: np.ndarray, truncates: bool) -> np.ndarray:
    """The error of adding up terms that are given in last places of the largest running sum."""
    rounded = _residues(terms, 2, np.rint)
    if not truncates:
        return rounded
    groups = np.minimum(np.count_nonzero(terms % 1, axis=1), terms.shape[1] / SHORTEST_GROUP + 1)
    return np.maximum(rounded, groups + _residues(terms, 1 / 2, np.trunc))


def _residues(terms: np.ndarray, widest: float, to_grid: Callable[..., np.ndarray]) -> np.ndarray:
    total = np.zeros(len(terms))
    for grid in widest / 2.0 ** np.arange(GRIDS):
        residues = terms - grid * to_grid(terms / grid)
        total += reach(residues)
        if grid == widest:
            total += DEVIATIONS * np.linalg.norm(residues, axis=1)
    return total + np.abs(residues).sum(axis=1)  # no finer grid loses more than this


def _largest_as_stored(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Tensor cores line terms up by their exponents, and a subnormal's is the smallest normal's."""
    smallest = float(ml_dtypes.finfo(a.dtype).smallest_normal)
    left, right = (np.maximum(np.abs(x.astype(np.float64)), smallest) * (x != 0) for x in (a, b))
    return (left * right).max(axis=1, initial=0)


def _tf32_drift(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How far the sum moves if each operand is truncated or rounded to tf32."""
    exact, pairs = a.astype(np.float64) * b, itertools.product(_as_tf32(a), _as_tf32(b))
    drifts = [_largest_run(left * right - exact) for left, right in pairs]
    return np.max(drifts, axis=0) + np.min(drifts, axis=0)  # a ragged end may go another way


def _as_tf32(x: np.ndarray) -> list[np.ndarray]:
    """Truncated; rounded with ties away from zero, as `cvt.rna` does; and with ties to even."""
    bits, place = x.view(np.uint32), 1 << TF32_DROPPED_BITS
    carries = (0, place // 2, place // 2 - 1 + (bits >> TF32_DROPPED_BITS & 1))
    forms = [((bits + carry) // place * place).view(np.float32) for carry in carries]
    return [np.where(np.isinf(form), forms[0], form).astype(np.float64) for form in forms]

"""`check` and `check_sums`: compare a result with a reference that owes nothing to the kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmlab import runtime
from gemmlab.measuring.diagnosis import diagnose
from gemmlab.measuring.reference import (
    Epilogue,
    Expected,
    Product,
    is_exact,
    through_epilogue,
    wrong_elements,
)
from gemmlab.measuring.semiring_reference import built_in_name, semiring_product
from gemmlab.operations.product import DTYPES, PRECISIONS, type_name


class CheckError(AssertionError):
    """A result is wrong. `wrong` is True at each wrong element."""

    def __init__(self, message: str, wrong: np.ndarray | None = None) -> None:
        super().__init__(message)
        self.wrong = wrong


@dataclass(frozen=True, repr=False)
class Verdict:
    """A passed check. It prints alike on every machine; `error` is ‖result − exact‖ / ‖exact‖."""

    subject: str
    error: float

    def __repr__(self) -> str:
        return f"Correct: {self.subject}"


def check(
    d: Any,
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: float = 1,
    beta: float | None = None,
    precision: str | None = None,
    semiring: Any = None,
    epilogue: Epilogue | None = None,
) -> Verdict:
    """Check that d is epilogue(alpha·a·b + beta·c), or raise an AssertionError that says how not.

    Integers must be exact. Floats may differ by the rounding that their type and K explain.
    `epilogue` is a numpy function of the whole matrix, given in f64 (int64 for integers).
    """
    result, (a, b) = runtime.to_host(d), _operands(a, b, precision)
    (m, k), n = a.shape, b.shape[1]
    subject = f"{m}×{n}×{k} {precision or type_name(a.dtype)}"
    if beta is None:
        beta = 0 if c is None else 1
    if c is None and beta != 0:
        raise ValueError(f"beta is {beta}, but there is no c to scale")
    c = None if beta == 0 else runtime.to_host(c)
    if c is not None and c.shape not in ((m, n), (n,), (1, n), (m, 1), (1, 1), (1,), ()):
        raise ValueError(f"c has shape {c.shape}, but the product has shape {(m, n)}")

    with np.errstate(all="ignore"):
        name = None if semiring is None else built_in_name(semiring) or "custom semiring"
        subject = f"{subject}, {name}" if name else subject
        if name in (None, "plus_times"):
            return _judge_product(
                result, Product(a, b, c, alpha, beta, precision), epilogue, subject
            )
        if c is not None or alpha != 1 or precision or epilogue:
            raise ValueError("a semiring product takes no c, alpha, precision or epilogue")
        expected = semiring_product(a, b, semiring)
        return _verdict(result, expected, _compare(result, expected, subject), subject)


def check_sums(
    sums: Any, a: Any, b: Any, *, operand: str = "a", precision: str | None = None
) -> Verdict:
    """Check the sums along K that `matmul_reduce_k` returns: M of them for "a", N for "b"."""
    if operand not in ("a", "b"):
        raise ValueError(f'operand must be "a" or "b", not {operand!r}')
    result, (a, b) = runtime.to_host(sums), _operands(a, b, precision)
    summed = a if operand == "a" else b.T
    count, k = summed.shape
    subject = f"{count} sums of {operand.upper()} along K = {k}, {precision or type_name(a.dtype)}"
    with np.errstate(all="ignore"):
        product = Product(summed, np.ones((k, 1), a.dtype), None, 1, 0, precision)
        product.widen(np.arange(count))
        values, slack = product.expected.values, product.expected.slack
        expected = Expected(values[:, 0], np.ravel(slack))
        return _verdict(result, expected, _compare(result, expected, subject), subject)


def _operands(a: Any, b: Any, precision: str | None) -> tuple[np.ndarray, np.ndarray]:
    a, b = runtime.to_host(a), runtime.to_host(b)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(
            f"cannot multiply a of shape {a.shape} by b of shape {b.shape}; "
            "the result comes first, then a and b"
        )
    if a.dtype != b.dtype or a.dtype not in DTYPES.values():
        known = ", ".join(name for name in DTYPES if name not in PRECISIONS)
        raise TypeError(f"a and b must share one of the types {known}, not {a.dtype} and {b.dtype}")
    if precision not in (None, *PRECISIONS):
        raise ValueError(f"precision must be None or one of {PRECISIONS}, not {precision!r}")
    if precision and a.dtype != np.float32:
        raise TypeError(f"precision={precision!r} is for f32 operands, not {type_name(a.dtype)}")
    return a, b


def _judge_product(
    result: np.ndarray, product: Product, epilogue: Epilogue | None, subject: str
) -> Verdict:
    def attempt() -> tuple[Expected, np.ndarray]:
        expected = product.expected
        if epilogue is not None:
            expected = through_epilogue(expected, epilogue, product.sum_dtype)
        return expected, _compare(result, expected, subject)

    expected, wrong = attempt()
    if wrong.any():
        # An epilogue may move elements about, and then any row may be the one that needs room.
        product.widen(np.arange(len(product.a)) if epilogue else np.flatnonzero(wrong.any(axis=1)))
        expected, wrong = attempt()
    return _verdict(result, expected, wrong, subject, None if epilogue else product)


def _compare(result: np.ndarray, expected: Expected, subject: str) -> np.ndarray:
    shape = expected.values.shape
    if result.shape != shape:
        hint = " Is it transposed?" if result.shape == shape[::-1] else ""
        message = f"{subject}: the result has shape {result.shape} and should have {shape}.{hint}"
        raise CheckError(message, np.ones(result.shape, bool))
    return wrong_elements(result, expected)


def _verdict(
    result: np.ndarray,
    expected: Expected,
    wrong: np.ndarray,
    subject: str,
    product: Product | None = None,
) -> Verdict:
    if wrong.any():
        raise CheckError(f"{subject}: {diagnose(result, expected, wrong, product)}", wrong)
    if is_exact(result.dtype) and is_exact(expected.values.dtype):
        return Verdict(subject, 0.0)
    finite = np.isfinite(expected.values) & np.isfinite(result)
    exact = expected.values[finite].astype(np.float64)
    scale = np.abs(exact).max(initial=0)  # keeps the squares in range
    if scale == 0:
        return Verdict(subject, 0.0)
    miss = (result[finite].astype(np.float64) - exact) / scale
    return Verdict(subject, float(np.linalg.norm(miss) / np.linalg.norm(exact / scale)))

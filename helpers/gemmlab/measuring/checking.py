"""`check` and `check_sums`: compare a result with a reference that owes nothing to the kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gemmlab import runtime
from gemmlab.errors import Diagnosis
from gemmlab.measuring import batch_checking
from gemmlab.measuring.diagnosis import Given, diagnose
from gemmlab.measuring.epilogues import Epilogue, slacks_after
from gemmlab.measuring.fp8_reference import Fp8Reference, with_scale
from gemmlab.measuring.inputs import require_written, unwritten
from gemmlab.measuring.reference import (
    Expected,
    Reference,
    beyond,
    excess,
    is_exact,
    wrong_elements,
)
from gemmlab.measuring.semiring_reference import built_in_name, semiring_product
from gemmlab.operations.ends import as_array
from gemmlab.operations.product import DTYPES, FAST, FP8, PRECISIONS, type_name
from gemmlab.runtime.kinds import is_array, kind_of
from gemmlab.runtime.recording import latest


class CheckError(Diagnosis, AssertionError):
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
    a_scale: Any = None,
    b_scale: Any = None,
    ends: Any = None,
    precision: str | None = None,
    semiring: Any = None,
    epilogue: Epilogue | None = None,
    out_dtype: DTypeLike | None = None,
) -> Verdict:
    """Check that d is epilogue(alpha·a·b + beta·c), or raise an AssertionError that says how not.

    Integers must be exact. Floats may differ by the rounding that these operands can cause.
    fp8 operands stand for their values times `a_scale` and `b_scale`, as in `matmul`.
    `epilogue` is a numpy function of the whole matrix, given in f64 (int64 for integers).
    `out_dtype` allows for rounding to a narrower type than `matmul` would return.
    Shapes follow numpy's rules, or with `ends` those of `grouped_matmul`.

    `epilogue` may mix elements or change the shape, and is called several times. A pass has the
    relative `error` in the norm, and a failure has the mask `wrong`.
    """
    arrays = d, a, b
    result, a, b = _result(d), _on_host(a), _on_host(b)
    if beta is None:
        beta = 0 if c is None else 1
    if c is None and beta != 0:
        raise ValueError(f"beta is {beta}, but there is no c to scale")
    c = None if beta == 0 else _on_host(c)
    if (a.ndim, b.ndim) != (2, 2) or ends is not None:
        scales = [_on_host(x) if hasattr(x, "shape") else x for x in (a_scale, b_scale)]
        arguments = dict(zip(("a_scale", "b_scale"), scales, strict=True))
        arguments |= {"c": c, "alpha": alpha, "beta": beta, "precision": precision}
        arguments |= {"semiring": semiring, "epilogue": epilogue, "out_dtype": out_dtype}
        return _check_parts(result, a, b, ends, arguments)
    a, b = _operands(a, b, precision)
    (m, k), n = a.shape, b.shape[1]
    subject = f"{m}×{n}×{k} {_types(a, b, precision)}"
    is_scaled = type_name(a.dtype) in FP8 or a_scale is not None or b_scale is not None
    scaled = (with_scale("a", a, a_scale), with_scale("b", b, b_scale)) if is_scaled else None
    if c is not None and c.shape not in ((m, n), (n,), (1, n), (m, 1), (1, 1), (1,), ()):
        raise ValueError(f"c has shape {c.shape}, but the product has shape {(m, n)}")
    if alpha == 0:  # A and B are not read, as in BLAS
        a, b = a[:, :0], b[:0]
    for label, operand in (("a", a), ("b", b), ("c", c)):
        if operand is not None:
            require_written(label, operand)

    name = None if semiring is None else built_in_name(semiring) or "custom semiring"
    usual = DTYPES["bf16"] if scaled else a.dtype
    case = _Case(result, f"{subject}, {name}" if name else subject, usual, out_dtype)
    if alpha != 0:
        is_from_gpu = is_array(d) and kind_of(d).memory == "gpu"
        samples = None if is_from_gpu else getattr(latest, "samples", None)
        case.given = Given(*arrays, (a, b), samples)
    with np.errstate(all="ignore"):
        if name in (None, "plus_times"):
            rest = c, alpha, beta, precision
            product = (
                Fp8Reference(scaled[0], scaled[1], *rest) if scaled else Reference(a, b, *rest)
            )
            return case.judge_epilogue(product, epilogue) if epilogue else case.judge(product)
        if c is not None or alpha != 1 or precision or epilogue:
            raise ValueError("a semiring product takes no c, alpha, precision or epilogue")
        expected = semiring_product(a, b, semiring)
        expected.stored = case.stored_type(expected.values)
        return case.verdict(expected, wrong_elements(result, expected))


def _check_parts(
    result: np.ndarray, a: np.ndarray, b: np.ndarray, ends: Any, arguments: dict[str, Any]
) -> Verdict:
    """The error is that of the worst part that was checked."""
    _operands(np.empty((0, 0), a.dtype), np.empty((0, 0), b.dtype), arguments["precision"])
    if ends is None:
        parts = batch_checking.batch(a, b, arguments)
    else:
        parts = batch_checking.groups(a, b, _on_host(as_array(ends)), arguments)
    subject, error = f"{parts.subject} {_types(a, b, arguments['precision'])}", 0.0
    if result.shape != parts.shape:
        complaint = f"the result has shape {result.shape} and should have {parts.shape}."
        raise CheckError(f"{subject}: {complaint}", np.ones(result.shape, bool))
    d = result.reshape(parts.as_matrices)
    for name, place, own in parts.of(d):
        try:
            error = max(error, check(d[place], **own).error)
        except CheckError as failure:
            wrong = np.zeros(d.shape, bool)
            wrong[place] = failure.wrong
            complaint = f"in {name}, " * bool(name) + str(failure).partition(": ")[2]
            raise CheckError(f"{subject}: {complaint}", wrong.reshape(result.shape)) from None
    return Verdict(subject, error)


def check_sums(
    sums: Any,
    a: Any,
    b: Any,
    *,
    operand: str = "a",
    precision: str | None = None,
    out_dtype: DTypeLike | None = None,
) -> Verdict:
    """Check the sums along K that `matmul_reduce_k` returns: M of them for "a", N for "b"."""
    if operand not in ("a", "b"):
        raise ValueError(f'operand must be "a" or "b", not {operand!r}')
    result, (a, b) = _result(sums), _operands(a, b, precision)
    summed = a if operand == "a" else b.T
    require_written(operand, summed)
    count, k = summed.shape
    subject = f"{count} sums of {operand.upper()} along K = {k}, {precision or type_name(a.dtype)}"
    with np.errstate(all="ignore"):
        product = Reference(summed, np.ones((k, 1), a.dtype), None, 1, 0, precision)
        usual = product.sum_dtype if product.rounds else DTYPES["int32"]
        return _Case(result, subject, usual, out_dtype).judge(product, shape=(count,))


def _on_host(array: Any) -> np.ndarray:
    values = runtime.to_host(array)
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def _result(array: Any) -> np.ndarray:
    values = _on_host(array)
    if not np.can_cast(values.dtype, np.float64, "same_kind"):
        raise TypeError(f"the result must hold real numbers, not {values.dtype}")
    return values


def _operands(a: Any, b: Any, precision: str | None) -> tuple[np.ndarray, np.ndarray]:
    a, b = _on_host(a), _on_host(b)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(
            f"cannot multiply a of shape {a.shape} by b of shape {b.shape}; "
            "the result comes first, then a and b"
        )
    are_fp8 = type_name(a.dtype) in FP8 and type_name(b.dtype) in FP8
    if not are_fp8 and (a.dtype != b.dtype or a.dtype not in DTYPES.values()):
        known = ", ".join(name for name in DTYPES if name not in PRECISIONS)
        raise TypeError(f"a and b must share one of the types {known}, not {a.dtype} and {b.dtype}")
    if precision not in (None, *(precisions := (*PRECISIONS, FAST))):
        raise ValueError(f"precision must be None or one of {precisions}, not {precision!r}")
    if precision and not (are_fp8 if precision == FAST else a.dtype == np.float32):
        meant = "fp8" if precision == FAST else "f32"
        raise TypeError(
            f"precision={precision!r} is for {meant} operands, not {type_name(a.dtype)}"
        )
    return a, b


def _types(a: np.ndarray, b: np.ndarray, precision: str | None) -> str:
    if precision in PRECISIONS:
        return precision
    names = " by ".join(dict.fromkeys(type_name(x.dtype) for x in (a, b)))
    return f"{names}, fast sums" if precision else names


@dataclass
class _Case:
    """One result before the judge. `usual` is its type if nobody asks for another."""

    result: np.ndarray
    subject: str
    usual: np.dtype
    out_dtype: DTypeLike | None
    given: Given | None = None

    def judge(self, product: Reference, shape: tuple[int, ...] | None = None) -> Verdict:
        values = product.values.reshape(shape or product.values.shape)
        stored = self.stored_type(values)
        if not product.rounds:
            expected = Expected(values, product.slack, stored)
            return self.verdict(expected, wrong_elements(self.result, expected), product)
        errors = excess(self.result, values, stored).reshape(product.values.shape)
        product.widen(np.flatnonzero(beyond(errors, product.slack).any(axis=1)))
        product.examine(_suspicion(errors, product.slack))
        wrong = beyond(errors, product.slack).reshape(values.shape)
        del errors
        expected = Expected(values, product.slack.reshape(values.shape), stored)
        return self.verdict(expected, wrong, product)

    def judge_epilogue(self, product: Reference, epilogue: Epilogue) -> Verdict:
        values = np.asarray(epilogue(product.values.copy()))
        stored = self.stored_type(values, chosen=True)
        if product.rounds:
            errors = excess(self.result, values, stored)
            slack = next(slacks_after(epilogue, product, values, self.result))
            if doubtful := beyond(errors, slack).any():
                product.widen(np.arange(len(product.a)))  # an epilogue may move elements about
            in_place = values.shape == product.values.shape
            suspicion = _suspicion(errors, slack) if in_place else np.ones(product.values.shape)
            # An output may depend on any input, so no element gets less room for another's sake.
            product.examine(suspicion, limits=(1, np.inf if doubtful else 1))
        for slack in slacks_after(epilogue, product, values, self.result):
            expected = Expected(values, slack, stored)
            if not (wrong := wrong_elements(self.result, expected)).any():
                break
        return self.verdict(expected, wrong)

    def stored_type(self, values: np.ndarray, chosen: bool = False) -> np.dtype:
        """The type that these values may be rounded to. `chosen` says that an epilogue made them.

        The result's own type can make the check stricter, but never looser.
        """
        found, usual = self.result.dtype, self.usual
        if self.result.shape != values.shape:
            hint = " Is it transposed?" if self.result.shape == values.shape[::-1] else ""
            complaint = f"the result has shape {self.result.shape} and should have {values.shape}."
            raise CheckError(f"{self.subject}: {complaint}{hint}", np.ones(self.result.shape, bool))
        if self.out_dtype is not None:
            return np.dtype(self.out_dtype).newbyteorder("=")
        if is_exact(values.dtype):
            return values.dtype
        if is_exact(usual):
            usual = DTYPES["f32"]
        if chosen and values.dtype != np.float64 and found != usual:
            return values.dtype
        return found if np.can_cast(usual, found) else usual

    def verdict(
        self, expected: Expected, wrong: np.ndarray, product: Reference | None = None
    ) -> Verdict:
        result = self.result
        wrong = wrong | unwritten(result)
        if wrong.any():
            diagnosis = diagnose(result, expected, wrong, product, self.given)
            raise CheckError(f"{self.subject}: {diagnosis}", wrong)
        if is_exact(result.dtype) and is_exact(expected.values.dtype):
            return Verdict(self.subject, 0.0)
        finite = np.isfinite(expected.values) & np.isfinite(result)
        exact = expected.values[finite].astype(np.float64, copy=False)
        scale = np.abs(exact).max(initial=0)  # keeps the squares in range
        if scale == 0:
            return Verdict(self.subject, 0.0)
        miss = (result[finite].astype(np.float64) - exact) / scale
        return Verdict(self.subject, float(np.linalg.norm(miss) / np.linalg.norm(exact / scale)))


def _suspicion(errors: np.ndarray, slack: np.ndarray) -> np.ndarray:
    return np.divide(errors, slack, out=np.zeros(errors.shape), where=errors != 0)

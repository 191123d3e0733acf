"""Comparisons and selections."""

from collections.abc import Callable

import numpy as np

from ..machine import Machine
from ..masks import Array
from ..ops import Op, Run, instruction
from ..ptx.types import DTYPES
from .floating import FLOATS
from .packing import pack, unpack
from .rounding import flush_subnormals

Test = Callable[[Array, Array], Array]

_TESTS: dict[str, Test] = {
    "eq": np.equal,
    "ne": np.not_equal,
    **dict.fromkeys(("lt", "lo"), np.less),
    **dict.fromkeys(("le", "ls"), np.less_equal),
    **dict.fromkeys(("gt", "hi"), np.greater),
    **dict.fromkeys(("ge", "hs"), np.greater_equal),
}
# A final "u" makes a test hold when an operand is NaN.
_FLOAT_TESTS: dict[str, Test] = _TESTS | {
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}
_COMBINE = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}


def _test(op: Op, kind: str) -> Test:
    """For a packed type, the result has a last axis of two."""
    tests = _FLOAT_TESTS if kind in FLOATS else _TESTS
    test, flushes, packed = tests[op.need(*tests)], op.take("ftz"), kind.endswith("x2")
    if not (flushes or packed):
        return test

    def prepare(value: Array) -> Array:
        value = unpack(value, DTYPES[kind[:-2]]) if packed else value
        return flush_subnormals(value) if flushes else value

    return lambda a, b: test(prepare(a), prepare(b))


@instruction("setp")
def _set_predicate(op: Op) -> Run:
    kind = op.type()
    test, combine = _test(op, kind), op.take(*_COMBINE)
    if not combine and "|" not in op.operands[0]:
        return op.compute(test, "pred", kind, kind)
    a, b, *others = op.readers(kind, kind, *["pred"] * bool(combine))
    writes = [op.writer(text, "pred") for text in op.operands[0].split("|")]

    def run(m: Machine) -> None:
        holds = test(a(m), b(m))
        results = [holds[..., 0], holds[..., 1]] if holds.ndim == 4 else [holds, ~holds]
        if combine:
            results = [_COMBINE[combine](each, others[0](m)) for each in results]
        for write, result in zip(writes, results, strict=False):
            write(m, result)

    return run


@instruction("set")
def _set_value(op: Op) -> Run:
    result, kind = op.type(), op.type()
    test, combine = _test(op, kind), op.take(*_COMBINE)
    dtype = DTYPES[result.removesuffix("x2")]
    if kind.endswith("x2") and result not in FLOATS:
        dtype = DTYPES["u16"]
    true = np.ones((), dtype) if result in FLOATS else ~np.zeros((), dtype)

    def choose(a: Array, b: Array, *other: Array) -> Array:
        holds = test(a, b)
        if combine:
            holds = _COMBINE[combine](holds, other[0][..., None] if holds.ndim == 4 else other[0])
        value = np.where(holds, true, np.zeros((), dtype))
        return pack(value) if holds.ndim == 4 else value

    return op.compute(choose, result, kind, kind, *["pred"] * bool(combine))


def _choose(a: Array, b: Array, first: Array) -> Array:
    if first.size == 1:
        return a if first else b
    return np.where(first, a, b)


@instruction("selp")
def _select(op: Op) -> Run:
    kind = op.type()
    return op.compute(_choose, kind, kind, kind, "pred")


@instruction("slct")
def _select_by_sign(op: Op) -> Run:
    kind, sign = op.type(), op.type()
    return op.compute(lambda a, b, c: _choose(a, b, c >= 0), kind, kind, kind, sign)

"""`matmul` and its siblings."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gemmlab.runtime import borrow, get_backend

from .call import Array, Call, Extras, Options
from .computing import compute
from .ends import as_array
from .planning import Plan
from .quantizing import Block, quantized
from .request import examine
from .semirings import SEMIRINGS, Semiring
from .stage import Stage

_NUMBERS = float, int, np.floating, np.integer
_NO_OPTIONS, _ONLY_GROUPED = Options(), Options(grouped="m")


def matmul(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1,
    beta: float | None = None,
    a_scale: Array | float | None = None,
    b_scale: Array | float | None = None,
    out: Array | None = None,
    out_dtype: Any = None,
    stage: str | Stage | None = None,
    precision: str | None = None,
    split_k: int | None = None,
    stream: Any = None,
) -> Array:
    """alpha·a·b + beta·c, as an array of `a`'s kind.

    Shapes follow numpy's rules: an operand may be a vector or a batch, and batches broadcast.
    `beta` is 1 if `c` is given. With `beta=0`, `c` is never read, nor `a` and `b` with `alpha=0`.
    `c` may broadcast, and `out` may be `c` itself. int8 gives int32, and an overflow leaves `out`
    alone. f16 and bf16 can give f32, through `out_dtype` or an f32 `out`.
    `precision` lets f32 use tensor cores: "tf32" is quick and rough, "tf32x3" as good as f32.
    fp8 operands stand for their values times `a_scale` and `b_scale`, whose shapes give the blocks
    that they serve. They give bf16, from sums in f32 unless `precision` is "fast".
    Without `stage` and `split_k`, the quickest ones for this GPU and this shape are chosen.
    `stream` is a PyCUDA, PyTorch or CuPy stream, or its handle. Under `torch.compile` the call is
    the operator `gemmlab::matmul`.
    """
    is_plain = out_dtype is stage is precision is split_k is None
    options = _NO_OPTIONS if is_plain else Options(out_dtype, stage, precision, split_k)
    beta = 0 if c is beta is None else _beta(c, beta)
    if a_scale is b_scale is None:
        return _dispatch(Call(a, b, c, out, alpha, beta, options, stream))[0]
    alpha, extras = _with_scales(alpha, a_scale, b_scale, None)
    return _dispatch(Call(a, b, c, out, alpha, beta, options, stream, extras))[0]


def grouped_matmul(
    a: Array,
    b: Array,
    ends: Array,
    *,
    a_scale: Array | float | None = None,
    b_scale: Array | float | None = None,
    out: Array | None = None,
    out_dtype: Any = None,
    stage: str | Stage | None = None,
    precision: str | None = None,
    stream: Any = None,
) -> Array:
    """Rows `ends[g - 1]` to `ends[g]` of `a` times `b[g]`, for every group g, in one launch.

    `a` is M×K, `b` is groups×K×N, and the result is M×N, with zeros past the last end. `ends` may
    be on the GPU, and is then never read back. The options are those of `matmul`.
    """
    is_plain = out_dtype is stage is precision is None
    options = _ONLY_GROUPED if is_plain else Options(out_dtype, stage, precision, grouped="m")
    alpha: float = 1
    extras = None, None, as_array(ends)
    if not (a_scale is b_scale is None):
        alpha, extras = _with_scales(alpha, a_scale, b_scale, extras[-1])
    return _dispatch(Call(a, b, None, out, alpha, 0, options, stream, extras))[0]


def matmul_reduce_k(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    operand: str = "a",
    alpha: float = 1,
    beta: float | None = None,
    out: Array | None = None,
    out_dtype: Any = None,
    stage: str | Stage | None = None,
    precision: str | None = None,
    split_k: int | None = None,
    stream: Any = None,
) -> tuple[Array, Array]:
    """What `matmul` gives, and with it `a.sum(1)` for operand "a" or `b.sum(0)` for "b".

    The sums are f32 (f64 for f64), and are not scaled by `alpha`.
    """
    options = Options(out_dtype, stage, precision, split_k, _operand(operand))
    return _dispatch(Call(a, b, c, out, alpha, _beta(c, beta), options, stream))


def semiring_matmul(
    a: Array, b: Array, semiring: str | Semiring, *, out: Array | None = None, stream: Any = None
) -> Array:
    """The product of `a` and `b` with other operators: a name in `SEMIRINGS`, or a `Semiring`."""
    return _dispatch(Call(a, b, None, out, 1, 0, Options(semiring=_semiring(semiring)), stream))[0]


def quantize(
    x: Array, type: Any = "e4m3", block: Block = None, *, stream: Any = None
) -> tuple[Array, Array]:
    """fp8 values, and an f32 scale for each block, such that values × scale is close to `x`.

    `x` is f64, f32, f16 or bf16, and may be a vector or a batch.
    `block` is (rows, columns), where None is a whole side: (1, None) gives a scale to each row.
    Without it, one scale serves the whole matrix. Both results are arrays of `x`'s kind and order.
    """
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(x, torch.Tensor):
        return quantized(x, type, block, stream)
    if not (x.requires_grad or torch.compiler.is_compiling() or torch._C._is_tracing()):
        return quantized(x, type, block, stream)
    from .pytorch import quantizing

    return quantizing.run(x, type, block, stream)


def plan(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    operand: str | None = None,
    semiring: str | Semiring | None = None,
    ends: Array | None = None,
    alpha: float = 1,
    beta: float | None = None,
    a_scale: Array | float | None = None,
    b_scale: Array | float | None = None,
    out: Array | None = None,
    out_dtype: Any = None,
    stage: str | Stage | None = None,
    precision: str | None = None,
    split_k: int | None = None,
) -> Plan:
    """Compile what `matmul` would launch, and run nothing. Print the result to see the launches.

    With `operand` it is the plan of `matmul_reduce_k`, with `semiring` of `semiring_matmul`, and
    with `ends` of `grouped_matmul`.
    """
    sums, operators = operand and _operand(operand), _semiring(semiring) if semiring else None
    if semiring and (c is not None or alpha != 1 or any((operand, stage, precision, split_k))):
        raise ValueError("a semiring product takes no option but out")
    if ends is not None and (c is not None or alpha != 1 or any((operand, semiring, split_k))):
        raise ValueError("groups take no option but out, out_dtype, stage and precision")
    grouped = None if ends is None else "m"
    options = Options(out_dtype, stage, precision, split_k, sums, operators, grouped)
    a, b, c, out = map(borrow, (a, b, c, out))
    alpha, given = _with_scales(alpha, a_scale, b_scale, as_array(ends) if grouped else None)
    extras = Extras(*map(borrow, given))
    call = Call(a, b, c, out, alpha, _beta(c, beta), options, None, extras)
    return examine(call, get_backend())[0].on_copies().plan


def _dispatch(call: Call) -> tuple[Array, Array]:
    if (torch := sys.modules.get("torch")) is None:
        return compute(call)
    if torch.compiler.is_compiling() or torch._C._is_tracing():
        from .pytorch import compiled

        return compiled.run(call)
    return _eager()(call)


@cache
def _eager() -> Callable[[Call], tuple[Array, Array]]:
    from .pytorch import eager

    return eager.run


def _beta(c: Array | None, beta: Any) -> Any:
    if beta is None:
        return 0 if c is None else 1
    if c is None and beta != 0:
        raise ValueError(f"beta={beta!r} scales c, but no c was given")
    return beta


def _with_scales(alpha: Any, a_scale: Any, b_scale: Any, ends: Any) -> tuple[Any, tuple[Any, ...]]:
    """alpha and a call's extras. A scale that is a plain number joins alpha."""
    if isinstance(a_scale, _NUMBERS):
        alpha, a_scale = alpha * float(a_scale), None
    if isinstance(b_scale, _NUMBERS):
        alpha, b_scale = alpha * float(b_scale), None
    return alpha, (a_scale, b_scale, ends)


def _operand(operand: Any) -> str:
    if operand not in ("a", "b"):
        raise ValueError(f'operand must be "a" or "b", not {operand!r}')
    return operand


def _semiring(semiring: Any) -> Semiring:
    if isinstance(semiring, Semiring):
        return semiring
    if not isinstance(semiring, str):
        raise TypeError(f"semiring must be a name or a Semiring, not {type(semiring).__name__}")
    if semiring not in SEMIRINGS:
        raise ValueError(f"semiring must be one of {', '.join(SEMIRINGS)}, not {semiring!r}")
    return SEMIRINGS[semiring]

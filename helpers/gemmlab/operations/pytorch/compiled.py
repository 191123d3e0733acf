"""A call under `torch.compile`, `torch.export` or `torch.jit.trace`: one operator in the graph."""

import ctypes
from typing import Any

import torch
from torch import Tensor

from ..call import Call, Options
from ..computing import compute
from ..semirings import Semiring
from ..stage import Stage
from . import eager, rules

# An operator takes only tensors and plain values, so a call's options go by a name.
_options_by_name: dict[str, Options] = {}
_outside_the_graph = torch.compiler.disable(eager.run)


def run(call: Call) -> tuple[Any, Any]:
    a, b, c, out, alpha, beta, options, stream = call
    arrays = a, b, c, out
    fits_a_graph = (
        all(isinstance(x, Tensor) and x.dim() == 2 for x in (a, b))
        and all(x is None or isinstance(x, Tensor) for x in (c, out))
        and all(isinstance(x, (int, float)) for x in (alpha, beta))
        and stream is None
    )
    # Dynamo hands no object to a constant function, but it does hand over, and guard, an id.
    ids = [id(x) if isinstance(x, (Stage, Semiring)) else 0 for x in options]
    name = _name(ids, [None if ids[i] else x for i, x in enumerate(options)])
    if not fits_a_graph or (
        rules.wants_gradients(arrays) and (out is not None or not _is_differentiable(name))
    ):
        return _outside_the_graph(call)
    a, b, c = rules.autocast(arrays, options)
    d, sums = matmul(a, b, c, float(alpha), float(beta), name, None if out is None else out.dtype)
    if out is not None and out.shape != d.shape:
        return _outside_the_graph(call)  # which says what is wrong
    return d if out is None else out.copy_(d), sums if options.sums else None


@torch.compiler.assume_constant_result
def _name(ids: list[int], values: list[Any]) -> str:
    """Runs once, while the graph is traced. The caller keeps the objects alive until then."""
    pairs = zip(ids, values, strict=True)
    options = [ctypes.cast(id, ctypes.py_object).value if id else x for id, x in pairs]
    _options_by_name[name := repr((ids, values))] = Options(*options)
    return name


@torch.compiler.assume_constant_result
def _is_differentiable(name: str) -> bool:
    return not rules.why_not_differentiable((None,) * 4, _options_by_name[name])


def _options(name: str, out_type: torch.dtype | None) -> Options:
    options = _options_by_name[name]
    return options._replace(out_dtype=out_type) if options.out_dtype is None else options


@torch.library.custom_op("gemmlab::matmul", mutates_args=())
def matmul(
    a: Tensor,
    b: Tensor,
    c: Tensor | None,
    alpha: float,
    beta: float,
    options: str,
    out_type: torch.dtype | None,
) -> tuple[Tensor, Tensor]:
    d, sums = compute(Call(a, b, c, None, alpha, beta, _options(options, out_type)))
    return d, d.new_empty(0) if sums is None else sums


@matmul.register_fake
def _results_without_values(a: Tensor, b: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    options = _options(*others[3:])
    dtype = torch.int32 if a.dtype == torch.int8 else a.dtype
    if options.out_dtype is not None:
        dtype = rules.torch_type(options.out_dtype)
    d = a.new_empty((a.shape[0], b.shape[1]), dtype=dtype)
    if options.sums is None:
        return d, d.new_empty(0)
    count = d.shape[0] if options.sums == "a" else d.shape[1]
    return d, d.new_empty(count, dtype=torch.promote_types(a.dtype, torch.float32))


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    a, b, c, alpha, beta, name, _ = inputs
    rules.remember(ctx, a, b, c, alpha, beta, _options_by_name[name])


def _backward(ctx: Any, grad_d: Tensor, grad_sums: Tensor) -> tuple[Any, ...]:
    return *rules.gradients(ctx, grad_d, grad_sums, run), None, None, None, None


matmul.register_autograd(_backward, setup_context=_remember)

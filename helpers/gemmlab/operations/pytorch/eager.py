"""A call in ordinary PyTorch code. With no gradients and no autocast, it goes straight on."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gemmlab.runtime import as_stream, keep_while_in_use, kind_of

from ..computing import compute
from . import rules

_is_autocasting = torch._C._is_any_autocast_enabled


def call(
    arrays: tuple[Any, ...], alpha: Any, beta: Any, options: tuple[Any, ...], stream: Any
) -> tuple[Any, Any]:
    a, b, c, out = arrays
    if not _TENSOR_TYPES[type(a), type(b), type(c), type(out)]:
        return compute(arrays, alpha, beta, options, stream)
    is_differentiated = rules.wants_gradients(arrays) or (
        forward_ad._current_level >= 0 and _has_tangents(arrays)
    )
    if is_differentiated or _is_autocasting():
        if stream is not None and isinstance(a, Tensor) and a.is_cuda:
            return _on_stream(arrays, alpha, beta, options, as_stream(stream))
        arrays = rules.autocast(arrays, options)
    if is_differentiated:
        if reason := rules.why_not_differentiable(arrays, options):
            raise RuntimeError(
                f"an argument requires grad, but {reason}, or call this under torch.no_grad()."
            )
        return Product.apply(*arrays[:3], alpha, beta, options)
    results = compute(arrays, alpha, beta, options, stream)
    if isinstance(out, Tensor):
        torch.autograd.graph.increment_version(out)  # so that autograd sees the change
    return results


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, Tensor | None]:
        a, b, c, alpha, beta, options = inputs
        results = compute((a, b, c, None), alpha, beta, options, None)
        rules.remember(ctx, a, b, c, float(alpha), float(beta), options)
        return results

    @staticmethod
    def backward(ctx: Any, grad_d: Tensor, grad_sums: Tensor | None) -> tuple[Any, ...]:
        return *rules.gradients(ctx, grad_d, grad_sums, call), None, None, None


class _TensorTypes(dict[tuple[type, ...], bool]):
    """Whether any of some types is a tensor's. A look-up is quicker than four `isinstance`."""

    def __missing__(self, types: tuple[type, ...]) -> bool:
        return self.setdefault(types, any(issubclass(each, Tensor) for each in types))


_TENSOR_TYPES = _TensorTypes()


def _has_tangents(arrays: tuple[Any, ...]) -> bool:
    tensors = (x for x in arrays if isinstance(x, Tensor))
    return any(forward_ad.unpack_dual(x).tangent is not None for x in tensors)


def _on_stream(
    arrays: tuple[Any, ...], alpha: Any, beta: Any, options: tuple[Any, ...], stream: Any
) -> tuple[Any, Any]:
    """Casts and the backward pass use PyTorch's current stream, so make it the one asked for."""
    kind: Any = kind_of(arrays[0])
    with kind.working_on(stream):
        results = call(arrays, alpha, beta, options, None)
    keep_while_in_use(arrays, [kind_of(x) if x is not None else None for x in arrays], stream)
    return results

"""A call in ordinary PyTorch code. With no gradients and no autocast, it goes straight on."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gemmlab.runtime import as_stream, keep_while_in_use, kind_of

from ..call import Call, Extras
from ..computing import compute
from . import gradients, rules

_is_autocasting = torch._C._is_any_autocast_enabled


def run(call: Call) -> tuple[Any, Any]:
    a, b, c, out, _, _, _, _, extras = call
    if not _TENSOR_TYPES[type(a), type(b), type(c), type(out)]:
        return compute(call)
    arrays = (a, b, c, out, extras[0], extras[1]) if extras else (a, b, c, out)
    is_differentiated = rules.wants_gradients(arrays) or (
        forward_ad._current_level >= 0 and _has_tangents(arrays)
    )
    if is_differentiated or _is_autocasting():
        if call.stream is not None and isinstance(a, Tensor) and a.is_cuda:
            return _on_stream(call)
        a, b, c = rules.autocast(call[:4], call.options)
        call = call._replace(a=a, b=b, c=c)
    if is_differentiated:
        if reason := rules.why_not_differentiable(arrays, call.options):
            raise RuntimeError(
                f"an argument requires grad, but {reason}, or call this under torch.no_grad()."
            )
        a_scale, b_scale, ends = call.extras or Extras()
        if not (ends is None or isinstance(ends, Tensor)):
            ends = torch.as_tensor(ends).clone()  # the backward pass needs them as they are now
        return Matmul.apply(a, b, c, call.alpha, call.beta, call.options, a_scale, b_scale, ends)
    results = compute(call)
    if isinstance(out, Tensor):
        torch.autograd.graph.increment_version(out)  # so that autograd sees the change
    return results


class Matmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, Tensor | None]:
        a, b, c, alpha, beta, options, *extras = inputs
        call = Call(a, b, c, None, alpha, beta, options, None, rules.extras_of(*extras))
        results = compute(call)
        gradients.remember(ctx, call)
        return results

    @staticmethod
    def backward(ctx: Any, grad_d: Tensor, grad_sums: Tensor | None) -> tuple[Any, ...]:
        return *gradients.gradients(ctx, grad_d, grad_sums, run), *[None] * 6


class _TensorTypes(dict[tuple[type, ...], bool]):
    """Whether any of some types is a tensor's. A look-up is quicker than four `isinstance`."""

    def __missing__(self, types: tuple[type, ...]) -> bool:
        return self.setdefault(types, any(issubclass(each, Tensor) for each in types))


_TENSOR_TYPES = _TensorTypes()


def _has_tangents(arrays: tuple[Any, ...]) -> bool:
    tensors = (x for x in arrays if isinstance(x, Tensor))
    return any(forward_ad.unpack_dual(x).tangent is not None for x in tensors)


def _on_stream(call: Call) -> tuple[Any, Any]:
    """Casts and the backward pass use PyTorch's current stream, so make it the one asked for."""
    arrays, stream = call.arrays, as_stream(call.stream)
    kind: Any = kind_of(call.a)
    with kind.working_on(stream):
        results = run(call._replace(stream=None))
    keep_while_in_use(arrays, [kind_of(x) if x is not None else None for x in arrays], stream)
    return results

"""What a product owes to autocast and autograd, whether it runs eagerly or is compiled."""

from typing import Any

import torch
from torch import Tensor

from ..call import Extras, Options
from ..rules import named_type
from ..stage import Stage
from ..stages import STAGES

_STOCK_FILES = tuple(stage.file for stage in STAGES.values())
_TYPE_NAMES = {torch.float16: "f16", torch.bfloat16: "bf16"}
FP8_REASON = (
    "fp8 values and their scales have no gradient, since it would need scales of its own. "
    "Quantise and multiply inside a torch.autograd.Function"
)


def autocast(arrays: tuple[Any, ...], options: Options) -> tuple[Any, Any, Any]:
    """a, b and c in the types that `torch.autocast` asks for. f64 and fp8 stay as they are."""
    a, b, c, out = arrays
    is_castable = out is None and options.semiring is None and _may_cast(a) and _may_cast(b)
    if not (is_castable and torch.is_autocast_enabled(a.device.type)):
        return a, b, c
    dtype = torch.get_autocast_dtype(a.device.type)
    stage = STAGES.get(options.stage) if isinstance(options.stage, str) else options.stage
    if options.precision is not None:
        dtype = torch.float32
    elif isinstance(stage, Stage) and _TYPE_NAMES.get(dtype) not in stage.types:
        dtype = torch.float16 if "f16" in stage.types else torch.float32
    if _may_cast(c):
        c = c.to(dtype if options.out_dtype is None else torch_type(options.out_dtype))
    return a.to(dtype), b.to(dtype), c


def extras_of(*arrays: Tensor | None) -> tuple[Any, ...]:
    return Extras(*arrays) if any(x is not None for x in arrays) else ()


def torch_type(asked: Any) -> torch.dtype:
    return asked if isinstance(asked, torch.dtype) else getattr(torch, named_type(asked).name)


def _may_cast(x: Any) -> bool:
    return isinstance(x, Tensor) and x.is_floating_point() and x.element_size() in (2, 4)


def wants_gradients(arrays: tuple[Any, ...]) -> bool:
    for array in arrays:
        if array is not None and isinstance(array, Tensor) and array.requires_grad:
            return torch.is_grad_enabled()
    return False


def wants_fp8_gradients(arrays: tuple[Any, ...]) -> bool:
    """`arrays` are a, b, c, out and any scales. Only c can have a gradient in an fp8 product."""
    a = arrays[0]
    is_fp8 = isinstance(a, Tensor) and a.is_floating_point() and a.element_size() == 1
    return is_fp8 and wants_gradients(arrays[:2] + arrays[4:])


def why_not_differentiable(arrays: tuple[Any, ...], options: Options) -> str | None:
    stage = options.stage
    if arrays[3] is not None:
        return "a product with out= has no gradient. Leave out= out"
    if not all(x is None or isinstance(x, Tensor) for x in arrays):
        return "its gradient needs a, b and c all to be tensors. Convert them with torch.as_tensor"
    if wants_fp8_gradients(arrays):
        return FP8_REASON
    if options.semiring is not None:
        return "gemmlab knows no gradient of a semiring. Write it in a torch.autograd.Function"
    stage = STAGES.get(stage) if isinstance(stage, str) else stage
    if isinstance(stage, Stage) and (stage.file not in _STOCK_FILES or stage.has_own_epilogue):
        return (
            f"gemmlab cannot know the gradient of your kernel, {stage.name}. "
            "Write it in a torch.autograd.Function"
        )
    return None

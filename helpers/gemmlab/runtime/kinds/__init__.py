"""One small adaptor for each library whose arrays gemmlab takes."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from ..backend import Stream
from .base import Description, Kind, Numpy, Simulated, numpy_view, span
from .on_gpu import CuPy, PyCuda
from .pytorch import TorchCpu

__all__ = [
    "Description",
    "Kind",
    "as_stream",
    "common_gpu",
    "is_array",
    "keep_while_in_use",
    "kind_of",
    "numpy_view",
    "span",
]

# Matched by name, so that none of these libraries has to be imported, or even installed.
_ADAPTORS: dict[str, Callable[[], Callable[[Any], Kind]]] = {
    "numpy.ndarray": cache(Numpy.finder),
    "gemmlab.SimArray": cache(Simulated.finder),
    "pycuda.GPUArray": cache(PyCuda.finder),
    "torch.Tensor": cache(TorchCpu.finder),
    "cupy.ndarray": cache(CuPy.finder),
}


def kind_of(array: Any) -> Kind:
    """The adaptor for this array, where it is. Raises TypeError for anything else."""
    if find := _finder(type(array)):
        return find(array)
    raise TypeError(
        "expected a numpy, PyCUDA, PyTorch or CuPy array, or one that offers DLPack, "
        f"not {type(array).__name__}"
    )


def is_array(value: object) -> bool:
    return _finder(type(value)) is not None


def _look_up(array_type: type) -> Callable[[Any], Kind] | None:
    names = (f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in array_type.__mro__)
    return next((_ADAPTORS[name]() for name in names if name in _ADAPTORS), None)


_finder: Callable[[type], Callable[[Any], Kind] | None] = cache(_look_up)


def common_gpu(kinds: Iterable[Kind | None]) -> int | None:
    """The GPU that arrays of these kinds are on, if any is on one."""
    ordinals = sorted({kind.ordinal for kind in kinds if kind and kind.ordinal is not None})
    if len(ordinals) > 1:
        places = " and ".join(f"cuda:{ordinal}" for ordinal in ordinals)
        raise ValueError(f"the arrays are on {places}: move them to one GPU")
    return ordinals[0] if ordinals else None


def keep_while_in_use(arrays: Iterable[Any], kinds: Iterable[Kind | None], stream: Stream) -> None:
    """Let the caller drop arrays that a launch on `stream` has yet to read or write."""
    kept, backend = [], None
    for array, kind in zip(arrays, kinds, strict=True):
        if kind and kind.may_recycle_early(array, stream):
            kept.append(array)
            backend = kind.backend
    if backend:
        backend.keep_until_done(kept, stream)


def as_stream(stream: Any) -> Stream:
    """Any library's stream as a launch takes it."""
    if stream is None or hasattr(stream, "wait_for_event"):  # PyCUDA's
        return stream
    handle = getattr(stream, "cuda_stream", None)  # PyTorch's
    handle = getattr(stream, "ptr", stream) if handle is None else handle  # CuPy's
    if type(handle) is not int or handle < 0:
        raise TypeError(
            f"stream must be a PyCUDA, PyTorch or CuPy stream, or a handle, not {stream!r}"
        )
    return handle or None

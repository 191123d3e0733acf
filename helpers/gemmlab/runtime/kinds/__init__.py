"""One small adaptor for each library whose arrays gemmlab takes."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NoReturn

from ..backend import Stream
from .base import ALIGNMENT, Description, Glance, Kind, Numpy, Simulated, numpy_view, span
from .on_gpu import CuPy, PyCuda
from .pytorch import TorchCpu

__all__ = [
    "ALIGNMENT",
    "GLANCES",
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
_ADAPTORS: dict[str, type[Kind]] = {
    "numpy.ndarray": Numpy,
    "gemmlab.SimArray": Simulated,
    "pycuda.GPUArray": PyCuda,
    "torch.Tensor": TorchCpu,
    "cupy.ndarray": CuPy,
}


def kind_of(array: Any) -> Kind:
    """The adaptor for this array, where it is. Raises TypeError for anything else."""
    return _finder(_adaptor(type(array)) or _refuse(type(array)))(array)


def is_array(value: object) -> bool:
    return _adaptor(type(value)) is not None


class _Glances(dict[type, Callable[[Any], Glance]]):
    """For each type of array, the function that glances at one."""

    def __missing__(self, array_type: type) -> Callable[[Any], Glance]:
        adaptor = _adaptor(array_type) or _refuse(array_type)
        return self.setdefault(array_type, adaptor.glancer(_finder(adaptor)))


GLANCES = _Glances()


def _look_up(array_type: type) -> type[Kind] | None:
    names = (f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in array_type.__mro__)
    return next((_ADAPTORS[name] for name in names if name in _ADAPTORS), None)


_adaptor: Callable[[type], type[Kind] | None] = cache(_look_up)
_finder: Callable[[Any], Callable[[Any], Kind]] = cache(lambda adaptor: adaptor.finder())


def _refuse(array_type: type) -> NoReturn:
    raise TypeError(
        "expected a numpy, PyCUDA, PyTorch or CuPy array, or one that offers DLPack, "
        f"not {array_type.__name__}"
    )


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

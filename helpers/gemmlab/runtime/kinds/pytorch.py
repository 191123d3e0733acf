"""The adaptors for PyTorch's tensors."""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from ..backend import Stream
from .base import ALIGNMENT, Description, Glance, Kind, Shape, numpy_view, span
from .on_gpu import Caching


class TorchCpu(Kind):
    name, memory = "PyTorch", "host"

    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        names = "float16 float32 float64 int8 int16 int32 int64 uint8 bool complex64 complex128"
        names += " bfloat16 float8_e4m3fn float8_e5m2"  # which ml_dtypes has taught numpy
        self.to_numpy = {getattr(self.torch, name): np.dtype(name) for name in names.split()}
        self.to_torch = {numpy: torch for torch, numpy in self.to_numpy.items()}

    @classmethod
    def finder(cls) -> Callable[[Any], Kind]:
        return lambda array: _kind_on(array.device)

    @classmethod
    def glancer(cls, find: Callable[[Any], Kind]) -> Callable[[Any], Glance]:
        return _glance

    def describe(self, array: Any) -> Description:
        address, (_, _, shape, strides, dtype) = _glance(array)
        return address, shape, strides, dtype

    def examine(self, array: Any) -> Glance:
        if array.is_neg():
            raise TypeError(
                "a kernel would miss this tensor's pending negation: call .resolve_neg()"
            )
        try:
            shape, strides, dtype = tuple(array.shape), array.stride(), self.to_numpy[array.dtype]
        except (KeyError, RuntimeError):
            raise TypeError(f"a {array.layout} tensor of {array.dtype} is not supported") from None
        try:
            address, storage = array.data_ptr(), array.untyped_storage()
            start = storage.data_ptr()
            room = start and start + storage.nbytes() - address
        except RuntimeError:  # it stands for other tensors
            address = room = 0
        if span((0, shape, strides, dtype))[1] > max(room, 0):
            if array.layout != self.torch.strided:
                raise TypeError(f"a {array.layout} tensor is not supported: call .to_dense()")
            raise ValueError(
                f"this {type(array).__name__} has no memory of its own for its elements. Was its "
                "storage resized, or does it wrap other tensors, as under vmap or in a DTensor?"
            )
        return address, (self, address % ALIGNMENT, shape, strides, dtype)

    def address(self, array: Any) -> int:
        return array.data_ptr()

    def empty(self, like: Any, shape: Shape, dtype: np.dtype, stream: Stream = None) -> Any:
        return like.new_empty(shape, dtype=self.to_torch[np.dtype(dtype)])

    def values(self, array: Any) -> np.ndarray:
        # Tensor.numpy refuses bf16, and would forbid resizing the storage from then on.
        array = array.resolve_conj()
        return numpy_view(self.describe(array), array, writable=True)


class TorchCuda(Caching, TorchCpu):
    def __init__(self, ordinal: int) -> None:
        super().__init__()
        self.ordinal = ordinal
        # torch.cuda.current_stream() builds an object around this handle, at ten times the cost.
        self._current_handle = partial(self.torch._C._cuda_getCurrentRawStream, ordinal)

    def allocate(self, like: Any, shape: Shape, dtype: np.dtype, stream: Stream) -> Any:
        wanted = self.to_torch[np.dtype(dtype)]
        try:
            if (stream or 0) == self._current_handle():
                # With no keyword and no tuple to parse, PyTorch allocates a third quicker.
                same = shape and wanted is like.dtype
                return like.new_empty(*shape) if same else like.new_empty(shape, dtype=wanted)
            with self.working_on(stream):
                array = like.new_empty(shape, dtype=wanted)
        except self.torch.cuda.OutOfMemoryError:
            return None
        array.record_stream(self.torch.cuda.current_stream(self.ordinal))  # its likely next user
        return array

    def current_stream(self) -> Stream:
        return self._current_handle() or None

    def working_on(self, stream: Stream) -> Any:
        """A context in which `stream` is PyTorch's current one."""
        cuda, handle = self.torch.cuda, getattr(stream, "handle", stream)
        if handle:
            return cuda.stream(cuda.ExternalStream(handle, self.ordinal))
        return cuda.stream(cuda.default_stream(self.ordinal))


@cache
def _kind_on(device: Any) -> TorchCpu:
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"the tensor is on {device}; move it to the CPU or a CUDA GPU")
    return TorchCpu() if device.type == "cpu" else TorchCuda(device.index)


_examined: dict[tuple[Any, ...], Glance] = {}


def _glance(x: Any) -> Glance:
    """Examining a tensor takes as long as a launch, so the findings are kept."""
    try:
        key = x.data_ptr(), x.shape, x.stride(), x.dtype, x.get_device(), x.is_neg()
    except RuntimeError:
        return _kind_on(x.device).examine(x)
    if (found := _examined.get(key)) is None:
        if len(_examined) > 4096:
            _examined.clear()
        found = _examined[key] = _kind_on(x.device).examine(x)
    return found

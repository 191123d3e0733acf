"""One small adaptor for each library whose arrays gemmlab takes."""

import math
import sys
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np

from .backend import Stream
from .choice import memory_of
from .sim_array import SimArray

Shape = tuple[int, ...]
Description = tuple[int, Shape, Shape, np.dtype]


class Kind:
    name: str
    memory: str  # "host", "sim" or "gpu"

    def describe(self, array: Any) -> Description:
        """The first element's address, the shape, the strides in elements, and the type."""
        raise NotImplementedError

    def empty(self, like: Any, shape: Shape, dtype: np.dtype, stream: Stream = None) -> Any:
        """A row-major array from the library's own allocator, to be written on `stream`."""
        raise NotImplementedError

    def current_stream(self) -> Stream:
        return None

    def values(self, array: Any) -> np.ndarray:
        """A numpy view of the array itself, if it is not in GPU memory."""
        raise NotImplementedError


class Numpy(Kind):
    name, memory = "numpy", "host"

    def describe(self, array: np.ndarray) -> Description:
        dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        strides = tuple(stride // (dtype.itemsize or 1) for stride in array.strides)
        return array.ctypes.data, array.shape, strides, dtype

    def empty(self, like: Any, shape: Shape, dtype: np.dtype, stream: Stream = None) -> Any:
        return np.empty(shape, dtype)

    def values(self, array: np.ndarray) -> np.ndarray:
        if np.ma.is_masked(array):
            raise TypeError("a kernel would ignore this array's mask: call .filled() on it first")
        return np.asarray(array)


class Simulated(Kind):
    name, memory = "simulator", "sim"

    def describe(self, array: SimArray) -> Description:
        return array.ptr, array.shape, _in_elements(array.strides, array.itemsize), array.dtype

    def empty(self, like: Any, shape: Shape, dtype: np.dtype, stream: Stream = None) -> Any:
        return memory_of("sim").empty(shape, np.dtype(dtype), "C")

    def values(self, array: SimArray) -> np.ndarray:
        return array.values


class PyCuda(Kind):
    name, memory = "PyCUDA", "gpu"

    def __init__(self) -> None:
        from gemmlab.gpu.memory import pooled_array

        self._allocate = pooled_array

    def describe(self, array: Any) -> Description:
        strides = _in_elements(array.strides, array.itemsize)
        return int(array.gpudata or 0), array.shape, strides, array.dtype

    def empty(self, like: Any, shape: Shape, dtype: np.dtype, stream: Stream = None) -> Any:
        return self._allocate(shape, np.dtype(dtype), stream)


class TorchCpu(Kind):
    name, memory = "PyTorch", "host"

    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        names = "float16 float32 float64 int8 int16 int32 int64 uint8 bool complex64 complex128"
        self.to_numpy = {getattr(self.torch, name): np.dtype(name) for name in names.split()}
        self.to_numpy[self.torch.bfloat16] = np.dtype(ml_dtypes.bfloat16)
        self.to_torch = {numpy: torch for torch, numpy in self.to_numpy.items()}

    def describe(self, array: Any) -> Description:
        if array.is_neg():
            raise TypeError(
                "a kernel would miss this tensor's pending negation: call .resolve_neg()"
            )
        try:
            return array.data_ptr(), tuple(array.shape), array.stride(), self.to_numpy[array.dtype]
        except (KeyError, RuntimeError):
            raise TypeError(f"a {array.layout} tensor of {array.dtype} is not supported") from None

    def empty(self, like: Any, shape: Shape, dtype: np.dtype, stream: Stream = None) -> Any:
        try:
            return like.new_empty(shape, dtype=self.to_torch[np.dtype(dtype)])
        except self.torch.cuda.OutOfMemoryError as error:
            nbytes = math.prod(shape) * np.dtype(dtype).itemsize
            raise MemoryError(f"the GPU has no room for {nbytes:,} more bytes") from error

    def values(self, array: Any) -> np.ndarray:
        dtype = self.describe(array)[3]
        if array.dtype == self.torch.bfloat16:  # which .numpy() refuses
            return array.detach().view(self.torch.int16).numpy().view(dtype)
        return array.detach().numpy()


class TorchCuda(TorchCpu):
    memory = "gpu"

    def __init__(self) -> None:
        super().__init__()
        self.ordinal = _gpu_ordinal()

    def describe(self, array: Any) -> Description:
        if array.get_device() != self.ordinal:
            raise _wrong_device(array.device, self.ordinal)
        return super().describe(array)

    def empty(self, like: Any, shape: Shape, dtype: np.dtype, stream: Stream = None) -> Any:
        if stream == self.current_stream():
            return super().empty(like, shape, dtype)
        # PyTorch recycles memory in the order of the stream that it was allocated on.
        cuda, handle = self.torch.cuda, getattr(stream, "handle", stream)
        with cuda.stream(cuda.ExternalStream(handle) if handle else cuda.default_stream()):
            return super().empty(like, shape, dtype)

    def current_stream(self) -> Stream:
        # torch.cuda.current_stream() builds an object around this handle, at ten times the cost.
        return self.torch._C._cuda_getCurrentRawStream(self.ordinal) or None


class CuPy(Kind):
    name, memory = "CuPy", "gpu"

    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]
        self.ordinal = _gpu_ordinal()

    def describe(self, array: Any) -> Description:
        data = array.data
        if data.device_id != self.ordinal and array.size:
            raise _wrong_device(f"cuda:{data.device_id}", self.ordinal)
        return data.ptr, array.shape, _in_elements(array.strides, array.itemsize), array.dtype

    def empty(self, like: Any, shape: Shape, dtype: np.dtype, stream: Stream = None) -> Any:
        if stream == self.current_stream():
            return self.cupy.empty(shape, dtype)
        with self._wrap(getattr(stream, "handle", stream)):
            return self.cupy.empty(shape, dtype)

    def current_stream(self) -> Stream:
        return self.cupy.cuda.get_current_stream().ptr or None

    def _wrap(self, handle: int | None) -> Any:
        cuda = self.cupy.cuda
        if not handle:
            return cuda.Stream.null
        if not hasattr(cuda.Stream, "from_external"):  # before CuPy 14
            return cuda.ExternalStream(handle)
        return cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))


# Matched by name, so that none of these libraries has to be imported, or even installed.
_ADAPTORS: dict[str, Callable[[], Kind]] = {
    "numpy.ndarray": cache(Numpy),
    "gemmlab.SimArray": cache(Simulated),
    "pycuda.GPUArray": cache(PyCuda),
    "torch.Tensor": cache(TorchCpu),
    "cupy.ndarray": cache(CuPy),
}
_torch_cuda = cache(TorchCuda)


def kind_of(array: Any) -> Kind:
    """The adaptor for this array. Raises TypeError for anything else."""
    kind = _kind_of_type(type(array))
    if type(kind) is TorchCpu and not array.is_cpu:
        if not array.is_cuda:
            raise ValueError(f"the tensor is on {array.device}; move it to the CPU or a CUDA GPU")
        return _torch_cuda()
    if kind is None:
        raise TypeError(
            f"expected a numpy, PyCUDA, PyTorch or CuPy array, not {type(array).__name__}"
        )
    return kind


def is_array(value: object) -> bool:
    return _kind_of_type(type(value)) is not None


def _find_kind(array_type: type) -> Kind | None:
    names = (f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in array_type.__mro__)
    return next((_ADAPTORS[name]() for name in names if name in _ADAPTORS), None)


_kind_of_type: Callable[[type], Kind | None] = cache(_find_kind)


def span(description: Description) -> tuple[int, int]:
    """The lowest address that an array touches, and the one past its highest."""
    address, shape, strides, dtype = description
    if 0 in shape:
        return address, address
    reaches = [(n - 1) * stride * dtype.itemsize for n, stride in zip(shape, strides, strict=True)]
    low = address + sum(reach for reach in reaches if reach < 0)
    return low, low + sum(map(abs, reaches)) + dtype.itemsize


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


def _in_elements(strides: Shape, itemsize: int) -> Shape:
    if len(strides) == 2 and not (strides[0] | strides[1]) % itemsize:
        return strides[0] // itemsize, strides[1] // itemsize  # matrices skip the loops
    if any(stride % itemsize for stride in strides):
        raise ValueError(f"strides of {strides} bytes are not whole {itemsize}-byte elements")
    return tuple(stride // itemsize for stride in strides)


def _gpu_ordinal() -> int:
    memory_of("gpu")  # raises, with the remedy, if the GPU cannot be used
    from gemmlab.gpu.context import activate

    return activate().ordinal


def _wrong_device(device: object, ordinal: int) -> ValueError:
    return ValueError(
        f"the array is on {device}, but gemmlab runs on cuda:{ordinal}. "
        "Move it there, or choose the GPU with CUDA_VISIBLE_DEVICES."
    )

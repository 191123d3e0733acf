"""A stand-in for PyCUDA and the driver of a machine with two GPUs. It runs no kernel, but it holds
every handle to the context that made it, and logs each launch. Import it before gemmlab.
"""

import itertools
import struct
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
from cuda.bindings import driver

from gemmlab.gpu import probe

OK, WRONG = driver.CUresult.CUDA_SUCCESS, driver.CUresult.CUDA_ERROR_INVALID_HANDLE
stack = [0]  # of contexts: GPU n's has the handle n + 1
pycuda_stack, launches, freed = [], [], []
_counter = itertools.count(1)


def current_gpu():
    return stack[-1] - 1


def new_address(gpu):
    return (gpu + 1) << 40 | next(_counter) << 24


def gpu_at(address):
    return (int(address) >> 40) - 1


def _launch(function):
    launches.append(current_gpu())
    return (OK if function == current_gpu() else WRONG,)


def _set_current(context):
    stack[-1] = int(context)


ANSWERS = {
    "cuCtxGetCurrent": lambda: stack[-1],
    "cuCtxSetCurrent": _set_current,
    "cuCtxPushCurrent": lambda context: stack.append(int(context)),
    "cuCtxPopCurrent": stack.pop,
    "cuDeviceGetCount": lambda: 2,
    "cuDeviceGetAttribute": lambda key, gpu: 0 if "POOLS" in key.name else 227 << 10,
    "cuMemAlloc": lambda nbytes: new_address(current_gpu()),
    "cuMemFree": lambda address: freed.append((gpu_at(address), current_gpu())),
    "cuModuleGetFunction": lambda *what: current_gpu(),
    "cuPointerGetAttribute": lambda key, address: gpu_at(address),
}
for name in dir(driver):
    if name.startswith("cu") and name[2].isupper():
        answer = ANSWERS.get(name, lambda *what: 0)
        setattr(driver, name, lambda *what, answer=answer: (OK, answer(*what)))
driver.cuCtxGetDevice = lambda: (OK if stack[-1] else WRONG, current_gpu())
driver.cuFuncGetParamInfo = lambda function, index: (OK, 256 * index, 256)
driver.cuLaunchKernelEx = lambda how, function, *rest: _launch(function)


class Context:
    def __init__(self, gpu):
        self.handle = gpu + 1

    get_current = staticmethod(lambda: pycuda_stack[-1] if pycuda_stack else None)

    def push(self):
        if pycuda_stack:
            stack.pop()
        stack.append(self.handle)
        pycuda_stack.append(self)

    @staticmethod
    def pop():
        stack.pop(), pycuda_stack.pop()
        if pycuda_stack:
            stack.append(pycuda_stack[-1].handle)

    def detach(self):
        pass


def Device(gpu):
    return SimpleNamespace(
        name=lambda: f"GPU {gpu}",
        total_memory=lambda: 2**34,
        compute_capability=lambda: (9, 0),
        multiprocessor_count=132,
        retain_primary_context=lambda: Context(gpu),
    )


def module_from_buffer(image):
    gpu = current_gpu()

    def launch(*how):
        assert _launch(gpu) == (OK,)

    function = SimpleNamespace(_launch_kernel=launch, set_attribute=lambda *what: None)
    return SimpleNamespace(get_function=lambda name: function)


class GPUArray:
    __module__, base = "pycuda.gpuarray", None

    def __init__(self, shape, dtype, gpudata, order="C"):
        like = np.empty(shape, dtype, order)
        self.shape, self.dtype, self.strides = like.shape, like.dtype, like.strides
        self.itemsize, self.gpudata = like.itemsize, gpudata

    ptr = property(lambda self: int(self.gpudata))


def _install(name, **contents):
    sys.modules[name] = module = ModuleType(name)
    vars(module).update(contents)
    return module


_install(
    "pycuda",
    gpuarray=_install("pycuda.gpuarray", GPUArray=GPUArray),
    driver=_install(
        "pycuda.driver",
        init=lambda: None,
        Context=Context,
        Device=Device,
        Error=struct.error,
        module_from_buffer=module_from_buffer,
        function_attribute=SimpleNamespace(MAX_DYNAMIC_SHARED_SIZE_BYTES=8),
    ),
)
probe.examine = lambda: probe.Status(True, (13, 0), capability=90)
probe.capability_of = lambda ordinal: 90

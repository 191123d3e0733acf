"""Compiling, arrays and launching: the one layer that tells a GPU from the simulator."""

from ml_dtypes import bfloat16

from .arrays import copy_order, empty, to_backend, to_gpu, to_host, write_back
from .backend import Backend
from .choice import backend_name, fallback_backend, get_backend, gpu_status, simulating
from .compiler import Build, build
from .devices import DEVICES, REGISTERS_PER_SM, Device
from .kernel import Kernel, suggest_size
from .kinds import Kind, as_stream, kind_of, span
from .module import Module, load
from .notices import announce
from .nvrtc import toolchain
from .profiling import profile
from .recording import Launch, trace
from .report import Report
from .sim_array import SimArray
from .sources import course_folder, find_kernel, kernel_folders, read_source, source_hash, words_in

__all__ = [
    "DEVICES",
    "REGISTERS_PER_SM",
    "Backend",
    "Build",
    "Device",
    "Kernel",
    "Kind",
    "Launch",
    "Module",
    "Report",
    "SimArray",
    "announce",
    "as_stream",
    "backend_name",
    "bfloat16",
    "build",
    "copy_order",
    "course_folder",
    "empty",
    "fallback_backend",
    "find_kernel",
    "get_backend",
    "gpu_status",
    "kernel_folders",
    "kind_of",
    "load",
    "profile",
    "read_source",
    "simulating",
    "source_hash",
    "span",
    "suggest_size",
    "to_backend",
    "to_gpu",
    "to_host",
    "toolchain",
    "trace",
    "words_in",
    "write_back",
]

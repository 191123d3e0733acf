"""Compiling, arrays and launching: the one layer that tells a GPU from the simulator."""

from ml_dtypes import bfloat16
from ml_dtypes import float8_e4m3fn as e4m3
from ml_dtypes import float8_e5m2 as e5m2

from .advice import suggest_size
from .arrays import (
    copy_operand,
    copy_order,
    empty,
    memory_order,
    to_backend,
    to_gpu,
    to_host,
    write_back,
)
from .backend import Backend
from .backend_selection import backend_name, fallback_backend, get_backend, gpu_status, simulating
from .compiler import Build, build
from .devices import DEVICES, REGISTERS_PER_SM, Device
from .dlpack import borrow, hand_over, is_foreign
from .host_arguments import In, InOut, Out
from .kernel import Kernel
from .kinds import (
    GLANCES,
    Kind,
    as_stream,
    common_gpu,
    keep_while_in_use,
    kind_of,
    numpy_view,
    span,
)
from .machine_launch import Call
from .module import Module, load
from .notices import announce
from .profiling import dry_run, profile
from .recording import Launch, trace
from .report import Report
from .sim_array import SimArray
from .source_module import SourceModule
from .sources import course_folder, find_kernel, kernel_folders, read_source, source_hash, text_of
from .tensor_maps import tensor_map
from .toolchains import toolchain
from .variables import memcpy_dtoh, memcpy_htod

__all__ = [
    "DEVICES",
    "GLANCES",
    "REGISTERS_PER_SM",
    "Backend",
    "Build",
    "Call",
    "Device",
    "In",
    "InOut",
    "Kernel",
    "Kind",
    "Launch",
    "Module",
    "Out",
    "Report",
    "SimArray",
    "SourceModule",
    "announce",
    "as_stream",
    "backend_name",
    "bfloat16",
    "borrow",
    "build",
    "common_gpu",
    "copy_operand",
    "copy_order",
    "course_folder",
    "dry_run",
    "e4m3",
    "e5m2",
    "empty",
    "fallback_backend",
    "find_kernel",
    "get_backend",
    "gpu_status",
    "hand_over",
    "is_foreign",
    "keep_while_in_use",
    "kernel_folders",
    "kind_of",
    "load",
    "memcpy_dtoh",
    "memcpy_htod",
    "memory_order",
    "numpy_view",
    "profile",
    "read_source",
    "simulating",
    "source_hash",
    "span",
    "suggest_size",
    "tensor_map",
    "text_of",
    "to_backend",
    "to_gpu",
    "to_host",
    "toolchain",
    "trace",
    "write_back",
]

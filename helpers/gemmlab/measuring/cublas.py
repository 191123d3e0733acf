"""cuBLAS and cuBLASLt through ctypes: the peers that our kernels are timed against.

Both libraries are column-major. Our row-major D is their Dᵀ = Bᵀ·Aᵀ, so B is their first operand.
"""

import ctypes
import functools
import weakref
from collections.abc import Callable
from ctypes import byref, c_double, c_float, c_int, c_int64, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from gemmlab.measuring.problems import Problem
from gemmlab.operations.product import type_name
from gemmlab.runtime import gpu_status
from gemmlab.runtime.libraries import library_for_driver

WORKSPACE_BYTES = 32 << 20  # what NVIDIA recommends for Hopper

# The values below are from cublas_api.h, cublasLt.h and library_types.h.
DATA_TYPES = {"f32": 0, "f64": 1, "f16": 2, "int8": 3, "int32": 10, "bf16": 14}
COMPUTE_32F, COMPUTE_64F, COMPUTE_32I, COMPUTE_32F_FAST_TF32 = 68, 70, 72, 77
GEMM_DEFAULT = -1
REFUSALS = {7: "invalid value", 8: "architecture mismatch", 15: "not supported"}
DESC_TRANSA, DESC_TRANSB, DESC_EPILOGUE, DESC_BIAS_POINTER = 3, 4, 7, 8
EPILOGUE_BGRADA, EPILOGUE_BGRADB = 256, 512
PREF_MAX_WORKSPACE_BYTES = 1

_MATRIX = (c_void_p, c_int, c_int)  # address, type, leading dimension
_SET_ATTRIBUTE = (c_void_p, c_int, c_void_p, c_size_t)
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cublasCreate_v2": (c_void_p,),
    "cublasGetProperty": (c_int, c_void_p),
    "cublasSetStream_v2": (c_void_p, c_void_p),
    "cublasSetWorkspace_v2": (c_void_p, c_void_p, c_size_t),
    "cublasGemmEx": (
        *(c_void_p, c_int, c_int, c_int, c_int, c_int),
        *(c_void_p, *_MATRIX, *_MATRIX, c_void_p, *_MATRIX, c_int, c_int),
    ),
    "cublasLtMatmulDescCreate": (c_void_p, c_int, c_int),
    "cublasLtMatmulDescSetAttribute": _SET_ATTRIBUTE,
    "cublasLtMatmulDescDestroy": (c_void_p,),
    "cublasLtMatrixLayoutCreate": (c_void_p, c_int, c_uint64, c_uint64, c_int64),
    "cublasLtMatrixLayoutDestroy": (c_void_p,),
    "cublasLtMatmulPreferenceCreate": (c_void_p,),
    "cublasLtMatmulPreferenceSetAttribute": _SET_ATTRIBUTE,
    "cublasLtMatmulPreferenceDestroy": (c_void_p,),
    "cublasLtMatmulAlgoGetHeuristic": (*[c_void_p] * 7, c_int, c_void_p, c_void_p),
    "cublasLtMatmul": (*[c_void_p] * 14, c_size_t, c_void_p),
}


class Refused(Exception):
    """cuBLAS has no kernel for this problem."""


class _Heuristic(ctypes.Structure):
    _fields_ = (
        ("algo", c_uint64 * 8),
        ("workspace_size", c_size_t),
        ("state", c_int),
        ("waves_count", c_float),
        ("reserved", c_int * 4),
    )


@functools.cache
def _library(name: str) -> ctypes.CDLL:
    path = library_for_driver(name, (gpu_status().driver or (0, 0))[0])
    if path is None:
        raise OSError(f"no {name} that this driver can run is installed")
    return ctypes.CDLL(str(path))


@functools.cache
def _function(name: str) -> Any:
    function = getattr(_library("cublasLt" if name.startswith("cublasLt") else "cublas"), name)
    function.argtypes = SIGNATURES[name]
    return function


def _call(name: str, *arguments: Any) -> None:
    status = _function(name)(*arguments)
    if status in REFUSALS:
        raise Refused(f"{name}: {REFUSALS[status]}")
    if status:
        raise RuntimeError(f"{name} failed with status {status}")


@functools.cache
def version() -> str | None:
    """The version of cuBLAS, or None where it is not installed."""
    parts = [c_int(), c_int(), c_int()]
    try:
        for which, part in enumerate(parts):
            _call("cublasGetProperty", which, byref(part))
    except OSError:
        return None
    return ".".join(str(part.value) for part in parts)


class Leading(NamedTuple):
    """Leading dimensions: the elements from the start of one stored row to the next."""

    a: int
    b: int
    d: int


def dense(problem: Problem) -> Leading:
    """Those of matrices with no gaps."""
    a = problem.m if problem.layout[0] == "t" else problem.k
    return Leading(a, problem.k if problem.layout[1] == "t" else problem.n, problem.n)


def as_stored(problem: Problem) -> Problem:
    """A vector fits both layouts. Name the one with the long leading dimension, as a user would."""
    m, n, k = problem.shape
    a = "t" if m > 1 and (k == 1 or problem.layout[0] == "t") else "n"
    b = "t" if k > 1 and (n == 1 or problem.layout[1] == "t") else "n"
    return replace(problem, layout=a + b)


@dataclass(frozen=True)
class Operand:
    """One matrix as cuBLAS sees it: stored column-major, rows × columns."""

    type: int
    rows: int
    columns: int
    transposed: bool = False


def describe(problem: Problem) -> tuple[Operand, Operand, Operand]:
    """B, A and D, in the order in which cuBLAS takes them."""
    m, n, k = problem.shape
    given, result = (DATA_TYPES[type_name(t)] for t in (problem.dtype, problem.out_dtype))
    b = Operand(given, k, n, True) if problem.layout[1] == "t" else Operand(given, n, k)
    a = Operand(given, m, k, True) if problem.layout[0] == "t" else Operand(given, k, m)
    return b, a, Operand(result, n, m)


def _arithmetic(problem: Problem) -> tuple[int, int, Any]:
    """The compute type, then the type of alpha and beta for cuBLAS and for ctypes."""
    if problem.type == "f64":
        return COMPUTE_64F, DATA_TYPES["f64"], c_double
    if problem.type == "int8":
        return COMPUTE_32I, DATA_TYPES["int32"], c_int
    compute = COMPUTE_32F_FAST_TF32 if problem.type == "tf32" else COMPUTE_32F
    return compute, DATA_TYPES["f32"], c_float


class Cublas:
    """A handle that works on one stream. Its methods take addresses and return calls to time."""

    def __init__(self, stream: int, workspace: int) -> None:
        self.stream, self.workspace = stream, workspace
        self.handle = c_void_p()
        _call("cublasCreate_v2", byref(self.handle))
        _call("cublasSetStream_v2", self.handle, stream)  # first, as it resets the workspace
        _call("cublasSetWorkspace_v2", self.handle, workspace, WORKSPACE_BYTES)

    def gemm(
        self, problem: Problem, leading: Leading, a: int, b: int, d: int
    ) -> Callable[[], None]:
        first, second, result = describe(problem)
        compute, _, scalar = _arithmetic(problem)
        return functools.partial(
            _call,
            "cublasGemmEx",
            *(self.handle, first.transposed, second.transposed, problem.n, problem.m, problem.k),
            *(byref(scalar(1)), b, first.type, leading.b, a, second.type, leading.a),
            *(byref(scalar(0)), d, result.type, leading.d, compute, GEMM_DEFAULT),
        )

    def gemm_with_sums(
        self, problem: Problem, a: int, b: int, d: int, sums: int
    ) -> Callable[[], None]:
        """cuBLASLt's bias-gradient epilogue. It writes the sums in the type of D."""
        first, second, result = describe(problem)
        compute, scale_type, scalar = _arithmetic(problem)
        heuristic, found = _Heuristic(), c_int()

        def create(kind: str, *arguments: Any, settings: dict[int, Any] | None = None) -> c_void_p:
            made = c_void_p()
            _call(f"cublasLt{kind}Create", byref(made), *arguments)
            weakref.finalize(heuristic, _function(f"cublasLt{kind}Destroy"), made)
            for key, value in (settings or {}).items():
                _call(f"cublasLt{kind}SetAttribute", made, key, byref(value), ctypes.sizeof(value))
            return made

        settings = {
            DESC_TRANSA: c_int(first.transposed),
            DESC_TRANSB: c_int(second.transposed),
            DESC_EPILOGUE: c_int(EPILOGUE_BGRADB if problem.sums == "a" else EPILOGUE_BGRADA),
            DESC_BIAS_POINTER: c_void_p(sums),
        }
        operation = create("MatmulDesc", compute, scale_type, settings=settings)
        limit = {PREF_MAX_WORKSPACE_BYTES: c_uint64(WORKSPACE_BYTES)}
        preference = create("MatmulPreference", settings=limit)
        b_layout, a_layout, d_layout = (
            create("MatrixLayout", x.type, x.rows, x.columns, x.rows)
            for x in (first, second, result)
        )
        # A cuBLAS handle is documented to serve as a cuBLASLt handle too.
        _call(
            "cublasLtMatmulAlgoGetHeuristic",
            *(self.handle, operation, b_layout, a_layout, d_layout, d_layout, preference),
            *(1, byref(heuristic), byref(found)),
        )
        if not found.value:
            raise Refused("cuBLASLt has no kernel with this epilogue")
        return functools.partial(
            _call,
            "cublasLtMatmul",
            *(self.handle, operation, byref(scalar(1)), b, b_layout, a, a_layout),
            *(byref(scalar(0)), d, d_layout, d, d_layout, byref(heuristic)),
            *(self.workspace, WORKSPACE_BYTES, self.stream),
        )

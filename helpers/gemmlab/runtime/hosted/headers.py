"""Stand-ins for the host's headers, with the part of each that device code can use."""

import hashlib
import re
from functools import cache
from pathlib import Path

from ..sources import code_of, kernel_folders
from ..std_headers import STD_HEADERS

STD = Path(__file__).resolve().with_name("cuda_host_std.h")
_TORCH = STD.with_name("cuda_host_torch.h")

_STANDARD = re.compile(
    r"[a-z_]+|(sys|bits|linux)/.*|\w+intrin\.h|(complex|ctype|dirent|dlfcn|errno|fcntl|fenv|getopt"
    r"|inttypes|locale|malloc|memory|omp|pthread|sched|setjmp|signal|strings?|time|unistd|wchar"
    r"|std(align|arg|atomic|bool|noreturn))\.h"
)
_PYTORCH = re.compile(r"(torch|ATen|c10|THC)/.*")
# These are left out even where they are installed.
_HOST_LIBRARY = re.compile(
    rf"{_PYTORCH.pattern}|(pybind11|nanobind|nvtx3|gtest|fmt|boost|cutlass/util|cub/device)/.*"
    r"|thrust/((host|device|universal)_\w+|sort|scan|reduce|transform\w*|sequence|fill|copy|random"
    r"|generate|execution_policy|complex)\.h|cub/cub\.cuh|(Python|mpi|nccl|nvml|nvrtc|nvToolsExt|curand"
    r"|cblas|cuda_profiler_api|cu(blas|fft|sparse)(_v2|_api|Lt|Xt|w)?|cusolver(Dn|Sp|Rf|Mg|_common)"
    r"|cudnn(_backend|_frontend)?)\.h"
)
# libcu++ has these for the device. Each takes a while to compile, so it comes only when asked for.
_FROM_LIBCUDACXX = ("array", "bit", "concepts", "functional", "optional", "tuple")
_CUB_PARTS = (
    *(
        f"block/block_{part}"
        for part in ("exchange", "load", "radix_sort", "reduce", "scan", "store")
    ),
    *(f"warp/warp_{part}" for part in ("reduce", "scan")),
)
_COMPLEX = """
#include <cuda/std/complex>
namespace thrust { using namespace cuda::std; }
#ifndef GEMMLAB_COMPLEX
#define GEMMLAB_COMPLEX(f) template <class Real> auto f(complex<Real> z) { return cuda::std::f(z); }
namespace std {  // where CUDA's functions of these names would hide libcu++'s
GEMMLAB_COMPLEX(abs) GEMMLAB_COMPLEX(exp) GEMMLAB_COMPLEX(log) GEMMLAB_COMPLEX(sqrt)
}
#endif
"""
_UNDEFINED = re.compile(r'error: identifier "(\w+)" is undefined')
_FROM_STD = re.compile(
    r'error: (namespace "std" has no member|use of the "register" '
    r'|more than one instance of overloaded function "(ceil|exp|floor|log2?|pow|sqrt)")'
)
_FROM_HOST = re.compile(r'^ .*\b(torch|at|c10|thrust)::|namespace "(std|torch|at)"', re.MULTILINE)


def is_standard(name: str) -> bool:
    return name not in STD_HEADERS and bool(_STANDARD.fullmatch(name))


def is_host_library(name: str) -> bool:
    return bool(_HOST_LIBRARY.fullmatch(name))


def is_ours(path: str) -> bool:
    """Whether this is one of the course's headers, which have no host code."""
    return any(Path(path).is_relative_to(folder / "include") for folder in kernel_folders())


@cache
def digest() -> str:
    """For the key of a build, which does not list these headers among its inputs."""
    texts = repr(STD_HEADERS).encode() + STD.read_bytes() + _TORCH.read_bytes()
    return hashlib.sha256(texts).hexdigest()


def stand_in(name: str) -> str:
    """The text that takes a header's place, after that of `STD`."""
    if _PYTORCH.fullmatch(name):
        return f'#include <cuda.h>\n#include "{_TORCH}"\n'  # kernels test CUDA_VERSION
    if name in ("complex", "thrust/complex.h"):
        return _COMPLEX
    if name == "cub/cub.cuh":
        return "".join(f"#include <cub/{part}.cuh>\n" for part in _CUB_PARTS)
    return f"#include <cuda/std/{name}>\n" if name in _FROM_LIBCUDACXX else "\n"


def would_declare(error: str) -> bool:
    """Whether an error is about a name that nvcc gives every file, and `STD` has."""
    undefined = _UNDEFINED.search(error)
    return undefined[1] in _names() if undefined else bool(_FROM_STD.search(error))


def names_host(log: str) -> bool:
    """Whether a line that the log quotes uses one of the host's libraries."""
    return bool(_FROM_HOST.search(log))


@cache
def _names() -> set[str]:
    text = "\n".join([code_of(STD.read_bytes()), *STD_HEADERS.values()])
    declared = re.findall(r"#define (\w+)|\btypedef [\w ]+ (\w+);", text)
    return {macro or alias for macro, alias in declared}

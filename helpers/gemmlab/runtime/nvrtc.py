"""NVRTC, the CUDA compiler as a library: finding it and its headers, and calling it."""

import os
import platform
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Toolchain:
    version: tuple[int, int]
    library: Path
    include: tuple[Path, ...]


@dataclass(frozen=True)
class Output:
    """What the compiler made. Without a cubin it failed, and the log says why."""

    log: str
    ptx: str = ""
    cubin: bytes = b""


@cache
def toolchain() -> Toolchain:
    """The NVRTC in use. Raises RuntimeError, with the remedy, if there is none."""
    try:
        from cuda.bindings import nvrtc
        from cuda.pathfinder import load_nvidia_dynamic_lib

        library = Path(str(load_nvidia_dynamic_lib("nvrtc").abs_path)).resolve()
        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        remedy = (
            "Install gemmlab again with its dependencies, or run `make lab` in its checkout."
            if platform.system() == "Linux"
            else "gemmlab needs Linux: use WSL, a Linux container or Colab (see docs/install.md)."
        )
        raise RuntimeError(f"NVRTC, the CUDA compiler, could not be loaded. {remedy}") from error
    return Toolchain((major, minor), library, find_headers(library, major))


def find_headers(library: Path, major: int) -> tuple[Path, ...]:
    """The include folders that were installed with this NVRTC. Other versions' do not compile."""
    root = library.parents[1]
    if root.name == "cuda_nvrtc":  # CUDA 12's wheels have a folder each
        own = [root.parent / f"cuda_{part}" / "include" for part in ("runtime", "nvcc", "cccl")]
    else:  # CUDA 13's wheels, conda or a toolkit
        own = [*root.glob("targets/*/include"), root / "include"]
    # PyTorch's wheels bring NVRTC but not all headers; a toolkit of the same series has the rest.
    toolkits = (os.environ.get("CUDA_HOME", "/usr/local/cuda"), f"/usr/local/cuda-{major}", "/usr")
    spare = [Path(home, "include") for home in toolkits]
    folders = own + [folder for folder in spare if _major_version(folder) == major][:1]
    return tuple(path for folder in folders for path in (folder, folder / "cccl") if path.is_dir())


def run(source: bytes, name: str, options: list[str], headers: Mapping[str, str]) -> Output:
    """Compile to PTX and on to a cubin, since only that step checks inline assembly."""
    tools = toolchain()
    from cuda.bindings import nvrtc

    options = [*options, *(f"-I{folder}" for folder in tools.include)]
    if tools.version >= (12, 9):
        options.append("--no-cache")  # a hit in the driver's cache would skip the register report
    texts = [text.encode() for text in headers.values()]
    names = [header.encode() for header in headers]
    _, program = nvrtc.nvrtcCreateProgram(source, os.fsencode(name), len(texts), texts, names)

    def fetch(get_size: Callable[..., Any], get: Callable[..., Any]) -> bytes:
        buffer = bytes(get_size(program)[1])
        get(program, buffer)
        return buffer

    try:
        encoded = [os.fsencode(option) for option in options]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
        log = _text(fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog))
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            return Output(log or status.name)
        ptx = _text(fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX))
        return Output(log, ptx, fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN))
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _text(buffer: bytes) -> str:
    return buffer.rstrip(b"\0").decode(errors="replace")


def _major_version(include: Path) -> int | None:
    header = include / "cuda_runtime_api.h"
    found = header.is_file() and re.search(rb"#define CUDART_VERSION\s+(\d+)", header.read_bytes())
    return int(found[1]) // 1000 if found else None

"""From a .cu file to PTX and a cubin, compiled once for each version of the source."""

import codecs
import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gemmlab.errors import CompileError
from gemmlab.line_info import source_files

from . import disk_cache, edits, nvrtc
from .signature import Signature, read_signatures
from .sources import (
    code_of,
    find_kernel,
    hash_code,
    header_names,
    include_folders,
    read_sources,
    text_of,
)
from .std_headers import STD_HEADERS

Defines = Mapping[str, object]

# Without -default-device, NVRTC takes a generic lambda for host code.
_OPTIONS = ["-std=c++17", "-lineinfo", "-default-device", "--ptxas-options=-v"]
_SOURCE_ERROR = re.compile(r"^(.+?)\((\d+)\): (?:catastrophic )?error", re.MULTILINE)
_ASSEMBLER_ERROR = re.compile(r"^ptxas .*?line (\d+); (?:error|fatal)\s*: (.*)", re.MULTILINE)
# Warnings, each with the indented lines under it, would bury the error.
_ASIDES = re.compile(
    r"^(?:\S.*?\(\d+\): warning|Remark:|ptxas info).*\n(?: .*\n|\n)*", re.MULTILINE
)
_FOLDERS = re.compile(r'(?:^|(?<=of )|(?<="))/[^"\n:]*/', re.MULTILINE)

_builds: dict[str, "Build"] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Build:
    """One file compiled for one architecture."""

    path: Path
    arch: str
    defines: dict[str, object]
    sources: dict[Path, bytes]  # the file and its headers, as they were compiled
    ptx: str
    cubin: bytes
    log: str

    @cached_property
    def source_hash(self) -> str:
        return hash_code(self.sources.values())

    def entry_ptx(self, symbol: str) -> str:
        """The PTX of one kernel, without the functions that it calls."""
        return self.ptx.partition(f".entry {symbol}(")[2].partition("\n}\n")[0]

    @cached_property
    def signatures(self) -> dict[str, Signature]:
        """Each kernel's parameters and resources, by its symbol."""
        code = "\n".join(map(code_of, self.sources.values()))
        return read_signatures(self.ptx, self.log, code, self.defines)


def build(
    file: str | os.PathLike[str],
    arch: str,
    defines: Defines | None = None,
    headers: Mapping[str, str] | None = None,
) -> Build:
    """Compile `file` for an architecture such as "sm_80". `headers` maps extra names to text."""
    path, defines, headers = find_kernel(file), dict(defines or {}), dict(headers or {})
    options = [f"-arch={arch}", *_OPTIONS, *(_define(*item) for item in sorted(defines.items()))]
    options += (f"-I{folder}" for folder in include_folders(path))
    named = [value[1:-1] for value in map(str, defines.values()) if value.startswith(('"', "<"))]
    named += (name for text in headers.values() for name in header_names(text))

    edits.generation()
    sources = read_sources(path, named)
    edits.watch(sources)
    everything = (nvrtc.toolchain(), options, sources, headers, STD_HEADERS)
    key = hashlib.sha256(repr(everything).encode()).hexdigest()[:32]
    if key in _builds:
        return _builds[key]

    output = disk_cache.fetch(key)
    if output is None:
        output = _compile(path, sources[path], options, STD_HEADERS | _unmarked(sources) | headers)
        if read_sources(path, named) != sources:  # saved meanwhile: which version did NVRTC read?
            return build(path, arch, defines, headers)
        disk_cache.store(key, output)
    result = Build(path, arch, defines, sources, output.ptx, output.cubin, output.log)
    return _builds.setdefault(key, result)


def _define(name: str, value: object) -> str:
    if not (isinstance(name, str) and name.isidentifier()):
        raise ValueError(f"{name!r} cannot be the name of a macro in `defines`")
    return f"-D{name}={int(value) if isinstance(value, bool) else value}"


def _unmarked(sources: dict[Path, bytes]) -> dict[str, str]:
    """Stand-ins for the headers that start with a byte order mark, which NVRTC rejects."""
    return {
        name: f'#line 1 "{path}"\n{text_of(source)}'
        for path, source in sources.items()
        if source.startswith(codecs.BOM_UTF8)
        for includer in sources.values()
        for name in header_names(code_of(includer))
        if Path(name).name == path.name
    }


def _compile(
    path: Path, source: bytes, options: list[str], headers: Mapping[str, str]
) -> nvrtc.Output:
    source = source.removeprefix(codecs.BOM_UTF8)
    if b"\0" in source:
        raise CompileError(f"{path.name} is not UTF-8 text: save it as UTF-8", str(path))
    output = nvrtc.run(source, str(path), options, headers)
    if output.cubin:
        return output

    log = _ASIDES.sub("", output.log).strip()
    file, line = str(path), None
    if error := _SOURCE_ERROR.search(log):
        file, line = error[1], int(error[2])
    elif error := _ASSEMBLER_ERROR.search(log):
        # The assembler counts lines of PTX. Stop before it to get that PTX, and look the line up.
        virtual = [option.replace("-arch=sm_", "-arch=compute_") for option in options]
        ptx = nvrtc.run(source, str(path), virtual, headers).ptx
        file, line = _source_line(ptx, int(error[1])) or (file, None)
    place = Path(file).name + (f":{line}" if line else "")
    raise CompileError(f"{place} does not compile:\n{_FOLDERS.sub('', log)}", file, line)


def _source_line(ptx: str, ptx_line: int) -> tuple[str, int] | None:
    before = "\n".join(ptx.split("\n")[:ptx_line])
    places = re.findall(r"\.loc\s+(\d+) (\d+)", before)
    if not places:
        return None
    number, line = places[-1]
    return source_files(ptx)[number], int(line)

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
from .dependencies import Dependencies, Inputs, state_of
from .signature import Signature, read_signatures
from .sources import code_of, find_kernel, hash_code, include_folders, text_of
from .std_headers import STD_HEADERS
from .toolchains import toolchain

Defines = Mapping[str, object]

# Without -default-device, NVRTC takes a generic lambda for host code.
_LANGUAGE = ["-std=c++17", "-default-device"]
_OPTIMISED = ["-lineinfo", "--ptxas-options=-v"]
_UNOPTIMISED = ["-G"]
_SOURCE_ERROR = re.compile(r"^(.+?)\((\d+)\): (?:catastrophic )?error", re.MULTILINE)
_ASSEMBLER_ERROR = re.compile(r"^ptxas .*?line (\d+); (?:error|fatal)\s*: (.*)", re.MULTILINE)
_REDEFINED = re.compile(r'^(.+?)\((\d+)\): warning.* redefinition of macro "(\w+)"$', re.MULTILINE)
# Warnings, each with the indented lines under it, would bury the error.
_ASIDES = re.compile(
    r"^(?:\S.*?\(\d+\): warning|Remark:|ptxas info).*\n(?: .*\n|\n)*", re.MULTILINE
)
_FOLDERS = re.compile(r'(?:^|(?<=of )|(?<="))/[^"\n:]*/', re.MULTILINE)

_builds: dict[str, tuple["Build", Inputs]] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Build:
    """One file compiled for one architecture."""

    path: Path
    arch: str
    defines: dict[str, object]
    headers: dict[str, str]  # those given in memory
    sources: dict[Path, bytes]  # the file and its headers, as they were compiled
    ptx: str
    cubin: bytes
    log: str

    @cached_property
    def source_hash(self) -> str:
        return hash_code(self.sources.values())

    @cached_property
    def unoptimised_ptx(self) -> str:
        """The PTX with nothing folded away, or "" if it fails or the files have changed since."""
        try:
            debug = _build(self.path, _virtual(self.arch), _UNOPTIMISED, self.defines, self.headers)
        except (CompileError, OSError):
            return ""
        return debug.ptx if debug.sources == self.sources else ""

    def line(self, file: str, number: int) -> str:
        """The text of one line, as it was compiled."""
        for path, contents in self.sources.items():
            if path.name == Path(file).name:
                return "".join(text_of(contents).split("\n")[number - 1 : number]).strip()
        return ""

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
    return _build(find_kernel(file), arch, _OPTIMISED, dict(defines or {}), dict(headers or {}))


def _build(
    path: Path, arch: str, mode: list[str], defines: dict[str, object], headers: dict[str, str]
) -> Build:
    options = [*_LANGUAGE, *mode, *(_define(*item) for item in sorted(defines.items()))]
    options += (f"-I{folder}" for folder in include_folders(path))
    # A header in memory looks for its own includes in the current folder first.
    here = any("include" in text for text in headers.values()) and Path.cwd()
    request = (toolchain(arch), arch, options, path, path.read_bytes(), headers, here, STD_HEADERS)
    key = hashlib.sha256(repr(request).encode()).hexdigest()[:32]

    edits.generation()
    result, inputs = _builds.get(key, (None, {}))
    if not result or any(state_of(place) != state for place, state in inputs.items()):
        entry = disk_cache.fetch(key)
        if entry is None:
            entry = _compile(path, arch, options, defines, STD_HEADERS | headers)
            disk_cache.store(key, entry)
        output, inputs = entry.output, entry.inputs
        sources = {Path(file).resolve(): inputs[file] or b"" for file in entry.sources}
        result = Build(path, arch, defines, headers, sources, output.ptx, output.cubin, output.log)
        _builds[key] = result, inputs
    edits.watch(inputs)
    return result


def _virtual(arch: str) -> str:
    """The architecture for which the compiler stops at PTX."""
    return arch.replace("sm_", "compute_")


def _define(name: str, value: object) -> str:
    if not (isinstance(name, str) and name.isidentifier()):
        raise ValueError(f"{name!r} cannot be the name of a macro in `defines`")
    return f"-D{name}={int(value) if isinstance(value, bool) else value}"


def _compile(
    path: Path, arch: str, options: list[str], defines: Defines, headers: Mapping[str, str]
) -> disk_cache.Entry:
    found = Dependencies(path, list(map(str, defines.values())), headers, toolchain(arch).include)
    while True:
        source = (found.inputs[str(path)] or b"").removeprefix(codecs.BOM_UTF8)
        if b"\0" in source:
            raise CompileError(f"{path.name} is not UTF-8 text: save it as UTF-8", str(path))
        output, includes = nvrtc.run(source, str(path), arch, options, found.headers())
        if found.confirm(includes):
            break
    edits.watch(found.inputs)  # a failure too has consequences, such as a move to the simulator
    _refuse_overridden(defines, output.log)
    if output.ptx:
        return disk_cache.Entry(output, found.inputs, found.sources)

    log = _ASIDES.sub("", output.log).strip()
    file, line = str(path), None
    if error := _SOURCE_ERROR.search(log):
        file, line = error[1], int(error[2])
    elif error := _ASSEMBLER_ERROR.search(log):
        # The assembler counts lines of PTX. Stop before it to get that PTX, and look the line up.
        ptx = nvrtc.run(source, str(path), _virtual(arch), options, found.headers())[0].ptx
        file, line = _source_line(ptx, int(error[1])) or (file, None)
    place = Path(file).name + (f":{line}" if line else "")
    raise CompileError(f"{place} does not compile:\n{_FOLDERS.sub('', log)}", file, line)


def _refuse_overridden(defines: Defines, log: str) -> None:
    """NVRTC only warns when the file defines a macro again, and takes the file's value."""
    for file, line, name in _REDEFINED.findall(log):
        if name in defines:
            raise CompileError(
                f"{Path(file).name}:{line} defines {name} itself, so it cannot be set to "
                f"{defines[name]}. To allow that, put the line between `#ifndef {name}` and "
                "`#endif`.",
                file,
                int(line),
            )


def _source_line(ptx: str, ptx_line: int) -> tuple[str, int] | None:
    before = "\n".join(ptx.split("\n")[:ptx_line])
    places = re.findall(r"\.loc\s+(\d+) (\d+)", before)
    if not places:
        return None
    number, line = places[-1]
    return source_files(ptx)[number], int(line)

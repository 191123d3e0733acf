"""What a kernel takes and needs: sizes from its PTX, names and types from its source."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import ml_dtypes
import numpy as np

_SPELLINGS = {
    np.float32: "float, float2, float4",
    np.float64: "double, double2",
    np.float16: "half, __half, half2, __half2",
    ml_dtypes.bfloat16: "__nv_bfloat16, nv_bfloat16, __nv_bfloat162",
    np.bool_: "bool",
    np.int8: "signed char, int8_t",
    np.uint8: "unsigned char, uint8_t",
    np.int16: "short, int16_t",
    np.uint16: "unsigned short, uint16_t",
    np.int32: "int, int32_t",
    np.uint32: "unsigned, unsigned int, uint32_t",
    np.int64: "long, long long, int64_t, ptrdiff_t",
    np.uint64: "unsigned long, unsigned long long, uint64_t, size_t",
}
_C_TYPES = {name: np.dtype(t) for t, names in _SPELLINGS.items() for name in names.split(", ")}
_QUALIFIERS = re.compile(r"\b(const|volatile|__restrict__|__restrict|__grid_constant__)\b|std::")
_ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*\((.*?)\)(.*?)\{", re.DOTALL)
_PTX_PARAMETER = re.compile(
    r"\.param(?: \.align (\d+))?.*?\.([usfb])(\d+)\b.*?(?:\[(\d+)\])?,?$", re.MULTILINE
)


@dataclass(frozen=True)
class Parameter:
    name: str  # "#3" if the source does not tell
    declaration: str
    size: int
    form: str  # "pointer", "int", "float" or "struct"; "word" is a 64-bit integer or a pointer
    dtype: np.dtype | None  # of the value, or of what the pointer points to
    alignment: int = 1


@dataclass(frozen=True)
class Signature:
    symbol: str
    name: str  # as the source spells it
    parameters: tuple[Parameter, ...]
    max_threads: int  # from __launch_bounds__
    cluster: tuple[int, ...]
    registers: int
    spill_bytes: int  # stored plus loaded, per thread
    static_shared: int


def read_signatures(
    ptx: str, log: str, code: str, defines: Mapping[str, object]
) -> dict[str, Signature]:
    """Every kernel in `ptx`, given the assembler's log and the source without comments."""
    aliases = _aliases(code) | {name: str(value) for name, value in defines.items()}
    signatures = {}
    for symbol, parameter_text, directives in _ENTRY.findall(ptx):
        name = _plain_name(symbol)
        slots = _PTX_PARAMETER.findall(parameter_text)
        declarations = _declarations(code, name, len(slots))
        parameters = (
            _parameter(index, slot, declarations[index], aliases)
            for index, slot in enumerate(slots)
        )
        report = log.partition(f"Function properties for {symbol}\n")[2].partition("Compiling")[0]
        signatures[symbol] = Signature(
            symbol,
            name,
            tuple(parameters),
            max_threads=math.prod(_directive(directives, "maxntid") or (1024,)),
            cluster=_directive(directives, "reqnctapercluster"),
            registers=_figure(report, "registers"),
            spill_bytes=sum(_figure(report, f"bytes spill {way}") for way in ("stores", "loads")),
            static_shared=_figure(report, "bytes smem"),
        )
    return signatures


def _plain_name(symbol: str) -> str:
    """`gemm` from `_Z4gemmPf` or `_ZN4mine4gemmEPf`: each part follows its length."""
    prefix = re.match(r"_Z(N?)L?", symbol)
    name, rest = symbol, symbol[prefix.end() :] if prefix else ""
    while prefix and (length := re.match(r"\d+", rest)):
        end = length.end() + int(length[0])
        name, rest = rest[length.end() : end], rest[end:] if prefix[1] else ""
    return name


def _declarations(code: str, name: str, count: int) -> list[str]:
    """The kernel's parameters as written; blanks if macros or overloads leave any doubt."""
    pattern = rf"__global__[^;{{}}]*?\b{re.escape(name)}\s*\(([^(){{}};#]*)\)\s*\{{"
    lists = {
        tuple(" ".join(part.split()) for part in re.split(r",(?![^<]*>)", text))
        for text in re.findall(pattern, code)
    }
    matching = [parts for parts in lists if len(parts) == count]
    return list(matching[0]) if len(matching) == 1 else [""] * count


def _aliases(code: str) -> dict[str, str]:
    """Type names that the source defines exactly once."""
    pairs = re.findall(r"\busing\s+(\w+)\s*=\s*([^;]+);", code)
    pairs += re.findall(r"#\s*define\s+(\w+)[ \t]+(.+)", code)
    pairs += [pair[::-1] for pair in re.findall(r"\btypedef\s+([^;]+?)\s*\b(\w+)\s*;", code)]
    pairs += [(name, "") for name in re.findall(r"\b(?:typename|class)\s+(\w+)\s*[,>=]", code)]
    counts = Counter(name for name, _ in pairs)
    return {name: meaning.strip() for name, meaning in pairs if counts[name] == 1}


def _parameter(
    index: int, slot: tuple[str, ...], declaration: str, aliases: dict[str, str]
) -> Parameter:
    alignment, letter, bits, length = slot
    size = int(bits) // 8 * int(length or 1)
    bare = _QUALIFIERS.sub("", declaration.partition("=")[0]).strip()
    parts = re.fullmatch(r"(.*?[\s*])(\w+)\s*(\[.*)?", bare)
    type_name, name = (parts[1], parts[2]) if parts else (bare, f"#{index + 1}")
    stars = type_name.count("*") + bool(parts and parts[3])
    type_name = " ".join(type_name.replace("*", " ").split())
    for _ in aliases:  # bounded, because a macro may name itself
        type_name = aliases.get(type_name, type_name)
    dtype = _C_TYPES.get(type_name) if stars < 2 else None

    if stars:
        form = "pointer"
    elif dtype is not None and dtype.itemsize == size:
        form = "int" if dtype.kind in "iub" else "float"
    elif length:
        form, dtype = "struct", None
    elif letter == "f":
        form, dtype = "float", np.dtype(f"f{size}")
    else:
        form, dtype = "word" if size == 8 else "int", None
    return Parameter(name, declaration, size, form, dtype, int(alignment or size))


def _directive(directives: str, name: str) -> tuple[int, ...]:
    found = re.search(rf"\.{name}\s+([\d, ]+)", directives)
    return tuple(map(int, found[1].split(","))) if found else ()


def _figure(report: str, unit: str) -> int:
    found = re.search(rf"(\d+) {unit}", report)
    return int(found[1]) if found else 0

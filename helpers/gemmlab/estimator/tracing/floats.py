"""The floating-point instructions that indices pass through, as in a division or a `ceil`."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from ..sass import Instruction
from .integers import COMBINATIONS, COMPARISONS, Compute, decodes
from .registers import WORD, Array, Reader, Registers, constant, integer, pair, signed, word

_LITERAL = re.compile(r"[-+]?(\d|INF|QNAN)")
_ROUNDINGS = {"TRUNC": np.trunc, "FLOOR": np.floor, "CEIL": np.ceil}


def real(text: str, is_double: bool = False) -> Reader:
    if _LITERAL.match(text):
        value = np.full((1, 1), float(text.replace("QNAN", "NAN")))
        return lambda r: value
    bare = text.lstrip("-").replace("|", "")
    bits = pair(bare) if is_double else word(bare)

    def read(r: Registers) -> Array:
        value = (
            bits(r).view(np.float64) if is_double else bits(r).astype("u4").view("f4").astype("f8")
        )
        value = np.abs(value) if "|" in text else value
        return -value if text[0] == "-" else value

    return read


def _bits(value: Array, is_double: bool, rounds_up: bool = False) -> Sequence[Array]:
    if is_double:
        wide = value.astype(np.float64).view(np.int64)
        return wide & WORD, wide >> 32 & WORD
    single = value.astype(np.float32)
    if rounds_up:
        single = np.where(single < value, np.nextafter(single, np.float32(np.inf)), single)
    return [single.view(np.uint32).astype(np.int64)]


def _rounding(op: Instruction) -> Callable[[Array], Array]:
    return next((_ROUNDINGS[each] for each in op.modifiers if each in _ROUNDINGS), np.rint)


def _is_narrow(op: Instruction) -> bool:
    return any("16" in each or "8" in each for each in op.modifiers)


@decodes("FADD FMUL FFMA DADD DMUL DFMA")
def _arithmetic(op: Instruction, sources: list[str]) -> Compute:
    is_double = op.opcode[0] == "D"
    a, b, *c = (real(text, is_double) for text in sources)
    if op.opcode.endswith("ADD"):
        return lambda r: _bits(a(r) + b(r), is_double)
    return lambda r: _bits(a(r) * b(r) + (c[0](r) if c else 0), is_double)


@decodes("MUFU")
def _special_function(op: Instruction, sources: list[str]) -> Compute | None:
    power = {"RCP": -1, "RSQ": -0.5, "SQRT": 0.5}.get(op.modifiers[0])
    if power is not None:
        read = real(sources[0])
        return lambda r: _bits(read(r) ** power, False)
    if op.modifiers[0] == "RCP64H" and not _LITERAL.match(sources[0]):
        high = word(sources[0])
        return lambda r: _bits(1 / (high(r) << 32).view(np.float64), True)[1:]
    return None


@decodes("I2F I2FP")
def _to_float(op: Instruction, sources: list[str]) -> Compute | None:
    modifiers = set(op.modifiers)
    read = pair(sources[0]) if modifiers & {"S64", "U64"} else integer(sources[0])
    typed = (lambda x: x) if modifiers & {"S64", "U64", "U32"} else signed
    if _is_narrow(op) and not modifiers & {"U16"}:
        return None
    mask = 0xFFFF if "U16" in modifiers else -1
    return lambda r: _bits(typed(read(r)) & mask, "F64" in modifiers, "RP" in modifiers)


@decodes("F2I")
def _to_integer(op: Instruction, sources: list[str]) -> Compute | None:
    read, rounded = real(sources[0], "F64" in op.modifiers), _rounding(op)
    limits = {"U32": (0, WORD), "U64": (0, 2.0**64 - 2048), "S64": (-(2.0**63), 2.0**63 - 1024)}
    low, high = next((limits[x] for x in op.modifiers if x in limits), (-(2**31), 2**31 - 1))

    def compute(r: Registers) -> Sequence[Array]:
        value = np.clip(np.nan_to_num(rounded(read(r))), low, high)
        whole = value.astype(np.int64 if low else np.uint64).view(np.int64)
        return whole & WORD, whole >> 32 & WORD

    return None if {"F16", "BF16"} & set(op.modifiers) else compute


@decodes("FRND F2F")
def _round_or_convert(op: Instruction, sources: list[str]) -> Compute | None:
    if _is_narrow(op):
        return None
    if op.opcode == "FRND":
        read, rounded = real(sources[0], "F64" in op.modifiers), _rounding(op)
        return lambda r: _bits(rounded(read(r)), "F64" in op.modifiers)
    to, source = (each for each in op.modifiers if each in ("F32", "F64"))
    read = real(sources[0], source == "F64")
    return lambda r: _bits(read(r), to == "F64")


@decodes("FSETP DSETP")
def _compare(op: Instruction, sources: list[str]) -> Compute | None:
    name = op.modifiers[0]
    if name in ("MIN", "MAX"):
        return None
    (a, b), other = (real(text, op.opcode[0] == "D") for text in sources[:2]), integer(sources[2])
    combine = next(COMBINATIONS[each] for each in op.modifiers if each in COMBINATIONS)

    def compute(r: Registers) -> Sequence[Array]:
        left, right = a(r), b(r)
        r.note_margin(np.nan_to_num(left - right))
        unordered = np.isnan(left) | np.isnan(right)
        ordered = COMPARISONS[name[:2]](left, right) if name[:2] in COMPARISONS else name == "NUM"
        result = np.where(unordered, name == "NAN" or name.endswith("U"), ordered)
        return combine(result, other(r)), combine(result ^ 1, other(r))

    return compute


@decodes("FCHK")
def _needs_slow_division(op: Instruction, sources: list[str]) -> Compute:
    return lambda r: [constant(0)]


@decodes("FSEL")
def _select(op: Instruction, sources: list[str]) -> Compute:
    def bits(text: str) -> Reader:
        read = real(text)
        return lambda r: _bits(read(r), False)[0]

    a, b, condition = bits(sources[0]), bits(sources[1]), integer(sources[2])
    return lambda r: [np.where(condition(r), a(r), b(r))]


@decodes("HFMA2")
def _two_halves(op: Instruction, sources: list[str]) -> Compute | None:
    """0 × 0 + a literal is how the assembler moves a constant on an idle pipe."""
    if sources[:2] != ["-RZ", "RZ"] or not all(map(_LITERAL.match, sources[2:])):
        return None
    halves = np.array([float(text.replace("QNAN", "NAN")) for text in sources[:1:-1]], np.float16)
    value = constant(int(halves.view(np.uint32)[0]))
    return lambda r: [value]

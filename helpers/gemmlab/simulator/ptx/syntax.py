"""The pieces of PTX text: variables, statements and operands, which stay text.

Any text may be given, so every pattern in this folder takes time in proportion to its input.
"""

import re
from dataclasses import dataclass, field

from gemmlab.errors import CompileError

from .source import Location

_VARIABLE = re.compile(
    r"\s*\.(?P<space>\w++)(?P<qualifiers>(?:\s*+\.(?:align\s+\d+|attribute\([^()]*\)|\w+))++)"
    r"\s+(?P<name>[\w$%]+)\s*(?P<sizes>(?:\[\d*\])*)\s*(?:=(?P<values>[^;]*))?"
)
_OPERAND = re.compile(r"\{[^{}]*\}(?:\|[^,]+)?|\[[^\[\]]*\]|\([^()]*\)(?=,|$)|[^,]+")
_MAX_DIMENSIONS = 16


def unreadable(reason: str, text: str = "") -> CompileError:
    place = f": `{' '.join(text[:1000].split())[:80]}`" if text else ""
    return CompileError(f"the simulator cannot read this PTX, as {reason}{place}")


@dataclass
class Variable:
    space: str
    name: str
    element_size: int
    size: int  # 0 for dynamic shared memory
    align: int
    type: str
    values: list[str]


@dataclass(slots=True)
class Statement:
    """An instruction, or a label (whose opcode is ":" and whose text is its name)."""

    opcode: str
    text: str
    guard: str
    where: Location


@dataclass
class Body:
    statements: list[Statement] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    register_types: dict[str, str] = field(default_factory=dict)  # by name, or by "%r" for %r<9>


def split_operands(text: str) -> list[str]:
    return _OPERAND.findall("".join(text.split()))


def parse_variable(text: str) -> Variable:
    found = _VARIABLE.match(text)
    element = found and re.search(r"\.([bsuf])(8|16|32|64|128)(?!\d)", found["qualifiers"])
    if not found or not element or found["sizes"].count("[") > _MAX_DIMENSIONS:
        raise unreadable("this is no variable of a type that it knows", text)
    qualifiers, (kind, bits) = found["qualifiers"], element.groups()
    size = element_size = int(bits) // 8
    for count in re.findall(r"\.v(\d)", qualifiers)[:1] + re.findall(r"\[(\d*)\]", found["sizes"]):
        size *= int(count or 0)
    # After .ptr, an alignment describes what the parameter points to.
    align = re.search(r"\.align\s+(\d+)", qualifiers.partition(".ptr")[0])
    values = re.findall(r"[^\s,{}]+", found["values"] or "")
    alignment = int(align[1]) if align else element_size
    if alignment.bit_count() != 1:
        raise unreadable("an alignment is no power of two", text)
    if not found["sizes"].strip("[]"):  # `x[] = {1, 2}`
        size = max(size, len(values) * element_size)
    if len(values) * element_size > size:
        raise unreadable("a variable has more values than room", text)
    return Variable(
        found["space"], found["name"], element_size, size, alignment, kind + bits, values
    )

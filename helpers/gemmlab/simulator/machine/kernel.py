"""One kernel with all that it refers to: device functions, variables and shared memory."""

import re
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from .. import budget
from ..memory.allocations import CODE_WINDOW, RESERVED_SHARED, SHARED_START, WINDOW_BITS, Allocation
from ..ptx.flow import Block
from ..ptx.function import Function, Instruction
from ..ptx.module import Definition, Module
from ..ptx.source import Location
from ..ptx.syntax import Statement, Variable, parse_variable, unreadable
from ..ptx.types import align_up, constant
from .faults import Position

_GAP = 256  # left between shared variables, so that running off the end of one is noticed
_MAX_SHARED = 1 << 22  # bytes, with the gaps
_RESERVED_REGISTER = "%reserved_smem_offset_1"
_LONGEST_NAME = 400
_MAX_CALLERS = 16
_ADDRESS = re.compile(r"(?:^|[,(])[A-Za-z_$]")
_SHARED_DECLARATION = re.compile(r"(?<![\w.])\.shared\s[^;]*")

NewOp = Callable[["Kernel", Function, Block, Statement], Instruction]


class Globals:
    """A module's `__device__` and `__constant__` variables, which keep their values."""

    def __init__(self, module: Module) -> None:
        variables = [each for each in module.variables if each.space != "shared"]
        if (size := sum(each.size for each in variables)) > (most := budget.MAX_ARRAY_BYTES):
            detail = f", which allows {most >> 20} MiB"
            raise budget.TooLarge(size / most, detail, "memory", "this file's __device__ data")
        self.allocations = {each.name: Allocation(each.size, each.name) for each in variables}
        self.addresses = {name: each.address for name, each in self.allocations.items()}
        for index, name in enumerate(module.definitions):
            self.addresses[name] = (CODE_WINDOW << WINDOW_BITS) + index
        self._numbers = {  # the variables that start with no address in them
            each.name
            for each in variables
            if not each.name.startswith("$") and not _ADDRESS.search(",".join(each.values))
        }
        for variable in variables:
            data = b"".join(self._encode(text, variable) for text in variable.values)
            memory = self.allocations[variable.name].bytes
            memory[: len(data)], memory[len(data) :] = np.frombuffer(data, np.uint8), 0

    def copy_from(self, other: "Globals") -> None:
        """Take the values that the same file, compiled another way, has by now."""
        for name in self._numbers & other._numbers:
            mine, theirs = self.allocations[name].bytes, other.allocations[name].bytes
            if mine.size == theirs.size:
                mine[:] = theirs

    def _encode(self, text: str, variable: Variable) -> bytes:
        # Inside a struct, a pointer is spelt one byte at a time: 0xFF00(generic(name)+4).
        found = re.fullmatch(r"(?:(0x\w+)\()?(?:generic\()?([A-Za-z_$][\w$]*)\)?(\+\d+)?\)?", text)
        if found:
            byte_mask, name, offset = found.groups()
            if name not in self.addresses:
                raise unreadable(f"{variable.name} points to something that is not declared", name)
            address = self.addresses[name] + int(offset or 0)
            text = str(address >> (int(byte_mask, 16).bit_length() - 8) if byte_mask else address)
        return constant(text, variable.type).tobytes()


class Kernel:
    def __init__(
        self, module: Module, variables: Globals, definition: Definition, new_op: NewOp
    ) -> None:
        self._new_op = partial(new_op, self)
        self.module = module
        self.definition = definition
        self._globals = variables
        self._addresses = dict(variables.addresses)
        self._functions: dict[str, Function] = {}
        self._lay_out_shared()
        self._lay_out_parameters()
        self.entry = self.function(definition.name)

    def set_parameters(self, params: Sequence[bytes]) -> None:
        for offset, data in zip(self.parameter_offsets, params, strict=True):
            self.parameters.bytes[offset : offset + len(data)] = np.frombuffer(data, np.uint8)

    def address_of(self, name: str) -> int | None:
        return self._addresses.get(name)

    def function(self, name: str) -> Function:
        if name not in self._functions:
            definition = self.module.definitions[name]
            self._functions[name] = Function(self.module, definition, self._new_op)
        return self._functions[name]

    def instructions_at(self, position: Position) -> list[Instruction]:
        """Each call that leads to an instruction, and then the instruction."""
        called = (self.function(self.module.names[number]) for number in position[1::2])
        functions = zip([self.entry, *called], position[::2], strict=True)
        return [function.ops[index] for function, index in functions]

    def location(self, position: Position) -> Location:
        """The line of an instruction, within its calls. Of a long recursion, only the ends."""
        first, *others = (op.where for op in self.instructions_at(position))
        return reduce(lambda call, where: where.called_from(call), others[-_MAX_CALLERS:], first)

    def _lay_out_parameters(self) -> None:
        self.parameter_offsets, size = [], 0
        for parameter in self.definition.parameters:
            size = align_up(size, parameter.align)
            self.parameter_offsets.append(size)
            size += parameter.size
        self.parameters = Allocation(size, "the kernel's parameters")
        for parameter, offset in zip(
            self.definition.parameters, self.parameter_offsets, strict=True
        ):
            self._addresses[parameter.name] = self.parameters.address + offset

    def _lay_out_shared(self) -> None:
        functions, names = self.module.reachable_from(self.definition)
        variables = [v for v in self.module.variables if v.space == "shared" and v.name in names]
        for function in functions:
            variables += map(parse_variable, _SHARED_DECLARATION.findall(function.text))
        self.shared_variables: list[tuple[int, int, str]] = []  # start, end, name
        if _RESERVED_REGISTER in names:  # cooperative groups keep their scratch there
            self.shared_variables.append((*RESERVED_SHARED, "reserved shared memory"))
        start = SHARED_START
        for variable in variables:
            if variable.size:
                self._addresses[variable.name] = start = align_up(start, max(variable.align, 16))
                name = _plain(variable.name[-_LONGEST_NAME:])
                self.shared_variables.append((start, start + variable.size, name))
                start += variable.size + _GAP
        dynamic = [variable for variable in variables if not variable.size]
        self.dynamic_start = align_up(start, max([16, *(each.align for each in dynamic)]))
        self._addresses.update({each.name: self.dynamic_start for each in dynamic})
        if self.dynamic_start > _MAX_SHARED:
            raise unreadable(f"{self.definition.name} has far more shared memory than any GPU")


def _plain(mangled: str) -> str:
    """The source name of a function's static variable: `tile` for `_ZZ4gemmE4tile`."""
    for found in reversed(list(re.finditer(r"E(\d+)", mangled))):
        name, rest = mangled[found.end() :][: int(found[1])], mangled[found.end() + int(found[1]) :]
        if len(name) == int(found[1]) and re.fullmatch(r"(_[_$\d]+)?", rest):
            return name
    return mangled

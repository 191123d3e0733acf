"""Split PTX text into variables, functions and statements. Operands stay text."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

from gemmlab.line_info import FILE_DIRECTIVE, source_files

from .source import Location, Origins

_COMMENT = re.compile(r'//[^\n]*|/\*.*?\*/|\.pragma\s+"[^"]*"\s*;', re.DOTALL)
_FUNCTION = re.compile(
    r"\.(entry|func)\s*(?:\.attribute\(.*?\)\)\s*)?(?:\(([^)]*)\))?\s*([\w$]+)\s*"
    r"(?:\(([^)]*)\))?([^{;]*)([{;])"
)
# Not that of __ldg and its kin, which have no line of their own and so pass for their caller's.
_INLINE_ASSEMBLY = re.compile(r"// begin inline asm\b(?!\s{1,8}(?:ld|st)\.global)")
_DEBUG_SECTIONS = re.compile(r"\n\s?\.section\s+\.debug")
_BRACE = re.compile(r"[{}]")
_MODULE_VARIABLE = re.compile(r"\.(?:global|const|shared)\s[^;]*;")
_VARIABLE = re.compile(
    r"\.(?P<space>\w+)(?P<qualifiers>(?:\s*\.align\s+\d+|\s*\.attribute\(.*?\)|\s*\.\w+)+)"
    r"\s+(?P<name>[\w$%]+)\s*(?P<sizes>(?:\[\d*\])*)\s*(?:=(?P<values>[^;]*))?"
)
_STATEMENT = re.compile(
    r"\s*(?:\.loc\s+(?P<loc>[^\n]*)|(?P<brace>[{}])|(?P<label>[\w$%]+)\s*:(?!:)"
    r"|(?:@(?P<guard>!?\s*[\w$%]+)\s+)?(?P<opcode>[\w.:]+)\s*(?P<operands>[^;]*);|;)"
)
_LOC = re.compile(r"(\d+)\s+(\d+)\s+(\d+)(?:.*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?")
_OPERAND = re.compile(r"\{[^}]*\}(?:\|[^,]+)?|\[[^\]]*\]|\([^)]*\)(?=,|$)|[^,]+")
_DEBUG_LOCATION = re.compile(r"\.b64 (__local_depot\d+)\s+\.b8 35((?:(?:,|\s+\.b8 )\d+){1,4})")
_NAME = re.compile(r"(?<![\w$%.])[A-Za-z_$%][\w$]*")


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


@dataclass
class Definition:
    """A kernel or a device function. Its body is parsed only if it runs."""

    name: str
    is_kernel: bool
    results: list[Variable]
    parameters: list[Variable]
    directives: str
    text: str

    def directive(self, name: str) -> tuple[int, int, int] | None:
        """The three sizes after a directive such as `.maxntid`."""
        found = re.search(rf"\.{name}\s+([\d,\s]+)", self.directives)
        if not found:
            return None
        x, y, z, *_ = [*map(int, found[1].split(",")), 1, 1]
        return x, y, z


def split_operands(text: str) -> list[str]:
    return _OPERAND.findall("".join(text.split()))


def parse_variable(text: str) -> Variable:
    found = _VARIABLE.search(text)
    assert found, text
    qualifiers = found["qualifiers"]
    kind, bits = re.findall(r"\.([bsuf])(\d+)", qualifiers)[0]
    size = element_size = int(bits) // 8
    for count in re.findall(r"\.v(\d)", qualifiers) + re.findall(r"\[(\d*)\]", found["sizes"]):
        size *= int(count or 0)
    # After .ptr, an alignment describes what the parameter points to.
    align = re.search(r"\.align\s+(\d+)", qualifiers.partition(".ptr")[0])
    values = re.findall(r"[^\s,{}]+", found["values"] or "")
    alignment = int(align[1]) if align else element_size
    return Variable(
        found["space"], found["name"], element_size, size, alignment, kind + bits, values
    )


def _parse_parameters(text: str | None) -> list[Variable]:
    return [parse_variable(part) for part in (text or "").split(",") if part.strip()]


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    raise ValueError("the PTX ends inside a function")


def _local_starts(debug: str) -> dict[str, set[int]]:
    """For each function's local memory: where the debugging data says that variables start."""
    starts: dict[str, set[int]] = {}
    for depot, data in _DEBUG_LOCATION.findall(debug):
        start = 0
        for place, byte in enumerate(map(int, re.findall(r"\b\d+", data))):  # LEB128
            start |= (byte & 127) << 7 * place
            if byte < 128:
                break
        starts.setdefault(depot, set()).add(start)
    return starts


class Module:
    """The top level of a PTX file."""

    def __init__(self, text: str) -> None:
        self.files = source_files(text)
        code = _DEBUG_SECTIONS.split(text, maxsplit=1)[0]
        self.local_starts = _local_starts(text[len(code) :])
        text = _COMMENT.sub("", _INLINE_ASSEMBLY.sub(".asm;", FILE_DIRECTIVE.sub("", code)))
        target = re.search(r"\.target\s+sm_(\d+)", text)
        self.target = int(target[1]) if target else 0  # 90 means compute capability 9.0
        self.definitions: dict[str, Definition] = {}
        outside, position = [], 0
        while found := _FUNCTION.search(text, position):
            kind, results, name, parameters, directives, opening = found.groups()
            outside.append(text[position : found.start()])
            position = found.end()
            if opening == "{":
                position = _closing_brace(text, position)
                self.definitions[name] = Definition(
                    name,
                    kind == "entry",
                    _parse_parameters(results),
                    _parse_parameters(parameters),
                    directives,
                    text[found.end() : position],
                )
        declarations = _MODULE_VARIABLE.findall("".join(outside) + text[position:])
        self.names = list(self.definitions)  # a function's address counts along these
        self.variables = [parse_variable(declaration) for declaration in declarations]

    def parse_body(self, definition: Definition) -> Body:
        return _BodyParser(self.files, definition).body


class _BodyParser:
    """Flattens `{ }` scopes by giving the names declared in each a suffix of their own."""

    def __init__(self, files: dict[str, str], definition: Definition) -> None:
        self.files = files
        self.body = Body()
        self.where = Location(definition.name, 0)
        self.seen: dict[tuple[str, ...], Location] = {}
        self.scopes: list[tuple[int, dict[str, str]]] = [(0, {})]
        self.renamed = 0
        self.origins: dict[str, Origins] = defaultdict(Origins)  # by inlined function
        self.branch_tables: dict[str, str] = {}
        statements = self.body.statements
        for loc, brace, label, guard, opcode, text in _STATEMENT.findall(definition.text):
            if opcode.startswith("."):
                self._declare(opcode, text)
            elif opcode:
                if opcode.startswith("brx"):  # spell out its table of labels
                    choice, table = split_operands(text)
                    text = f"{choice},{self.branch_tables[table]}"
                statements.append(Statement(opcode, text, guard, self.where))
            elif loc:
                self._locate(loc)
            elif label:
                if len(self.scopes) > 1:
                    self._rename(label)
                statements.append(Statement(":", label, "", self.where))
            elif brace == "{":
                self.scopes.append((len(statements), {}))
            elif brace:
                self._close_scope()
        self._close_scope()

    def _locate(self, text: str) -> None:
        found = _LOC.match(text)
        assert found, text
        place, call = found.groups()[:3], found.groups()[3:]
        caller = None
        if call[0]:
            caller = self.seen.get(call) or Location(
                self.files[call[0]], int(call[1]), column=int(call[2])
            )
        function = self.origins[text.partition("function_name")[2].partition(",")[0]]
        line, is_made_up = int(place[1]), place[1] == "0"
        function.lines.update(() if is_made_up else (line,))
        self.seen[place] = Location(self.files[place[0]], line, caller, int(place[2]), function)
        self.where = replace(self.where, column=0) if is_made_up else self.seen[place]

    def _rename(self, name: str, prefix: str = "") -> str:
        self.renamed += 1
        unique = self.scopes[-1][1][name] = f"{prefix}{name.lstrip('%')}${self.renamed}$"
        return unique

    def _declare(self, directive: str, text: str) -> None:
        if directive.startswith(".reg"):
            kind, names = f"{directive[4:]} {text}".split(maxsplit=1)
            for name in "".join(names.split()).split(","):
                self._declare_register(name, kind[1:])
        elif directive == ".asm":
            self.where.function.has_assembly = True
        elif directive == ".branchtargets":
            self.branch_tables[self.body.statements.pop().text] = text
        elif directive not in (".callprototype", ".calltargets"):
            variable = parse_variable(f"{directive} {text}")
            if len(self.scopes) > 1:
                variable.name = self._rename(variable.name)
            self.body.variables.append(variable)

    def _declare_register(self, name: str, kind: str) -> None:
        stem, _, count = name.rstrip(">").partition("<")
        if len(self.scopes) == 1 and stem.startswith("%"):
            self.body.register_types[stem] = kind
            return
        for each in [f"{stem}{i}" for i in range(int(count))] if count else [stem]:
            self.body.register_types[self._rename(each, "%")] = kind

    def _close_scope(self) -> None:
        start, names = self.scopes.pop()
        if not names:
            return

        def unique(found: re.Match[str]) -> str:
            return names.get(found[0], found[0])

        for statement in self.body.statements[start:]:
            statement.text = _NAME.sub(unique, statement.text)
            if statement.guard:
                statement.guard = _NAME.sub(unique, statement.guard)

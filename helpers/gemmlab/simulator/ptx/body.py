"""Splits a function's text into statements, each with its source line."""

import re
from collections import defaultdict
from dataclasses import replace

from .module import Definition, Module
from .source import Location, Origins
from .syntax import Body, Statement, parse_variable, unreadable
from .types import DTYPES

_STATEMENT = re.compile(
    r"\s*+(?:\.loc\s+(?P<loc>[^\n]*)|(?P<brace>[{}])|(?P<label>[\w$%]++)\s*+:(?!:)"
    r"|(?:@(?P<guard>!?\s*+[\w$%]++)\s+)?(?P<opcode>[\w.:]{1,200}+)\s*+(?P<operands>[^;]*+);"
    r"|;|(?P<rest>.+)|\Z)",
    re.DOTALL,
)
_LOC = re.compile(r"(\d++)\s+(\d++)\s+(\d++)(?:.*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?")
_NAME = re.compile(r"(?<![\w$%.])[A-Za-z_$%][\w$]*")
_MAX_SCOPES = 64
_MAX_INLINING = 128  # calls beyond this depth lose their callers
_MAX_BRANCH_TABLES = 1 << 24  # characters, once every jump has a copy of its table


def parse_body(module: Module, definition: Definition) -> Body:
    return _BodyParser(module.files, definition).body


class _BodyParser:
    """Flattens `{ }` scopes by giving the names declared in each a suffix of their own."""

    def __init__(self, files: dict[str, str], definition: Definition) -> None:
        self.files = files
        self.body = Body()
        self.where = Location(definition.name, 0)
        self.seen: dict[tuple[str, ...], Location] = {}
        self.scopes: list[tuple[int, dict[str, str]]] = [(0, {})]
        self.depths: dict[tuple[str, ...], int] = {}  # of the inlining at each of those
        self.counts: dict[str, int] = {}  # of the ranges of registers
        self.renamed = self.table_text = 0
        self.origins: dict[str, Origins] = defaultdict(Origins)  # by inlined function
        self.branch_tables: dict[str, str] = {}
        statements = self.body.statements
        for loc, brace, label, guard, opcode, text, rest in _STATEMENT.findall(definition.text):
            if opcode.startswith("."):
                self._declare(opcode, text)
            elif opcode:
                if opcode.startswith("brx"):  # spell out its table of labels
                    text = self._with_table(text)
                statements.append(Statement(opcode, text, guard, self.where))
            elif loc:
                self._locate(loc)
            elif label:
                if len(self.scopes) > 1:
                    self._rename(label)
                statements.append(Statement(":", label, "", self.where))
            elif brace == "{":
                self.scopes.append((len(statements), {}))
                if len(self.scopes) > _MAX_SCOPES:
                    raise unreadable(f"braces are nested more than {_MAX_SCOPES} deep")
            elif brace and len(self.scopes) > 1:
                self._close_scope()
            elif brace or rest:
                raise unreadable(f"{definition.name} has something that is no statement", rest)
        self._close_scope()

    def _with_table(self, text: str) -> str:
        choice, _, name = text.partition(",")
        if (table := self.branch_tables.get(name.strip())) is None:
            raise unreadable("a jump has no table of labels", text)
        self.table_text += len(table)
        if self.table_text > _MAX_BRANCH_TABLES:
            raise unreadable("its tables of labels are too large")
        return f"{choice},{table}"

    def _locate(self, text: str) -> None:
        found = _LOC.match(text)
        if not found:
            raise unreadable("a .loc has no file, line and column", text)
        place, call = found.groups()[:3], found.groups()[3:]
        caller = None
        depth = self.depths[place] = (
            (self.depths.get(call, 0) + 1) % _MAX_INLINING if call[0] else 0
        )
        if depth:
            caller = self.seen.get(call) or Location(
                self.files.get(call[0], "?"), int(call[1]), column=int(call[2])
            )
        function = self.origins[text.partition("function_name")[2].partition(",")[0]]
        line, is_made_up = int(place[1]), place[1] == "0"
        function.lines.update(() if is_made_up else (line,))
        self.seen[place] = Location(
            self.files.get(place[0], "?"), line, caller, int(place[2]), function
        )
        self.where = replace(self.where, column=0) if is_made_up else self.seen[place]

    def _rename(self, name: str, prefix: str = "") -> str:
        self.renamed += 1
        unique = self.scopes[-1][1][name] = f"{prefix}{name.strip('%<')}${self.renamed}$"
        return unique

    def _declare(self, directive: str, text: str) -> None:
        if directive.startswith(".reg"):
            kind, names, *_ = [*f"{directive[4:]} {text}".split(maxsplit=1), "", ""]
            if kind[1:] not in DTYPES and kind != ".b128":
                raise unreadable("it knows no registers of this type", f"{directive} {text}")
            for name in "".join(names.split()).split(","):
                self._declare_register(name, kind[1:])
        elif directive == ".asm":
            self.where.function.has_assembly = True
        elif directive == ".branchtargets" and self.body.statements:
            self.branch_tables[self.body.statements.pop().text] = text
        elif directive not in (".callprototype", ".calltargets", ".pragma"):
            variable = parse_variable(f"{directive} {text}")
            if len(self.scopes) > 1:
                variable.name = self._rename(variable.name)
            self.body.variables.append(variable)

    def _declare_register(self, name: str, kind: str) -> None:
        stem, _, count = name.rstrip(">").partition("<")
        if len(self.scopes) == 1 and stem.startswith("%"):
            self.body.register_types[stem] = kind
            return
        # A range such as t<4> is one entry, however long it is.
        unique = self._rename(f"{stem}<" if count else stem, "%")
        self.body.register_types[unique], self.counts[unique] = kind, int(count or 0)

    def _close_scope(self) -> None:
        start, names = self.scopes.pop()
        if not names:
            return

        def unique(found: re.Match[str]) -> str:
            name = found[0]
            stem = name.rstrip("0123456789")
            prefix, number = names.get(f"{stem}<"), name[len(stem) :]
            if prefix and number and name not in names and int(number) < self.counts[prefix]:
                return prefix + number
            return names.get(name, name)

        for statement in self.body.statements[start:]:
            statement.text = _NAME.sub(unique, statement.text)
            if statement.guard:
                statement.guard = _NAME.sub(unique, statement.guard)

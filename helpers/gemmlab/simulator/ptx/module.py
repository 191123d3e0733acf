"""The top level of a PTX file: its variables, kernels and device functions."""

import re
from dataclasses import dataclass

from gemmlab.line_info import FILE_DIRECTIVE, source_files

from .syntax import Variable, parse_variable, unreadable

_COMMENT = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|\.pragma\s+"[^"]*"\s*;', re.DOTALL)
# Not that of __ldg and its kin, which have no line of their own and so pass for their caller's.
_INLINE_ASSEMBLY = re.compile(r"// begin inline asm\b(?!\s{1,8}(?:ld|st)\.global)")
_HEADING = re.compile(r"([^{;]*+)([{;])")
_KEYWORD = re.compile(r"\.(entry|func|global|const|shared)(?![\w.:])")
_FUNCTION = re.compile(
    r"\s*+(?:\.attribute\([^)]*+\)\)\s*+)?(?:\(([^)]*+)\))?\s*+([\w$]++)\s*+(?:\(([^)]*+)\))?"
)
_OPAQUE = re.compile(r"\.(?:tex|surf|sampler)ref\b")
_BRACE = re.compile(r"[{}]")
_NAME = re.compile(r"[\w$%]+")
_DEBUG_SECTIONS = re.compile(r"\n\s?\.section\s+\.debug")
_DEBUG_LOCATION = re.compile(r"\.b64 (__local_depot\d+)\s+\.b8 35((?:(?:,|\s+\.b8 )\d+){1,4})")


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
        found = re.search(rf"\.{name}\s+(\d{{1,9}}(?:\s*,\s*\d{{1,9}}){{0,2}})", self.directives)
        if not found:
            return None
        x, y, z, *_ = [*map(int, found[1].split(",")), 1, 1]
        return x, y, z


class Module:
    def __init__(self, text: str) -> None:
        self.files = source_files(text)
        code = _DEBUG_SECTIONS.split(text, maxsplit=1)[0]
        self.local_starts = _local_starts(text[len(code) :])
        text = _COMMENT.sub("", _INLINE_ASSEMBLY.sub(".asm;", FILE_DIRECTIVE.sub("", code)))
        target = re.search(r"\.target\s+sm_(\d+)", text)
        self.target = int(target[1]) if target else 0  # 90 means compute capability 9.0
        self.has_pairs = ".cta_group::2" in text
        self.definitions: dict[str, Definition] = {}
        self.variables: list[Variable] = []
        position = 0
        while found := _HEADING.match(text, position):
            position = _closing_brace(text, found.end()) + 1 if found[2] == "{" else found.end()
            if keyword := _KEYWORD.search(found[1]):
                start, body = found.start() + keyword.start(), text[found.end() : position - 1]
                if keyword[1] not in ("entry", "func"):
                    self._declare(text[start:position])
                elif found[2] == "{":
                    self._define(keyword[1], found[1][keyword.end() :], body)
        if _KEYWORD.search(text, position):
            raise unreadable("it ends inside a declaration", text[position:])
        self.names = list(self.definitions)  # a function's address counts along these

    def _declare(self, text: str) -> None:
        if not _OPAQUE.search(text):  # a kernel that uses a texture is told so at that line
            self.variables.append(parse_variable(text))

    def _define(self, kind: str, heading: str, body: str) -> None:
        if not (found := _FUNCTION.match(heading)):
            raise unreadable("a function has no name", heading)
        results, name, parameters = found.groups()
        lists = (_parse_parameters(each) for each in (results, parameters))
        self.definitions[name] = Definition(
            name, kind == "entry", next(lists), next(lists), heading[found.end() :], body
        )

    def reachable_from(self, kernel: Definition) -> tuple[list[Definition], set[str]]:
        """A kernel with the device functions that it may call, and every name in them."""
        helpers = {name: each for name, each in self.definitions.items() if not each.is_kernel}
        reached, names = [kernel], set[str]()
        for definition in reached:
            own = dict.fromkeys(_NAME.findall(definition.text))
            names.update(own)
            called = list(helpers) if "callprototype" in own else own
            reached += [helpers.pop(name) for name in called if name in helpers]
        return reached, names


def _parse_parameters(text: str | None) -> list[Variable]:
    return [parse_variable(part) for part in (text or "").split(",") if part.strip()]


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    raise unreadable("it ends before this brace is closed", text[max(start - 60, 0) : start])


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

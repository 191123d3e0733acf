"""Finding the host's declarations in preprocessed CUDA, with the tree-sitter parser."""

import bisect
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

Point = tuple[int, int]  # a line and a byte of it, both from 0

# `__global__` and its like, once they are expanded.
_FOR_DEVICE = re.compile(rb"__attribute__\(\((global|device|constant|shared|managed)\)\)")
_ATTRIBUTE = re.compile(
    rb"__attribute__ ?\(\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\)\)"
)
_SCOPES = ("namespace_definition", "linkage_specification")
_CLASSES = ("struct_specifier", "class_specifier", "union_specifier")
_ALIASES = ("type_definition", "alias_declaration")
_DECLARATIONS = (
    *_CLASSES,
    *_ALIASES,
    *("declaration", "field_declaration", "friend_declaration", "enum_specifier"),
    *("using_declaration", "namespace_alias_definition"),
    *("template_instantiation", "concept_definition", "expression_statement"),
    "static_assert_declaration",
)


@dataclass(frozen=True)
class Cut:
    """Text to take out, and what takes its place."""

    name: str
    line: int  # of the error, from 1
    start: Point
    end: Point
    replacement: bytes
    is_function: bool
    other_names: tuple[str, ...] = ()  # as in `int a, b;`


def host_declarations(lines: list[bytes], errors: Iterable[int]) -> list[Cut]:
    """The declarations on the lines of these errors, if they are not the device's."""
    text = b"\n".join(lines)
    # The grammar knows fewer places for an attribute than the compiler does.
    plain = _ATTRIBUTE.sub(lambda found: re.sub(rb".", b" ", found[0]), text)
    root = Parser(_language()).parse(plain).root_node
    return _Finder(text, sorted(errors)).in_scope(root)


@cache
def _language() -> Language:
    return Language(tree_sitter_cuda.language())


class _Finder:
    def __init__(self, text: bytes, errors: list[int]) -> None:
        self._text, self._errors = text, errors

    def in_scope(self, scope: Node) -> list[Cut]:
        # Where the parser has lost its way, what looks like a declaration may be a kernel's line.
        is_sound = not scope.is_error and not any(
            child.is_error and re.search(rb"[{}]", child.text or b"") for child in scope.children
        )
        cuts = []
        for node in scope.named_children:
            if not (line := self._error_in(node)):
                if is_sound and self._is_host_array(node):  # it would take up device memory
                    cuts += self._declaration(node, node, node.start_point[0] + 1)
                continue
            inner = _past_templates(node)
            body = inner.child_by_field_name("body")
            if node.is_error:
                cuts += self.in_scope(node)
            elif inner.type in _SCOPES and body:
                cuts += self.in_scope(body if body.type == "declaration_list" else inner)
            elif inner.type == "function_definition":
                cuts += self._function(node, inner, line)
            elif is_sound and inner.type in _DECLARATIONS:
                cuts += self._declaration(node, inner, line)
        return cuts

    def _function(self, node: Node, inner: Node, line: int) -> list[Cut]:
        body = inner.child_by_field_name("body")
        head = self._head(node, body)
        if _FOR_DEVICE.search(head) or re.search(rb"\bvirtual\b", head):
            return []
        # Were such a function simply gone, device code might get another of its name unawares.
        if body and (_is_member(node) or re.search(rb"\bconstexpr\b", head)):
            parts = (part for part in inner.children if part.type == "field_initializer_list")
            start = next(parts, body).start_point
            name, rest = _name(inner), "= delete;"
            if _is_constructor(inner):  # or braces would fill the class in as an aggregate
                rest += f" explicit {name}(char (*)[{inner.end_byte}][{line}]) = delete;"
            return [Cut(name, line, start, body.end_point, rest.encode(), True)]
        return [Cut(_name(inner), line, self._start(node), node.end_point, b"", True)]

    def _declaration(self, node: Node, inner: Node, line: int) -> list[Cut]:
        kind = inner if inner.type in _CLASSES else inner.child_by_field_name("type")
        body = kind.child_by_field_name("body") if kind and kind.type in _CLASSES else None
        if body and not self._error_before(node, body) and (members := self.in_scope(body)):
            return members
        if _FOR_DEVICE.search(self._text[self._start_byte(node) : node.end_byte]):
            return []
        if _is_member(node) and _takes_room(inner):  # so the whole class must go
            return []
        name = _name(inner)
        if node is not inner and _is_specialisation(inner):
            # Without it, device code would get the general template unawares.
            if body:
                return [Cut(name, line, body.start_point, body.end_point, b"", False)]
            if inner.type not in _CLASSES and b"=" in (inner.text or b""):
                return []
        if node is not inner and _is_members_number(inner):  # likewise
            return []
        placeholders = _placeholders(node)
        is_outermost = node.parent is not None and node.parent.type == "translation_unit"
        rest = ";" if is_outermost else "".join(placeholders.values()) + ";"
        start, end = self._start(node), node.end_point
        return [Cut(name, line, start, end, rest.encode(), False, tuple(placeholders))]

    def _is_host_array(self, node: Node) -> bool:
        """Whether this is an array with no values. `_declaration` keeps those of the device."""
        declarator = node.type == "declaration" and node.child_by_field_name("declarator")
        return bool(declarator and declarator.type == "array_declarator")

    def _error_in(self, node: Node) -> int | None:
        first, last = node.start_point[0] + 1, node.end_point[0] + 1
        index = bisect.bisect_left(self._errors, first)
        return next((line for line in self._errors[index : index + 1] if line <= last), None)

    def _error_before(self, node: Node, body: Node) -> bool:
        """Whether an error is on a class's first lines, as one in its base is."""
        return (self._error_in(node) or 0) <= body.start_point[0] + 1 < body.end_point[0] + 1

    def _head(self, node: Node, body: Node | None) -> bytes:
        return self._text[self._start_byte(node) : body.start_byte if body else node.end_byte]

    def _start_byte(self, node: Node) -> int:
        """A declaration starts with its attributes, which the parser did not see."""
        before = node.prev_sibling
        after = before.end_byte if before else 0
        return node.start_byte - len(self._text[after : node.start_byte].lstrip())

    def _start(self, node: Node) -> Point:
        start = self._start_byte(node)
        line = node.start_point[0] - self._text.count(b"\n", start, node.start_byte)
        return line, start - self._text.rfind(b"\n", 0, start) - 1


def _past_templates(node: Node) -> Node:
    while node.type == "template_declaration":
        node = node.named_children[-1]
    return node


def _placeholders(node: Node) -> dict[str, str]:
    """For each name declared, something that cannot be used, to hide an outer scope's namesake."""
    inner = _past_templates(node)
    values, types = _enumerators(inner.child_by_field_name("type") or inner), []
    if inner.type in ("declaration", "field_declaration"):
        values += [
            each
            for each in inner.children_by_field_name("declarator")
            if all(part.type != "function_declarator" for part in _declared(each))
        ]
    elif node is inner and (node.type in _ALIASES or node.child_by_field_name("body")):
        types = node.children_by_field_name("declarator") or [node]
    texts = {name: f"static void {name}() = delete;" for name in map(_name, values)}
    texts |= {name: f"struct {name};" for name in map(_name, types)}
    return {name: text for name, text in texts.items() if name.isidentifier()}


def _enumerators(kind: Node) -> list[Node]:
    """Those that this type declares in the scope around it."""
    body = kind.child_by_field_name("body")
    is_scoped = any(part.type in ("class", "struct") for part in kind.children)
    return body.named_children if body and kind.type == "enum_specifier" and not is_scoped else []


def _is_members_number(node: Node) -> bool:
    """Whether this is like `int S<2>::size = 4`."""
    kind, parts = node.child_by_field_name("type"), [part.type for part in _declared(node)]
    is_number = kind is not None and kind.type in ("primitive_type", "sized_type_specifier")
    return is_number and parts[1:3] == ["init_declarator", "qualified_identifier"]


def _is_member(node: Node) -> bool:
    return node.parent is not None and node.parent.type == "field_declaration_list"


def _is_constructor(function: Node) -> bool:
    is_named_plainly = _declared(function)[-1].type == "identifier"
    return _is_member(function) and is_named_plainly and not function.child_by_field_name("type")


def _takes_room(member: Node) -> bool:
    """Whether this is a data member that each object has."""
    declarator = member.child_by_field_name("declarator")
    if member.type != "field_declaration" or re.match(rb"[\w\s]*\bstatic\b", member.text or b""):
        return False
    if declarator is None:  # a nested type
        return not member.children[0].child_by_field_name("name")
    return not re.match(rb"[*&\s]*(\w+|operator.*?)\s*\(", declarator.text or b"")


def _is_specialisation(node: Node) -> bool:
    return any(part.type in ("template_type", "template_function") for part in _declared(node))


def _name(node: Node) -> str:
    return (_declared(node)[-1].text or b"").decode(errors="replace")


def _declared(node: Node) -> list[Node]:
    """The parts that lead from a declaration down to the name that it declares."""
    parts = [node]
    while part := parts[-1].child_by_field_name("declarator") or parts[-1].child_by_field_name(
        "name"
    ):
        parts.append(part)
    return parts

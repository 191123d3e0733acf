"""Kernels' parameters as the source spells them, for names in messages and checks of types.

This reads the text at a glance. Where macros or overloads leave any doubt, it says nothing.
"""

import re
from collections.abc import Mapping
from functools import cached_property, lru_cache

from .sources import code_of
from .symbols import split_list

_PARENTHESES = r"\((?:[^(){};#]|\((?:[^(){};#]|\([^(){};#]*\))*\))*\)"
_KERNEL = re.compile(rf"__global__(?:[^;{{}}]|\{{\}})*?\b(\w+)\s*({_PARENTHESES})\s*\{{")
_TEMPLATE = re.compile(r"\btemplate\s*<([^;{}]+)>[^;{}<>]*$")
_LONGEST_HEAD = 4000  # letters from `template` to `__global__`
_LONGEST_CHAIN = 16  # of aliases, since a macro may name itself


class Declarations:
    def __init__(self, sources: list[bytes], defines: Mapping[str, object]) -> None:
        self._sources = sources
        self._meanings: dict[str, str | None] = {key: str(value) for key, value in defines.items()}

    def parameters(self, kernel: str, count: int) -> list[str]:
        lists = {tuple(split_list(found[2][1:-1])) for found in self._kernels.get(kernel, [])}
        matching = [parts for parts in lists if len(parts) == count]
        return list(matching[0]) if len(matching) == 1 else [""] * count

    def templates(self) -> dict[str, str]:
        """The template parameters of each kernel that has any."""
        heads = {
            name: _TEMPLATE.search(found.string, found.start() - _LONGEST_HEAD, found.start())
            for name, (found, *_) in self._kernels.items()
        }
        return {name: ", ".join(split_list(head[1])) for name, head in heads.items() if head}

    def resolved(self, name: str) -> str:
        """The type that a name stands for, through the aliases that the source defines once."""
        for _ in range(_LONGEST_CHAIN):
            if name not in self._meanings:
                # A library has megabytes of headers, and few of them mention the name.
                headers = (source for source in self._sources[1:] if name.encode() in source)
                files = map(_aliases, [*self._sources[:1], *headers])
                meanings = [meaning for aliases in files for meaning in aliases.get(name, [])]
                self._meanings[name] = meanings[0] if len(meanings) == 1 else None
            if (meaning := self._meanings[name]) is None:
                break
            name = meaning
        return name

    @cached_property
    def _kernels(self) -> dict[str, list[re.Match[str]]]:
        kernels: dict[str, list[re.Match[str]]] = {}
        for source in self._sources:
            for found in _KERNEL.finditer(code_of(source) if b"__global__" in source else ""):
                kernels.setdefault(found[1], []).append(found)
        return kernels


@lru_cache(maxsize=256)
def _aliases(source: bytes) -> dict[str, list[str]]:
    code = code_of(source)
    pairs = re.findall(r"\busing\s+(\w+)\s*=\s*([^;]+);", code)
    pairs += re.findall(r"#\s*define\s+(\w+)[ \t]+(.+)", code)
    pairs += [pair[::-1] for pair in re.findall(r"\btypedef\s+([^;]+?)\s*\b(\w+)\s*;", code)]
    pairs += [(name, "") for name in re.findall(r"\b(?:typename|class)\s+(\w+)\s*[,>=]", code)]
    aliases: dict[str, list[str]] = {}
    for name, meaning in pairs:
        aliases.setdefault(name, []).append(meaning.strip())
    return aliases

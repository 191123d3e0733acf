"""The PTX and SASS that a line of source turned into."""

import html
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from gemmlab import runtime
from gemmlab.estimator import read_kernel
from gemmlab.line_info import source_files
from gemmlab.runtime.sources import text_of
from gemmlab.teaching.excerpts import line_with
from gemmlab.teaching.listing import Listing, Row, highlighted, note
from gemmlab.teaching.source import File

Place = tuple[str, int]  # a file's name and a line in it
Instruction = tuple[str, list[Place]]  # its text, and its line with every call that led there

_PTX_LOCATION = re.compile(r"\.loc\s+(\d+ \d+ \d+)(?:.*inlined_at (\d+ \d+ \d+))?")


class Assembly(Listing):
    """`ptx` and `sass` list the instructions, and `opcodes` counts the SASS ones by name."""

    def __init__(self, title: str, rows: list[Row], ptx: list[str], sass: list[str]) -> None:
        super().__init__(title, rows)
        self.ptx, self.sass, self.opcodes = ptx, sass, _tally(sass)


def assembly(
    kernel: runtime.Kernel | File,
    line: int | str | None = None,
    *,
    file: File | None = None,
    limit: int = 10,
) -> Assembly:
    """Show the PTX and SASS of a line, given by number or by some of its text.

    The line is in the kernel's own file, or in the header `file`. Functions that it calls are
    included. With no line, the whole kernel is tallied. At most `limit` instructions are listed.
    """
    if not isinstance(kernel, runtime.Kernel):
        kernel = runtime.load(kernel).get_function("gemm")
    build, symbol = kernel.module.build, kernel.signature.symbol
    ptx = list(_ptx_instructions(build.ptx, symbol))
    sass = list(_sass_instructions(build, symbol))
    spills = f"{kernel.spill_bytes} bytes spilled" if kernel.spill_bytes else "no spills"
    rows = [note(f"{kernel.registers} registers a thread, {spills}")]

    path = runtime.find_kernel(file) if file else build.path
    if path not in build.sources:
        raise ValueError(f"{build.path.name} does not include {path.name}")
    if line is not None:
        code = highlighted(text_of(build.sources[path]))
        if isinstance(line, str):
            line = line_with([row.text for row in code], line, path.name) + 1
        if not 1 <= line <= len(code):
            raise ValueError(f"{path.name} has lines 1 to {len(code)}, and no line {line}")
        rows.append(Row(code[line - 1].text, code[line - 1].markup, line, ">"))
    chosen = [
        [text for text, places in listed if line is None or (path.name, line) in places]
        for listed in (ptx, sass)
    ]
    for language, texts in zip(("PTX", "SASS"), chosen, strict=True):
        rows += _section(language, texts, 0 if line is None else limit)
    title = f"{kernel.name} in {path.name}, compiled for {build.arch}"
    return Assembly(title, rows, chosen[0], chosen[1])


def _section(language: str, texts: list[str], limit: int) -> list[Row]:
    common = ", ".join(f"{count} {name}" for name, count in _tally(texts).most_common(5))
    summary = f"{len(texts)} instructions" + f"; most common: {common}" * bool(texts)
    rows = [note(""), note(f"{language}: {summary}")]
    shown = (textwrap.shorten(text, 94, placeholder=" …") for text in texts[:limit])
    rows += [Row(f"  {text}", f"  {html.escape(text)}") for text in shown]
    return rows + [note(f"  … and {len(texts) - limit} more")] * (0 < limit < len(texts))


def _tally(texts: list[str]) -> Counter[str]:
    return Counter(re.findall(r"^(?:@\S+\s+)?(\w+)", "\n".join(texts), re.MULTILINE))


def _ptx_instructions(ptx: str, name: str) -> Iterator[Instruction]:
    files = {index: Path(path).name for index, path in source_files(ptx).items()}
    body = ptx.split(f".entry {name}(")[1].split(".entry ")[0]
    chains: dict[str, list[Place]] = {}
    places: list[Place] = []
    for line in body.splitlines():
        if location := _PTX_LOCATION.search(line):
            index, number, _ = location[1].split()
            places = [(files[index], int(number)), *chains.get(location[2], [])]
            chains[location[1]] = places
            continue
        for statement in line.split("//")[0].split(";")[:-1]:
            text = " ".join(statement.lstrip("{ \t").split())
            if re.match("[@a-z]", text):
                yield text, places


def _sass_instructions(build: runtime.Build, name: str) -> Iterator[Instruction]:
    for op in read_kernel(build.cubin, build.ptx, name):
        if op.text != "NOP":
            yield op.text, [(Path(file).name, line) for file, line in op.places]

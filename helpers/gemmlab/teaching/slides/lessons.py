"""Read the slides of a notebook.

A slide is a comment in a markdown cell, which readers of the notebook do not see:

    <!-- slide: Neighbouring lanes should read neighbouring addresses
    lecture: 2
    show: output
    - Any markdown, usually a few bullets
    -->

`lecture` puts the slide in the tensor-core lecture, for that many minutes. `show` chooses what
appears of the next code cell: "output" (the default), "picture", "text", "code", "both" or
"nothing". The prose from this cell up to the next slide becomes the speaker's notes.
"""

import html
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gemmlab.teaching.listing import Listing, Row, highlighted

Cell = dict[str, Any]

_MARKER = re.compile(r"<!--\s*slide:[ \t]*([^\n]*?)(\n.*?)?\s*-->", re.DOTALL)
_OPTION = re.compile(r"^(lecture|show):(.*)$", re.MULTILINE)
_SHOWS = ("output", "picture", "text", "code", "both", "nothing")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@dataclass
class Slide:
    """`body` and `notes` are markdown; `figures` are HTML."""

    title: str
    body: str = ""
    figures: list[str] = field(default_factory=list)
    notes: str = ""
    minutes: float = 0


@dataclass
class Lesson:
    name: str
    title: str
    slides: list[Slide]


def read_lesson(path: Path) -> Lesson:
    """The title and slides of the notebook at `path`."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
        slides = _slides(cells)
    except (ValueError, KeyError) as error:
        raise ValueError(f"{path.name}: {error}") from None
    heading = re.search(r"^# (.+)", "\n".join(map(_prose, cells)), re.MULTILINE)
    return Lesson(path.stem, heading[1] if heading else path.stem, slides)


def has_slides(folder: Path) -> bool:
    """Whether some notebook in `folder` has a slide."""
    notebooks = (path.read_text("utf-8", "replace") for path in folder.glob("*.ipynb"))
    return any(map(_MARKER.search, notebooks))


def _prose(cell: Cell) -> str:
    return "".join(cell["source"]) if cell["cell_type"] == "markdown" else ""


def _slides(cells: list[Cell]) -> list[Slide]:
    starts = [index for index, cell in enumerate(cells) if _MARKER.search(_prose(cell))]
    slides = []
    for start, end in zip(starts, [*starts[1:], len(cells)], strict=False):
        section = cells[start:end]
        notes = _MARKER.sub("", "\n\n".join(map(_prose, section)))
        code = next((cell for cell in section if cell["cell_type"] == "code"), None)
        for title, text in _MARKER.findall(_prose(cells[start])):
            options = {name: value.strip() for name, value in _OPTION.findall(text)}
            body = _OPTION.sub("", text).strip()
            show = options.get("show", "output")
            if show not in _SHOWS:
                raise ValueError(f"slide {title!r}: show must be one of {', '.join(_SHOWS)}")
            minutes = options.get("lecture", "0")
            if not re.fullmatch(r"\d+(\.\d+)?", minutes):
                raise ValueError(f"slide {title!r}: lecture must be a number of minutes")
            figures = _figures(code, show) if code else []
            if not body and not figures:
                raise ValueError(f"slide {title!r} is empty: it has no text and no stored output")
            slides.append(Slide(title, body, figures, notes, float(minutes)))
    return slides


def _figures(cell: Cell, show: str) -> list[str]:
    source = re.sub(r"^# *NBVAL_.*\n", "", "".join(cell["source"]), flags=re.MULTILINE)
    rows = [Row(row.text, row.markup) for row in highlighted(source, "python")]
    code = [Listing("Python", rows)._repr_html_()]
    outputs = [shown for output in cell["outputs"] if (shown := _output(output))]
    pictures = [shown for shown in outputs if shown.startswith("<img")]
    return {
        "output": outputs,
        "picture": pictures,
        "text": [shown for shown in outputs if shown not in pictures],
        "code": code,
        "both": code + outputs,
        "nothing": [],
    }[show]


def _output(output: dict[str, Any]) -> str:
    """An output's richest form, as HTML. Warnings, notices and progress bars are left out."""
    data = {
        kind: "".join(value)
        for kind, value in output.get("data", {}).items()
        if kind.startswith(("text/", "image/"))
    }
    if "image/png" in data:
        details = output["metadata"].get("image/png", {})
        alt, png = html.escape(details.get("alt", "")), html.escape(data["image/png"].strip())
        width = f' width="{int(details["width"])}"' if "width" in details else ""
        return f'<img alt="{alt}"{width} src="data:image/png;base64,{png}">'
    if rich := data.get("text/html"):
        return rich if rich.startswith("<pre") else f'<div class="prose">{rich}</div>'
    if output["output_type"] == "error":
        text = f"{output['ename']}: {output['evalue']}"
    elif output.get("name") == "stdout":
        text = "".join(output["text"])
    else:
        text = data.get("text/plain", "")
    text = _TERMINAL_COLOUR.sub("", text).rstrip()
    return text and f'<pre class="text">{html.escape(text)}</pre>'

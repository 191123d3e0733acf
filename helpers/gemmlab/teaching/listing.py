"""Code and prose as HTML: numbered, highlighted lines, and markdown."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import mistune
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, String

markdown = mistune.create_markdown(escape=True, plugins=["table"])  # to HTML; tags stay text

# A listing brings its own paper and uses inline styles only, since notebook viewers drop style
# sheets. Where they drop inline styles too, the marks in the margin still tell the story.
_CARD = (
    "background:#F6F8FA;color:#1B1F24;border:1px solid #D0D7DE;border-radius:6px;margin:0;"
    "padding:8px 0;"
    "white-space:pre;overflow-x:auto;font:13px/1.35 ui-monospace,Menlo,Consolas,monospace"
)
_ROW = "display:inline-block;min-width:100%"
_MARGIN = "color:#666E78;user-select:none"
_MARK_COLOURS = {"+": "#D3E9F8", "-": "#FCE1CB", ">": "#FFF3B8"}
_TOKEN_COLOURS = {
    Comment.Preproc: "#8A3B8F",
    Comment.PreprocFile: "#1A6B4A",
    Comment: "#586069",
    Keyword: "#0550AE",
    Name.Builtin: "#8A3B8F",
    String: "#1A6B4A",
    Number: "#A04000",
}


@dataclass(frozen=True)
class Row:
    """One line. `mark` is "+" (added), "-" (removed), ">" (look here) or a space."""

    text: str
    markup: str
    number: int | None = None
    mark: str = " "


def note(text: str) -> Row:
    """A line that is not code: a heading, or a sign that lines were left out."""
    return Row(text, f'<span style="{_MARGIN}">{html.escape(text)}</span>')


GAP = note("⋮")


def highlighted(code: str, language: str = "cuda") -> list[Row]:
    """The lines of `code`, numbered from 1."""
    markup = [""]
    tokens = get_lexer_by_name(language, stripnl=False).get_tokens(code)
    for colour, run in groupby(tokens, key=lambda token: _colour_of(token[0])):
        for index, piece in enumerate("".join(text for _, text in run).split("\n")):
            if index:
                markup.append("")
            piece = html.escape(piece, quote=False)
            coloured = colour and piece.strip()
            markup[-1] += f'<span style="color:{colour}">{piece}</span>' if coloured else piece
    lines = code.removesuffix("\n").split("\n")
    return [Row(line, markup[index], index + 1) for index, line in enumerate(lines)]


def _colour_of(token: object) -> str:
    return next((colour for kind, colour in _TOKEN_COLOURS.items() if token in kind), "")


class Listing:
    """Lines of code under a title. It prints as text; a notebook shows it in colour."""

    def __init__(self, title: str, rows: Sequence[Row]) -> None:
        self.title = title
        self.rows = rows

    def __repr__(self) -> str:
        return "\n".join([self.title, *(f"{_margin(row)}{row.text}".rstrip() for row in self.rows)])

    def _repr_html_(self) -> str:
        lines = [f"<b> {html.escape(self.title)}</b>"]
        for row in self.rows:
            line = f'<span style="{_MARGIN}">{html.escape(_margin(row))}</span>{row.markup} '
            if row.mark in _MARK_COLOURS:
                line = f'<span style="{_ROW};background:{_MARK_COLOURS[row.mark]}">{line}</span>'
            lines.append(line)
        body = "\n".join(lines)
        return f'<pre class="listing" style="{_CARD}">{body}</pre>'


def _margin(row: Row) -> str:
    return f"{row.number or '':>4} {row.mark} "

"""Write slides as self-contained HTML files."""

import html
import re
from importlib.resources import files
from pathlib import Path
from string import Template

from gemmlab.teaching.listing import markdown
from gemmlab.teaching.slides.lessons import Lesson, Slide, read_lesson

LECTURE = "tensor_cores"
LINES_PER_SLIDE = 24

_LISTING = re.compile(r'(<pre class="listing"[^>]*>[^\n]*\n)(.*)</pre>', re.DOTALL)


def build(notebooks: Path, directory: Path) -> list[Path]:
    """Write a deck for each notebook that has slides, and the lecture. Returns the files."""
    lessons = [read_lesson(path) for path in sorted(notebooks.glob("*.ipynb"))]
    lessons = [lesson for lesson in lessons if lesson.slides]
    if not lessons:
        raise ValueError(f"no notebook in {notebooks} has a <!-- slide: … --> comment")
    pages = {lesson.name: _lesson_deck(lesson) for lesson in lessons}
    if any(slide.minutes for lesson in lessons for slide in lesson.slides):
        pages[LECTURE] = _lecture_deck(lessons)

    paths = {directory / f"{name}.html": page for name, page in pages.items()}
    for path in paths:
        if path.exists() and b'name="generator" content="gemmlab"' not in path.read_bytes():
            raise FileExistsError(f"{path} is not a gemmlab deck; move it or choose another folder")
    directory.mkdir(parents=True, exist_ok=True)
    for path, page in paths.items():
        path.write_text(page, encoding="utf-8")
    return list(paths)


def _lesson_deck(lesson: Lesson) -> str:
    sections = [_section(slide, lesson.title) for slide in lesson.slides]
    return _page(lesson.title, "From naive GEMM to tensor cores", sections)


def _lecture_deck(lessons: list[Lesson]) -> str:
    sections, clock = [], 0.0
    for lesson in lessons:
        for slide in lesson.slides:
            if slide.minutes:
                timing = f"**Minutes {clock:g} to {clock + slide.minutes:g}.**\n\n"
                sections.append(_section(slide, lesson.title, timing))
                clock += slide.minutes
    return _page("Tensor cores", f"How a GPU multiplies matrices, in {clock:g} minutes", sections)


def _section(slide: Slide, footer: str, timing: str = "") -> str:
    """One slide, or several if its code is too long for one."""
    pages = []
    for index, figure in enumerate(_paginate(slide.figures)):
        title = _inline(slide.title) + " <small>(continued)</small>" * bool(index)
        body = f'<div class="points">{markdown(slide.body)}</div>' if slide.body else ""
        figure = figure and f'<div class="frame"><div class="figure">{figure}</div></div>'
        pages.append(
            f"<section><h2>{title}</h2><main>{body}{figure}</main>"
            f"<footer>{_inline(footer)}</footer>"
            f"<aside>{markdown(timing + slide.notes)}</aside></section>"
        )
    return "\n".join(pages)


def _paginate(figures: list[str]) -> list[str]:
    listing = _LISTING.fullmatch(figures[0]) if len(figures) == 1 else None
    if not listing:
        return ["".join(figures)]
    lines = listing[2].split("\n")
    pages = -(-len(lines) // LINES_PER_SLIDE)
    length = -(-len(lines) // pages)
    return [
        listing[1] + "\n".join(lines[start : start + length]) + "</pre>"
        for start in range(0, len(lines), length)
    ]


def _inline(title: str) -> str:
    """A title as HTML, with `backticks` for code."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(title))


def _page(title: str, subtitle: str, sections: list[str]) -> str:
    def asset(name: str) -> str:
        return (files(__package__) / name).read_text(encoding="utf-8")

    return Template(asset("deck.html")).substitute(
        name=html.escape(title.replace("`", "")),
        title=_inline(title),
        subtitle=html.escape(subtitle),
        sections="\n".join(sections),
        style=asset("deck.css"),
        script=asset("deck.js"),
    )

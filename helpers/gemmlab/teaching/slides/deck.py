"""Write slides as self-contained HTML files."""

import hashlib
import html
import os
import re
from importlib.resources import files
from pathlib import Path
from string import Template

from gemmlab import runtime
from gemmlab.files import write_whole
from gemmlab.teaching.listing import markdown
from gemmlab.teaching.slides.lessons import Lesson, Slide, read_lesson

LECTURE = "tensor_cores"
LINES_PER_SLIDE = 24

_LISTING = re.compile(r'(<pre class="listing"[^>]*>[^\n]*\n)(.*)</pre>', re.DOTALL)
_ORIGIN = re.compile(r'<meta name="lessons" content="(\w+)">')


def build(notebooks: Path, directory: Path, *, replace_others: bool = True) -> list[Path]:
    """Write a deck for each notebook that has slides, and the lecture. Returns the files.

    Without `replace_others`, a deck that was built from other notebooks stops the build.
    """
    lessons = [read_lesson(path) for path in sorted(notebooks.glob("*.ipynb"))]
    lessons = [lesson for lesson in lessons if lesson.slides]
    if not lessons:
        raise ValueError(f"no notebook in {notebooks} has a <!-- slide: … --> comment")
    origin = _origin(notebooks, directory)
    pages = {lesson.name: _lesson_deck(lesson, origin) for lesson in lessons}
    if any(slide.minutes for lesson in lessons for slide in lesson.slides):
        pages[LECTURE] = _lecture_deck(lessons, origin)

    paths = {directory / f"{name}.html": page for name, page in pages.items()}
    for path in paths:
        present = path.read_text("utf-8", "replace") if path.exists() else ""
        if present and 'name="generator" content="gemmlab"' not in present:
            raise FileExistsError(f"{path} is not a gemmlab deck; move it or choose another folder")
        if present and not replace_others and _is_from_others(present, notebooks, origin):
            raise FileExistsError(
                f"{path} may come from other lessons than those in {notebooks}, so nothing was "
                "written. Name the lessons that you mean with --notebooks."
            )
    directory.mkdir(parents=True, exist_ok=True)
    for path, page in paths.items():
        write_whole(path, page)
    return list(paths)


def _origin(notebooks: Path, directory: Path) -> str:
    """A mark for the lessons' folder. It survives moving both, and puts no path in a deck."""
    way = os.path.relpath(notebooks.resolve(), directory.resolve())
    return hashlib.sha256(os.fsencode(way)).hexdigest()[:16]


def _is_from_others(deck: str, notebooks: Path, origin: str) -> bool:
    if mark := _ORIGIN.search(deck):
        return mark[1] != origin
    # An unmarked deck may be a lecturer's, so the stock course never replaces it.
    return notebooks.resolve() == runtime.course_folder("notebooks").resolve()


def _lesson_deck(lesson: Lesson, origin: str) -> str:
    sections = [_section(slide, lesson.title) for slide in lesson.slides]
    return _page(lesson.title, "From naive GEMM to tensor cores", sections, origin)


def _lecture_deck(lessons: list[Lesson], origin: str) -> str:
    sections, clock = [], 0.0
    for lesson in lessons:
        for slide in lesson.slides:
            if slide.minutes:
                timing = f"**Minutes {clock:g} to {clock + slide.minutes:g}.**\n\n"
                sections.append(_section(slide, lesson.title, timing))
                clock += slide.minutes
    subtitle = f"How a GPU multiplies matrices, in {clock:g} minutes"
    return _page("Tensor cores", subtitle, sections, origin)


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


def _page(title: str, subtitle: str, sections: list[str], origin: str) -> str:
    def asset(name: str) -> str:
        return (files(__package__) / name).read_text(encoding="utf-8")

    return Template(asset("deck.html")).substitute(
        name=html.escape(title.replace("`", "")),
        origin=origin,
        title=_inline(title),
        subtitle=html.escape(subtitle),
        sections="\n".join(sections),
        style=asset("deck.css"),
        script=asset("deck.js"),
    )

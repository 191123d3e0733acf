"""Build a slide deck for each lesson, and the tensor-core lecture."""

import argparse
import glob
import sys
from pathlib import Path

from gemmlab.runtime import course_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, help="where to write the HTML files")
    parser.add_argument(
        "--notebooks",
        type=Path,
        metavar="FOLDER",
        help="the lessons to read (default: the copy around this folder or the output, else the "
        "only one up to two folders below, else gemmlab's own)",
    )


def run(args: argparse.Namespace) -> int:
    from gemmlab.teaching.slides import build

    notebooks = lessons_for(args)
    built = build(notebooks, args.directory, replace_others=bool(args.notebooks))
    for path, deck in built.decks.items():
        print(f"{path}: {len(deck.sheets)} slides")
    return conclude(notebooks, built.index, built.problems)


def lessons_for(args: argparse.Namespace) -> Path:
    return args.notebooks or _find_lessons(args.directory)


def conclude(notebooks: Path, index: Path, problems: list[str]) -> int:
    stock = notebooks.resolve() == course_folder("notebooks").resolve()
    print("Read", "gemmlab's own" if stock else "the", "lessons in", notebooks.resolve())
    print("Open", index.resolve().as_uri(), flush=True)
    if problems:
        print("To look at:", *problems, sep="\n- ", file=sys.stderr)
    return 0


def _find_lessons(decks: Path) -> Path:
    """The lessons around this folder or the decks, else below this folder, else the course's."""
    from gemmlab.teaching.slides import has_slides

    def around(start: Path) -> Path | None:
        above = (folder / "notebooks" for folder in start.parents)
        return next(filter(has_slides, [start / "notebooks", start, *above]), None)

    if found := around(Path.cwd()) or around(decks.resolve()):
        return found
    # Unlike Path.glob, this stays out of hidden folders.
    below = map(Path, glob.glob("*/notebooks") + glob.glob("*/*/notebooks"))  # noqa: PTH207
    copies = sorted(filter(has_slides, below))
    if len(copies) > 1:
        names = ", ".join(map(str, copies))
        raise ValueError(f"there are lessons in {names}. Choose one with --notebooks.")
    return copies[0] if copies else course_folder("notebooks")

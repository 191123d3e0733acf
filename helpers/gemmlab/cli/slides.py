"""Build a slide deck for each lesson, and the tensor-core lecture."""

import argparse
from pathlib import Path

from gemmlab.runtime import course_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, help="where to write the HTML files")
    parser.add_argument(
        "--notebooks",
        type=Path,
        metavar="FOLDER",
        help="the lessons to read (default: ./notebooks if it exists, else the course's own)",
    )


def run(args: argparse.Namespace) -> int:
    from gemmlab.teaching.slides import build

    own_copy = Path("notebooks")
    default = own_copy if own_copy.is_dir() else course_folder("notebooks")
    for path in build(args.notebooks or default, args.directory):
        print(path)
    return 0

"""A progress bar that appears on long runs only, and leaves nothing behind."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from gemmlab.runtime.notices import notebook_shell

Item = TypeVar("Item")

PATIENCE = 1.5  # seconds
WIDTH = 30


def progress(items: Sequence[Item], title: str) -> Iterator[Item]:
    """Yield the items. The bar never goes to stderr or to a file, where it would be stored."""
    started, line = time.monotonic(), None
    try:
        for done, item in enumerate(items):
            if time.monotonic() - started > PATIENCE:
                line = line or _Line()
                bar = ("█" * (WIDTH * done // len(items))).ljust(WIDTH, "░")
                line.show(f"{title} {bar} {done}/{len(items)}")
            yield item
    finally:
        if line:
            line.show("")


class _Line:
    """One line of output that can be rewritten, in a notebook or a terminal."""

    def __init__(self) -> None:
        self.output = None
        if notebook_shell():
            from IPython.display import display

            self.output = display({}, raw=True, display_id=True)

    def show(self, text: str) -> None:
        if self.output:
            self.output.update({"text/plain": text} if text else {}, raw=True)
        elif sys.stdout.isatty():
            print(f"\r\x1b[K{text}", end="", flush=True)

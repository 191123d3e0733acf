"""Telling the reader, once, where kernels run and what the compiler warns of."""

import html
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_said: set[str] = set()
_warnings_hidden = ContextVar("warnings_hidden", default=False)


def notebook_shell() -> Any:
    """IPython's shell inside a notebook, and None elsewhere."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


def announce(text: str) -> None:
    """Show `text` unless it has been shown before."""
    if text in _said:
        return
    _said.add(text)
    _show(f"gemmlab: {text}", "<div><small>{}</small></div>")


def show_warnings(text: str) -> None:
    """Show the compiler's warnings: once, or in a notebook once each time that a cell runs."""
    if _warnings_hidden.get():
        return
    shell = notebook_shell()
    if text and (key := f"{shell.execution_count if shell else ''} {text}") not in _said:
        _said.add(key)
        _show(text, "<pre>{}</pre>")


@contextmanager
def hiding_warnings(hidden: bool) -> Iterator[None]:
    token = _warnings_hidden.set(hidden)
    try:
        yield
    finally:
        _warnings_hidden.reset(token)


def _show(text: str, markup: str) -> None:
    if shell := notebook_shell():
        # Markdown alone: the text differs between machines, and the notebook tests skip this type.
        # Inside HTML, a file name's underscores and stars stay as they are.
        note = markup.format(html.escape(text).replace("$", "&#36;"))
        shell.display_pub.publish({"text/markdown": note})
    else:
        print(text, file=sys.stderr)

"""Telling the reader, once, where kernels run and what the compiler warns of."""

import html
import sys
from typing import Any

_said: set[str] = set()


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
    shell = notebook_shell()
    if text and (key := f"{shell.execution_count if shell else ''} {text}") not in _said:
        _said.add(key)
        _show(text, "<pre>{}</pre>")


def _show(text: str, markup: str) -> None:
    if shell := notebook_shell():
        # Markdown alone: the text differs between machines, and the notebook tests skip this type.
        # Inside HTML, a file name's underscores and stars stay as they are.
        note = markup.format(html.escape(text).replace("$", "&#36;"))
        shell.display_pub.publish({"text/markdown": note})
    else:
        print(text, file=sys.stderr)

"""Telling the reader, once, where kernels run."""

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
    if shell := notebook_shell():
        # Markdown alone: the text differs between machines, and the notebook tests skip this type.
        # Inside a <div>, a file name's underscores and stars stay as they are.
        note = f"<div><small>gemmlab: {html.escape(text)}</small></div>"
        shell.display_pub.publish({"text/markdown": note})
    else:
        print(f"gemmlab: {text}", file=sys.stderr)

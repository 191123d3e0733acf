"""Noticing that a kernel file was edited, cheaply enough to ask before every launch.

Whoever keeps compiled kernels also keeps the generation number, and drops them when it changes.
"""

import threading
import time
from functools import cache
from pathlib import Path

from .notices import notebook_shell
from .sources import kernel_folders

_SECONDS_BETWEEN_LOOKS = 0.05
_CLOCK_STEP = 2.0  # two writes this close together can leave the same modification time

_lock = threading.Lock()
_watched: dict[Path, tuple[bytes, float | None]] = {}  # contents, and the time that proves them
_folders: list[Path] = []
_generation = 0
_next_look = 0.0


def watch(sources: dict[Path, bytes]) -> None:
    """Remember the contents that a kernel was built from."""
    _look_before_each_cell()
    with _lock:
        for path, contents in sources.items():
            _watched.setdefault(path, (contents, None))


def recent_generation() -> int:
    """The generation number, at most 50 ms old."""
    return _generation if time.monotonic() < _next_look else generation()


def generation() -> int:
    """A number that grows whenever a watched file changes, or bare names lead elsewhere."""
    global _folders, _generation, _next_look
    with _lock:
        edited = [path for path in _watched if not _is_unchanged(path)]
        for path in edited:
            del _watched[path]
        folders = [Path.cwd(), *kernel_folders()]
        if edited or folders != _folders:
            _generation += 1
        _folders = folders
        _next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        return _generation


def _is_unchanged(path: Path) -> bool:
    contents, known_time = _watched[path]
    try:
        changed_at = path.stat().st_ctime
        if changed_at == known_time:
            return True
        if time.time() - changed_at > _CLOCK_STEP:
            _watched[path] = (contents, changed_at)
        return path.read_bytes() == contents
    except OSError:
        return False


@cache
def _look_before_each_cell() -> None:
    if shell := notebook_shell():
        shell.events.register("pre_run_cell", lambda _cell: generation())

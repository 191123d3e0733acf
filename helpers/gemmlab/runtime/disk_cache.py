"""Compiled kernels on disk. A missing, damaged or unwritable entry only costs a compile."""

import contextlib
import os
import tempfile
import zipfile
import zlib
from pathlib import Path

from .nvrtc import Output


def cache_folder() -> Path:
    if chosen := os.environ.get("GEMMLAB_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gemmlab")


def fetch(key: str) -> Output | None:
    try:
        with zipfile.ZipFile(cache_folder() / f"{key}.zip") as entry:  # zip checks a CRC for us
            log, ptx, cubin = (entry.read(name) for name in ("log", "ptx", "cubin"))
    except (OSError, EOFError, KeyError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error):
        return None
    return Output(log.decode(), ptx.decode(), cubin)


def store(key: str, output: Output) -> None:
    folder = cache_folder()
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        # Written aside and then renamed, so that other processes see all of it or nothing.
        with tempfile.TemporaryDirectory(dir=folder) as aside:
            draft = Path(aside, "entry")
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as entry:
                entry.writestr("log", output.log)
                entry.writestr("ptx", output.ptx)
                entry.writestr("cubin", output.cubin)
            draft.replace(folder / f"{key}.zip")

"""Compiled kernels on disk. A missing, damaged or unwritable entry only costs a compile."""

import contextlib
import hashlib
import io
import json
import os
import zipfile
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

from gemmlab.files import write_whole

from .dependencies import Inputs, state_of
from .hosted import Adaptation
from .nvrtc import Output


@dataclass(frozen=True)
class Entry:
    output: Output
    inputs: Inputs
    sources: list[str]  # those of the inputs that are the kernel's code
    adaptation: Adaptation


def cache_folder() -> Path:
    if chosen := os.environ.get("GEMMLAB_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gemmlab")


def fetch(key: str) -> Entry | None:
    """The entry under `key`, if its inputs are still as they were."""
    try:
        with zipfile.ZipFile(cache_folder() / f"{key}.zip") as archive:  # zip checks a CRC for us
            paths, digest, sources = json.loads(archive.read("inputs"))
            inputs = {path: state_of(path) for path in paths}
            if _digest(inputs) != digest:
                return None
            instances, adaptation = json.loads(archive.read("notes"))
            log, ptx, cubin = (archive.read(name) for name in ("log", "ptx", "cubin"))
    except (OSError, EOFError, KeyError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error):
        return None
    output = Output(log.decode(), ptx.decode(), cubin, tuple(instances))
    return Entry(output, inputs, sources, Adaptation(**adaptation))


def store(key: str, entry: Entry) -> None:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        inputs = [list(entry.inputs), _digest(entry.inputs), entry.sources]
        archive.writestr("inputs", json.dumps(inputs))
        archive.writestr("notes", json.dumps([entry.output.instances, asdict(entry.adaptation)]))
        archive.writestr("log", entry.output.log)
        archive.writestr("ptx", entry.output.ptx)
        archive.writestr("cubin", entry.output.cubin)
    with contextlib.suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        write_whole(cache_folder() / f"{key}.zip", packed.getvalue())


def _digest(inputs: Inputs) -> str:
    lengths = [None if state is None else len(state) for state in inputs.values()]
    return hashlib.sha256(
        repr(lengths).encode() + b"".join(filter(None, inputs.values()))
    ).hexdigest()

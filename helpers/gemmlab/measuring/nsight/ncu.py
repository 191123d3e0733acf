"""Running `ncu`, Nsight Compute's command, and reading its reports."""

import csv
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .metrics import COUNTERS, LAUNCH_FACTS

_PATTERNS = ("usr/local/cuda*/bin", "opt/cuda/bin", "opt/nvidia/nsight-compute/*")
_MISSING = (
    "Nsight Compute's command, ncu, is neither on PATH nor in a CUDA toolkit. Install it from "
    "https://developer.nvidia.com/nsight-compute or with `conda install -c conda-forge "
    "nsight-compute`, and put it on PATH. gl.estimate works without it."
)
_FORBIDDEN = (
    "Nsight Compute may not read this GPU's counters (ERR_NVGPUCTRPERM). Ask an administrator to "
    "put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` in a file in /etc/modprobe.d and "
    "reboot. A container needs --cap-add=SYS_ADMIN. gl.estimate works without the counters."
)


class Unavailable(RuntimeError):
    """Nothing can be profiled on this machine. The message says what to do."""


def find() -> str:
    homes = filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")))
    folders = [Path(home, "bin") for home in homes]
    for pattern in _PATTERNS:
        folders += sorted(Path("/").glob(pattern), reverse=True)
    if found := shutil.which("ncu") or shutil.which("ncu", path=os.pathsep.join(map(str, folders))):
        return found
    raise Unavailable(_MISSING)


def run(*arguments: object, seconds: float | None = None) -> str:
    """What ncu prints. If it is interrupted or runs out of time, its target ends with it."""
    with subprocess.Popen(
        [find(), *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env=os.environ | {"LC_NUMERIC": "C", "LC_ALL": "C"},  # some locales have a decimal comma
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=seconds)[0]
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if "ERR_NVGPUCTRPERM" in output:
        raise Unavailable(_FORBIDDEN)
    if process.returncode:
        raise RuntimeError(f"Nsight Compute failed:\n{output[-3000:].strip()}")
    return output


def available_metrics() -> list[str]:
    """Those of our metrics that this GPU has."""
    known = set(re.findall(r"^\w+__\w+", run("--query-metrics"), re.MULTILINE))
    return [*(name for name in COUNTERS if name.partition(".")[0] in known), *LAUNCH_FACTS]


def profile(
    command: Sequence[object],
    report: Path,
    metrics: Sequence[str],
    by_instruction: bool = False,
    seconds: float | None = None,
) -> None:
    """Profile what `command` launches while the profiler is on, with clocks and caches let be."""
    output = run(
        *("--clock-control", "none", "--cache-control", "none", "--profile-from-start", "off"),
        *("--metrics", ",".join(metrics)),
        *(("--section", "SourceCounters") if by_instruction else ()),
        *("--force-overwrite", "--export", str(report).replace("%", "%%")),
        *command,
        seconds=seconds,
    )
    if not report.exists():
        raise RuntimeError(f"Nsight Compute profiled no launch:\n{output[-3000:].strip()}")


def read_metrics(report: Path) -> list[dict[str, float]]:
    """Each launch's metrics, in base units such as nanoseconds, bytes and per cent."""
    rows = _table(report, "ID", "--page", "raw")
    launches = (row for row in rows if row["ID"].isdigit())  # the first row has the units
    return [
        {name: value for name, value in _numbers(row).items() if "__" in name} for row in launches
    ]


def read_instructions(report: Path) -> dict[int, dict[str, float]]:
    """For each byte offset in one kernel's SASS: "executed", and the samples of each "stall_…"."""
    rows = _table(report, "Address", "--page", "source", "--print-source", "sass")
    by_address = {int(row["Address"], 16): row for row in rows if row["Address"].startswith("0x")}
    start = next(iter(by_address), 0)
    return {
        address - start: {
            "executed" if name == "Instructions Executed" else name: value
            for name, value in _numbers(row).items()
            if value and re.fullmatch(r"stall_\w+|Instructions Executed", name)
        }
        for address, row in by_address.items()
    }


def _table(report: Path, first_column: str, *page: str) -> list[dict[str, str]]:
    text = run("--import", report, "--csv", "--print-units", "base", *page)
    _, header, rest = text.partition(f'"{first_column}",')
    lines = (line for line in (header + rest).splitlines() if line.startswith('"'))
    return list(csv.DictReader(lines, restval=""))


def _numbers(row: dict[str, str]) -> dict[str, float]:
    numbers = {}
    for name, text in row.items():
        with suppress(ValueError):  # such as "n/a"
            numbers[name] = float(text.replace(",", ""))
    return numbers

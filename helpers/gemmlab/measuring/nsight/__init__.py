"""One launch as Nsight Compute sees it: now, or else when the course was recorded."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gemmlab import runtime
from gemmlab.files import write_whole
from gemmlab.measuring.findings import Findings
from gemmlab.measuring.results import RECORDED
from gemmlab.runtime.kinds import is_array

from .findings import findings_from, stalls_from
from .launching import measure
from .metrics import COUNTERS, LAUNCH_FACTS
from .ncu import Unavailable

FORMAT = 1


def nsight_findings(kernel: runtime.Kernel, *args: Any, **geometry: Any) -> Findings:
    build, symbol = kernel.module.build, kernel.signature.symbol
    name = _recording_name(kernel, args, geometry)
    try:
        metrics = measure(kernel, *args, **geometry)
    except Unavailable:
        if not (file := RECORDED / "nsight" / name).exists():
            raise
        saved = json.loads(file.read_bytes())
        stalls = {((path, line), why): share for path, line, why, share in saved["stalls"]}
        device = runtime.Device(**saved["device"])
        return findings_from(build, symbol, device, "recorded", saved["metrics"], stalls)

    backend: Any = kernel.backend
    samples = metrics.pop("instructions")
    # With another GPU's features imposed, the driver makes SASS that we do not see.
    stalls = {} if backend.imposed else stalls_from(build, symbol, samples)
    device = runtime.Device(
        **asdict(backend.device) | {"sm_count": backend.gpu.attribute("MULTIPROCESSOR_COUNT")}
    )
    if lessons := os.environ.get("GEMMLAB_RECORD"):
        _record(Path(lessons).parent / "nsight" / name, device, metrics, stalls)
    return findings_from(build, symbol, device, "measured", metrics, stalls)


def _recording_name(kernel: runtime.Kernel, args: Any, geometry: dict[str, Any]) -> str:
    """The same only for the same text, on the same shapes."""
    [call] = runtime.dry_run(kernel.backend.device, kernel, args, geometry)
    forms = [
        (tuple(arg.shape), str(arg.dtype)) if is_array(arg) else param
        for arg, param in zip(args, call.params, strict=True)
    ]
    texts = [runtime.text_of(contents) for contents in call.build.sources.values()]
    facts = texts, sorted(call.build.defines.items()), call.grid, call.block, call.shared, forms
    digest = hashlib.sha256(repr((call.symbol, facts)).encode()).hexdigest()[:16]
    return f"{digest}.json"


def _record(file: Path, device: runtime.Device, metrics: dict[str, float], stalls: Any) -> None:
    recording = {
        "format": FORMAT,
        "device": asdict(device),
        "metrics": {name: metrics[name] for name in (*COUNTERS, *LAUNCH_FACTS) if name in metrics},
        "stalls": [[*place, why, round(share, 4)] for (place, why), share in stalls.items()],
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    write_whole(file, json.dumps(recording) + "\n")

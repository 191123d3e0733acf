"""Finding the calibration of the GPU that an estimate is for."""

import os
import re
from pathlib import Path

from gemmlab import runtime
from gemmlab.estimator import SHIPPED, Calibration, CannotEstimate, load_calibration
from gemmlab.runtime.disk_cache import cache_folder


def own_calibration_file(gpu: str) -> Path:
    return cache_folder() / "calibrations" / f"{re.sub(r'[^A-Za-z0-9]+', '-', gpu)}.json"


def find_calibration(gpu: str | os.PathLike[str] | None = None) -> Calibration:
    """`gpu` is a name that GEMMLAB_DEVICE takes, or a calibration's file. By default it is the GPU
    that GEMMLAB_DEVICE names, or else this machine's, or else the simulator's H100.
    """
    if gpu is not None and str(gpu).lower() not in runtime.DEVICES:
        if not Path(gpu).is_file():
            names = ", ".join(runtime.DEVICES)
            raise ValueError(f"gpu must be one of {names} or a calibration's file, not {gpu!r}")
        return load_calibration(Path(gpu))
    backend, key = runtime.get_backend(), str(gpu or os.environ.get("GEMMLAB_DEVICE", "")).lower()
    is_real = not key and backend.name == "gpu"
    name = runtime.DEVICES[key].name if key else backend.device.name
    own, shipped = (
        sorted(folder.glob("*.json")) for folder in (own_calibration_file("").parent, SHIPPED)
    )
    # "H100" means the same card on every machine. The card that is here gets its own figures.
    for calibration in map(load_calibration, own + shipped if is_real else shipped + own):
        if calibration.gpu == name if is_real else re.search(rf"\b{name}\b", calibration.gpu):
            return calibration
    raise CannotEstimate(
        f"nobody has calibrated the {name}, so there is no estimate for it. "
        'Run `gemmlab calibrate` on one, or ask about another GPU with gpu="h100".'
    )

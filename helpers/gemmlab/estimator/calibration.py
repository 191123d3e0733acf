"""What `gemmlab calibrate` measured on one GPU."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from gemmlab.files import write_whole

from .launch import CannotEstimate

FORMAT = 1
SHIPPED = Path(__file__).with_name("calibrations")


@dataclass(frozen=True, eq=False)
class Calibration:
    gpu: str
    capability: int
    versions: dict[str, str]
    limits: dict[str, int]  # as the driver reports them
    constants: dict[str, float]  # in cycles, bytes, and bytes a cycle; "clock" is in Hz

    def __getitem__(self, name: str) -> float:
        if name not in self.constants:
            raise CannotEstimate(f"its calibration has no {name}. Run `gemmlab calibrate` again")
        return self.constants[name]

    def at_clock(self, clock: float) -> "Calibration":
        """The same GPU with its SMs slowed to `clock`. L2 and DRAM keep their own pace."""
        ratio = clock / self["clock"]
        scaled = {"clock": clock}
        for name, value in self.constants.items():
            if name.startswith(("l2_", "dram_", "launch_")) and name != "l2_capacity":
                scaled[name] = value / ratio if name.endswith("bandwidth") else value * ratio
        return replace(self, constants=self.constants | scaled)

    def save(self, path: Path) -> None:
        write_whole(path, json.dumps({"format": FORMAT} | asdict(self), indent=1) + "\n")


def load_calibration(path: Path) -> Calibration:
    try:
        saved = json.loads(path.read_bytes())
        if (number := saved.pop("format")) != FORMAT:
            raise ValueError(f"its format is {number}, and this gemmlab reads {FORMAT}")
        return Calibration(**saved)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is no calibration that can be read: {error}") from None

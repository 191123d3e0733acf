"""The constants of the planner's cost model, and their files: the H100's, and a user's own."""

import json
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from gemmlab.files import write_whole

from .disk_cache import cache_folder
from .notices import announce

FORMAT = 2  # a change to what any constant means needs a new one
SHIPPED = Path(__file__).with_name("fitted_h100.json")
LEAST, MOST = 1e-6, 1e10  # beyond any GPU, and too near to overflow an estimate


class Constants(NamedTuple):
    """Microseconds, and bytes a microsecond. These values serve where none has been fitted."""

    tiling: float = 1  # how long this tiling's steps take, against the model's figure
    efficiency: float = 1  # the share of its peak that this stage reaches in this type
    start: float = 1  # eight for each stage: from the launch to the first tiles' arrival
    tile: float = 0.2  # to set up and drain each tile of D
    latency: float = 0.1  # of a step along K, hidden if other blocks share the SM
    load_rate: float = 1.4e5  # of one SM
    store_rate: float = 7e4
    summing: float = 0.1  # for 64 rows to be summed along a cache line of K
    miss: float = 1  # the share by which memory lengthens the latency of a step
    lone_store: float = 10  # bytes' worth of time lost on each element that is stored by itself
    l2_rate: float = 1e7  # the rest are the GPU's
    l2_size: float = 3e7  # of arrays that stay in it from one call to the next
    memory_rate: float = 3e6
    idle: float = 0.3  # the share of missing warps' time that an SM loses all the same
    bunching: float = 0.2  # more in a last wave, whose blocks may land on the same SMs
    short_run: float = 50  # bytes' worth of time lost on each run of neighbours that threads load
    realigning: float = 3e-5  # for each byte of D that is stored in rows, when all SMs do so
    detour: float = 0.2  # for a line of A to pass through registers on its way to wgmma
    distinct_rate: float = 8e4  # for one SM, when all are loading
    crowding: float = 0.5  # the share longer that its loads take then
    short_step: float = 5e-6  # for each byte past the end of K that TMA makes up
    contention: float = 0.003  # for each cluster that asks for the same cache line
    straddle: float = 40  # bytes' worth of time, for a row of a box that lies across two lines
    reread: float = 0.1  # the share of memory's time that it loses if clusters read the same data
    turning: float = 1e-5  # for each byte of D that is stored in columns
    exchange_rate: float = 3e4  # between the blocks of a cluster
    first_rate: float = 1e5  # at which a ring's first stage arrives
    zero_fill: float = 0.3  # bytes' worth of time, for a byte of a box that lies past an edge
    zero_stall: float = 0.05  # the share of memory's time that it loses to a step of those
    rescale: float = 0.01  # for each of B's scales along K that a strip of a tile meets
    promotion: float = 0.05  # of fp8's sums, if no second warpgroup multiplies meanwhile
    dram_run: float = 10  # bytes' worth of time that memory loses on each run of neighbours
    ring_stage: float = 0.05  # for each stage of a ring, to get under way
    cluster_start: float = 0.1
    late_cluster: float = 0.2  # more, if the kernel cannot set itself up early
    fix_up: float = 2
    late_start: float = 0.5  # of a kernel that cannot set itself up while the last one runs
    late_stream: float = 0.2  # more, if it could have prefetched meanwhile
    pack: float = 1.3  # a launch
    reduce: float = 2
    slice: float = 0.005


def constant_names(stage: str, type: str, tiling: tuple[Any, ...]) -> list[str]:
    """The name in a file of each of the Constants. bf16 runs as f16 does, and e5m2 as e4m3."""
    alike = {"bf16": "f16", "e5m2": "e4m3"}.get(type, type)
    own = [f"tiling {' '.join(map(str, tiling))}", f"efficiency {alike}"]
    return [f"{stage} {x}" for x in (*own, *Constants._fields[2:10])] + list(Constants._fields[10:])


@lru_cache(maxsize=4096)
def kernel_constants(gpu: str, *kernel: Any) -> Constants:
    fitted = constants_for(gpu)
    return Constants(*map(fitted.get, constant_names(*kernel), Constants()))


def own_file(gpu: str) -> Path:
    return cache_folder() / "planner" / f"{re.sub(r'[^A-Za-z0-9]+', '-', gpu)}.json"


@cache
def constants_for(gpu: str) -> dict[str, float]:
    """That GPU's own, and the H100's for any that it lacks. They can only change a choice."""
    shipped, path = read(SHIPPED), own_file(gpu)
    try:
        return shipped | read(path)
    except (FileNotFoundError, NotADirectoryError):
        return shipped
    except (OSError, ValueError) as error:
        announce(
            f"the planner ignores {path} ({error}), and uses the H100's constants. "
            "Run `gemmlab calibrate` again, or delete the file."
        )
        return shipped


def read(path: Path) -> dict[str, float]:
    match json.loads(path.read_bytes()):
        case {"format": version} if version != FORMAT:
            raise ValueError(f"its format is {version!r}, and this gemmlab's is {FORMAT}")
        case {"format": _, "constants": dict(constants)}:
            for name, value in constants.items():
                if not (isinstance(value, int | float) and LEAST <= value <= MOST):
                    raise ValueError(f"{name} cannot be {value!r}")
            return constants
    raise ValueError("it holds no constants")


def write(path: Path, gpu: str, constants: Mapping[str, float]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    document = {"format": FORMAT, "gpu": gpu, "constants": dict(sorted(constants.items()))}
    write_whole(path, json.dumps(document, indent=1) + "\n")

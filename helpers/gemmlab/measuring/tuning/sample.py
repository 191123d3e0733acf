"""The products that the planner is fitted to, and the ways to compute each."""

from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from gemmlab.measuring.problems import LAYOUTS, Problem
from gemmlab.measuring.suites import FIXED
from gemmlab.operations import SEMIRINGS, STAGES, Stage
from gemmlab.operations.choice import Choice
from gemmlab.operations.choosing import all_choices
from gemmlab.operations.product import DTYPES, Product, Slot, View, round_up
from gemmlab.operations.stages.semiring import SEMIRING
from gemmlab.runtime import Device

TILING_SETTINGS = ("BM", "BN", "BK", "WM", "WN", "TM", "TN", "CLUSTER")
FURTHER_SETTINGS = ("CLUSTER_N", "CLUSTER_K", "STAGES", "STREAM_K")  # of Hopper's kernel
MOST_ELEMENTS = 1 << 27  # of a matrix

# A fit to the shapes that it is judged on would flatter the planner.
BENCHMARKED = {case.problem.shape for suite in FIXED.values() for case in suite()}
BENCHMARKED |= {(side, side, side) for side in (256, 512, 1024, 2048)}  # the lessons chart these

# The least and the most of M, N and K. Sides are log-uniform between them.
SIZES = {
    "any": ((1, 1, 1), (16384, 16384, 16384)),
    "narrow": ((1, 256, 256), (8, 16384, 16384)),
    "mid-sized": ((16, 16, 512), (8192, 8192, 8192)),
    "large": ((1500, 1500, 1500), (11000, 11000, 11000)),
    "shallow": ((1000, 1000, 16), (11000, 11000, 1500)),
    "deep": ((64, 64, 4096), (8192, 2048, 131072)),
    "tall": ((2048, 32, 2048), (16384, 256, 32768)),
    "layer": ((1, 512, 512), (4096, 40000, 20000)),  # x @ W.T with cold weights
    "odd": ((128, 128, 128), (12000, 12000, 12000)),
    "shallow odd": ((500, 500, 16), (8000, 8000, 1000)),
    "whole lines": ((128, 128, 128), (4096, 4096, 4096)),  # in multiples of 64
    "prompt": ((128, 2048, 2048), (4096, 20000, 20000)),  # the same, with many tokens
    "small round": ((256, 256, 256), (2560, 2560, 4096)),  # in multiples of 256
    "round": ((512, 512, 512), (10000, 10000, 10000)),  # in multiples of 512
    "nearly round": ((1024, 1024, 1024), (10000, 10000, 10000)),  # or up to three off
}
# How many of each size come in a round. The planner picks the stage, unless one is named.
# bf16 runs as f16 does, so it is left to stand for layers, and for products with sums along K.
ROUND: dict[tuple[str, str | None], dict[str, int]] = {
    ("f16", None): {
        **{"any": 6, "narrow": 2, "mid-sized": 20, "large": 10, "shallow": 2, "shallow odd": 3},
        **{"whole lines": 8, "odd": 6, "small round": 10, "round": 3, "nearly round": 4},
    },
    ("bf16", None): {"layer": 20, "prompt": 18},
    ("e4m3", None): {"layer": 6, "prompt": 4, "round": 2},
    **{
        (type, None): {
            **{"any": 3, "narrow": 1, "mid-sized": 4, "large": 1},
            **{"shallow": 1, "shallow odd": 2, "odd": 1, "round": 1},
        }
        for type in ("f32", "f64")
    },
    ("int8", None): {
        "any": 3,
        "narrow": 1,
        "mid-sized": 2,
        "odd": 3,
        "round": 1,
        "nearly round": 4,
    },
    ("tf32", None): {"any": 2, "mid-sized": 3, "large": 1},
    ("tf32x3", None): {"any": 2, "mid-sized": 2, "large": 1, "round": 1},
    ("bf16 sums", None): {"deep": 6, "tall": 3, "large": 1, "round": 1},
    ("tf32 sums", None): {"deep": 1, "mid-sized": 1},
    ("f16", "mma"): {"mid-sized": 1, "large": 2, "deep": 1, "tall": 1},
    ("int8", "mma"): {"large": 1},
    ("tf32", "mma"): {"mid-sized": 1},
    ("tf32x3", "mma"): {"mid-sized": 1},
    ("f16", "wmma"): {"mid-sized": 1, "large": 1},
    ("int8", "wmma"): {"large": 1},
    ("int8", "dp4a"): {"mid-sized": 1, "large": 1},
    ("f16", "registers"): {"large": 1},
    ("f64", "registers"): {"large": 1},
    ("f32", "semiring"): {"mid-sized": 1, "large": 1},
    ("int32", "semiring"): {"mid-sized": 1},
}


class Case(NamedTuple):
    problem: Problem
    stage: str | None = None  # the one that the caller names

    @property
    def is_cold(self) -> bool:
        return self.problem.type in ("bf16", "e4m3") and not self.problem.sums


Key = tuple[str, int]  # a choice's stage and tiling, and its slices of K


def cases(seed: int) -> Iterator[Case]:
    """Round after round, each shuffled, so that a run that is cut short has some of every kind."""
    kinds = [
        (kind, stage, size)
        for (kind, stage), counts in ROUND.items()
        for size in Counter(counts).elements()
    ]
    for number in count():
        rng = np.random.default_rng([seed, number])
        for index in rng.permutation(len(kinds)).tolist():
            kind, stage, size = kinds[index]
            yield _draw(kind, stage, size, rng)


def _draw(kind: str, stage: str | None, size: str, rng: np.random.Generator) -> Case:
    while True:
        drawn = np.exp(rng.uniform(*np.log(SIZES[size])))
        m, n, k = (
            int(x) | 1 if size.endswith("odd") else max(1, 16 * round(x / 16)) for x in drawn
        )
        if size in ("layer", "prompt"):  # any number of tokens, and weights as models have them
            m, n, k = int(drawn[0]), round_up(n, 128), round_up(k, 128)
        elif step := {"whole lines": 64, "small round": 256}.get(size):
            m, n, k = (round_up(side, step) for side in (m, n, k))
        elif size.endswith("round"):
            off = rng.choice([-1, 0, 0, 1, 3], 3) * (size != "round")
            m, n, k = (512 * round(x / 512) + int(by) for x, by in zip(drawn, off, strict=True))
        if max(m * k, k * n, m * n) <= MOST_ELEMENTS and (m, n, k) not in BENCHMARKED:
            break
    type, _, with_sums = kind.partition(" ")
    # Each layout is another kernel to compile, so the rarer kinds keep to one.
    is_rare = stage or size in ("layer", "prompt") or type == "e4m3"
    layout = "tn" if with_sums else "nt" if is_rare else LAYOUTS[rng.integers(len(LAYOUTS))]
    semiring = "min_plus" if stage == "semiring" else None
    sums = "a" if with_sums else None
    scales = ("tensor", "block", "block")[rng.integers(3)] if type == "e4m3" else None
    problem = Problem(m, n, k, type, layout, semiring, sums, False, bool(semiring), scales)
    return Case(problem, stage)


def choices(case: Case, device: Device) -> dict[Key, tuple[Stage, Choice]]:
    """The planner's candidates. There are none if this GPU lacks the stage."""
    problem = case.problem
    stage = SEMIRING if problem.semiring else STAGES[case.stage] if case.stage else None
    is_plain = problem.type in STAGES["registers"].types
    if not (stage or STAGES["registers" if is_plain else "mma"]).runs_on(device, problem.type):
        return {}
    found: dict[Key, tuple[Stage, Choice]] = {}
    for each, choice in all_choices(_product(problem), stage, None, device):
        settings, is_turned = choice.configuration.settings, choice.product.a.slot == Slot.B
        tiling = (str(settings[name]) for name in TILING_SETTINGS if name in settings)
        further = [str(settings.get(name, 0)) for name in FURTHER_SETTINGS] * (
            "CLUSTER" in settings
        )
        name = " ".join([each.name, *tiling, *further, *["turned"] * is_turned])
        found.setdefault((name, choice.slices), (each, choice))
    return found


def _product(problem: Problem) -> Product:
    def view(slot: Slot, dtype: np.dtype, rows: int, cols: int, letter: str) -> View:
        return View(slot, dtype, rows, cols, *((cols, 1) if letter == "n" else (1, rows)))

    (m, n, k), layout = problem.shape, problem.layout
    a, b = (
        view(Slot.A, problem.dtype, m, k, layout[0]),
        view(Slot.B, problem.dtype, k, n, layout[1]),
    )
    semiring = SEMIRINGS[str(problem.semiring)] if problem.semiring else None
    d = view(Slot.D, problem.out_dtype, m, n, "n")
    scales: dict[str, Any] = {
        slot.name.lower(): view(slot, DTYPES["f32"], shape[0], shape[1], "t")
        for slot, shape in zip((Slot.A_SCALE, Slot.B_SCALE), problem.scale_shapes, strict=False)
    }
    return Product(problem.type, a, b, None, d, problem.sums, semiring, **scales)

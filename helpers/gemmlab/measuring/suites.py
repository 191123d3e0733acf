"""What `gemmlab bench` measures."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice, product

import numpy as np

from gemmlab.measuring.contenders import Contender
from gemmlab.measuring.problems import LAYOUTS, Problem
from gemmlab.operations import STAGES

CUBE = (4096, 4096, 4096)
ALL_TYPES = ("f32", "f64", "f16", "bf16", "int8", "tf32", "tf32x3")


@dataclass(frozen=True)
class Case:
    """Contenders that are timed in the same rounds."""

    problem: Problem
    contenders: dict[str, Contender]


def ladder() -> list[Case]:
    """Every stage of the course at 4096³, in the order of the lessons within each type."""

    def rungs(type: str, layout: str, names: str) -> Case:
        return Case(Problem(*CUBE, type, layout), {name: Contender(name) for name in names.split()})

    f32 = rungs("f32", "nn", "naive coalesced tiled registers")
    f32.contenders["hopper, tf32x3"] = Contender("hopper", type="tf32x3")
    f64 = rungs("f64", "nt", "registers")
    f64.contenders["dmma, m8n8k4"] = Contender(STAGES["dmma"].variant(name="dmma", MMA_M=8))
    f64.contenders["dmma"] = Contender("dmma")
    return [
        f32,
        rungs("int8", "nt", "dp4a wmma mma hopper"),
        rungs("f16", "nt", "registers wmma mma hopper"),
        f64,
    ]


def operators() -> list[Case]:
    """The stages that compute more than a product, or another kind of product."""
    with_sums = {"mma": Contender("mma"), "mma with sums": Contender("mma", sums="a")}
    distances = Problem(*CUBE, "f32", semiring="min_plus", non_negative=True)
    return [
        Case(Problem(*CUBE, "bf16", "tn"), with_sums),
        _left_to_the_library(distances),
        Case(Problem(*CUBE, "f32", semiring="min_plus"), {"auto, mixed signs": Contender()}),
        _left_to_the_library(Problem(*CUBE, "int32", semiring="min_plus")),
    ]


def past_cublas() -> list[Case]:
    def bias_gradient(shape: tuple[int, int, int], type: str = "bf16") -> Problem:
        return Problem(*shape, type, "tn", sums="a")

    squares = product((4096, 8192), ("bf16", "f16"), LAYOUTS)
    problems = [Problem(side, side, side, type, layout) for side, type, layout in squares]
    problems += [
        Problem(*CUBE, "f64"),
        Problem(*CUBE, "f64", "nt"),
        Problem(*CUBE, "tf32x3"),
        Problem(4096, 4097, 4096, "f16"),
        Problem(4095, 4097, 4099, "f16"),
        Problem(8192, 50257, 768, "f16"),
        Problem(*CUBE, "int8"),
        Problem(4096, 4097, 4096, "int8"),
        bias_gradient((8192, 128, 16384)),
        bias_gradient((8192, 128, 16384), "tf32"),
        bias_gradient((4096, 1024, 16384)),
        bias_gradient(CUBE),
        bias_gradient((256, 256, 262144)),
    ]
    return list(map(_left_to_the_library, problems))


def sustained() -> list[Case]:
    """Problems of the other suites, timed at the GPU's power limit."""
    return [
        Case(Problem(*CUBE, "f16", "nt"), {"mma": Contender("mma")}),
        _left_to_the_library(Problem(*CUBE, "f16")),
        _left_to_the_library(Problem(8192, 8192, 8192, "bf16")),
        _left_to_the_library(Problem(*CUBE, "f64")),
    ]


# A product with a vector does nothing but read memory, so its speed is the roofline's slope.
BANDWIDTH = Case(Problem(8192, 1, 8192), {"matrix-vector": Contender()})

FIXED: dict[str, Callable[[], list[Case]]] = {
    "ladder": ladder,
    "operators": operators,
    "past": past_cublas,
    "bandwidth": lambda: [BANDWIDTH],
    "sustained": sustained,
}


@dataclass(frozen=True)
class Draw:
    """How a random suite's problems are drawn. Sides are log-uniform, and layouts uniform."""

    name: str
    count: int  # by default
    types: tuple[str, ...]  # taken in turn
    least: tuple[int, int, int]  # M, N and K
    most: int
    odd: bool = False  # otherwise each side is 1 or a multiple of 16


# Add to the end: a suite's place here is part of its seed.
RANDOM = {
    "aligned": Draw("aligned", 140, ALL_TYPES, (1, 1, 1), 16384),
    "odd": Draw("odd", 140, ("f16", "bf16", "int8"), (512, 512, 512), 16384, odd=True),
    "middle": Draw("mid-sized", 200, ("f16",), (16, 16, 512), 8192),
    "large": Draw("large", 40, ("f16",), (1500, 1500, 1500), 11000),
}


def random_cases(suite: str, count: int | None, seed: int) -> list[Case]:
    draw, rng = RANDOM[suite], np.random.default_rng([seed, list(RANDOM).index(suite)])

    def side(least: int) -> int:
        drawn = np.exp(rng.uniform(np.log(least), np.log(draw.most)))
        return int(drawn) | 1 if draw.odd else max(1, 16 * round(drawn / 16))

    def problem(type: str) -> Problem:
        m, n, k = map(side, draw.least)
        return Problem(m, n, k, type, LAYOUTS[rng.integers(len(LAYOUTS))])

    types = islice(cycle(draw.types), count or draw.count)
    return [Case(problem(type), {f"seed {seed}": Contender()}) for type in types]


def _left_to_the_library(problem: Problem) -> Case:
    return Case(problem, {"auto": Contender()})

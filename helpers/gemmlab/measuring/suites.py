"""What `gemmlab bench` measures, and the targets that an H100 is held to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import cycle, islice, product
from typing import Any

import numpy as np

from gemmlab.measuring.contenders import Contender
from gemmlab.measuring.problems import LAYOUTS, Problem
from gemmlab.measuring.results import Measurement
from gemmlab.operations import STAGES

CUBE = (4096, 4096, 4096)
# The tiles that `dmma` chooses from suit m16n8k4. This one suits the older instruction, and
# fills the last wave of an H100 at the size of the ladder.
M8N8K4_TILE: dict[str, Any] = {"BM": 96, "BN": 64, "BK": 16, "WM": 48, "WN": 32}
ALL_TYPES = ("f32", "f64", "f16", "bf16", "int8", "tf32", "tf32x3")


@dataclass(frozen=True)
class Target:
    """`met` is given the measurement and, by label, the others that were timed in its rounds."""

    text: str
    met: Callable[[Any, Mapping[str, Measurement]], bool]

    def __and__(self, other: "Target") -> "Target":
        return Target(f"{self.text}, {other.text}", lambda *x: self.met(*x) and other.met(*x))


def rate(least: float) -> Target:
    return Target(f"{least:g} T", lambda m, _: m.rate >= least)


def ratio(least: float) -> Target:
    return Target(f"{least:g}×", lambda m, _: (m.ratio or 0) >= least)


def plain_ratio(least: float) -> Target:
    return Target(f"{least:g}× the plain call", lambda m, _: (m.plain_ratio or 0) >= least)


def host_time(most: float) -> Target:
    text = f"{most:g} s" if most >= 1 else f"{most * 1e6:g} µs"
    return Target(text, lambda m, _: m.host_seconds <= most)


def near(label: str, share: float) -> Target:
    def met(m: Any, others: Mapping[str, Measurement]) -> bool:
        return label in others and m.seconds <= (1 + share) * (others[label].seconds or 0)

    return Target(f"within {share:.0%} of {label}", met)


NO_LARGER_ERROR = Target("no larger error", lambda m, _: m.error <= (m.peer_error or 0))


@dataclass(frozen=True)
class Case:
    """Contenders that are timed in the same rounds."""

    problem: Problem
    contenders: dict[str, Contender]
    targets: dict[str, Target] = field(default_factory=dict)


def ladder() -> list[Case]:
    """Every stage of the course at 4096³, in the order of the lessons within each type."""

    def rungs(type: str, layout: str, names: str, **targets: Target) -> Case:
        contenders = {name: Contender(name) for name in names.split()}
        return Case(Problem(*CUBE, type, layout), contenders, targets)

    f32_stages = "naive coalesced tiled registers"
    f32 = rungs("f32", "nn", f32_stages, coalesced=rate(6), tiled=rate(9), registers=ratio(0.95))
    f32.contenders["hopper, tf32x3"] = Contender("hopper", type="tf32x3")
    f64 = rungs("f64", "nt", "registers")
    f64.contenders["dmma, m8n8k4"] = Contender(
        STAGES["dmma"].variant(name="dmma", MMA_M=8, **M8N8K4_TILE)
    )
    f64.contenders["dmma"] = Contender("dmma")
    f64.targets["dmma, m8n8k4"] = rate(32)
    return [
        f32,
        rungs("int8", "nt", "dp4a wmma mma hopper", dp4a=rate(120), mma=rate(850)),
        rungs("f16", "nt", "registers wmma mma hopper", wmma=rate(350), mma=rate(500)),
        f64,
    ]


def operators() -> list[Case]:
    """The stages that compute more than a product, or another kind of product."""
    reduction = Case(
        Problem(*CUBE, "bf16", "tn"),
        {"mma": Contender("mma"), "mma with sums": Contender("mma", sums="a")},
        {"mma with sums": rate(470) & near("mma", 0.05)},
    )
    return [
        reduction,
        _left_to_the_library(Problem(*CUBE, "f32", semiring="min_plus"), rate(27.2)),
        _left_to_the_library(Problem(*CUBE, "int32", semiring="min_plus"), rate(28)),
    ]


def past_cublas() -> list[Case]:
    def bias_gradient(shape: tuple[int, int, int], type: str = "bf16") -> Problem:
        return Problem(*shape, type, "tn", sums="a")

    squares = product((4096, 8192), ("bf16", "f16"), LAYOUTS)
    rows = [(Problem(side, side, side, type, layout), ratio(1)) for side, type, layout in squares]
    rows += [
        (Problem(*CUBE, "f64"), ratio(1)),
        (Problem(*CUBE, "f64", "nt"), ratio(1)),
        (Problem(*CUBE, "tf32x3"), ratio(2) & NO_LARGER_ERROR),
        (Problem(4096, 4097, 4096, "f16"), rate(580)),
        (Problem(4095, 4097, 4099, "f16"), rate(520)),
        (Problem(8192, 50257, 768, "f16"), rate(450)),
        (Problem(*CUBE, "int8"), rate(1000)),
        (Problem(4096, 4097, 4096, "int8"), rate(850)),
        (bias_gradient((8192, 128, 16384)), plain_ratio(2)),
        (bias_gradient((8192, 128, 16384), "tf32"), plain_ratio(2)),
        (bias_gradient((4096, 1024, 16384)), plain_ratio(1.35)),
        (bias_gradient(CUBE), ratio(1)),
        (bias_gradient((256, 256, 262144)), ratio(1)),
    ]
    return [_left_to_the_library(*row) for row in rows]


# A product with a vector does nothing but read memory, so its speed is the roofline's slope.
BANDWIDTH = Case(Problem(8192, 1, 8192), {"matrix-vector": Contender()})

FIXED: dict[str, Callable[[], list[Case]]] = {
    "ladder": ladder,
    "operators": operators,
    "past": past_cublas,
    "bandwidth": lambda: [BANDWIDTH],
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
    target: tuple[float, float] = (0.95, 0.6)  # for each type: the mean ratio, and the least
    against_plain: bool = False  # whether that target is for the ratio to the plain call


# Add to the end: a suite's place here is part of its seed.
RANDOM = {
    "aligned": Draw("aligned", 140, ALL_TYPES, (1, 1, 1), 16384),
    "odd": Draw("odd", 140, ("f16", "bf16", "int8"), (512, 512, 512), 16384, True, (2, 1), True),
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


def _left_to_the_library(problem: Problem, target: Target) -> Case:
    return Case(problem, {"auto": Contender()}, {"auto": target})

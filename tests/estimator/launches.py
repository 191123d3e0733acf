"""Sets of launches whose times and counts were recorded on a GPU. Each set is a folder here."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Case:
    """One launch. `arguments(array, tensor_map)` makes its arguments with two callbacks.

    `array(shape, dtype)` gives a row-major array. `tensor_map(array, box, swizzle)` describes one
    to TMA: the box has its innermost side first, and the swizzle is in bytes.
    """

    name: str
    family: str
    file: str
    defines: dict[str, object]
    function: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared: int
    arguments: Callable[[Callable, Callable], list]


def load_cases(set_name):
    cases = runpy.run_path(str(Path(__file__).parent / set_name / "cases.py"))["CASES"]
    if len({case.name for case in cases}) < len(cases):
        raise ValueError(f"two cases of {set_name} have the same name")
    return cases

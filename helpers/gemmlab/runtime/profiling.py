"""Finding out what a function's kernels do, on the simulator."""

import inspect
from collections.abc import Callable
from typing import Any

from .backend_selection import simulating
from .devices import Device
from .kernel import Kernel
from .kinds import is_array, kind_of, span
from .machine_launch import Call
from .recording import profiled, skipped, trace
from .report import Report
from .sim_array import SimArray


def profile(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Simulate `function(*args, **kwargs)` and count its memory accesses and instructions.

    `function` is a kernel, or anything that launches kernels, such as `gl.matmul`.
    """
    copies: list[tuple[Any, Any]] = []
    token = profiled.set(copies)
    try:
        with simulating(), trace() as launches:
            result = function(*args, **kwargs)
    finally:
        profiled.reset(token)
    if not launches:
        raise ValueError(f"{function!r} launched no kernel of gemmlab's, so nothing was counted")

    blocks = {
        name: _simulated_blocks(value, copies)
        for name, value in _named_arguments(function, args, kwargs).items()
        if is_array(value)
    }
    return Report(launches, blocks, result)


def dry_run(device: Device, function: Callable[..., Any], args: Any, kwargs: Any) -> list[Call]:
    """The launches that a function asks for. None runs, so its arrays may be of any size."""
    if not callable(function):
        raise TypeError(f"expected a kernel from get_function, or a function, not {function!r}")
    calls: list[Call] = []
    token = skipped.set(calls)
    try:
        with simulating(device):
            function(*args, **kwargs)
    except AssertionError as error:
        error.add_note("No kernel runs under gl.estimate, so check the result outside it.")
        raise
    finally:
        skipped.reset(token)
    if not calls:
        raise ValueError(
            f"{function!r} launched no kernel of gemmlab's, so there is nothing to time"
        )
    return calls


def _named_arguments(function: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Any]:
    if isinstance(function, Kernel):
        names = [parameter.name for parameter in function.signature.parameters]
    else:
        names = list(inspect.signature(function).parameters)
    named = dict(zip(names, args, strict=False)) | kwargs
    return {name: getattr(value, "array", value) for name, value in named.items()}  # as of gl.In


def _simulated_blocks(array: Any, copies: list[tuple[Any, Any]]) -> set[int]:
    """The addresses of the simulator's blocks that hold this array or a copy of any part of it."""
    kind = kind_of(array)
    low, high = span(kind.describe(array))
    blocks = {array.block.address} if isinstance(array, SimArray) else set()
    for original, block in copies:
        if is_array(original) and kind_of(original).memory == kind.memory:
            start, end = span(kind_of(original).describe(original))
            if start < high and low < end:
                blocks.add(block.address)
    return blocks

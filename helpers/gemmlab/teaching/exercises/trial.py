"""The steps from which an exercise's `judge` is written. All of them run on the simulator."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gemmlab import runtime
from gemmlab.measuring.checking import CheckError, check
from gemmlab.measuring.diagnosis import diagnose
from gemmlab.measuring.inputs import require_unchanged
from gemmlab.measuring.problems import Problem, operands
from gemmlab.measuring.reference import Expected, wrong_elements
from gemmlab.teaching.exercises.budgets import hold_to_budget


class Trial:
    """One answer being judged. A step that finds a fault raises, which ends the trial.

    `path` is the answer's file, and `report` is the `gl.profile` report of the latest launch.
    """

    report: runtime.Report

    def __init__(self, path: Path) -> None:
        self.path = path
        self.steps: list[str] = []

    def run(self, label: str, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """Profile a function that launches the answer, such as `gl.matmul` with a variant."""
        self.steps.append(label)
        self.report = runtime.profile(function, *args, **options)
        return self.report.result

    def launch(
        self,
        label: str,
        *args: Any,
        function: str = "gemm",
        defines: Mapping[str, Any] | None = None,
        **geometry: Any,
    ) -> None:
        """Launch the answer with `grid`, `block` and `shared`. Numpy arrays are its inputs."""
        self.steps.append(label)
        kernel = runtime.load(self.path, defines).get_function(function)
        copies = [runtime.to_gpu(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        self.report = runtime.profile(kernel, *copies, **geometry)
        for number, (arg, copy) in enumerate(zip(args, copies, strict=True), 1):
            if isinstance(arg, np.ndarray) and arg.any():  # zeros may be a counter, or scratch
                require_unchanged(f"argument {number}", copy, arg)

    def gemm(
        self,
        shape: tuple[int, int, int],
        *,
        tile: tuple[int, int],
        type: str = "f32",
        layout: str = "nn",
        out_dtype: DTypeLike | None = None,
        out_order: str = "C",
        extra: tuple[Any, ...] = (),
        reference: Mapping[str, Any] | None = None,
        **launch: Any,
    ) -> None:
        """Launch `gemm(a, b, d, m, n, k, *extra)` on random operands, and check D.

        The grid has a block for each `tile` (rows, columns) of D, with x along the columns.
        `reference` holds options for `gl.check`, such as an epilogue or a semiring.
        """
        (m, n, k), problem = shape, Problem(*shape, type, layout)
        a, b = operands(m, n, k, type, layout, seed=len(self.steps))
        d = runtime.empty((m, n), out_dtype or problem.out_dtype, out_order)
        grid = (-(-n // tile[1]), -(-m // tile[0]))
        self.launch(f"{m}×{n}×{k}", a, b, d, m, n, k, *extra, grid=grid, **launch)
        options = {"precision": problem.precision, "out_dtype": out_dtype, **(reference or {})}
        check(d, a, b, **options)

    def expect(self, result: Any, expected: ArrayLike, tolerance: float = 0) -> None:
        """Require each element of `result` to be within `tolerance` of the expected one."""
        values = runtime.to_host(result)
        wanted = Expected(np.asarray(expected, np.float64), np.asarray(tolerance, np.float64))
        self.require(values.shape == wanted.values.shape, f"the result has shape {values.shape}")
        with np.errstate(all="ignore"):
            if (wrong := wrong_elements(values, wanted)).any():
                raise CheckError(diagnose(values, wanted, wrong, None), wrong)

    def budget(self, counter: str, limit: int | None = None) -> None:
        """Hold a counter of the latest launch to `limit`, or by default to its ideal."""
        target = "at its ideal" if limit is None else f"at most {limit:,}"
        self.steps.append(f"{counter} {target}")
        hold_to_budget(self.report, counter, limit)

    def uses(self, instruction: str, at_least: int = 1, at_most: float = np.inf) -> None:
        """Bound how often warps of the latest launch executed an instruction.

        `instruction` is some of a PTX opcode's parts, such as "mma.m8n8k4" or "ld.global.v4".
        """
        wanted = f"at least {at_least}" if at_most == np.inf else f"{at_least} to {at_most}"
        wanted = f"{at_least}" if at_least == at_most else wanted
        self.steps.append(f"uses {instruction}" if at_most else f"does without {instruction}")
        parts = set(instruction.split("."))
        opcodes = self.report.opcodes.items()
        count = sum(times for opcode, times in opcodes if parts <= set(opcode.split(".")))
        complaint = f"Warps executed {instruction} {count} times, and the task asks for {wanted}."
        self.require(at_least <= count <= at_most, complaint)

    def avoids(self, instruction: str) -> None:
        """Require that the latest launch never executed an instruction."""
        self.uses(instruction, 0, 0)

    def require(self, condition: bool, complaint: str) -> None:
        """Any other condition on the current step."""
        if not condition:
            raise AssertionError(complaint)

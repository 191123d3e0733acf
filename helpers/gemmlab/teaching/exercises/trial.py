"""The steps from which an exercise's `judge` is written. All of them run on the simulator."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gemmlab import runtime, simulator
from gemmlab.errors import KernelError
from gemmlab.findings import Kind
from gemmlab.measuring.checking import CheckError, check, check_sums
from gemmlab.measuring.diagnosis import diagnose
from gemmlab.measuring.inputs import require_unchanged
from gemmlab.measuring.problems import Problem, operands
from gemmlab.measuring.reference import Expected, wrong_elements
from gemmlab.teaching.exercises.budgets import hold_to_budget
from gemmlab.teaching.exercises.dependence import Dependence, multiply_adds
from gemmlab.teaching.exercises.overlap import require_lead

_MOST = 0.9  # of a result, which leaves room for elements that are the same by chance
# Another launch would only meet these again, and slowly.
_FINAL = Kind.ENDLESS_LOOP, Kind.UNSUPPORTED, Kind.CANNOT_RUN


@dataclass(frozen=True)
class Step:
    """One line of a verdict. A demand is skipped if the launch that it is about went wrong."""

    label: str
    error: Exception | None = None
    skipped: bool = False
    is_demand: bool = False  # about how a launch worked, and not about its result

    @property
    def passed(self) -> bool:
        return self.error is None and not self.skipped


class Trial:
    """One answer being judged. A step that finds a fault raises, unless the trial `goes_on`.

    `path` is the answer's file, and `report` is the `gl.profile` report of the latest launch.
    It goes on unless the exercise's file catches AssertionError.
    """

    report: runtime.Report
    dependence: Dependence

    def __init__(self, path: Path, goes_on: bool = False) -> None:
        self.path, self._goes_on = path, goes_on
        self.steps: list[str] = []
        self._errors: dict[int, Exception] = {}
        self._skipped: set[int] = set()
        self._launches: list[int] = []

    @property
    def results(self) -> list[Step]:
        return [
            Step(label, self._errors.get(i), i in self._skipped, i not in self._launches)
            for i, label in enumerate(self.steps)
        ]

    def fail(self, error: Exception) -> None:
        """Blame the current step, unless it has its verdict already."""
        self.steps = self.steps or [""]
        if self._is_open():
            self._errors[len(self.steps) - 1] = error

    def _is_open(self) -> bool:
        return len(self.steps) - 1 not in self._errors.keys() | self._skipped

    @contextmanager
    def _judging(self) -> Iterator[None]:
        try:
            yield
        except (AssertionError, KernelError) as error:
            finding = getattr(error, "finding", None)
            if not self._goes_on or (finding and finding.kind in _FINAL):
                raise
            self.fail(error)

    def _verify(self, test: Callable[..., Any], *args: Any, **options: Any) -> None:
        if self._is_open():
            with self._judging():
                test(*args, **options)

    def demand(self, label: str, test: Callable[..., Any], *args: Any) -> None:
        """A step about the latest launch. `test(*args)` raises AssertionError if it is not met."""
        self.steps.append(label)
        if self._launches and self._launches[-1] in self._errors:
            self._skipped.add(len(self.steps) - 1)
        self._verify(test, *args)

    @contextmanager
    def _launching(self, label: str) -> Iterator[None]:
        self.steps.append(label)
        self._launches.append(len(self.steps) - 1)
        with self._judging():
            yield

    def _profile(self, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        with simulator.keeping_replays() as replays:
            self.report = runtime.profile(function, *args, **options)
        self.dependence = Dependence(replays)
        return self.report.result

    def run(self, label: str, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """Profile a function that launches the answer, such as `gl.matmul` with a variant."""
        with self._launching(label):
            return self._profile(function, *args, **options)

    def launch(
        self,
        label: str,
        *args: Any,
        function: str = "gemm",
        defines: Mapping[str, Any] | None = None,
        **geometry: Any,
    ) -> None:
        """Launch the answer with `grid`, `block` and `shared`. Numpy arrays are its inputs.

        The answer must leave them unchanged, unless they hold only zeros.
        """
        with self._launching(label):
            kernel = runtime.load(self.path, defines).get_function(function)
            copies = [runtime.to_gpu(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
            self._profile(kernel, *copies, **geometry)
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
    ) -> Any:
        """Launch `gemm(a, b, d, m, n, k, *extra)` on random operands, check D and return it.

        The grid has a block for each `tile` (rows, columns) of D, with x along the columns.
        `reference` holds options for `gl.check`, such as an epilogue or a semiring.
        """
        (m, n, k), problem = shape, Problem(*shape, type, layout)
        a, b = operands(m, n, k, type, layout, seed=len(self.steps))
        d = runtime.empty((m, n), out_dtype or problem.out_dtype, out_order)
        grid = (-(-n // tile[1]), -(-m // tile[0]))
        self.launch(f"{m}×{n}×{k}", a, b, d, m, n, k, *extra, grid=grid, **launch)
        options = {"precision": problem.precision, "out_dtype": out_dtype, **(reference or {})}
        self.check(d, a, b, **options)
        return d

    def check(self, *args: Any, **options: Any) -> None:
        """`gl.check`, as part of the current step."""
        self._verify(check, *args, **options)

    def check_sums(self, *args: Any, **options: Any) -> None:
        self._verify(check_sums, *args, **options)

    def expect(self, result: Any, expected: ArrayLike, tolerance: float = 0) -> None:
        """Require each element of `result` to be within `tolerance` of the expected one."""
        self._verify(_compare, result, expected, tolerance)

    def require(self, condition: bool, complaint: str) -> None:
        """Any other condition on the current step."""
        self._verify(_require, condition, complaint)

    def budget(self, counter: str, limit: int | None = None) -> None:
        """Hold a counter of the latest launch to `limit`, or by default to its ideal.

        `shared_store_wavefronts` covers those of `cp.async` too. A `local_` counter's ideal is 0.
        """
        target = "at its ideal" if limit is None else f"at most {limit:,}"
        self.demand(f"{counter} {target}", lambda: hold_to_budget(self.report, counter, limit))

    def uses(
        self, instruction: str, at_least: int = 1, at_most: float = np.inf, *, result: Any = None
    ) -> None:
        """Bound how often warps of the latest launch executed an instruction.

        `instruction` is some of a PTX opcode's parts, such as "mma.m8n8k4" or "ld.global.v4", or
        several such with "|" between. Towards `at_least`, only those count that the launch's output
        depends on. Nearly every element of the array `result` must depend on them.
        """
        wanted = f"at least {at_least}" if at_most == np.inf else f"{at_least} to {at_most}"
        wanted = f"{at_least}" if at_least == at_most else wanted
        name = _spelt(instruction)

        def test() -> None:
            sites = self.dependence.sites(instruction)
            count = sum(site.total() for site in sites)
            executed = f"Warps executed {name} {count} times"
            if not at_least <= count <= at_most:
                busiest = f" Look at {sites[0].ops[0].where}." if count > at_most else ""
                raise AssertionError(f"{executed}, and the task asks for {wanted}.{busiest}")
            if (needed := self.dependence.count(instruction, at_least)) < at_least:
                raise AssertionError(
                    f"{executed}, but the result depends on {needed or 'none'} of those, and the "
                    f"task asks for {wanted}."
                )
            self._require_source(instruction, result)

        self.demand(f"uses {name}" if at_most else f"does without {name}", test)

    def avoids(self, instruction: str) -> None:
        """Require that the latest launch never executed an instruction."""
        self.uses(instruction, 0, 0)

    def multiplies_with(self, instruction: str, products: int, *, result: Any = None) -> None:
        """Require so many multiply-adds from an instruction, all of which the output depends on."""
        name = _spelt(instruction)

        def test() -> None:
            if (done := self.dependence.count(instruction, products, multiply_adds)) < products:
                raise AssertionError(
                    f"The product has {products:,} multiply-adds, and the result gets "
                    f"{f'{done:,}' if done else 'none'} from {name}."
                )
            self._require_source(instruction, result)

        self.demand(f"multiplies with {name}", test)

    def fits_shared(self, limit: int) -> None:
        """Require that a block of the latest launch has at most `limit` bytes of shared memory."""

        def test() -> None:
            used = max(each.kernel.static_shared + each.shared for each in self.report.launches)
            _require(used <= limit, f"It takes {used:,} bytes of shared memory.")

        self.demand(f"fits in {limit:,} bytes" if limit else "does without shared memory", test)

    def runs_ahead(self, steps: int = 1) -> None:
        """Require that copies to shared memory start `steps` steps before they are needed.

        A step is a warp's products between two waits for data. Three copies in four must have that
        lead, whether they are `cp.async`, TMA, or loads that are stored later.
        """
        label = "copies run ahead" if steps == 1 else f"copies run {steps} steps ahead"
        self.demand(label, lambda: require_lead(self.dependence, steps))

    def _require_source(self, instruction: str, result: Any) -> None:
        if (
            result is not None
            and (share := self.dependence.share(instruction, result, _MOST)) < _MOST
        ):
            raise AssertionError(
                f"Only {share:.0%} of the values that should come from {_spelt(instruction)} do. "
                "The rest stay the same when it is given other data."
            )


def _spelt(instruction: str) -> str:
    return instruction.replace("|", " or ")


def _require(condition: bool, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


def _compare(result: Any, expected: ArrayLike, tolerance: float) -> None:
    values = runtime.to_host(result)
    wanted = Expected(np.asarray(expected, np.float64), np.asarray(tolerance, np.float64))
    _require(values.shape == wanted.values.shape, f"the result has shape {values.shape}")
    with np.errstate(all="ignore"):
        if (wrong := wrong_elements(values, wanted)).any():
            raise CheckError(diagnose(values, wanted, wrong, None), wrong)

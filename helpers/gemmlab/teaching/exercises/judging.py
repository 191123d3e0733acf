"""Putting one file through an exercise's judge, and saying how it went."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from gemmlab import runtime, upgrading
from gemmlab.errors import CompileError, KernelError
from gemmlab.runtime.notices import hiding_warnings
from gemmlab.teaching.exercises.definition import Definition
from gemmlab.teaching.exercises.trial import Trial
from gemmlab.teaching.failures import show_wrong_elements
from gemmlab.teaching.source import temporary_file

# TypeError and ValueError are how a launch refuses a kernel with the wrong signature.
_DIAGNOSES = (AssertionError, CompileError, KernelError, TypeError, ValueError)
_MOST_LINES, _MOST_CHARACTERS = 100, 8000  # of a diagnosis, and of what a kernel prints


@dataclass(frozen=True, repr=False)
class Outcome:
    """What a check of `subject` found. `steps` passed, and `error` ended the rest."""

    path: Path
    subject: str
    steps: list[str]
    failed_step: str = ""
    error: Exception | None = None
    note: str = ""
    in_cell: bool = False  # then lines are counted as in the cell, whose first one is the magic

    @property
    def passed(self) -> bool:
        return self.error is None

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [self.note, ""] if self.note else []
        lines.append(f"{self._verdict()}: {self.subject}")
        lines += [f"  ✓ {step}" for step in self.steps]
        if self.error is not None:
            lines.append(f"  ✗ {self.failed_step}")
            lines += [f"    {line}".rstrip() for line in self._diagnosis().splitlines()]
        return "\n".join(lines)

    def _verdict(self) -> str:
        if self.passed:
            return "Solved"
        # Any other error, such as a missing compiler, may be no fault of the answer's.
        return "Not solved yet" if isinstance(self.error, _DIAGNOSES) else "Could not be checked"

    def _diagnosis(self) -> str:
        text = str(self.error).replace(str(self.path), self.path.name)
        if not text or not isinstance(self.error, _DIAGNOSES):
            text = f"{type(self.error).__name__}: {text}".removesuffix(": ")
        if self.in_cell:
            place = rf"(?<![\w.])({re.escape(self.path.name)}[:(])(\d+)"
            text = re.sub(place, lambda match: f"{match[1]}{int(match[2]) + 1}", text)
        return _shortened(text)

    def _ipython_display_(self) -> None:
        print(self)
        show_wrong_elements(self.error)


def judge(definition: Definition, path: Path, subject: str, *, alone: bool = False) -> Outcome:
    """Judge the file at `path`. With `alone`, it may not lean on the files beside it."""
    trial = Trial(path)
    try:
        contents = path.read_bytes()
        if (renewed := upgrading.renewed_attempt(code := runtime.text_of(contents))) != code:
            trial = Trial(temporary_file(path.name, renewed))
        # One GPU for everyone, so that a verdict does not depend on the reader's.
        h100 = runtime.simulating(runtime.DEVICES["h100"])
        # A stub declares what the answer will use, so its unused variables are nobody's mistake.
        warnings = hiding_warnings(contents.split() == definition.stub.encode().split())
        with _printing_a_little(), h100, warnings, runtime.trace() as launches:
            definition.judge(trial)
        if path.read_bytes() != contents:  # its steps may have passed with different versions
            raise AssertionError("The file changed while it was checked. Check it again.")
        if alone:
            _require_alone(trial, launches)
    except Exception as error:
        return Outcome(path, subject, trial.steps[:-1], "".join(trial.steps[-1:]), error)
    if not trial.steps:
        raise RuntimeError(f"the judge of {definition.name} launches nothing")
    return Outcome(path, subject, trial.steps)


def _require_alone(trial: Trial, launches: list[runtime.Launch]) -> None:
    used = {file for launch in launches for file in launch.kernel.module.build.sources}
    folder = trial.path.parent.resolve()
    beside = [file.name for file in used - {trial.path.resolve()} if file.is_relative_to(folder)]
    if beside:
        trial.steps.append("is whole in one file")
        raise AssertionError(
            f"It includes {', '.join(sorted(beside))}, and only {trial.path.name} is handed in. "
            "Move that code into it."
        )


class _Beginning(io.StringIO):
    """Keeps only as much of what is written as it takes to see that there was too much."""

    def write(self, text: str) -> int:
        super().write(text[: max(0, _MOST_CHARACTERS + 1 - self.tell())])
        return len(text)


@contextmanager
def _printing_a_little() -> Iterator[None]:
    printed = _Beginning()
    try:
        with redirect_stdout(printed):
            yield
    finally:
        if printed.tell():
            print(_shortened(printed.getvalue()).removesuffix("\n"))


def _shortened(text: str) -> str:
    start = "".join(text[:_MOST_CHARACTERS].splitlines(keepends=True)[:_MOST_LINES])
    return text if start == text else f"{start.rstrip()}\n… the rest is left out."

"""An exercise as the reader meets it: the task, the attempt, the check, hints and the solution."""

import os
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from gemmlab import runtime
from gemmlab.errors import CompileError, KernelError
from gemmlab.runtime.notices import notebook_shell
from gemmlab.teaching.exercises.definition import Definition, find_exercise, read_definition
from gemmlab.teaching.exercises.trial import Trial
from gemmlab.teaching.listing import Listing, highlighted, markdown
from gemmlab.teaching.notebook import show_wrong_elements
from gemmlab.teaching.source import File, changes, read, temporary_file

ATTEMPTS = Path("attempts")


class Text:
    """Markdown, perhaps followed by code. It prints as it is written; a notebook renders it."""

    def __init__(self, markdown: str, listing: Listing | None = None) -> None:
        self.markdown, self.listing = markdown, listing

    def __repr__(self) -> str:
        return self.markdown + (f"\n\n{self.listing}" if self.listing else "")

    def _repr_html_(self) -> str:
        code = self.listing._repr_html_() if self.listing else ""
        return f"{markdown(self.markdown)}{code}"


@dataclass(frozen=True, repr=False)
class Outcome:
    """What a check found. `steps` are the parts that passed, and `error` ended the rest."""

    path: Path
    steps: list[str]
    failed_step: str = ""
    error: Exception | None = None

    @property
    def passed(self) -> bool:
        return self.error is None

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [f"{'Solved' if self.passed else 'Not solved yet'}: {self.path.name}"]
        lines += [f"  ✓ {step}" for step in self.steps]
        if self.error is not None:
            lines.append(f"  ✗ {self.failed_step}")
            diagnosis = str(self.error).replace(str(self.path), self.path.name)
            lines += [f"    {line}".rstrip() for line in diagnosis.splitlines()]
        return "\n".join(lines)

    def _ipython_display_(self) -> None:
        print(self)
        show_wrong_elements(self.error)


class Exercise:
    """One exercise. Showing it gives the task; `path` is the reader's attempt."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self._shown_path = ATTEMPTS / f"{definition.name}.cu"
        self.path = self._shown_path.absolute()
        self._hints_given = 0
        self._start()

    def _start(self) -> None:
        self.path.parent.mkdir(exist_ok=True)
        with suppress(FileExistsError), self.path.open("x", encoding="utf-8") as file:
            file.write(self.definition.stub)

    def _task(self) -> Text:
        return Text(
            f"#### Exercise: {self.definition.title}\n\n{self.definition.task}\n\n"
            f"Write your answer in `{self._shown_path}`, or in a cell with `.edit()`. "
            "Then there are `.check()`, `.hint()`, `.solution()` and `.reset()`.",
            Listing("the stub", highlighted(self.definition.stub)),
        )

    def __repr__(self) -> str:
        return repr(self._task())

    def _repr_html_(self) -> str:
        return self._task()._repr_html_()

    def check(self, file: File | None = None, *, code: str | None = None) -> Outcome:
        """Judge an answer on the simulator: the attempt, or else another `file` or some `code`."""
        name = self.definition.name
        if code is not None:
            if file is not None:
                raise TypeError("give a file or code to check, not both")
            path = temporary_file(f"{name}.cu", code)
        elif file is None:
            self._start()
            path = self.path
        else:
            path = Path(file).resolve(strict=True)
        trial = Trial(path)
        try:
            with runtime.simulating():
                self.definition.judge(trial)
        # TypeError and ValueError are how a launch refuses a kernel with the wrong signature.
        except (AssertionError, CompileError, KernelError, TypeError, ValueError) as error:
            return Outcome(path, trial.steps[:-1], "".join(trial.steps[-1:]), error)
        if not trial.steps:
            raise RuntimeError(f"the judge of {name} launches nothing")
        return Outcome(path, trial.steps)

    def hint(self, number: int | None = None) -> Text:
        """The next hint, or hint `number`, counted from 1."""
        hints = self.definition.hints
        if number is None:
            number = min(self._hints_given + 1, len(hints))
        if not 1 <= number <= len(hints):
            raise ValueError(f"the hints go from 1 to {len(hints)}")
        self._hints_given = number
        further = f".hint({number + 1})" if number < len(hints) else ".solution()"
        heading = f"**Hint {number} of {len(hints)}.**"
        return Text(f"{heading} {hints[number - 1]}\n\nStill stuck? Try `{further}`.")

    def solution(self) -> Text:
        """The solution, as an explained change to the stub. The attempt stays as it is."""
        rows = changes(highlighted(self.definition.stub), highlighted(self.definition.solution))
        return Text(self.definition.explanation, Listing("stub → solution", rows))

    def edit(self) -> None:
        """Open a new notebook cell that holds the attempt. Running that cell checks it."""
        if not (shell := notebook_shell()):
            raise RuntimeError(f"edit() needs a notebook; open {self.path} in an editor instead")
        self._start()
        shell.set_next_input(f"%%attempt {self.definition.name}\n{read(self.path)[1]}")

    def reset(self) -> Text:
        """Start again from the stub. The attempt so far is kept under a numbered name."""
        self._start()
        if self.path.read_bytes() == self.definition.stub.encode():
            return Text(f"`{self._shown_path}` is still the stub.")
        names = (self.path.with_suffix(f".{number}.cu") for number in count(1))
        kept = self.path.rename(next(name for name in names if not name.exists()))
        self._start()
        return Text(
            f"`{self._shown_path}` is the stub again. Yours is in `{ATTEMPTS / kept.name}`."
        )


def exercise(name: str | os.PathLike[str]) -> Exercise:
    """The exercise of that name, or in that .py file. Its stub goes to ./attempts, if not there."""
    return Exercise(read_definition(find_exercise(name)))

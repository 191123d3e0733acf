"""An exercise as the reader meets it: the task, the attempt, the check, hints and the solution."""

import operator
import os
from dataclasses import replace
from pathlib import Path

from gemmlab.runtime.notices import notebook_shell
from gemmlab.teaching.exercises.attempt import Attempt
from gemmlab.teaching.exercises.definition import Definition, find_exercise, read_definition
from gemmlab.teaching.exercises.judging import Outcome, judge
from gemmlab.teaching.listing import Listing, highlighted, markdown
from gemmlab.teaching.source import File, changes, temporary_file

_REMINDER = "  # Magic not found? Run: import gemmlab"

# So that a cell answers the exercise that opened it, even after a change of folder.
_opened: dict[str, "Exercise"] = {}


class Text:
    """Markdown, perhaps followed by code. It prints as it is written; a notebook renders it."""

    def __init__(self, markdown: str, listing: Listing | None = None) -> None:
        self.markdown, self.listing = markdown, listing

    def __repr__(self) -> str:
        return self.markdown + (f"\n\n{self.listing}" if self.listing else "")

    def _repr_html_(self) -> str:
        code = self.listing._repr_html_() if self.listing else ""
        return f"{markdown(self.markdown)}{code}"


class Exercise:
    """One exercise. Showing it gives the task; `path` is the reader's attempt."""

    def __init__(self, definition: Definition, given_as: str) -> None:
        self.definition = definition
        self._given_as = given_as
        self._attempt = Attempt(definition.name, definition.stub)
        self.path, self._shown_path = self._attempt.path, self._attempt.shown()
        self._hints_given = 0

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
        if code is not None:
            if file is not None:
                raise TypeError("give a file or code to check, not both")
            subject = f"the code given, which is not saved in {self._shown_path}"
            return judge(self.definition, temporary_file(self.path.name, code), subject)
        if file is not None:
            return judge(self.definition, Path(file).resolve(strict=True), str(file))
        self._attempt.start()
        return judge(self.definition, self.path, self.path.name, alone=True)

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

    def edit(self, number: int = 1) -> None:
        """Open a notebook cell that holds the attempt. Running that cell saves and checks it.

        Each `number` opens one cell, however often Run All repeats the call.
        """
        if not (shell := notebook_shell()):
            raise RuntimeError(f"edit() needs a notebook; open {self.path} in an editor instead")
        if number in self._attempt.edits:
            print(f"This call has opened its cell already. For another, run {self._next_edit()}.")
        else:
            code = self._attempt.open_cell(operator.index(number))
            shell.set_next_input(f"%%attempt {self._given_as}{_REMINDER}\n{code}")

    def reset(self, number: int = 1) -> Text:
        """Start again from the stub. The attempt so far is kept under a numbered name.

        In a notebook each `number` resets once, however often Run All repeats the call.
        """
        if notebook_shell() and number in (done := self._attempt.resets):
            return Text(
                f"This reset was done before, so `{self._shown_path}` stays as it is. "
                f"To start again once more, run `.reset({max(done) + 1})`."
            )
        if kept := self._attempt.reset(operator.index(number)):
            where = self._attempt.shown(kept)
            return Text(f"`{self._shown_path}` is the stub again. Yours is in `{where}`.")
        return Text(f"`{self._shown_path}` is still the stub.")

    def _next_edit(self) -> str:
        return f".edit({max(self._attempt.edits, default=0) + 1})"

    def _run_cell(self, code: str, cell: str | None) -> Outcome:
        if self._attempt.is_stale(code, cell):
            note = (
                f"This cell is older than {self._shown_path}, so it was not saved. "
                "The verdict is the file's.\n"
                "To save this cell, change it and run it. "
                f"For a cell that holds the file, run {self._next_edit()}."
            )
            return replace(self.check(), note=note)
        note = f"Saved in {self._shown_path}."
        if kept := self._attempt.save(code, cell):
            note += f" The version before is in {self._attempt.shown(kept)}."
        return replace(self.check(), note=note, in_cell=True)


def exercise(name: str | os.PathLike[str]) -> Exercise:
    """The exercise of that name, or in that .py file. Its stub goes to ./attempts, if not there."""
    opened = _opened[str(name)] = Exercise(read_definition(find_exercise(name)), str(name))
    _opened.setdefault(opened.definition.name, opened)
    return opened


def run_cell(line: str, code: str, cell: str | None) -> Outcome:
    """Save and check an `%%attempt` cell. `line` follows the magic, and `cell` is the cell's id."""
    name = line.partition("  #")[0].strip()
    return (_opened.get(name) or exercise(name))._run_cell(code, cell)

"""Read the one Python file that defines an exercise.

Its docstring is the title and the task, in markdown. It then defines:

    KERNEL       CUDA in which `#if STUB` … `#else` … `#endif` parts the stub from the solution
    HINTS        a list of markdown texts, from a nudge to nearly the answer
    EXPLANATION  markdown shown with the solution
    STUB_FAILS   some text of the diagnosis that the stub gets
    judge        a function that puts an answer through a `Trial`
"""

import inspect
import os
import re
import runpy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gemmlab import runtime
from gemmlab.teaching.exercises.trial import Trial

_REQUIRED = ("KERNEL", "HINTS", "EXPLANATION", "STUB_FAILS", "judge")
_DIRECTIVE = re.compile(r"\s*#\s*(if\s+STUB\b|if|else|endif|)")


@dataclass(frozen=True)
class Definition:
    name: str
    title: str
    task: str
    stub: str
    solution: str
    hints: list[str]
    explanation: str
    stub_fails: str
    judge: Callable[[Trial], None]


def find_exercise(name: str | os.PathLike[str]) -> Path:
    """A path to a .py file, or a name in ./exercises or else among the course's exercises."""
    if Path(name).suffix == ".py":
        return Path(name)
    folders = [runtime.course_folder("notebooks") / "exercises", Path("exercises")]
    known = {path.stem: path for folder in folders for path in folder.glob("*.py")}
    if name not in known:
        raise ValueError(f"no exercise is called {name!r}; there are {', '.join(sorted(known))}")
    return known[str(name)]


def read_definition(path: Path) -> Definition:
    names = runpy.run_path(str(path))
    missing = [name for name in _REQUIRED if not names.get(name)]
    missing += ["a docstring"] * (not names["__doc__"])
    if missing:
        raise ValueError(f"{path.name} lacks {', '.join(missing)}")
    title, _, task = inspect.cleandoc(names["__doc__"]).partition("\n")
    stub, solution = split_kernel(names["KERNEL"].lstrip("\n"))
    if stub == solution:
        raise ValueError(f"the KERNEL of {path.name} needs an `#if STUB` part")
    return Definition(
        name=path.stem,
        title=title.removesuffix("."),
        task=task.strip(),
        stub=stub,
        solution=solution,
        hints=[inspect.cleandoc(hint) for hint in names["HINTS"]],
        explanation=inspect.cleandoc(names["EXPLANATION"]),
        stub_fails=names["STUB_FAILS"],
        judge=names["judge"],
    )


def split_kernel(kernel: str) -> tuple[str, str]:
    """The stub and the solution. Other preprocessor conditions stay as they are."""
    texts = {"stub": "", "solution": ""}
    branches: list[str] = []  # for each open #if: "stub", "solution", or "" if it is not ours
    for line in kernel.splitlines(keepends=True):
        directive = match[1] if (match := _DIRECTIVE.match(line)) else ""
        if directive.startswith("if"):
            branches.append("" if directive == "if" else "stub")
        elif directive and not branches:
            raise ValueError(f"#{directive} has no #if in the exercise's KERNEL")
        if directive and branches[-1]:
            branches[-1] = "solution" if directive == "else" else branches[-1]
        else:
            for version in texts:
                texts[version] += line * all(branch in ("", version) for branch in branches)
        if directive == "endif":
            branches.pop()
    if branches:
        raise ValueError("an #if has no #endif in the exercise's KERNEL")
    return texts["stub"], texts["solution"]

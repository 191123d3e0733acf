import pytest

import gemmlab as gl
from gemmlab import runtime
from gemmlab.teaching.exercises.definition import split_kernel

NOTEBOOKS = runtime.course_folder("notebooks")
NAMES = sorted(path.stem for path in (NOTEBOOKS / "exercises").glob("*.py"))

DOUBLING = '''"""Twice <b>as much</b>.

Double each element.
"""
import numpy as np
import gemmlab as gl

KERNEL = """
extern "C" __global__ void twice(const int* x, int* y) {
#if STUB
  y[threadIdx.x] = x[threadIdx.x];
#else
  y[threadIdx.x] = x[threadIdx.x] << 1;
#endif
}
"""
HINTS = ["Shift.", "To the left."]
EXPLANATION = "A shift doubles."
STUB_FAILS = "scaled by 0.5"

def judge(trial):
    x, y = np.arange(32, dtype=np.int32), gl.empty(32, np.int32)
    trial.launch("one warp", x, y, function="twice", grid=1, block=32)
    trial.expect(y, 2 * x)
    trial.uses("ld.global", at_most=1)
    trial.avoids("atom")
    trial.budget("global_store_sectors", 4)
'''


@pytest.fixture(autouse=True)
def _in_a_readers_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def doubling(tmp_path):
    (tmp_path / "exercises").mkdir()
    (tmp_path / "exercises/doubling.py").write_text(DOUBLING)
    return gl.exercise("doubling")


@pytest.mark.parametrize("name", NAMES)
def test_the_stub_fails_as_intended_and_the_solution_passes(name):
    exercise = gl.exercise(name)
    stub = exercise.check()
    assert isinstance(stub.error, AssertionError | gl.KernelError), stub
    assert exercise.definition.stub_fails in str(stub.error), stub
    solution = exercise.check(code=exercise.definition.solution)
    assert solution.passed, solution


def test_every_lesson_sets_its_two_exercises():
    lessons = sorted(NOTEBOOKS.glob("*.ipynb"))
    assert len(NAMES) == 2 * len(lessons)
    for lesson in lessons:
        own = [name for name in NAMES if name[:3] == lesson.name[:3]]
        assert len(own) == 2 and all(name in lesson.read_text(encoding="utf-8") for name in own)


@pytest.mark.parametrize(
    ("statement", "diagnosis"),
    [
        ("y[i] = ;", "doubling.cu"),
        ("y[i + 1] = 2 * x[i];", "doubling.cu:3"),
        ("y[i] = x[i] + ((volatile int*)x)[i];", "executed ld.global 2 times"),
        ("atomicExch(y + i, 2 * x[i]);", "✗ does without atom"),
        ("*(volatile int*)(y + i) = 0; *(volatile int*)(y + i) = 2 * x[i];", "budget of 4"),
        ("if (i < 31) y[i] = 2 * x[i];", "never written"),
    ],
)
def test_a_wrong_answer_gets_a_diagnosis_and_no_exception(doubling, statement, diagnosis):
    head = 'extern "C" __global__ void twice(const int* x, int* y) {\n  int i = threadIdx.x;\n'
    outcome = doubling.check(code=f"{head}{statement}\n}}")
    assert not outcome.passed
    assert diagnosis in repr(outcome)


def test_a_changed_signature_is_a_diagnosis_too(doubling):
    assert "takes 1 arguments" in repr(doubling.check(code="__global__ void twice(int* y) {}"))
    assert "no kernel 'twice'" in repr(doubling.check(code="__global__ void other() {}"))


def test_an_attempt_is_never_lost(doubling):
    doubling.path.write_text(doubling.definition.solution)
    again = gl.exercise("doubling")
    again.solution()
    assert not again.check(code=again.definition.stub).passed
    assert again.check().passed

    again.reset()
    again.reset()
    assert not again.check().passed
    again.path.write_text("// a second try")
    assert "attempts/doubling.2.cu" in repr(again.reset())
    kept = {path.name: path.read_text() for path in again.path.parent.iterdir()}
    assert kept == {
        "doubling.cu": again.definition.stub,
        "doubling.1.cu": again.definition.solution,
        "doubling.2.cu": "// a second try",
    }


def test_a_lecturer_checks_a_students_file(doubling, tmp_path):
    answer = tmp_path / "réponse 1.cu"
    answer.write_text(doubling.definition.solution, encoding="utf-8-sig", newline="\r\n")
    assert doubling.check(answer).passed
    with pytest.raises(FileNotFoundError):
        doubling.check("missing.cu")


def test_hints_come_in_steps_and_the_solution_is_a_diff(doubling):
    first, second, third = (repr(doubling.hint()) for _ in range(3))
    assert "Shift." in first and "left" not in first
    assert "To the left." in second and second == third
    solution = doubling.solution()
    assert "A shift doubles." in repr(solution)
    assert [row.mark for row in solution.listing.rows] == [" ", "-", "+", " "]
    assert "<b>as much" not in doubling._repr_html_()


def test_other_conditions_survive_in_stub_and_solution():
    kernel = "#ifdef A\n#if STUB\ns\n#else\n#if B\nt\n#else\nu\n#endif\n#endif\n#else\nv\n#endif\n"
    stub, solution = split_kernel(kernel)
    assert stub == "#ifdef A\ns\n#else\nv\n#endif\n"
    assert solution == "#ifdef A\n#if B\nt\n#else\nu\n#endif\n#else\nv\n#endif\n"


def test_unknown_and_incomplete_exercises_are_named(tmp_path):
    with pytest.raises(ValueError, match="01_transposed_b"):
        gl.exercise("01_transposed")
    (tmp_path / "draft.py").write_text(DOUBLING.replace("HINTS", "TIPS"))
    with pytest.raises(ValueError, match=r"draft\.py lacks HINTS"):
        gl.exercise("draft.py")

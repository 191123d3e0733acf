"""Each reference solution passes its own milestone and fails the next."""

import pytest

from gemmlab import runtime
from gemmlab.teaching.projects import judge_project, read_project

FILES = sorted((runtime.course_folder("notebooks") / "projects").glob("*.py"))
PROJECTS = {file.stem: read_project(file) for file in FILES}
SOLUTIONS = [
    (name, number) for name in PROJECTS for number in range(1, len(PROJECTS[name].milestones) + 1)
]


def judged(name, number, measure):
    definition = PROJECTS[name]
    numbers = range(number, min(number + 1, len(definition.milestones)) + 1)
    progress = judge_project(
        definition, definition.solution_file(number), only=numbers, measure=measure
    )
    own, *following = progress.results
    assert own.passed, own.outcome
    for result in following:
        assert result.outcome.checked and not result.passed, result.outcome
    return progress


@pytest.mark.parametrize(("name", "number"), SOLUTIONS)
@pytest.mark.usefixtures("rehearsals_at_release")
def test_with_speed_estimated(name, number):
    speeds = judged(name, number, measure=False).speeds
    assert all(each.how == "estimated" for found in speeds.values() for each in found)


@pytest.mark.gpu
@pytest.mark.release  # it needs the GPU to itself
@pytest.mark.parametrize(("name", "number"), SOLUTIONS)
def test_with_speed_measured(name, number):
    progress = judged(name, number, measure=True)
    print(progress)
    if "H100" in runtime.get_backend().device.name:
        assert all(found[0].how == "measured" for found in progress.speeds.values())


@pytest.mark.parametrize("name", PROJECTS)
def test_a_project_is_whole(name):
    definition = PROJECTS[name]
    assert 5 <= len(definition.milestones) <= 8
    assert all(len(each.hints) > 1 and each.explanation for each in definition.milestones)
    assert all(each.technique and each.speed for each in definition.milestones)
    notebook = (definition.folder / f"{name}.ipynb").read_text(encoding="utf-8")
    assert f'gl.project(\\"{name}\\")' in notebook

import shutil

import pytest
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

import gemmlab as gl
from gemmlab import runtime
from gemmlab.cli import lab


def test_failed_checks_draw_their_map_and_cells_can_be_attempts(tmp_path):
    sources = [
        "import numpy as np, gemmlab as gl\na = np.eye(4, dtype=np.float32)",
        "gl.check(2 * a, a, a)",
        "with gl.fails(AssertionError, 'wrong'):\n    gl.check(2 * a, a, a)",
        "%%attempt 01_transposed_b\n\nnot CUDA",
        "task = gl.exercise('01_transposed_b')\n"
        "task.check(code=task.definition.solution.replace('row >= m', 'row >= m - 1'))",
    ]
    notebook = new_notebook(cells=[new_code_cell(source) for source in sources])
    NotebookClient(notebook, allow_errors=True, timeout=120).execute(cwd=tmp_path)
    _, raised, expected, attempt, wrong = (cell.outputs for cell in notebook.cells)

    for outputs in raised, expected, wrong:
        assert sum("image/png" in output.get("data", {}) for output in outputs) == 1
    assert "error" in [output.output_type for output in raised]
    assert "error" not in [output.output_type for output in expected + attempt + wrong]
    assert "01_transposed_b.cu:3" in attempt[0].text
    assert "Not solved yet" in wrong[0].text


def run_all(cells, folder):
    """Run the cells in a new kernel, as JupyterLab does. Returns the cells that they opened."""
    manager, client = start_new_kernel(cwd=folder)
    try:
        replies = [client.execute_interactive(cell, timeout=120)["content"] for cell in cells]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert {reply["status"] for reply in replies} == {"ok"}, replies
    return [payload["text"] for reply in replies for payload in reply["payload"]]


def test_an_exercise_given_by_path_is_solved_in_its_cell_after_a_restart(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONSTARTUP", str(lab._STARTUP))
    monkeypatch.chdir(tmp_path)
    name = "devoir {1} d'été.py"
    shutil.copy(runtime.course_folder("notebooks") / "exercises/01_transposed_b.py", name)
    task = gl.exercise(name)
    left_in = f"import gemmlab as gl\ntask = gl.exercise({name!r})\ntask.reset()\ntask.edit()"

    (cell,) = run_all([left_in], tmp_path)
    assert "import gemmlab" in cell.splitlines()[0]  # for kernels that gemmlab did not start
    solved = cell.replace(task.definition.stub, task.definition.solution)
    assert run_all([solved, left_in, solved, "assert task.check()"], tmp_path) == []
    assert [path.read_text() for path in tmp_path.rglob("*.cu")] == [task.definition.solution]


def test_code_that_is_meant_to_fail_must_fail_in_the_stated_way(capsys):
    with gl.fails(ValueError, "literal"):
        int("x")
    assert capsys.readouterr().out.startswith("ValueError: invalid literal")
    with pytest.raises(AssertionError, match="meant to raise"), gl.fails(ValueError):
        pass
    with pytest.raises(ValueError, match="literal"), gl.fails(ValueError, "something else"):
        int("x")


def test_a_cuda_cell_binds_a_module_and_errors_give_its_lines(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONSTARTUP", str(lab._STARTUP))
    counter = (
        "%%cuda mine -DSTEP=5  # a comment's here\n__device__ int calls;\n"
        "__global__ void count(int* x) { int unused; *x = calls += STEP; }"
    )
    launch = "x = np.zeros(1, 'i4')\nmine.get_function('count')(gl.Out(x), block=1)\nprint(x)"
    sources = [
        *(counter, "import numpy as np, gemmlab as gl", launch, launch, counter, launch),
        "\n\n%%cuda wrong\n\n__global__ void f() { oops; }",
        "gl.SourceModule('''\n__global__ void f() {\n  oops; }''')",
        "%%cuda\n__global__ void f() {}",
    ]
    notebook = new_notebook(cells=[new_code_cell(source) for source in sources])
    NotebookClient(notebook, allow_errors=True, timeout=120).execute(cwd=tmp_path)
    first, _, once, twice, again, anew, *failed = (str(cell.outputs) for cell in notebook.cells)

    assert all("mine.cu(3): warning" in outputs for outputs in (first, again))
    assert all(n in out for n, out in (("[5]", once), ("[10]", twice), ("[5]", anew)))
    messages = "wrong.cu:5 does not compile", "cell:3 does not compile", "a Python name"
    assert all(message in outputs for message, outputs in zip(messages, failed, strict=True))

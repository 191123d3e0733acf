import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

import gemmlab as gl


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


def test_code_that_is_meant_to_fail_must_fail_in_the_stated_way(capsys):
    with gl.fails(ValueError, "literal"):
        int("x")
    assert capsys.readouterr().out.startswith("ValueError: invalid literal")
    with pytest.raises(AssertionError, match="meant to raise"), gl.fails(ValueError):
        pass
    with pytest.raises(ValueError, match="literal"), gl.fails(ValueError, "something else"):
        int("x")

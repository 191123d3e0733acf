import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest

import gemmlab as gl
from gemmlab import runtime

NEEDS_AMPERE = """
__global__ void total(int* out) { out[threadIdx.x] = __reduce_add_sync(~0u, threadIdx.x); }
"""


def test_a_kernel_that_the_gpu_lacks_runs_on_the_simulator(cuda_file, monkeypatch, capsys):
    monkeypatch.setenv("GEMMLAB_DEVICE", "t4")
    device = runtime.get_backend().device
    assert (device.capability, device.shared_per_block) == (75, 65536)
    path, out = cuda_file(NEEDS_AMPERE, "needs_ampere.cu"), gl.empty(32, np.int32)
    gl.load(path)
    gl.load(path).get_function("total")(out, grid=1, block=32)
    assert (out.get() == 496).all()
    said = capsys.readouterr().err
    assert said.count("needs_ampere.cu needs features") == 1
    with pytest.raises(gl.CompileError):
        gl.load(path, backend=runtime.get_backend())


def test_simulating_overrides_the_choice_for_a_while():
    outside = gl.backend_name()
    with runtime.simulating():
        assert gl.backend_name() == "sim"
        assert isinstance(gl.empty(1, np.int8), runtime.SimArray)
    assert gl.backend_name() == outside


@pytest.mark.parametrize("variable", ["GEMMLAB_BACKEND", "GEMMLAB_DEVICE"])
def test_a_mistyped_setting_is_named(monkeypatch, variable):
    monkeypatch.setenv(variable, "cpu")
    with pytest.raises(ValueError, match=f"{variable}.*'cpu'"):
        gl.backend_name()


def test_an_unusable_gpu_is_reported_with_its_remedy(run_python):
    script = """
        import gemmlab as gl
        from gemmlab.gpu import probe
        probe.examine = lambda: probe.Status(True, None, "it is old.", "Update it.")
        gl.load("naive.cu"), gl.load("naive.cu")
        try:
            gl.load("naive.cu", backend="gpu")
        except RuntimeError as error:
            print(error)
    """
    done = run_python(script, GEMMLAB_BACKEND="")
    assert done.stdout == "the GPU cannot be used: it is old. Update it.\n"
    problem, place = done.stderr.splitlines()
    assert problem.endswith("it is old. Update it.")
    assert "run on the simulator" in place


def test_importing_gemmlab_loads_nothing_heavy(run_python):
    loaded = run_python("import sys, gemmlab; print(*sys.modules)").stdout.split()
    assert {"numpy", "matplotlib", "cuda.bindings", "pycuda"}.isdisjoint(loaded)


def test_nbval_ignores_the_notice_and_compares_the_rest(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMLAB_BACKEND", "sim")

    def cell(source, printed):
        outputs = [nbformat.v4.new_output("stream", text=printed)]
        return nbformat.v4.new_code_cell(source, outputs=outputs, execution_count=1)

    load = """
import gemmlab as gl
from IPython.utils.capture import capture_output
with capture_output() as shown:
    gl.load("naive.cu")
shown.show()
print(len(shown.outputs), "kernels run on" in shown.outputs[0].data["text/markdown"])
"""
    cells = [cell(load, "1 True\n"), cell("print('wrong')", "right\n")]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "lesson.ipynb")
    settings = Path(__file__).parents[2] / "conftest.py"
    (tmp_path / "conftest.py").write_text(settings.read_text())
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", str(tmp_path)]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in report
    assert "lesson.ipynb::Cell 1" in report

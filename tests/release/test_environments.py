"""The committed project beside PyTorch and at its lowest versions, with no toolkit in reach."""

import os
import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from installing import CHECKOUT, CLEAN, GIT_URL, run

pytestmark = pytest.mark.release

WITH_PYTORCH = ["before_pytorch", "after_pytorch"]
WMMA_PRODUCT = """
import sys
import gemmlab as gl
from gemmlab import runtime
from gemmlab.runtime import nvrtc

read, run = [], nvrtc.run
def run_and_note(*arguments):
    output, includes = run(*arguments)
    read.extend(header for _, header in includes if header.startswith("/"))
    return output, includes
nvrtc.run = run_and_note

a, b = gl.operands(40, 56, 72, "f16")
gl.check(gl.matmul(a, b, stage="wmma"), a, b)
assert gl.assembly("wmma_plain.cu").opcodes["HMMA"]

tools = runtime.toolchain()
assert tools.version[0] == 12, tools
assert any(header.endswith("crt/mma.h") for header in read)
used = [*read, str(tools.library)]
assert all(path.startswith(sys.prefix) for path in used), used
"""
# Stands in for libcuda, and prints each function that is asked for, with its CUDA version.
DRIVER = r"""
#include <stdio.h>
static int succeed() { return 0; }
int cuGetProcAddress_v2(const char* name, void** function, int version) {
  printf("%s %d\n", name, version);
  *function = succeed;
  return 0;
}
"""


class Environment:
    def __init__(self, folder):
        self.folder = folder
        run(sys.executable, "-m", "venv", "env", cwd=folder)
        kept = {name: value for name, value in CLEAN.items() if not name.startswith("CUDA_")}
        path = [each for each in kept["PATH"].split(os.pathsep) if not Path(each, "nvcc").exists()]
        self.variables = kept | {
            "PATH": os.pathsep.join([str(folder / "env/bin"), *path]),
            "LD_LIBRARY_PATH": "",
            "GEMMLAB_BACKEND": "sim",
            "GEMMLAB_CACHE": str(folder / "cache"),
        }

    def run(self, *command, **variables):
        return run(*command, cwd=self.folder, env=self.variables | variables)

    def install(self, *arguments):
        self.run("pip", "install", "--no-compile", *arguments)

    def test(self, *arguments):
        return self.run("pytest", "-q", "-x", "-p", "no:cacheprovider", *arguments)


def floors():
    """Every requirement that has a lowest version, held to that version."""
    settings = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    project, extras = settings["project"], settings["project"]["optional-dependencies"]
    assert all(">=" in each for each in project["dependencies"])
    declared = [*project["dependencies"], *extras["lab"], *extras["test"]]
    declared += settings["build-system"]["requires"]
    return [each.replace(">=", "==") for each in declared if ">=" in each]


@pytest.fixture(scope="module")
def environment(request, tmp_path_factory):
    made = Environment(tmp_path_factory.mktemp(request.param))
    if request.param == "lowest":
        made.install(*floors())
        made.install("--no-build-isolation", f"gemmlab[lab,test] @ {GIT_URL}", *floors())
    else:
        order = [f"gemmlab @ {GIT_URL}", "torch"]
        for package in order if request.param == "before_pytorch" else reversed(order):
            made.install(package)
        made.install("pytest", "pytest-timeout", "hypothesis")
    yield made
    shutil.rmtree(made.folder)  # with PyTorch it is over 5 GB


def only(*names):
    """Every test takes every environment, so that pytest builds each of them once."""
    skip = pytest.mark.skip(reason="for another environment")
    cases = [pytest.param(n, marks=[] if n in names else skip) for n in [*WITH_PYTORCH, "lowest"]]
    return pytest.mark.parametrize("environment", cases, indirect=True)


everywhere = only(*WITH_PYTORCH, "lowest")


@everywhere
def test_the_requirements_agree(environment):
    environment.run("pip", "check")


@everywhere
def test_a_wmma_product_needs_nothing_from_outside(environment, tmp_path):
    environment.run("python", "-c", WMMA_PRODUCT, GEMMLAB_CACHE=str(tmp_path))


@everywhere
def test_the_oldest_driver_has_every_function_that_is_called(environment, tmp_path):
    (tmp_path / "driver.c").write_text(DRIVER)
    run("cc", "-shared", "-fPIC", "driver.c", "-o", "libcuda.so.1", cwd=tmp_path)
    start = "from cuda.bindings import driver; driver.cuInit(0)"
    asked = environment.run("python", "-c", start, LD_LIBRARY_PATH=str(tmp_path))
    offered = {name for name, cuda in map(str.split, asked.splitlines()) if int(cuda) <= 12040}
    code = "".join(path.read_text() for path in CHECKOUT.glob("helpers/**/*.py"))
    called = set(re.findall(r"\bdriver\.(cu[A-Z]\w+)", code))
    called = {name + "WithFlags" * (name == "cuGraphInstantiate") for name in called}  # its symbol
    assert "cuFuncGetParamInfo" in called
    assert not called - offered


@only(*WITH_PYTORCH)
def test_pytorch_may_be_imported_first(environment, tmp_path):
    script = "import torch; assert torch.version.cuda" + WMMA_PRODUCT
    environment.run("python", "-c", script, GEMMLAB_CACHE=str(tmp_path))


@only(*WITH_PYTORCH)
def test_other_packages_keep_their_own_compiler(environment):
    version = "from cuda.bindings import nvrtc; print(nvrtc.nvrtcVersion())"
    ours_first = f"import gemmlab; gemmlab.load('naive.cu'); {version}"
    assert environment.run("python", "-c", ours_first) == environment.run("python", "-c", version)


@only("after_pytorch")
def test_the_pytorch_tests_pass(environment):
    assert " passed" in environment.test(CHECKOUT / "tests/pytorch")


@only("lowest")
def test_the_lowest_compiler_keeps_wgmma_asynchronous(environment):
    environment.test("-m", "", CHECKOUT / "tests/runtime/test_wgmma_builds.py")


@only("lowest")
def test_the_lowest_versions_pass_the_tests_that_lean_on_them(environment):
    tests = [
        "runtime/test_compiling.py",
        "runtime/test_dependencies.py",
        "teaching/test_pictures.py",
        "teaching/test_slides.py",
        "teaching/test_source_views.py",
    ]
    environment.test(*(CHECKOUT / "tests" / name for name in tests))


@only("lowest")
def test_the_lowest_versions_run_the_lessons(environment):
    environment.run("gemmlab", "lab", "course", "--copy-only")
    environment.run("jupyter", "execute", *environment.folder.glob("course/notebooks/*.ipynb"))
    assert environment.run("jupyter", "lab", "--version").startswith("4.0.0")

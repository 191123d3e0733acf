"""Which compiler is taken, and what a GPU that it or the driver does not suit is told."""

import ctypes
import sys
from types import SimpleNamespace

import pytest

from gemmlab import runtime
from gemmlab.cli import main
from gemmlab.gpu import probe
from gemmlab.runtime import backend_selection, compatibility, libraries, notices, toolchains

HEADERS = ("cuda_fp16.h", "crt/mma.h", "cuda/std/type_traits")
KNOWN = {12: (70, 75, 80, 89, 90, 120), 13: (75, 80, 89, 90, 110, 120)}


@pytest.fixture
def install(cuda_file, monkeypatch):
    """Pretends that just these versions of NVRTC are installed; those in `bare` lack headers."""

    def install(*versions, bare=()):
        copies = {}
        for version in versions:
            home = "nvrtc {}.{}".format(*version)
            library = cuda_file("", f"{home}/lib/libnvrtc.so")
            for header in HEADERS * (version not in bare):
                cuda_file("", f"{home}/include/{header}")
            include = (library.parents[1] / "include",)
            copies[library] = toolchains.Toolchain(version, library, include, KNOWN[version[0]])
        found = [(tools.version[0], library) for library, tools in copies.items()]
        monkeypatch.setattr(libraries, "installed_copies", lambda name: found)
        monkeypatch.setattr(toolchains, "_describe", copies.get)
        monkeypatch.setattr(toolchains, "_toolchains", list_uncached)
        monkeypatch.setattr(compatibility, "toolchain", choose)
        return choose

    list_uncached, choose = toolchains._toolchains.__wrapped__, toolchains.toolchain.__wrapped__
    return install


@pytest.fixture
def plug_in(monkeypatch):
    """Pretends that there is a GPU. Its back end is only a name."""

    def plug_in(capability, driver):
        status = probe.Status(True, driver, capability=capability)
        monkeypatch.setattr(probe, "examine", lambda: status)

    monkeypatch.setattr(backend_selection, "_gpu", lambda imposed: SimpleNamespace(name="gpu"))
    monkeypatch.setattr(backend_selection, "_choose", backend_selection._choose.__wrapped__)
    monkeypatch.setattr(notices, "_said", set())
    monkeypatch.setenv("GEMMLAB_BACKEND", "")
    monkeypatch.setenv("GEMMLAB_DEVICE", "")
    return plug_in


def test_the_oldest_series_that_knows_the_gpu_is_taken(install):
    choose = install((13, 0), (12, 4), (12, 8), (12, 9))
    assert choose("sm_90a").version == (12, 9)
    assert choose("sm_110").version == (13, 0)


def test_a_compiler_without_its_headers_is_passed_over(install):
    assert install((12, 9), (13, 0), bare=[(12, 9)])().version == (13, 0)


def test_too_old_a_compiler_is_refused(install):
    with pytest.raises(RuntimeError, match=r"NVRTC 12\.8 or newer"):
        install((12, 4))()


def test_a_toolkit_only_makes_up_for_missing_headers(tmp_path, cuda_file, monkeypatch):
    own = cuda_file("", "conda/targets/x86_64-linux/include/cuda_fp16.h").parent
    other = cuda_file("#define CUDART_VERSION 99010", "toolkit/include/cuda_runtime_api.h").parent
    monkeypatch.setenv("CUDA_HOME", str(other.parent))
    library = tmp_path / "conda/lib/libnvrtc.so"
    assert toolchains.find_headers(library, 98) == (own,)
    assert toolchains.find_headers(library, 99) == (own, other)
    for header in HEADERS:
        cuda_file("", own / header)
    assert toolchains.find_headers(library, 99) == (own,)


def test_a_library_is_not_too_new_for_the_driver(tmp_path, cuda_file, monkeypatch):
    old = cuda_file("", "nvidia/cublas/lib/libcublas.so.12")
    new = cuda_file("", "nvidia/cu13/lib/libcublas.so.13")
    loaded = []
    monkeypatch.setattr(libraries.ctypes, "CDLL", loaded.append)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    for driver in 11, 12, 13:
        libraries.prefer_major("cublas", driver)
    assert loaded == [str(old), str(new)]


@pytest.mark.parametrize(
    ("capability", "driver", "compilers", "imposed", "said"),
    [
        (90, (12, 4), [(13, 0), (12, 9)], "", None),
        (90, (12, 4), [(13, 0)], "", "supports CUDA 12.4, and NVRTC is 13.0.*nvrtc-cu12"),
        (90, (13, 0), [(13, 2)], "", None),
        (70, (12, 9), [(12, 9)], "", "capability is 7.0, and the course needs 7.5. Use a T4"),
        (75, (12, 4), [(12, 9)], "", None),
        (110, (13, 0), [(12, 9)], "", "11.0, which NVRTC 12.9 does not know.*pip install"),
        (110, (13, 0), [(12, 9), (13, 0)], "", None),
        (90, (12, 4), [(12, 9)], "t4", "needs a driver for CUDA 12.9, and has one for 12.4"),
        (90, (12, 9), [(12, 9)], "t4", None),
        (75, (12, 4), [(12, 9)], "t4", None),
        (75, (13, 0), [(12, 9)], "a100", "lacks features of the A100.*GEMMLAB_DEVICE"),
        (90, (13, 0), [(12, 9)], "rtx5090", "lacks features of the RTX 5090"),
        (120, (13, 0), [(12, 9)], "h100", "lacks features of the H100"),
        (120, (13, 0), [(12, 9)], "rtx4090", None),
    ],
)
def test_a_gpu_is_used_or_the_reader_is_told_why_not(
    capability, driver, compilers, imposed, said, install, plug_in, monkeypatch, capsys
):
    install(*compilers)
    plug_in(capability, driver)
    monkeypatch.setenv("GEMMLAB_DEVICE", imposed)
    backend, notice = runtime.get_backend(), capsys.readouterr().err
    if not said:
        assert (backend.name, notice) == ("gpu", "")
        return
    assert (backend.name, backend.device) == ("sim", runtime.DEVICES[imposed or "h100"])
    with pytest.raises(RuntimeError, match=said) as caught:
        runtime.get_backend("gpu")
    assert str(caught.value).removeprefix("the GPU") in notice


def test_the_doctor_names_the_cause_for_a_v100(plug_in, capsys):
    plug_in(70, (12, 9))
    assert main(["doctor"]) == 1
    report = capsys.readouterr().out
    assert "capability is 7.0" in report
    assert "right on the simulator" in report


@pytest.mark.parametrize("is_inherited", [True, False])
def test_a_driver_inherited_through_fork_is_not_called_broken(is_inherited, monkeypatch):
    monkeypatch.setattr(probe, "_is_loaded", lambda: is_inherited)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: SimpleNamespace(cuInit=lambda flags: 3))
    status = probe.examine.__wrapped__()
    assert ("fork" in status.problem, "spawn" in status.remedy) == (is_inherited, is_inherited)


@pytest.mark.gpu
def test_a_child_forked_after_another_library_started_cuda_is_told_so(run_python):
    script = """
        import ctypes, os
        ctypes.CDLL("libcuda.so.1").cuInit(0)
        if os.fork():
            raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
        import gemmlab as gl
        print(gl.backend_name())
    """
    done = run_python(script, GEMMLAB_BACKEND="")
    assert done.stdout == "sim\n"
    assert "fork" in done.stderr

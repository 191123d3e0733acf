import json
import os
import pickle
import struct
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gemmlab as gl
from gemmlab.measuring.nsight import launching as nsight
from gemmlab.measuring.nsight import ncu, replay

RAW = """==PROF== Connected to process 7
"ID","Kernel Name","Grid Size","gpu__time_duration.sum","dram__bytes_read.sum","launch__grid_size"
"","","","ns","byte",""
"0","gemm","(2, 2, 1)","1,234,567.5","n/a","4"
"""
SOURCE = """"Kernel Name","gemm",
"Address","Source","Instructions Executed","stall_long_sb","stall_long_sb (Not Issued)"
"0x7f0000000100","LDC R1, c[0x0][0x28]","1,024","0","0"
"0x7f0000000110","FFMA R0, R2, R3, R0","64","9","8"
"""
FAKE = f"""#!{sys.executable}
import os, pathlib, shutil, sys
words, here = sys.argv, pathlib.Path(__file__).parent
if "--query-metrics" in words:
    print("Metric Name  Metric Type\\n---\\ngpu__time_duration  Counter")
elif "--import" in words:
    print({RAW!r} if "raw" in words else {SOURCE!r})
elif "COMPLAINT" in os.environ:
    sys.exit(os.environ["COMPLAINT"])
else:
    (here / "metrics").write_text(words[words.index("--metrics") + 1])
    shutil.copy(words[words.index("-c") + 2], here / "launch")
    pathlib.Path(words[words.index("--export") + 1]).touch()
"""
GEOMETRY = {"grid": (2, 2), "block": (32, 32)}


def arguments():
    ones = np.ones((64, 64), np.float32)
    return gl.to_gpu(ones), gl.to_gpu(2 * ones), gl.to_gpu(0 * ones), 64, 64, 64


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """A kernel that claims to be on a GPU, with a fake ncu on PATH."""
    (tmp_path / "ncu").write_text(FAKE)
    (tmp_path / "ncu").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    real = gl.load("tiled.cu").get_function("gemm")
    if real.backend.name != "gpu":
        monkeypatch.setattr(real, "prepare", lambda *geometry: None)
        backend = SimpleNamespace(name="gpu", imposed=None, gpu=SimpleNamespace(ordinal=0))
        monkeypatch.setattr(real, "backend", backend)
    return real


def test_reads_the_metrics_and_the_stalls(kernel):
    assert nsight.measure(kernel, *arguments(), **GEOMETRY) == {
        "gpu__time_duration.sum": 1234567.5,
        "launch__grid_size": 4,
        "instructions": {0: {"executed": 1024}, 16: {"executed": 64, "stall_long_sb": 9}},
    }


def test_asks_only_for_counters_that_exist(kernel, tmp_path):
    nsight.measure(kernel, *arguments(), **GEOMETRY)
    asked = (tmp_path / "metrics").read_text().split(",")
    assert "gpu__time_duration.sum" in asked
    assert "dram__bytes_read.sum" not in asked


def test_hands_over_the_contents_of_the_arrays(kernel, tmp_path):
    args = arguments()
    nsight.measure(kernel, *args, **GEOMETRY)
    saved = pickle.loads((tmp_path / "launch").read_bytes())
    assert (saved.grid, saved.block) == ((2, 2, 1), (32, 32, 1))
    assert saved.memory[args[1].ptr].view(np.float32).tolist() == [2] * 64 * 64


def test_moves_the_pointers_in_a_struct_and_nothing_else():
    low, layout = 1 << 40, struct.Struct("<QQdi")
    moved = replay.relocated(layout.pack(low + 8, 77, 0.5, -1), [(low, low + 64, 4096)])
    assert layout.unpack(moved) == (4104, 77, 0.5, -1)


@pytest.mark.parametrize(
    ("complaint", "advice"),
    [("==ERROR== ERR_NVGPUCTRPERM", "RestrictProfilingToAdminUsers"), ("==ERROR== odd", "odd")],
)
def test_explains_a_refusal(kernel, monkeypatch, complaint, advice):
    monkeypatch.setenv("COMPLAINT", complaint)
    with pytest.raises(RuntimeError, match=advice):
        nsight.measure(kernel, *arguments(), **GEOMETRY)


def test_says_how_to_install_ncu(monkeypatch, tmp_path):
    for name in "PATH", "CUDA_HOME", "CUDA_PATH":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(ncu, "_PATTERNS", ())
    with pytest.raises(RuntimeError, match="Install it"):
        ncu.find()


def test_points_to_the_estimate_without_a_gpu():
    simulated = gl.load("tiled.cu", backend="sim").get_function("gemm")
    with pytest.raises(RuntimeError, match=r"gl\.estimate"):
        nsight.measure(simulated, *arguments(), **GEOMETRY)


def test_shows_a_recording_only_of_the_same_text_and_launch(monkeypatch, tmp_path):
    recorded = Path(__file__).parents[1] / "estimator/development/first/h100.json"
    cases = json.loads(recorded.read_text())
    metrics = cases["cases"]["tiled block=32x32 512x512x512"]["metrics"]
    tiled = gl.load("tiled.cu", backend="sim").get_function("gemm")
    edited = gl.load(gl.edited("tiled.cu", {"sum = 0": "sum = 1"}), backend="sim")
    with monkeypatch.context() as on_a_gpu:
        on_a_gpu.setenv("GEMMLAB_RECORD", str(tmp_path / "lessons.json"))
        on_a_gpu.setattr(tiled.backend, "imposed", None, raising=False)
        on_a_gpu.setattr(tiled.backend, "gpu", SimpleNamespace(attribute=lambda _: 132), False)
        samples = {"instructions": {16: {"executed": 64, "stall_long_sb": 9}}}
        on_a_gpu.setattr("gemmlab.measuring.nsight.measure", lambda *_, **__: metrics | samples)
        measured = gl.nsight(tiled, *arguments(), **GEOMETRY)
    monkeypatch.setattr("gemmlab.measuring.nsight.RECORDED", tmp_path)

    recorded = gl.nsight(tiled, *arguments(), **GEOMETRY)
    assert repr(recorded) == repr(measured).replace("measured", "recorded")
    assert recorded.limiter == "shared memory and L1"
    assert "l1tex__throughput" in repr(recorded)
    assert [why for _, why in recorded.stalls] == ["global memory"]
    for other, last in (edited.get_function("gemm"), 64), (tiled, 32):
        with pytest.raises(RuntimeError, match="needs a GPU"):
            gl.nsight(other, *arguments()[:-1], last, **GEOMETRY)


@pytest.mark.gpu
def test_profiles_a_kernel_with_tensor_maps():
    if gl.runtime.get_backend().arch != "sm_90a":
        pytest.skip("needs Hopper")
    try:
        ncu.find()
    except RuntimeError:
        pytest.skip("needs Nsight Compute")
    real = gl.load("wgmma_plain.cu").get_function("gemm")
    a, d = gl.to_gpu(np.ones((256, 256), np.float16)), gl.empty((256, 256), np.float16)
    tiles = real.backend.tensor_map(a.ptr, "f16", (256, 256), (512,), (64, 128), 128)
    report = gl.nsight(real, tiles, tiles, d, 256, 256, 256, grid=(2, 2), block=256)
    metrics = report.metrics
    assert metrics["launch__grid_size"] == 4
    assert metrics["l1tex__t_requests_pipe_lsu_mem_global_op_st.sum"] == 256 * 256 / 64
    assert (report.how, report.limiter) == ("measured", "too few blocks")
    assert sum(report.stalls.values()) == pytest.approx(1)
    assert np.isnan(gl.to_host(d)).all()

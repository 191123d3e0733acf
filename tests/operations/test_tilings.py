"""Every tiling builds, fits and is right, on each GPU that it is offered to."""

from dataclasses import replace

import numpy as np
import pytest
from placing import (
    HOPPER_WAYS,
    dmma_with_its_largest_tile,
    hopper_with_stream_k,
    multiply_and_check,
    multiply_on_hopper,
    precision_of,
)

import gemmlab as gl
from gemmlab import runtime
from gemmlab.operations.choosing import choices_for
from gemmlab.operations.product import DTYPES, Product, Slot, View, usual_result
from gemmlab.operations.stages.hopper_tilings import COLUMN_STORE
from gemmlab.operations.stages.registers import PADDED
from gemmlab.operations.stages.semiring import SEMIRING
from gemmlab.runtime.sim_backend import SimBackend

TILINGS = [
    pytest.param(
        stage.variant(**tiling),
        type,
        id=f"{stage.name}-{type}-{'-'.join(map(str, tiling.values()))}",
        marks=() if index == 0 and type == stage.types[0] else pytest.mark.gpu,
    )
    for stage in gl.STAGES.values()
    for type, support in stage.support.items()
    for index, tiling in enumerate(support.tilings)
]


def on_sms(count, monkeypatch):
    backend = SimBackend(replace(runtime.DEVICES["h100"], sm_count=count))
    for module in "functions", "computing":
        monkeypatch.setattr(f"gemmlab.operations.{module}.get_backend", lambda: backend)


@pytest.mark.parametrize(("stage", "type"), TILINGS)
def test_each_tiling(stage, type):
    shape = (2200, 2320, 400) if gl.backend_name() == "gpu" else (144, 272, 80)
    layout = ["nn", "nt", "tn", "tt"][len(stage.name + type) % 4]
    if type == "tf32" and stage.file == "hopper.cu" and stage.settings["BM"] == 256:
        layout = "nt"  # any other A would pass through registers, which takes a lower tile
    if stage.file == "thin.cu":
        shape = (shape[0], 2, shape[2])
    multiply_and_check(*gl.operands(*shape, type, layout), stage, type)


@pytest.mark.parametrize(("layout", "split_k"), [("nn", 1), ("nt", 3), ("tn", 2), ("tt", 1)])
def test_f32_takes_whole_vectors_from_padded_copies(layout, split_k):
    stage = PADDED.variant(BM=64, BN=64, WM=32, WN=64, TM=8, TN=8)
    a, b = gl.operands(67, 70, 37, "f32", layout)
    defines = gl.plan(a, b, stage=stage, split_k=split_k).defines
    assert defines["A_VECTOR"] == defines["B_VECTOR"] == 4
    multiply_and_check(a, b, stage, "f32", split_k=split_k)


@pytest.mark.gpu
@pytest.mark.parametrize("layout", ["nn", "nt", "tn", "tt"])
def test_large_ragged_f32_is_right_alone_in_batches_in_groups_and_with_sums(layout):
    a, b = gl.operands(1501, 1403, 1305, "f32", layout)
    assert gl.plan(a, b).stage.name == PADDED.name
    d, sums = gl.matmul_reduce_k(a, b)
    gl.check(d, a, b)
    gl.check_sums(sums, a, b)
    stack, ends = np.stack([b, -b, b]), np.array([333, 333, 1501])
    gl.check(gl.matmul(a, stack), a, stack)
    gl.check(gl.grouped_matmul(a, stack, ends), a, stack, ends=ends)


@pytest.mark.parametrize("stage", [*gl.STAGES.values(), SEMIRING], ids=lambda stage: stage.name)
def test_every_tiling_is_built(stage):
    """Each tiling once, with its types and layouts taken in turn."""
    device, types_of = runtime.DEVICES["h100"], {}
    for type, support in stage.support.items():
        for tiling in support.tilings:
            types_of.setdefault(tuple(tiling.items()), []).append(type)
    for index, (settings, types) in enumerate(types_of.items()):
        type = types[index % len(types)]
        a, b = (View(slot, DTYPES[type], 512, 512, 512, 1) for slot in (Slot.A, Slot.B))
        d = replace(a, slot=Slot.D, dtype=usual_result(type))
        product = Product(type, a.T if index % 2 else a, b.T if index % 4 > 1 else b, None, d)
        (choice,) = choices_for(product, stage.variant(**dict(settings)), 1, device)
        built = runtime.build(stage.file, device.arch, *stage.macros_and_headers(choice))
        assert built.cubin and "warning" not in built.log, settings


@pytest.mark.parametrize(
    ("stage", "settings", "rule"),
    [
        ("registers", {"BM": 96, "WM": 64}, "warp tiles must cover the block tile"),
        ("registers", {"TM": 4}, "32 thread tiles"),
        ("mma", {"BN": 96, "WN": 64}, "warp tiles must cover the block tile"),
        ("dmma", {"STAGES": 1}, "STAGES is at least 2"),
        ("hopper", {"BK": 32}, "BK must be a multiple of the swizzle"),
        ("hopper", {"BM": 96}, "BM must be 64, 128, 192 or 256"),
        ("hopper", {"STAGES": 9, "BN": 256}, "shared memory"),
        ("registers", {"bm": 64}, "has no setting bm"),
        ("registers", {"CLUSTER": 2}, "has no setting CLUSTER"),
        ("mma", {"PARALLEL_SPLIT": 1}, "such as split_k"),
        ("mma", {"BK": 0}, "BK must be at least 1"),
    ],
)
def test_invalid_tiles_are_refused_by_their_rule(stage, settings, rule):
    a, b = gl.operands(8, 8, 8, gl.STAGES[stage].types[0])
    with pytest.raises((gl.CompileError, ValueError), match=rule):
        gl.matmul(a, b, stage=gl.STAGES[stage].variant(**settings))


@pytest.mark.parametrize("stage", ["wmma", "dmma", "mma"])
@pytest.mark.parametrize("layout", ["nn", "tt"])
@pytest.mark.sampled
def test_a_tile_need_not_be_a_power_of_two(stage, layout):
    type = gl.STAGES[stage].types[0]
    tiles = gl.STAGES[stage].variant(BM=48, BN=48, BK=32, WM=16, WN=48)
    multiply_and_check(*gl.operands(72, 56, 136, type, layout), tiles, type)


@pytest.mark.parametrize("gpu", ["t4", "a100", "rtx4090", "rtx5090"])
@pytest.mark.parametrize("type", ["f32", "f64", "f16", "bf16", "int8", "tf32", "tf32x3"])
@pytest.mark.sampled
def test_smaller_gpus_get_a_stage_that_fits(gpu, type, monkeypatch):
    monkeypatch.setenv("GEMMLAB_DEVICE", gpu)
    with runtime.trace() as launches:
        multiply_and_check(*gl.operands(40, 56, 72, type), None, type)
    assert {launch.kernel.backend for launch in launches} == {runtime.get_backend()}


@pytest.mark.parametrize("gpu", ["t4", "a100", "rtx4090"])
@pytest.mark.parametrize("stage", ["wmma", "dmma", "mma"])
@pytest.mark.sampled
def test_large_products_get_a_tile_that_fits(stage, gpu, monkeypatch):
    monkeypatch.setenv("GEMMLAB_DEVICE", gpu)
    a = np.empty((4096, 4096), gl.operands(1, 1, 1, gl.STAGES[stage].types[0])[0].dtype)
    plan = gl.plan(a, a, stage=stage)  # which refuses a launch that does not fit
    assert plan.defines["BM"] * plan.defines["BN"] >= 64 * 64 and plan.defines["STAGES"] >= 2


@pytest.mark.parametrize(("gpu", "side"), [("a100", 2048), ("rtx4090", 256), ("rtx5090", 8192)])
def test_tf32x3_is_left_to_plain_f32_outside_hopper(gpu, side, monkeypatch):
    monkeypatch.setenv("GEMMLAB_DEVICE", gpu)
    a = np.empty((side, side), np.float32)
    assert gl.plan(a, a, precision="tf32x3").stage.name == "registers"


def test_a_stage_that_the_gpu_lacks_is_simulated(monkeypatch):
    monkeypatch.setenv("GEMMLAB_DEVICE", "t4")
    a, b = map(gl.to_gpu, gl.operands(16, 16, 16, "f64"))
    assert gl.plan(a, b, stage="dmma").backend is runtime.fallback_backend()
    assert type(multiply_and_check(a, b, "dmma", "f64")) is type(a)


@pytest.mark.parametrize(
    ("settings", "split_k"),
    [
        ({"BM": 64, "BN": 64, "CLUSTER": 2, "STAGES": 2}, 1),
        ({"BM": 64, "BN": 256, "CLUSTER": 4, "STAGES": 2}, 3),
        ({"BM": 64, "BN": 128, "CLUSTER": 1, "STAGES": 3}, 2),
        ({"BM": 64, "BN": 64, "BK": 128, "CLUSTER": 2, "STAGES": 2}, 1),
        ({"BM": 64, "BN": 32, "CLUSTER": 1, "GROUP": 1}, 1),  # every other row runs right to left
        ({"BM": 128, "BN": 48, "CLUSTER": 2, "STAGES": 2, "SERIAL_SPLIT": 1}, 2),
    ],
)
def test_persistent_blocks_take_tile_after_tile(settings, split_k, monkeypatch):
    on_sms(2, monkeypatch)
    a, b = gl.operands(150, 136, 200, "f16")
    d, sums = gl.matmul_reduce_k(
        a, b, stage=gl.STAGES["hopper"].variant(**settings), split_k=split_k
    )
    gl.check(d, a, b)
    gl.check_sums(sums, a, b)


@pytest.fixture
def two_simulated_sms(monkeypatch):
    monkeypatch.setenv("GEMMLAB_BACKEND", "sim")
    on_sms(2, monkeypatch)


@pytest.mark.usefixtures("two_simulated_sms")
@pytest.mark.parametrize(("type", "layout", "order", "tiling"), HOPPER_WAYS)
def test_hoppers_tall_tiles_clusters_and_column_stores(type, layout, order, tiling):
    shape = 264, 104, 272 if type == "e4m3" else 136
    defines = multiply_on_hopper(shape, gl.STAGES["hopper"].variant(**tiling), type, layout, order)
    assert tiling.items() <= defines.items()
    assert (defines["TMA_STORE"] == COLUMN_STORE) == (order == "F")


@pytest.mark.usefixtures("two_simulated_sms")
@pytest.mark.parametrize(("type", "k"), [("bf16", 1096), ("e4m3", 2192)])
def test_hopper_shares_out_its_last_wave(type, k):
    stage = hopper_with_stream_k(type, BM=64, BN=32, CLUSTER=1)
    assert multiply_on_hopper((37, 88, k), stage, type)["STREAM_K"]


@pytest.mark.gpu
@pytest.mark.parametrize("type", ["f16", "bf16", "int8", "tf32", "tf32x3"])
def test_wgmma_is_exact_and_repeatable_on_small_integers(type):
    if not gl.STAGES["hopper"].runs_on(runtime.get_backend().device, type):
        pytest.skip("needs Hopper")
    a, b = np.random.default_rng(0).integers(-2, 3, (2, 1024, 1024))
    exact, dtype = a.astype(float) @ b, gl.operands(1, 1, 1, type)[0].dtype
    a, b = gl.to_gpu(a.astype(dtype, order="F")), gl.to_gpu(b.astype(dtype))
    options = {"precision": precision_of(type), "out_dtype": np.int32 if type == "int8" else "f4"}
    for _ in range(200):
        assert np.array_equal(gl.matmul(a, b, stage="hopper", **options).get(), exact)


@pytest.mark.parametrize("layout", ["nn", "tt"])
@pytest.mark.parametrize(
    ("k", "split_k", "persists"), [(96, 1, 1), (136, 1, 1), (88, 1, 0), (136, 2, 0)]
)
@pytest.mark.sampled
def test_mma_runs_its_ring_on_from_tile_to_tile(k, split_k, persists, layout, monkeypatch):
    on_sms(2, monkeypatch)
    tile = {"BM": 32, "BN": 32, "BK": 32, "WM": 16, "WN": 16, "STAGES": 3, "BLOCKS_PER_SM": 1}
    options = {"stage": gl.STAGES["mma"].variant(PERSISTENT=1, **tile), "split_k": split_k}
    a, b = gl.operands(72, 88, k, "f16", layout)
    assert gl.plan(a, b, **options).defines["PERSISTENT"] == persists
    gl.check(gl.matmul(a, b, **options), a, b)


def test_idle_sms_take_the_ends_of_the_last_wave(monkeypatch):
    on_sms(3, monkeypatch)
    stage = dmma_with_its_largest_tile()
    a, b = gl.operands(130, 140, 500, "f64")
    c = gl.operands(130, 1, 140, "f64")[0]
    assert gl.plan(a, b, c, stage=stage).steps[-1].grid == (5, 1)
    assert gl.plan(a, b, c, stage=stage, split_k=1).steps[-1].grid == (4, 1)
    gl.check(gl.matmul(a, b, c, alpha=2, beta=3, stage=stage), a, b, c, alpha=2, beta=3)


@pytest.mark.gpu
def test_a_cut_last_wave_gives_the_same_bits_every_time():
    a, b = map(gl.to_gpu, gl.operands(4090, 4090, 2050, "f64"))
    if not gl.plan(a, b).defines.get("STREAM_K"):
        pytest.skip("this GPU's last wave is not worth cutting")
    first = gl.matmul(a, b).get()
    gl.check(first, a, b)
    assert all(np.array_equal(gl.matmul(a, b).get(), first) for _ in range(5))

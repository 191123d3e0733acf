"""The kernel for many small products. Small whole numbers make every result exact."""

from dataclasses import replace

import numpy as np
import pytest
from placing import assert_product, whole_numbers

import gemmlab as gl
from gemmlab import runtime
from gemmlab.operations.product import DTYPES
from gemmlab.operations.stages.tiny import TINY
from gemmlab.operations.stages.tiny_cost import ANYWHERE, FLAT, REALIGNED, STACKED

ON_TENSOR_CORES = {"TENSOR_CORES": 1, "TM": 16, "TN": 16}
CASES = [
    ("f32", (3, 3, 3), {"A_PLACING": FLAT, "D_PLACING": FLAT}),
    ("f32", (9, 12, 10), {"A_PLACING": STACKED, "B_PLACING": STACKED, "D_PLACING": STACKED}),
    ("f64", (5, 4, 6), {"STAGED": 0}),
    ("f64", (19, 21, 23), ON_TENSOR_CORES),
    ("bf16", (5, 7, 3), {"TENSOR_CORES": 0}),
    ("bf16", (19, 21, 23), ON_TENSOR_CORES | {"A_PLACING": REALIGNED, "B_PLACING": REALIGNED}),
    ("f16", (19, 21, 23), ON_TENSOR_CORES | {"A_PLACING": STACKED, "B_PLACING": STACKED}),
    ("f16", (16, 24, 8), ON_TENSOR_CORES | {"A_PLACING": FLAT, "B_PLACING": FLAT}),
    ("int8", (6, 5, 7), {}),
]


@pytest.mark.parametrize(("type", "shape", "settings"), CASES, ids=str)
def test_each_way_to_copy_and_to_multiply(type, shape, settings):
    """The arrays start off a 16-byte boundary where they can, and the last block is partly full."""
    (m, n, k), stage = shape, TINY.variant(**settings)
    a, b = whole_numbers((14, m, k), (14, k, n), type=type)
    (before,) = whole_numbers((15, m, n), type="int32" if type == "int8" else type)
    if type != "int8":  # a neighbour's NaN must not leak in past the end of K
        a[0], b[0], a[7, :, 0], b[7, 0] = np.nan, np.nan, np.nan, np.nan
    x, y, whole = map(gl.to_gpu, (a, b, before))
    gl.matmul(x[1:], y[1:], whole[1:-1], alpha=2, out=whole[1:-1], stage=stage)
    after = gl.to_host(whole)
    assert_product(after[1:-1], a[1:], b[1:], before[1:-1], alpha=2)
    np.testing.assert_array_equal(after[::14], before[::14])


@pytest.mark.parametrize("type", ["f32", "bf16"])
def test_transposed_and_broadcast_operands_and_a_strided_result(type):
    a, b, out = whole_numbers((3, 1, 11, 18), (4, 17, 11), (3, 4, 18, 34), type=type)
    x, y = gl.to_gpu(a).transpose((0, 1, 3, 2)), gl.to_gpu(b)[::-1].transpose((0, 2, 1))
    stage = TINY.variant(A_PLACING=ANYWHERE)
    assert_product(gl.matmul(x, y, stage=stage), x, y)
    x, y = x[..., ::2], y[:, ::2]  # which must be packed
    assert_product(gl.matmul(x, y, out=gl.to_gpu(out)[..., ::2], stage=stage), x, y)


@pytest.mark.parametrize(
    ("type", "n", "k"),
    [
        ("bf16", 72, 24),
        ("bf16", 69, 21),
        ("f32", 68, 8),
        ("f32", 67, 7),
        ("f64", 77, 9),
        ("f64", 66, 8),
    ],
)
def test_a_tall_tile_goes_by_in_bands(type, n, k):
    a, b = whole_numbers((2, 150, k), (2, k, n), type=type)
    stage = TINY.variant(BM=128)
    defines = gl.plan(a, b, stage=stage).defines
    assert defines["BAND_ROWS"] < 128 or runtime.get_backend().device.capability not in (80, 90)
    assert_product(gl.matmul(a, b, stage=stage), a, b)


def test_a_folded_batch_of_tiny_products():
    a, b = whole_numbers((400, 3, 3), (3, 3))
    assert_product(gl.matmul(a, b, stage=TINY), a, b)


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "is_tiny"),
    [
        ((10**5, 3, 3), (10**5, 3, 3), True),
        ((10**5, 3, 3), (3, 3), True),
        ((1000, 197, 64), (1000, 64, 197), True),
        ((500, 512, 64), (500, 64, 512), True),
        ((20, 512, 64), (20, 64, 512), False),  # its result stays in L2
        ((8, 3, 3), (8, 3, 3), False),
        ((1000, 8, 500), (1000, 500, 8), False),
    ],
)
def test_matmul_picks_it_for_large_jobs_with_a_short_k(monkeypatch, a_shape, b_shape, is_tiny):
    monkeypatch.setenv("GEMMLAB_BACKEND", "sim")
    monkeypatch.setenv("GEMMLAB_DEVICE", "h100")
    plan = gl.plan(np.empty(a_shape, np.float16), np.empty(b_shape, np.float16))
    assert (plan.stage.name == "tiny") == is_tiny
    assert len(plan.steps) == 1 or not is_tiny


@pytest.mark.parametrize("has_fast_f64", [True, False])
def test_f32_takes_the_f64_tensor_cores_only_where_they_are_fast(has_fast_f64):
    with runtime.simulating(replace(runtime.DEVICES["h100"], has_fast_f64=has_fast_f64)):
        plan = gl.plan(np.empty((3001, 41), np.float32), np.empty((41, 2503), np.float32))
    assert (".f64" in plan.steps[0].kernel.module.ptx) == has_fast_f64


@pytest.mark.parametrize("device", ["t4", "a100", "rtx4090", "b200", "rtx5090"])
@pytest.mark.parametrize("type", ["f16", "bf16", "f64"])
@pytest.mark.sampled
def test_it_builds_and_fits_on_every_gpu(monkeypatch, device, type):
    monkeypatch.setenv("GEMMLAB_BACKEND", "sim")
    monkeypatch.setenv("GEMMLAB_DEVICE", device)
    a = np.empty((600, 37, 37), DTYPES[type])
    (step,) = gl.plan(a, a).steps
    assert step.kernel.module.path.name == "tiny.cu" and "warning" not in step.kernel.module.log

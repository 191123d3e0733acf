"""What the planner decides for an H100. Nothing is multiplied."""

import numpy as np
import pytest

import gemmlab as gl


@pytest.fixture(autouse=True)
def simulated_h100(monkeypatch):
    monkeypatch.setenv("GEMMLAB_BACKEND", "sim")
    monkeypatch.setenv("GEMMLAB_DEVICE", "h100")


def plan(m, n, k, stage=None):
    return gl.plan(np.empty((m, k), np.float16), np.empty((k, n), np.float16, "F"), stage=stage)


@pytest.mark.parametrize(("tiles", "blocks"), [(6, 6), (132, 132), (134, 68), (512, 128)])
def test_a_persistent_grid_has_no_more_blocks_than_its_rounds_need(tiles, blocks):
    stage = gl.STAGES["hopper"].variant(BM=64, BN=64, CLUSTER=2)
    (step,) = plan(64 * tiles, 64, 64, stage).steps
    assert step.grid == (blocks, 1)


@pytest.mark.parametrize(
    ("tiles", "k", "launches"),
    [(60, 4096, True), (160, 4096, False), (80, 256, True), (128, 4096, True), (128, 4095, False)],
)
def test_dependents_are_launched_unless_that_would_cost_the_cache(tiles, k, launches):
    stage = gl.STAGES["hopper"].variant(BM=64, BN=64, CLUSTER=1, EARLY_START=1)
    assert plan(16 * tiles, 256, k, stage).defines.get("LAUNCH_DEPENDENTS", 0) == launches


def test_an_operand_that_is_read_once_has_no_cache_to_lose():
    stage = gl.STAGES["hopper"].variant(BM=64, BN=64, CLUSTER=1, EARLY_START=1)
    defines = plan(64 * 160, 64, 4096, stage).defines
    assert (defines["STREAMED"], defines["LAUNCH_DEPENDENTS"]) == (1, 1)


@pytest.mark.parametrize(
    ("n", "layout", "streamed"),
    [(2048, "nt", True), (2048, "nn", False), (2048, "tt", False), (8192, "nn", True)],
)
def test_only_weights_and_what_overflows_l2_are_marked_for_eviction(n, layout, streamed):
    a, b = (
        np.empty(shape, np.float16, "CF"[letter == "t"])
        for shape, letter in zip([(16, 4096), (4096, n)], layout, strict=True)
    )
    assert bool(gl.plan(a, b, stage="hopper").defines["STREAMED"]) == streamed


@pytest.mark.parametrize(
    ("m", "side", "is_padded"),
    [(4001, 4001, True), (4000, 4000, False), (8, 4001, False), (12001, 12001, False)],
)
def test_ragged_f32_is_padded_if_that_pays_and_takes_little_room(m, side, is_padded):
    plan = gl.plan(np.empty((m, side), np.float32), np.empty((side, side), np.float32), split_k=1)
    assert (plan.workspace_bytes > 0) == is_padded
    assert plan.defines["B_VECTOR"] == (4 if is_padded or side % 4 == 0 else 1)


def test_a_ragged_k_does_not_turn_the_stores_into_columns():
    plan = gl.plan(np.empty((640, 237)), np.empty((237, 6000), order="F"))
    assert plan.defines["VECTOR_STORE"]


def test_a_few_rows_are_not_shared_out_to_a_crowd_of_narrow_tiles():
    (step,) = plan(16, 2064, 752).steps
    assert step.grid[0] < 2064 / 32

"""gl.side_by_side, with estimates and with lesson 13's recordings of Nsight Compute."""

import numpy as np
import pytest

import gemmlab as gl
from gemmlab import runtime

N = 2048
SQUARE = np.zeros((N, N), np.float32)


def report(tool, file="slow_transposed.cu", **options):
    with runtime.simulating():
        kernel = gl.load(file).get_function("gemm")
        return tool(kernel, *[SQUARE] * 3, N, N, N, grid=(32, 32), block=(16, 16), **options)


@pytest.fixture(scope="module")
def estimated():
    return report(gl.estimate, gpu="h100")


def rows_of(table):
    return {name: cells for name, *cells in table.rows}


def test_each_column_has_its_own_figures(estimated):
    padded = gl.edited("slow_transposed.cu", {"a_tile[BK][TILE]": "a_tile[BK][TILE + 1]"})
    table = gl.side_by_side({"before": estimated, "after": report(gl.estimate, padded, gpu="h100")})
    rows = rows_of(table)
    assert table.header == ["", "before", "after"]
    assert rows["figures"] == [f"estimated on {estimated.gpu}"] * 2
    assert rows["shared_store_wavefronts"] == ["138,412,032", "8,388,608"]
    assert "local_load_sectors" not in rows and "busy: tensor" not in rows
    assert "global_load_sectors" in table.same and "shared_store_wavefronts" not in table.same
    assert "138,412,032" in repr(table)


def test_a_recording_says_so_and_brings_the_metrics_names(estimated):
    recorded = report(gl.nsight)
    rows = rows_of(gl.side_by_side({"model": estimated, "hardware": recorded}))
    assert [cell.split()[0] for cell in rows["figures"][:2]] == ["estimated", "recorded"]
    assert [" to " in cell for cell in rows["time"][:2]] == [True, False]
    names = {row: cells[-1] for row, cells in rows.items() if row not in ("figures", "limiter")}
    assert set(names.values()) <= set(recorded.metrics)
    assert rows["warp_instructions"][1] == f"{recorded.metrics[names['warp_instructions']]:,.0f}"


def test_a_label_stays_text(estimated):
    assert "<b>" not in gl.side_by_side({"<b>mine": estimated})._html()


def test_anything_else_is_refused(estimated):
    for wrong in {}, [estimated], estimated, {"time": estimated.seconds}:
        with pytest.raises(TypeError, match="a report from gl"):
            gl.side_by_side(wrong)

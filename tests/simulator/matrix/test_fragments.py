import numpy as np
import pytest

from gemmlab.simulator.instructions.matrix.fragments import fragment, product_names


def test_every_element_of_every_operand_has_a_holder():
    for name in product_names():
        for operand in "AD" if name.startswith("wgmma") else "ABD":
            layout = fragment(name, operand)
            holders = layout.holders()
            places = np.stack([layout.rows[holders], layout.columns[holders]])
            assert np.array_equal(places, np.indices(layout.shape)), (name, operand)


def test_a_lane_of_the_f64_instruction():
    lane = 9
    held = {
        operand: (layout.rows[lane].tolist(), layout.columns[lane].tolist())
        for operand in "ABC"
        for layout in [fragment("mma.m8n8k4.f64", operand)]
    }
    assert held == {"A": ([2], [1]), "B": ([1], [2]), "C": ([2, 2], [2, 3])}


def test_a_warp_of_wgmma_holds_its_own_sixteen_rows():
    threads, _ = fragment("wgmma.m64n24k16.f16", "D").holders()
    assert np.array_equal(threads // 32, np.indices((64, 24))[0] // 16)


@pytest.mark.parametrize(
    ("name", "operand", "message"),
    [
        ("mma.m16n8k16.tf32", "A", "known are .*mma.m16n8k8.tf32"),
        ("ldmatrix.x3", "D", "no layout"),
        ("mma.m8n8k4.f64", "AB", "operand must be"),
        ("wgmma.m64n8k16.f16", "B", "shared memory"),
    ],
)
def test_an_unknown_layout_is_refused(name, operand, message):
    with pytest.raises(ValueError, match=message):
        fragment(name, operand)

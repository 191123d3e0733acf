"""The probes that wait for a B200 run on the simulator, and give what the ISA describes."""

import numpy as np
import pytest
from record_b200 import PROBES, inputs_of, record

from gemmlab import runtime


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("probes") / "b200.npz"
    record(path, runtime.fallback_backend("b200"))
    return dict(np.load(path))


def test_a_record_says_where_it_came_from(recorded):
    assert (recorded["device"], recorded["backend"]) == ("B200", "sim")
    assert all(np.isfinite(recorded[name]).all() for name in PROBES if "copy" not in name)


@pytest.mark.parametrize(
    ("name", "sign", "old"),
    [("negated", -1, 1), ("old sums halved", 1, 1 / 8), ("e4m3 by e5m2", 1, 1)],
)
def test_floats(recorded, name, sign, old):
    a, b, _, cells = inputs_of(PROBES[name])
    expected = sign * a.astype("f8") @ b.astype("f8").T + old * cells.view("f4")
    np.testing.assert_allclose(recorded[name], expected, rtol=1e-6, atol=1e-4)


def test_integers_wrap_or_saturate(recorded):
    a, b, _, cells = inputs_of(PROBES["saturating"])
    unsigned, signed = (
        x.astype("i8") @ b.view("i1").T + cells.view("i4") for x in (a, a.view("i1"))
    )
    np.testing.assert_array_equal(recorded["u8 by s8"], unsigned.astype("i4"))
    np.testing.assert_array_equal(recorded["saturating"], signed.clip(-(2**31), 2**31 - 1))
    assert (abs(signed) > 2**31).any()


@pytest.mark.parametrize(
    ("name", "quarters"),
    [("copy_128", [0, 1, 2, 3]), ("copy_02_13", [0, 1, 0, 1]), ("copy_01_23", [0, 0, 1, 1])],
)
def test_copies(recorded, name, quarters):
    rows = inputs_of(PROBES[name])[0].view("u4")[:, :4].reshape(4, 32, 4)
    np.testing.assert_array_equal(recorded[name].view("u4")[:, :4], np.vstack(rows[quarters]))

"""The simulator agrees with an H100 on kernels written without sight of the simulator."""

import ml_dtypes
import numpy as np
import pytest
from style_cases import CASES, HERE, run

from gemmlab import runtime

# In units of the type's epsilon. The GPU's assembler may fuse a multiply with an add, its maths
# functions are approximate, and its tensor cores round their sums in their own way.
ROUNDING = {"float16": 2, "bfloat16": 2, "float32": 32, "float64": 32}


@pytest.fixture(scope="module")
def h100():
    with np.load(HERE / "h100.npz") as record:
        return dict(record)


def assert_agrees(simulated, recorded, label):
    if simulated.dtype.kind in "iu":
        np.testing.assert_array_equal(simulated, recorded, err_msg=label, strict=True)
        return
    tolerance = ROUNDING[simulated.dtype.name] * float(ml_dtypes.finfo(simulated.dtype).eps)
    simulated, recorded = simulated.astype(np.float64), recorded.astype(np.float64)
    # A sum that cancels keeps the rounding error of its terms, which are of typical size.
    typical = np.abs(recorded).mean()
    np.testing.assert_allclose(
        simulated, recorded, tolerance, tolerance * typical, equal_nan=False, err_msg=label
    )


def test_the_record_is_from_an_h100(h100):
    assert h100["backend"] == "gpu"
    assert "H100" in str(h100["device"])


def test_every_kernel_has_a_case():
    assert {path.stem for path in HERE.glob("*.cu")} == set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_simulator_agrees_with_the_h100(name, h100, capfd):
    with runtime.simulating():
        outputs = run(name)
    for key, simulated in outputs.items():
        recorded = h100[f"{name}.{key}"]
        assert recorded.any(), f"the GPU left {key} empty"
        assert_agrees(simulated, recorded, key)
    # Blocks print in no fixed order.
    printed = sorted(capfd.readouterr().out.splitlines())
    assert printed == sorted(str(h100[f"{name}.printed"]).splitlines())

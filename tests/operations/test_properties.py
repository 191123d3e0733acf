import numpy as np
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from placing import PAIRS, Placed, precision_of

import gemmlab as gl

ON_GPU = gl.backend_name() == "gpu"
SIDES = st.integers(1, 400 if ON_GPU else 50) | st.sampled_from([1, 16, 64])
STEPS = st.sampled_from([(1, 1), (1, 1), (1, 1), (2, 1), (1, 3), (-1, 1), (1, -1)])
PLACINGS = st.fixed_dictionaries(
    {
        "order": st.sampled_from("CF"),
        "shift": st.sampled_from([0, 0, 1, 4]),
        "step": STEPS,
        "aligned": st.booleans(),
    }
)


@pytest.mark.parametrize("stage", [None, *gl.STAGES])
def test_any_product_is_right(stage):
    types = sorted({type for name, type in PAIRS if stage in (None, name)})

    @seed(len(stage or ""))
    @settings(
        max_examples=16 if ON_GPU else 5,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(
        st.sampled_from(types),
        st.tuples(SIDES, SIDES, SIDES),
        st.tuples(PLACINGS, PLACINGS, PLACINGS, PLACINGS),
        st.sampled_from([1, -2]),
        st.sampled_from([0, 1, 3]),
        st.sampled_from([None, 1, 3]),
        st.sampled_from([None, "a", "b"]),
    )
    def check(type, shape, placings, alpha, beta, split_k, operand):
        a, b = gl.operands(*shape, type)
        c = gl.operands(shape[0], 1, shape[1], type, seed=1)[0]
        c = c.astype(np.int32) if type == "int8" else c
        *inputs, out = (Placed(x, **how) for x, how in zip((a, b, c, c), placings, strict=True))
        arrays = [placed.array for placed in inputs]
        scaling = {"alpha": alpha, "beta": beta, "precision": precision_of(type)}
        options = scaling | {"out": out.array, "stage": stage, "split_k": split_k}
        if operand and type != "int8":
            sums = gl.matmul_reduce_k(*arrays, operand=operand, **options)[1]
            gl.check_sums(sums, a, b, operand=operand, precision=precision_of(type))
        else:
            gl.matmul(*arrays, **options)
        gl.check(out.array, a, b, c, **scaling)
        out.assert_surroundings_untouched()

    check()

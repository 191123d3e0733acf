"""The ways that the planner finds to use hopper.cu, each forced in turn on a ragged product."""

import random
from dataclasses import replace

import numpy as np
import pytest
from placing import precision_of

import gemmlab as gl
from gemmlab import runtime
from gemmlab.operations import planning, request
from gemmlab.operations.choosing import all_choices
from gemmlab.operations.product import usual_result
from gemmlab.operations.stages import hopper_tilings
from gemmlab.operations.stages.hopper_tilings import BOX_STORE, COLUMN_STORE
from gemmlab.runtime.sim_backend import SimBackend


@pytest.fixture
def force(monkeypatch):
    """Narrows the planner's choices of hopper.cu with a function of their list."""

    def narrow_by(narrow):
        def narrowed(*given):
            return narrow([x for x in all_choices(*given) if x[0].file == "hopper.cu"])

        monkeypatch.setattr(planning, "all_choices", narrowed)
        request._place.cache_clear()

    yield narrow_by
    request._place.cache_clear()


def multiply(shape, type="f16", layout="nt", with_c=False):
    a, b = gl.operands(*shape, type, layout)
    c = gl.operands(shape[0], 1, shape[1], "int8")[0].astype(usual_result(type)) if with_c else None
    options = {"precision": precision_of(type), "alpha": 2, "beta": 3 * with_c}
    gl.check(gl.matmul(a, b, c, **options), a, b, c, **options)


@pytest.mark.parametrize(
    ("settings", "shape", "sms", "with_c"),
    [
        ({"BM": 192, "CLUSTER_N": 2, "PERSISTENT": 1}, (200, 424, 72), 2, True),
        ({"BM": 256, "CLUSTER": 1}, (280, 40, 72), 2, False),
        ({"BM": 64, "CLUSTER": 4, "CLUSTER_N": 2, "CLUSTER_K": 2}, (72, 40, 136), 10, True),
        ({"BM": 128, "CLUSTER_K": 3}, (104, 24, 328), 4, False),
        ({"TMA_STORE": COLUMN_STORE, "PERSISTENT": 0}, (40, 72, 72), 4, False),
        ({"TMA_STORE": COLUMN_STORE, "PERSISTENT": 1, "BN": 80}, (72, 200, 72), 2, False),
        ({"TMA_STORE": COLUMN_STORE, "PERSISTENT": 1, "BN": 136}, (136, 328, 72), 2, True),
        ({"TMA_STORE": COLUMN_STORE, "PERSISTENT": 0, "BN": 40}, (36, 72, 72), 2, False),
        ({"TMA_STORE": BOX_STORE, "BN": 88, "BM": 256}, (280, 88, 72), 2, True),
        ({"STREAM_K": 1}, (520, 24, 1224), 4, True),
    ],
    ids=str,
)
def test_each_kind_of_choice(settings, shape, sms, with_c, force, monkeypatch):
    backend = SimBackend(replace(runtime.DEVICES["h100"], sm_count=sms))
    monkeypatch.setattr(hopper_tilings, "LONG_PRODUCT", 0)
    for module in "functions", "computing":
        monkeypatch.setattr(f"gemmlab.operations.{module}.get_backend", lambda: backend)
    force(
        lambda found: [x for x in found if settings.items() <= x[1].configuration.settings.items()]
    )
    multiply(shape, with_c=with_c)


@pytest.mark.gpu
@pytest.mark.parametrize("type", ["f16", "bf16", "int8", "tf32", "tf32x3"])
@pytest.mark.parametrize("shape", [(5, 1208, 2056), (200, 2600, 1048), (3000, 2024, 1304)], ids=str)
def test_choices_drawn_by_lot(shape, type, force):
    if not gl.STAGES["hopper"].runs_on(runtime.get_backend().device, type):
        pytest.skip("needs Hopper")
    lots = random.Random(f"{shape} {type}")
    for layout in np.resize(["nt", "nn", "tn", "tt"], 6):
        force(lambda found: lots.sample(found, 3))
        multiply(shape, type, str(layout), with_c=lots.random() < 0.3)

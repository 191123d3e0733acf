"""`grouped_matmul`. Small whole numbers make every result exact, in every type."""

import numpy as np
import pytest
from placing import Placed, precision_of, small, whole_numbers

import gemmlab as gl
from gemmlab.operations.call import Call, Extras, Options
from gemmlab.operations.computing import compute

ENDS = [0, 33, 33, 34, 70, 70]  # empty groups first, last and between, and rows to spare
SMALL = small("registers")


def stages_for(side):
    return [(s.name, s.types[0]) for s in gl.STAGES.values() if side in s.takes_groups]


def assert_grouped(d, a, b, ends):
    expected = np.zeros((len(a), b.shape[2]))
    for start, end, matrix in zip([0, *ends], ends, b, strict=False):
        expected[start:end] = a[start:end].astype("f8") @ matrix.astype("f8")
    np.testing.assert_array_equal(gl.to_host(d).astype("f8"), expected, strict=True)


@pytest.mark.parametrize(("stage", "type"), stages_for("m"))
@pytest.mark.parametrize(("n", "k"), [(48, 32), (7, 19)], ids=["aligned", "ragged"])
@pytest.mark.sampled
def test_every_stage_takes_uneven_and_empty_groups(stage, type, n, k):
    a, b = whole_numbers((110, k), (len(ENDS), k, n), type=type)
    ends = gl.to_gpu(np.array(ENDS, np.int32))
    d = gl.grouped_matmul(a, b, ends, stage=small(stage), precision=precision_of(type))
    assert_grouped(d, a, b, ENDS)


@pytest.mark.parametrize(("stage", "type"), [*stages_for("m"), ("hopper", "tf32")])
def test_a_group_may_start_within_a_vector_of_a_column_major_array(stage, type):
    a, b = whole_numbers((112, 32), (len(ENDS), 32, 48), type=type)
    out = Placed(np.ones((112, 48), "i4" if type == "int8" else a.dtype), "F")
    options = {"stage": small(stage), "precision": precision_of(type)}
    gl.grouped_matmul(Placed(a, "F").array, b, ENDS, out=out.array, **options)
    assert_grouped(out.array, a, b, ENDS)
    out.assert_surroundings_untouched()


@pytest.mark.parametrize(("stage", "type"), stages_for("k"))
def test_groups_along_k_give_the_gradient_of_b(stage, type):
    a, b = whole_numbers((16, 75), (75, 8), type=type)
    options = Options(stage=small(stage), grouped="k")
    d, _ = compute(Call(a, b, None, None, 1, 0, options, None, Extras(ends=np.array(ENDS))))
    for start, end, each in zip([0, *ENDS], ENDS, d, strict=False):
        np.testing.assert_array_equal(each, a[:, start:end].astype("f8") @ b[start:end])


@pytest.mark.parametrize(
    "make",
    [
        list,
        lambda ends: np.array(ends, ">u2"),
        lambda ends: gl.to_gpu(np.array(ends, np.int64)),
        lambda ends: gl.to_gpu(np.array(ends[::-1], np.int32).repeat(2))[::-2],
    ],
    ids=["list", "big-endian", "int64", "strided"],
)
@pytest.mark.parametrize("move", [np.copy, gl.to_gpu])
def test_ends_as_users_have_them(make, move):
    a, b = whole_numbers((70, 4), (len(ENDS), 4, 4))
    assert_grouped(gl.grouped_matmul(move(a), move(b), make(ENDS), stage=SMALL), a, b, ENDS)


@pytest.mark.parametrize(
    ("m", "n", "k", "ends"), [(5, 3, 4, []), (5, 3, 0, [2, 5]), (0, 3, 4, [0]), (5, 3, 4, [3])]
)
def test_no_groups_no_depth_no_rows_and_one_group(m, n, k, ends):
    a, b = whole_numbers((m, k), (len(ends), k, n))
    assert_grouped(gl.grouped_matmul(a, b, ends), a, b, ends)


def test_many_groups():
    ends = np.random.default_rng(0).integers(0, 3, 130).cumsum()
    a, b = whole_numbers((ends[-1], 4), (130, 4, 4))
    assert_grouped(gl.grouped_matmul(a, b, ends, stage=SMALL), a, b, ends)


@pytest.mark.parametrize(("stage", "type"), stages_for("m"))
def test_bad_ends_on_the_gpu_stray_nowhere(stage, type):
    a, b = whole_numbers((40, 32), (4, 32, 48), type=type)
    out = Placed(np.zeros((40, 48), "i4" if type == "int8" else a.dtype))
    for ends in [-5, 2**31 - 1, 2**31 - 1, 2**31 - 1], [-(2**31), -1, -7, 41]:
        ends = gl.to_gpu(np.array(ends, np.int32))
        gl.grouped_matmul(a, b, ends, out=out.array, stage=small(stage))
    out.assert_surroundings_untouched()


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"ends": [4, 3]}, ValueError, r"ends\[1\] is 3, which is before its group's start, 4"),
        ({"ends": [-1, 3]}, ValueError, r"ends\[0\] is -1"),
        ({"ends": [4, 7]}, ValueError, "past the 6 rows of a"),
        ({"ends": [4, 2**32 + 5]}, ValueError, "past the 6 rows of a"),
        ({"ends": [0, 2, 6]}, ValueError, "one entry for each of b's 2 matrices"),
        ({"ends": [2.0, 6.0]}, TypeError, "ends must be int32 or int64"),
        ({"ends": None}, TypeError, "ends must be an array"),
        ({"ends": 3}, TypeError, "ends: expected a numpy"),
        ({"b": np.ones((4, 3), "f4")}, ValueError, r"b must have the shape \(groups, K, N\)"),
        ({"a": np.ones((2, 3, 4), "f4")}, ValueError, "a must be a matrix"),
        ({"stage": "thin"}, ValueError, "stage thin takes no groups"),
    ],
)
def test_bad_groups_name_the_cause_and_leave_out_alone(arguments, error, cause):
    out = np.full((6, 3), 5, np.float32)
    good = {"a": np.ones((6, 4), "f4"), "b": np.ones((2, 4, 3), "f4"), "ends": [2, 6], "out": out}
    with pytest.raises(error, match=cause):
        gl.grouped_matmul(**good | arguments)
    assert (out == 5).all()


@pytest.mark.gpu
@pytest.mark.parametrize("type", ["bf16", "f32"])
def test_a_graph_replays_with_new_ends_but_not_with_those_on_the_host(type):
    from gemmlab.gpu import timing

    a, b = whole_numbers((700, 64), (3, 64, 136), type=type)
    x, y, ends = map(gl.to_gpu, (a, b, np.zeros(3, np.int32)))
    with timing.in_default_context():
        stream = timing.new_stream()
        gl.grouped_matmul(x, y, ends, stream=stream)
        graph = timing.Graph(lambda: gl.grouped_matmul(x, y, ends, stream=stream), stream)
        for given in [1, 300, 700], [0, 0, 129], [699, 699, 699]:
            ends.set(np.int32(given))
            graph.replay()
            assert_grouped(graph.result, a, b, given)
        assert_grouped(gl.grouped_matmul(x, y, [9, 9, 650], stream=stream), a, b, [9, 9, 650])
        with pytest.raises(ValueError, match="move them to the GPU"):
            timing.Graph(lambda: gl.grouped_matmul(x, y, [1, 2, 3], stream=stream), stream)


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_ends_that_the_kernel_before_has_only_just_made(library):
    xp = pytest.importorskip(library)
    move = xp.asarray if library == "cupy" else lambda x: xp.asarray(x).cuda()
    (a, b, vector), sizes = whole_numbers((70, 16), (3, 16, 8), (16,)), np.array([30, 0, 33])
    d = gl.grouped_matmul(move(a), move(b), move(sizes).cumsum(0))
    assert type(d) is type(move(a))
    assert_grouped(d, a, b, sizes.cumsum())
    dot = gl.matmul(move(vector), move(vector))
    assert (tuple(dot.shape), float(dot)) == ((), vector @ vector)

"""A reader's own version of a library kernel is launched as it was compiled."""

import numpy as np
import pytest
from placing import small

import gemmlab as gl
from gemmlab import runtime
from gemmlab.operations.exports import exports_of

RELU = """
struct Relu {
  __device__ Acc operator()(const Params& p, Acc product, Acc c, int row, int col) const {
    return max(p.alpha * product + p.beta * c, Acc(0));
  }
};
"""


def operands_for(stage, shape=(70, 48, 136)):
    return gl.operands(*shape, gl.STAGES[stage].types[0], "nt")


@pytest.mark.parametrize(
    ("stage", "old", "new"),
    [
        ("registers", "padding = 16 /", "padding = 80 /"),
        ("dp4a", "padding = 4", "padding = 12"),
        ("wmma", "a_k_major, In, 16 /", "a_k_major, In, 48 /"),
        ("dmma", "b_k_major, double, 4", "b_k_major, double, 20"),
        ("mma", "bn = BN,", "bn = 2 * BN,"),
        ("mma", "bk = BK,", "bk = 2 * BK,"),
        ("hopper", "bn = BN,", "bn = 2 * BN,"),
        ("hopper", "BTile b[B_PARTS];", "BTile b[B_PARTS];\nchar padding[16];"),
    ],
)
@pytest.mark.parametrize("split_k", [1, 2])
@pytest.mark.usefixtures("rehearsals_at_release")
@pytest.mark.sampled
def test_a_shared_tile_can_be_widened(stage, old, new, split_k):
    stock, (a, b) = small(stage), operands_for(stage)
    if stage == "dmma":
        stock = stock.variant(STAGES=2)  # or its ring would get shallower, to stay within budget
    mine = stock.variant(file=gl.edited(stock.file, {old: new}))
    gl.check(gl.matmul(a, b, stage=mine, split_k=split_k), a, b)
    before, after = (gl.plan(a, b, stage=x, split_k=split_k).steps[0] for x in (stock, mine))
    assert after.shared > before.shared


def test_a_run_that_is_too_long_for_the_rows_of_d_is_refused():
    """It would be stored as one vector, past the end of a row or over the gaps of a view."""
    store = "if (own < Config::bm && lane == 0) epilogue.store(result);"
    pairs = "Run<typename Config::Acc, 2> pairs[1] = {};\nepilogue.store(pairs);"
    mine = gl.STAGES["thin"].variant(file=gl.edited("thin.cu", {store: pairs}))
    with pytest.raises(gl.CompileError, match="at most Epilogue::RUN"):
        gl.matmul(*gl.operands(19, 3, 23), stage=mine)


@pytest.mark.usefixtures("rehearsals_at_release")
def test_the_parameters_can_be_laid_out_anew(tmp_path):
    moved = {"  Operand<In> a, b;\n": "  char spare[24];\n  Operand<In> b, a;\n"}
    for path in runtime.course_folder("kernels").rglob("*.cuh"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    (tmp_path / "problem.cuh").write_bytes(gl.edited("problem.cuh", moved).read_bytes())
    (tmp_path / "mine.cu").write_text(runtime.read_source("mma.cu"), encoding="utf-8")
    mine, (a, b) = small("mma").variant(file=tmp_path / "mine.cu"), operands_for("mma")
    assert (
        exports_of(gl.plan(a, b, stage=mine).steps[0].kernel.module, "gemm")["Params.b.data"] == 24
    )
    gl.check(gl.matmul(a, b, alpha=2, stage=mine), a, b, alpha=2)


def test_a_kernel_that_exports_nothing_is_never_launched(cuda_file):
    file = cuda_file('struct P { char x[144]; };\nextern "C" __global__ void gemm(P p) {}')
    with pytest.raises(ValueError, match="does not say how to launch it"):
        gl.matmul(*operands_for("mma"), stage=gl.STAGES["mma"].variant(file=file))


def test_a_kernel_of_another_stage_is_refused():
    stage = small("hopper").variant(file="thin.cu", B_IS_ONES=0)
    with pytest.raises(ValueError, match="does not take this stage's parameters"):
        gl.matmul(*operands_for("hopper"), stage=stage)


@pytest.mark.parametrize("stage", gl.STAGES)
@pytest.mark.parametrize("split_k", [1, 2])
@pytest.mark.sampled
def test_a_variant_takes_a_functor(stage, split_k):
    a, b = operands_for(stage)
    c = gl.matmul(a[:1], b)[0]
    d = gl.matmul(a, b, c, stage=small(stage).variant(epilogue=RELU), split_k=split_k)
    gl.check(d, a, b, c, epilogue=lambda x: np.maximum(x, 0))


@pytest.mark.parametrize(
    "text",
    [
        "struct Floor { static constexpr int AT = 0; };" + RELU.replace("Acc(0)", "Acc(Floor::AT)"),
        "template <class Config>" + RELU.replace("Acc(0)", "typename Config::Acc(0)"),
        RELU.replace("};", "}"),
    ],
    ids=["beside a helper", "a template", "no last semicolon"],
)
def test_the_functor_is_found(text):
    a, b = operands_for("thin", (9, 2, 16))
    d = gl.matmul(a, b, stage=gl.STAGES["thin"].variant(epilogue=text))
    gl.check(d, a, b, epilogue=lambda x: np.maximum(x, 0))


def test_a_plan_shows_the_tile_that_was_compiled():
    mine = small("mma").variant(file=gl.edited("mma.cu", {"bn = BN,": "bn = 2 * BN,"}))
    assert gl.plan(*operands_for("mma"), stage=mine).defines["BN"] == 2 * mine.settings["BN"]


def test_an_epilogue_may_be_an_expression_or_a_file_whose_edits_count(cuda_file):
    a, b = operands_for("registers")
    rows = np.arange(len(a))[:, None]
    stage = small("registers").variant(epilogue="x + row  // a comment")
    gl.check(gl.matmul(a, b, alpha=2, stage=stage), a, b, alpha=2, epilogue=lambda x: x + rows)
    for floor in 0, 1:
        file = cuda_file(RELU.replace("Acc(0)", f"Acc({floor})"), "my été/relu.cuh")
        stage = small("registers").variant(epilogue=file)
        gl.load("naive.cu")  # looks for edits at once
        assert gl.matmul(a, b, stage=stage).min() == floor


@pytest.mark.parametrize(
    ("epilogue", "error", "message"),
    [
        ("x + y", gl.CompileError, "epilogue:1 does not compile"),
        (RELU + RELU.replace("Relu", "Other"), ValueError, "#define EPILOGUE"),
        ("return x;", ValueError, "an expression of x"),
        (RELU.replace("};", ""), ValueError, "braces"),
        (RELU.replace("Acc c, ", ""), ValueError, "int row, int col"),
        (RELU.replace("Acc c, int row", "int row, Acc c"), ValueError, "int row, int col"),
        ("absent.cuh", FileNotFoundError, "absent.cuh"),
        (np.tanh, TypeError, "CUDA"),
    ],
)
def test_a_bad_epilogue_is_named(epilogue, error, message):
    with pytest.raises(error, match=message):
        gl.matmul(*operands_for("mma"), stage=small("mma").variant(epilogue=epilogue))


@pytest.mark.parametrize("name", ["mma", "dmma", "hopper"])
def test_copies_and_epilogues_keep_every_tile(name, tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMLAB_BACKEND", "sim")
    stock, copy = gl.STAGES[name], tmp_path / "mine.cu"
    copy.write_text(runtime.read_source(stock.file), encoding="utf-8")
    a = np.empty((4096, 4096), operands_for(name)[0].dtype)
    stages = stock, stock.variant(copy), stock.variant(epilogue="-x")
    launches = {gl.plan(a, a, stage=stage).steps[-1][2:] for stage in stages}
    assert len(launches) == 1


def test_files_that_share_a_name_with_a_helper_kernel_do_not_hide_it(tmp_path, monkeypatch):
    for name in "reduce.cu", "overflow.cu":
        (tmp_path / name).write_text("__global__ void mine() {}")
    monkeypatch.chdir(tmp_path)
    a, b = gl.operands(9, 7, 5, layout="tn")
    gl.check(gl.matmul(a, b, alpha=2, stage="naive"), a, b, alpha=2)
    a, b = gl.operands(9, 2, 5, "int8")
    gl.check(gl.matmul(a, b, np.ones(2, np.int32)), a, b, np.ones(2, np.int32))

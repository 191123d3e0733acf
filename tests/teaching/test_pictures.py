import io

import numpy as np
import pytest
from PIL import Image

import gemmlab as gl
from gemmlab.teaching.draw.schedules import schedule

STRIDED = """
extern "C" __global__ void copy(const float* x, float* y, int stride) {
  __shared__ float tile[32 * 33];
  tile[threadIdx.x * stride] = x[threadIdx.x * stride];
  __syncthreads();
  y[threadIdx.x] = tile[0];
}
"""
ROADS = [[0, 2, np.inf], [np.inf, 0, 3], [9, np.inf, 0]]


def words(picture):
    """Every piece of text in a picture."""
    return [text.get_text() for text in picture.figure.findobj(lambda x: hasattr(x, "get_text"))]


@pytest.mark.parametrize(
    ("name", "args", "options", "expected"),
    [
        ("product", [(35, 79, 19), (16, 32, 8)], {"step": 2}, "D\nM×N\n35×79"),
        ("hierarchy", [(500, 512)], {"block": (128, 64), "warp": (32, 32)}, "4×2 warps"),
        (
            "block_order",
            [(6, 8), 2],
            {"running": 6},
            "strips that 6 blocks read:\n2 of A and 3 of B",
        ),
        ("split_k", [3], {"serial": True}, "2"),
        ("pipeline", [4], {"consumers": 2}, "producer: stage 3"),
        ("waves", [133], {}, "133 tiles: the SMs are busy 50% of the time"),
        ("swizzle", ["plain"], {"row_bytes": 64}, "plain\ncolumn 0: 4 wavefronts"),
        ("swizzle", ["swizzled"], {"row_bytes": 64}, "swizzled\ncolumn 0: 1 wavefront"),
        ("swizzle", [], {"mine": lambda r, c: 10 * r + c}, "mine\ncolumn 0: 2 wavefronts"),
        ("formats", ["tf32"], {"value": 1 + 3 * 2**-12}, "1.000976562"),
        ("matrices", [{"$A^$": [[1.5, -np.inf]]}], {}, "−∞"),
        ("graph", [ROADS, [0, 1, 2], "ABC"], {}, "A → B → C: length 5"),
        ("wrong_elements", [np.eye(4, dtype=bool)], {}, "4 of 16 elements are wrong (coloured)"),
    ],
)
def test_a_picture_follows_its_parameters_and_stays_small(name, args, options, expected):
    picture = getattr(gl.draw, name)(*args, **options)
    assert expected in words(picture)
    png = picture.png()
    assert len(png) < 60_000
    assert min(Image.open(io.BytesIO(png)).convert("RGBA").getpixel((0, 0))) > 250  # white paper


@pytest.mark.parametrize(
    ("name", "args", "options", "complaint"),
    [
        ("hierarchy", [(512, 512)], {"block": (128, 128), "warp": (48, 32)}, "do not cover"),
        ("matrices", [{"A": np.ones((4096, 4))}], {}, "too many"),
        ("graph", [ROADS, [0, 2]], {}, "no edge"),
        ("swizzle", [], {"mine": lambda r, c: c}, "same place"),
        ("formats", ["f8"], {}, "unknown format"),
        ("pipeline", [0], {}, "positive"),
    ],
)
def test_impossible_pictures_are_refused(name, args, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        getattr(gl.draw, name)(*args, **options)


def test_the_hierarchy_can_come_from_a_plan():
    a = np.ones((64, 64), np.float16)
    plan = gl.plan(a, a, stage=gl.STAGES["mma"].variant(BM=64, BN=64, WM=32, WN=32))
    drawn = words(gl.draw.hierarchy(plan, instruction=(16, 8)))
    assert {"block tile\n64×64", "2×2 warps", "2×4 instructions"} <= set(drawn)


def test_one_wrong_element_of_millions_is_still_visible():
    wrong = np.zeros((2000, 3000), bool)
    wrong[-1, 0] = True
    pixels = gl.draw.wrong_elements(wrong).figure.axes[0].images[0].get_array()
    assert np.argwhere((pixels != pixels[0, 0]).any(axis=2)).tolist() == [[len(pixels) - 1, 0]]


def test_enough_buffers_hide_the_loads():
    starts = {buffers: [start for _, start in schedule(buffers, 4, 2, 1)] for buffers in (1, 3)}
    assert starts == {1: [2, 5, 8, 11], 3: [2, 3, 4, 5]}


@pytest.mark.parametrize(
    ("stride", "sectors", "wavefronts"),
    [(1, "4 sectors, 100% used", "1 wavefront"), (4, "16 sectors, 25% used", "4 wavefronts")],
)
def test_accesses_are_traced_from_the_readers_kernel(tmp_path, stride, sectors, wavefronts):
    (tmp_path / "copy.cu").write_text(STRIDED)
    kernel = gl.load(tmp_path / "copy.cu", backend="sim").get_function("copy")
    x, y = gl.to_gpu(np.ones(1056, np.float32)), gl.empty(32, np.float32)
    report = gl.profile(kernel, x, y, stride, grid=1, block=32)
    assert f"Each lane loads 4 bytes: {sectors}" in words(gl.draw.sectors(report, 4))
    assert f"Each lane stores 4 bytes: {wavefronts}" in words(gl.draw.banks(report, "= x["))
    assert "32×" in words(gl.draw.banks(report, "tile[0]"))
    with pytest.raises(ValueError, match="no line matching 5"):
        gl.draw.banks(report, 5)


def test_a_layout_prints_who_holds_what():
    assert repr(gl.layout("mma.m8n8k4.f64", "B")).splitlines()[3].split()[2:] == [
        str(lane) for lane in range(1, 32, 4)
    ]
    accumulator = gl.layout("mma.m16n8k16.f16", "C")
    assert accumulator.held_by(5) == [(1, 2), (1, 3), (9, 2), (9, 3)]
    assert repr(accumulator).splitlines()[2 + 9].split()[2:6] == ["4:2", "4:3", "5:2", "5:3"]


@pytest.mark.parametrize("instruction", ["mma.m16n8k8.tf32", "ldmatrix.x2", "wgmma.m64n8k16.f16"])
def test_a_layouts_picture_names_every_holder(instruction):
    layout = gl.layout(instruction, lane=3)
    drawn = [text.get_text() for axes in layout.picture().figure.axes for text in axes.texts]
    assert drawn == [str(thread) for thread in layout.thread.flat]


def test_pictures_can_be_saved(tmp_path):
    for name, signature in ("a.png", b"\x89PNG"), ("a.svg", b"<?xml"):
        gl.layout("mma.m8n8k4.f64", "A").save(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(signature)

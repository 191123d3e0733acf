"""Every stage, declared once. Lessons, tests, the benchmark and `matmul` all read this table."""

from dataclasses import replace

from . import geometry
from .stage import Layout, Stage, Support, Tiling


def _tilings(names: str, *rows: tuple[float, ...]) -> list[Tiling]:
    """Each row has a value for each name, and then the tiling's speed. The first is the default."""
    return [Tiling(dict(zip(names.split(), row[:-1], strict=True)), row[-1]) for row in rows]


K_MAJOR = Layout(k_major=(True,))
ANY_ALIGNMENT = Layout(fits=lambda lines: lines.rows_aligned(1))
WHOLE_WORDS = Layout((True,), lambda lines: lines.rows_are_vectors(4))
DENSE_A = Layout((True,), lambda lines: lines.is_dense)
DENSE_B = DENSE_A._replace(k_major=(False,))
ALWAYS_SPLIT = Layout((True,), lambda lines: False)  # packing is what makes the high and low parts

THREAD_TILES = _tilings(
    "BM BN BK WM WN TM TN",
    (128, 128, 8, 64, 64, 16, 8, 1.0),
    (128, 128, 8, 32, 64, 8, 8, 0.97),
    (128, 64, 16, 32, 64, 8, 8, 0.8),
    (64, 128, 16, 32, 64, 8, 8, 0.8),
    (64, 64, 16, 32, 32, 8, 4, 0.85),
    (32, 32, 32, 16, 32, 4, 4, 0.45),
    (128, 16, 16, 32, 16, 4, 4, 0.55),
    (16, 128, 16, 16, 32, 4, 4, 0.55),
    (32, 32, 16, 16, 32, 4, 4, 0.5),
)
F64_THREAD_TILES = _tilings(
    "BM BN BK WM WN TM TN",
    (128, 64, 8, 32, 32, 8, 4, 1.0),
    (32, 32, 16, 16, 16, 4, 2, 0.5),
)
SMALL_THREAD_TILES = _tilings(
    "BM BN BK WM WN TM TN",
    (128, 128, 8, 32, 64, 8, 8, 1.0),
    (64, 64, 16, 32, 32, 8, 4, 0.8),
    (32, 32, 16, 16, 32, 4, 4, 0.6),
)
WARP_TILES = _tilings(
    "BM BN WM WN",
    (128, 128, 64, 64, 0.99),
    (128, 256, 64, 64, 1.0),
    (128, 64, 64, 32, 0.75),
    (64, 64, 32, 32, 0.55),
    (32, 32, 16, 16, 0.25),
)
SMALL_WARP_TILES = _tilings(
    "BM BN WM WN",
    (128, 64, 32, 32, 1.0),
    (32, 32, 16, 16, 0.5),
)
F64_WARP_TILES = _tilings(
    "BM BN BK WM WN",
    (128, 128, 32, 64, 32, 1.0),
    (128, 64, 16, 64, 32, 0.97),
    (64, 64, 16, 32, 32, 0.92),
    (32, 32, 16, 16, 16, 0.5),
    (64, 16, 16, 16, 16, 0.45),
    (16, 64, 16, 16, 16, 0.45),
)
HOPPER_TILES = _tilings(
    "BM BN CLUSTER",
    (128, 256, 2, 1.0),
    (128, 256, 1, 0.96),
    (128, 208, 2, 0.97),
    (128, 192, 2, 0.96),
    (128, 128, 2, 0.88),
    (128, 128, 1, 0.85),
    (128, 64, 1, 0.6),
    (128, 32, 1, 0.35),
    (64, 256, 1, 0.8),
    (64, 128, 1, 0.7),
    (64, 64, 1, 0.5),
    (64, 32, 1, 0.3),
    (64, 16, 1, 0.17),
)
# tf32x3 keeps two accumulators, so each can be only half as wide.
NARROW_HOPPER_TILES = [tiling for tiling in HOPPER_TILES if tiling.settings["BN"] <= 128]
ROW_TILES = _tilings("BM", *((rows, 1.0) for rows in (8, 1, 32, 128, 256)))


def _plain(name: str, lesson: str, peak: float) -> Stage:
    support = Support(75, peak, [Tiling({})], DENSE_A, DENSE_B)
    return Stage(name, f"{name}.cu", lesson, {"f32": support}, geometry.plain, "plain")


def _simt(peak: float, tilings: list[Tiling]) -> Support:
    return Support(75, peak, tilings, ANY_ALIGNMENT, ANY_ALIGNMENT)


_STAGES = (
    _plain("naive", "01_naive", 0.5),
    _plain("coalesced", "01_naive", 6),
    _plain("tiled", "02_shared_tiles", 9),
    Stage(
        "registers",
        "registers.cu",
        "03_register_tiles",
        {
            "f32": _simt(50, THREAD_TILES),
            "f64": _simt(24, F64_THREAD_TILES),
            "f16": _simt(42, SMALL_THREAD_TILES),
            "bf16": _simt(42, SMALL_THREAD_TILES),
            "int8": _simt(28, SMALL_THREAD_TILES),
        },
        geometry.register_tiles,
        fuses_sums=True,
    ),
    Stage(
        "dp4a",
        "dp4a.cu",
        "05_dp4a_int8",
        {"int8": Support(75, 120, SMALL_THREAD_TILES, WHOLE_WORDS, WHOLE_WORDS)},
        geometry.word_tiles,
    ),
    Stage(
        "wmma",
        "wmma.cu",
        "06_wmma",
        {
            "f16": Support(75, 420, WARP_TILES),
            "int8": Support(75, 500, WARP_TILES, K_MAJOR, K_MAJOR),
        },
        geometry.padded_pipeline,
    ),
    Stage(
        "dmma",
        "dmma.cu",
        "07_mma_f64",
        {"f64": Support(80, 58, F64_WARP_TILES)},
        geometry.f64_pipeline,
    ),
    Stage(
        "mma",
        "mma.cu",
        "08_mma_pipeline",
        {
            "f16": Support(75, 500, WARP_TILES),
            "bf16": Support(80, 500, WARP_TILES),
            "tf32": Support(80, 200, WARP_TILES),
            "tf32x3": Support(80, 50, SMALL_WARP_TILES),
            "int8": Support(80, 950, WARP_TILES, K_MAJOR, K_MAJOR),
        },
        geometry.swizzled_pipeline,
        fuses_sums=True,
    ),
    Stage(
        "hopper",
        "hopper.cu",
        "11_hopper",
        {
            "f16": Support(90, 780, HOPPER_TILES),
            "bf16": Support(90, 780, HOPPER_TILES),
            "tf32": Support(90, 390, HOPPER_TILES, b=K_MAJOR),
            "tf32x3": Support(90, 130, NARROW_HOPPER_TILES, b=ALWAYS_SPLIT),
            "int8": Support(90, 1560, HOPPER_TILES, K_MAJOR, K_MAJOR),
        },
        geometry.hopper,
        "maps",
        fuses_sums=True,
        newest=90,
    ),
    Stage(
        "thin",
        "thin.cu",
        "10_any_shape",
        {name: _simt(6, ROW_TILES) for name in ("f32", "f64", "f16", "bf16", "int8")},
        geometry.thin,
    ),
)
STAGES = {stage.name: stage for stage in _STAGES}

# What `semiring_matmul` runs: the loop of `registers` with other operators.
SEMIRING_STAGE = replace(
    STAGES["registers"],
    name="semiring",
    file="semiring.cu",
    lesson="04_custom_operators",
    support={
        "f32": _simt(28, SMALL_THREAD_TILES),
        "f64": _simt(8, F64_THREAD_TILES),
        "int32": _simt(28, SMALL_THREAD_TILES),
        "bool": _simt(28, SMALL_THREAD_TILES),
    },
)

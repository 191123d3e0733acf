"""Every stage, declared once. Lessons, tests, the benchmark and `matmul` all read this table."""

from dataclasses import replace

from . import geometry
from .stage import Costs, Layout, Stage, Support, Tiling


def _tilings(names: str, *rows: tuple[float, ...]) -> list[Tiling]:
    """Each row has a value for each name, and then the tiling's speed. The first is the default."""
    return [Tiling(dict(zip(names.split(), row[:-1], strict=True)), row[-1]) for row in rows]


WHOLE_CHUNKS = Layout(fits=lambda lines: lines.rows_are_vectors() and 0 <= lines.pitch < 2**32)
K_MAJOR_CHUNKS = WHOLE_CHUNKS._replace(k_major=(True,))
K_MAJOR = Layout(k_major=(True,))
ANY_ALIGNMENT = Layout(fits=lambda lines: lines.rows_aligned(1))
WHOLE_WORDS = Layout((True,), lambda lines: lines.rows_are_vectors(4))
DENSE_A = Layout((True,), lambda lines: lines.is_dense)
DENSE_B = DENSE_A._replace(k_major=(False,))
ALWAYS_SPLIT = Layout((True,), lambda lines: False)  # packing is what makes the high and low parts

THREAD_TILES = _tilings(
    "BM BN BK WM WN TM TN",
    (128, 128, 8, 64, 64, 16, 8, 0.94),
    (128, 128, 8, 32, 64, 8, 8, 0.92),
    (128, 64, 16, 32, 64, 8, 8, 0.75),
    (64, 128, 16, 32, 64, 8, 8, 0.77),
    (64, 64, 16, 32, 32, 8, 4, 0.85),
    (128, 32, 16, 32, 32, 8, 4, 0.73),
    (32, 128, 16, 32, 32, 8, 4, 0.72),
    (128, 16, 16, 32, 16, 4, 4, 0.64),
    (16, 128, 16, 16, 32, 4, 4, 0.70),
    (32, 32, 16, 16, 32, 4, 4, 0.71),
)
F64_THREAD_TILES = _tilings(
    "BM BN BK WM WN TM TN",
    (128, 64, 8, 32, 32, 8, 4, 0.75),
    (32, 32, 16, 16, 16, 4, 2, 0.68),
)
SMALL_THREAD_TILES = _tilings(
    "BM BN BK WM WN TM TN",
    (128, 128, 8, 32, 64, 8, 8, 1.09),
    (64, 64, 16, 32, 32, 8, 4, 0.95),
    (32, 32, 16, 16, 32, 4, 4, 0.79),
)
WORD_TILES = _tilings(
    "BM BN BK WM WN TM TN",
    (128, 128, 16, 32, 64, 8, 8, 1.0),
    (64, 64, 16, 32, 32, 8, 4, 0.8),
    (32, 32, 16, 16, 32, 4, 4, 0.6),
)
TROPICAL_TILES = [
    *_tilings("BM BN BK WM WN TM TN", (128, 128, 8, 64, 64, 16, 8, 1.1)),
    *WORD_TILES[1:],
]
WARP_TILES = _tilings(
    "BM BN WM WN",
    (128, 128, 64, 64, 0.98),
    (128, 64, 64, 32, 0.57),
    (64, 64, 32, 32, 0.70),
    (32, 32, 16, 16, 0.45),
)
WMMA_TILES = _tilings(
    "BM BN WM WN",
    (128, 128, 64, 64, 0.8),
    (128, 256, 64, 64, 1.0),
    (64, 64, 32, 32, 0.5),
    (32, 32, 16, 16, 0.3),
)
HALF_WARP_TILES = [
    *WARP_TILES,
    *_tilings("BM BN BK WM WN", (256, 128, 32, 64, 64, 1.02)),
    *_tilings("BM BN BK WM WN STAGES PERSISTENT", (128, 256, 64, 64, 64, 3, 1, 1.06)),
]
SMALL_WARP_TILES = _tilings(
    "BM BN WM WN",
    (128, 64, 32, 32, 0.34),
    (32, 32, 16, 16, 0.46),
)
F64_WARP_TILES = _tilings(
    "BM BN BK WM WN",
    (128, 128, 32, 64, 32, 1.03),
    (128, 64, 16, 64, 32, 0.99),
    (64, 64, 16, 32, 32, 0.97),
    (64, 32, 16, 32, 16, 0.84),
    (32, 32, 16, 16, 16, 0.61),
    (64, 16, 16, 16, 16, 0.52),
    (16, 64, 16, 16, 16, 0.50),
)
HOPPER_TILES = _tilings(
    "BM BN BK_BYTES CLUSTER",
    (128, 256, 128, 2, 1.00),
    (128, 256, 128, 1, 0.91),
    (128, 208, 128, 2, 0.98),
    (128, 192, 128, 2, 1.01),
    (128, 128, 128, 4, 0.98),
    (128, 128, 128, 2, 0.96),
    (128, 128, 128, 1, 0.91),
    (128, 64, 128, 1, 0.69),
    (128, 32, 128, 1, 0.43),
    (64, 256, 128, 4, 0.87),
    (64, 256, 128, 2, 0.81),
    (64, 256, 128, 1, 0.95),
    (64, 192, 128, 4, 0.84),
    (64, 128, 128, 4, 0.81),
    (64, 128, 128, 1, 0.80),
    (64, 128, 256, 1, 0.81),
    (64, 96, 128, 4, 0.60),
    (64, 64, 128, 4, 0.65),
    (64, 64, 128, 1, 0.66),
    (64, 64, 256, 2, 0.55),
    (64, 64, 256, 1, 0.79),
    (64, 32, 128, 4, 0.34),
    (64, 32, 128, 1, 0.37),
    (64, 32, 256, 1, 0.44),
    (64, 16, 128, 1, 0.23),
    (64, 16, 256, 1, 0.35),
)
# tf32x3 keeps two accumulators, so each can be only half as wide. A deeper tile would also leave
# more of its sum to the tensor cores, which truncate.
NARROW_HOPPER_TILES = [
    tiling
    for tiling in HOPPER_TILES
    if tiling.settings["BN"] <= 128 and tiling.settings["BK_BYTES"] == 128
]
ROW_TILES = _tilings("BM", *((rows, 1.0) for rows in (8, 1, 32, 128, 256)))


def _plain(name: str, lesson: str, peak: float) -> Stage:
    support = Support(75, peak, [Tiling({})], DENSE_A, DENSE_B)
    return Stage(name, f"{name}.cu", lesson, {"f32": support}, geometry.plain, "plain")


def _simt(peak: float, tilings: list[Tiling]) -> Support:
    return Support(75, peak, tilings, ANY_ALIGNMENT, ANY_ALIGNMENT)


def _pipelined(
    capability: int, peak: float, tilings: list[Tiling], layout: Layout = WHOLE_CHUNKS
) -> Support:
    return Support(capability, peak, tilings, layout, layout)


_STAGES = (
    _plain("naive", "01_naive", 0.5),
    _plain("coalesced", "01_naive", 6),
    _plain("tiled", "02_shared_tiles", 9),
    Stage(
        "registers",
        "registers.cu",
        "03_register_tiles",
        {
            "f32": _simt(52.6, THREAD_TILES),
            "f64": _simt(24, F64_THREAD_TILES),
            "f16": _simt(50.1, SMALL_THREAD_TILES),
            "bf16": _simt(50.1, SMALL_THREAD_TILES),
            "int8": _simt(37.7, SMALL_THREAD_TILES),
        },
        geometry.register_tiles,
        fuses_sums=True,
        costs=Costs(1, 0.063, 0.34, 83, 110),
    ),
    Stage(
        "dp4a",
        "dp4a.cu",
        "05_dp4a_int8",
        {"int8": Support(75, 128, WORD_TILES, WHOLE_WORDS, WHOLE_WORDS)},
        geometry.word_tiles,
    ),
    Stage(
        "wmma",
        "wmma.cu",
        "06_wmma",
        {
            "f16": _pipelined(75, 420, WMMA_TILES),
            "int8": _pipelined(75, 600, WMMA_TILES, K_MAJOR_CHUNKS),
        },
        geometry.padded_pipeline,
    ),
    Stage(
        "dmma",
        "dmma.cu",
        "07_mma_f64",
        {"f64": _pipelined(80, 63.8, F64_WARP_TILES)},
        geometry.f64_pipeline,
        cuts_last_wave=True,
        costs=Costs(1.3, 0.26, 0.1, 270, 37),
    ),
    Stage(
        "mma",
        "mma.cu",
        "08_mma_pipeline",
        {
            "f16": _pipelined(75, 521, HALF_WARP_TILES),
            "bf16": _pipelined(80, 521, HALF_WARP_TILES),
            "tf32": _pipelined(80, 147, WARP_TILES),
            "tf32x3": _pipelined(80, 43.6, SMALL_WARP_TILES),
            "int8": _pipelined(80, 800, WARP_TILES, K_MAJOR_CHUNKS),
        },
        geometry.swizzled_pipeline,
        fuses_sums=True,
        costs=Costs(0.6, 1.1, 0.1, 150, 70),
    ),
    Stage(
        "hopper",
        "hopper.cu",
        "11_hopper",
        {
            "f16": Support(90, 999, HOPPER_TILES),
            "bf16": Support(90, 999, HOPPER_TILES),
            "tf32": Support(90, 432, HOPPER_TILES, b=K_MAJOR),
            "tf32x3": Support(90, 120, NARROW_HOPPER_TILES, b=ALWAYS_SPLIT),
            "int8": Support(90, 1900, HOPPER_TILES, K_MAJOR, K_MAJOR),
        },
        geometry.hopper,
        "maps",
        fuses_sums=True,
        newest=90,
        costs=Costs(1.3, 0.17, 0.044, 220, 71),
    ),
    Stage(
        "thin",
        "thin.cu",
        "10_any_shape",
        {
            "f32": _simt(14.3, ROW_TILES),
            "f64": _simt(7.65, ROW_TILES),
            "f16": _simt(12.2, ROW_TILES),
            "bf16": _simt(12.2, ROW_TILES),
            "int8": _simt(10, ROW_TILES),
        },
        geometry.thin,
        costs=Costs(0.51, 0.72, 0.056, 110, 120),
    ),
)
STAGES = {stage.name: stage for stage in _STAGES}

# What `semiring_matmul` runs: the loop of `registers` with other operators.
SEMIRING_STAGE = replace(
    STAGES["registers"],
    name="semiring",
    file="semiring.cu",
    lesson="04_custom_operators",
    geometry=geometry.semiring_tiles,
    support={
        "f32": _simt(28, TROPICAL_TILES),
        "f64": _simt(8, F64_THREAD_TILES),
        "int32": _simt(28, SMALL_THREAD_TILES),
        "bool": _simt(28, SMALL_THREAD_TILES),
    },
)

"""Launches that were written with no sight of the timing model, to judge it."""

from pathlib import Path

from launches import Case
from ml_dtypes import bfloat16

HERE = Path(__file__).parent
F32, F64, HALVES = ("f4", "f4"), ("f8", "f8"), ("f2", "f2")
REALS = {"float": F32, "double": F64}
TYPES = {"F16": ("f2", "f4"), "BF16": (bfloat16, "f4"), "INT8": ("i1", "i4"), "TF32": F32}
LINE = {"F16": 64, "BF16": 64, "INT8": 128, "TF32": 32}  # elements in 128 bytes
CASES = []


def add(stem, size, tile, block, defines, *, order="NN", types=F32, shared=0, boxes=(), **more):
    """`more` may give the `walk`, `blocks`, `slices` of K, `batch`, `tail` or `function`."""
    m, n, k = size
    types = TYPES.get(defines.get("TYPE")) or REALS.get(defines.get("REAL")) or types
    function = more.get("function", "gemm")
    batch = (more["batch"],) if "batch" in more else ()

    def arguments(array, tensor_map):
        if function != "gemm":
            result = (n, m) if function == "transpose" else (1, n)
            return [array((m, n), types[0]), array(result, types[1]), m, n, k]
        a = array(batch + ((m, k) if order[0] == "N" else (k, m)), types[0])
        b = array(batch + ((k, n) if order[1] == "N" else (n, k)), types[0])
        matrices = [a, b, array((*batch, m, n), types[1])]
        for i, box in enumerate(boxes):
            if box:
                matrices[i] = tensor_map(matrices[i], box, 128 if i < 2 else 0)
        tail = [array((n,), "f4") if each == "bias" else each for each in more.get("tail", ())]
        return [*matrices, m, n, k, *tail]

    across, down = -(-n // tile[1]), -(-m // tile[0])
    grid = across, down, more.get("slices", more.get("batch", 1))
    if more.get("walk") == "down":
        grid = down, across, 1
    elif more.get("walk") == "flat":
        grid = more.get("blocks") or across * down, 1, 1
    block = (*block, 1) if isinstance(block, tuple) else (block, 1, 1)
    words = [stem, *(f"{key}={value}" for key, value in defines.items())]
    words += [f"block={block[0]}x{block[1]}", "grid={}x{}x{}".format(*grid)]
    words += [*[f"shared={shared}"] * (shared > 0), f"{m}x{n}x{k}"]
    file = str(HERE / f"{stem}.cu")
    CASES.append(
        Case(" ".join(words), stem, file, defines, function, grid, block, shared, arguments)
    )


def table(names, *rows):
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


for d in table(
    "REAL TA TB IN_PLACE",
    ("float", 0, 0, 0),
    ("float", 1, 0, 0),
    ("float", 0, 1, 0),
    ("float", 0, 0, 1),
):
    add("bumping", (1000, 1100, 900), (4, 64), (64, 4), d, order="NT"[d["TA"]] + "NT"[d["TB"]])
for x, y in (32, 16), (4, 4), (1, 128):
    add(
        "bumping",
        (768, 640, 1200),
        (y, x),
        (x, y),
        {"REAL": "double", "TA": 0, "TB": 0, "IN_PLACE": 0},
    )

for team, blocks in (32, 2112), (8, 2112), (2, 2112), (32, 100):
    add(
        "team_dot",
        (640, 768, 2000),
        (1, 1),
        256,
        {"TEAM": team},
        order="NT",
        walk="flat",
        blocks=blocks,
    )

for d in table("TILE PAD SWAP", (32, 0, 0), (32, 1, 0), (32, 1, 1), (16, 4, 0), (4, 0, 0)):
    side = d["TILE"], d["TILE"]
    add("linear_layer", (1500, 2000, 784), side, side, d, order="NT", tail=["bias"])

for d in table("ROWS COARSE", (32, 2), (32, 4), (16, 8), (4, 4)):
    add("coarsened", (2500, 1800, 1300), (d["ROWS"], 32 * d["COARSE"]), (32, d["ROWS"]), d)

OUTER = "REAL BM BN BK TM TN BLOCKS"
for size, rows in (
    (
        (3072, 2560, 2048),
        [
            ("float", 128, 128, 8, 8, 8, 1),
            ("float", 128, 128, 8, 8, 8, 4),
            ("float", 64, 64, 16, 4, 4, 1),
            ("float", 128, 64, 16, 8, 4, 2),
            ("float", 32, 64, 8, 8, 8, 1),
        ],
    ),
    (
        (1536, 2048, 1024),
        [
            ("double", 64, 64, 8, 4, 4, 1),
            ("double", 128, 128, 8, 8, 8, 1),
            ("double", 128, 128, 8, 8, 8, 2),
        ],
    ),
):
    for d in table(OUTER, *rows):
        threads = d["BM"] * d["BN"] // (d["TM"] * d["TN"])
        add("outer_product", size, (d["BM"], d["BN"]), threads, d, tail=[1.5, 0.5])

for width, threads in (8, 128), (32, 128), (128, 64), (32, 32):
    add("private_row", (1200, 900, 600), (threads, width), threads, {"WIDTH": width})

for bm, bk, ring, blocks in (
    (128, 8, 1, 264),
    (128, 8, 4, 264),
    (128, 16, 2, 132),
    (64, 16, 3, 528),
    (128, 16, 2, 64),
):
    d = {"BM": bm, "BK": bk, "RING": ring}
    add(
        "async_sgemm",
        (4096, 3584, 1536),
        (bm, 128),
        2 * bm,
        d,
        order="TN",
        walk="flat",
        blocks=blocks,
    )

for slices in 1, 3, 12, 96:
    add("sliced", (512, 576, 8192), (64, 64), 256, {}, slices=slices)

for r, x, y in (1, 16, 16), (2, 32, 4), (4, 16, 8), (8, 8, 8):
    add("batched_double", (520, 520, 512), (y * r, x * r), (x, y), {"R": r}, types=F64, batch=12)

for d in table("R PAD", (2, 1), (4, 0), (4, 1), (8, 1)):
    add("half_pairs", (2304, 2816, 2048), (16 * d["R"],) * 2, 256, d, order="NT", types=HALVES)

for d in table("TM TN", (1, 1), (4, 2), (8, 4), (16, 4)):
    add("byte_gather", (2048, 3072, 2560), (8 * d["TM"], 32 * d["TN"]), 256, d, types=TYPES["INT8"])

for size, rows in (
    ((2000, 3000, 1000), [("F16", 1, 0), ("F16", 2, 8), ("F16", 4, 8)]),
    ((4100, 1030, 2050), [("BF16", 2, 0), ("BF16", 2, 16), ("BF16", 4, 0)]),
):
    for d in table("TYPE F PAD", *rows):
        add("wmma_guarded", size, (32 * d["F"],) * 2, 128, d)

for d in table("BM RING PAD", (128, 1, 0), (128, 2, 0), (128, 2, 4), (64, 3, 4)):
    add("wmma_tf32", (3072, 4096, 2048), (d["BM"], 128), 2 * d["BM"], d)

for kind, size in ("F16", (512, 768, 8192)), ("INT8", (2048, 1536, 4096)):
    for warps in 1, 4, 8:
        add("wmma_shared_k", size, (32, 32), 32 * warps, {"TYPE": kind, "WARPS": warps}, order="NT")

for kind, size, rows in (
    ("BF16", (4096, 5120, 3072), [(128, 1, 1), (128, 0, 1), (64, 1, 1), (128, 1, 3)]),
    ("INT8", (6144, 2048, 4096), [(128, 1, 2), (64, 1, 4), (32, 1, 1)]),
):
    for d in table("SIDE XOR BLOCKS", *rows):
        add("mma_prefetch", size, (d["SIDE"],) * 2, 128, {"TYPE": kind, **d}, order="NT")

for d in table("RING PAD", (2, 8), (4, 8), (4, 0), (10, 8)):
    shared = d["RING"] * 128 * (128 + d["PAD"])
    add(
        "mma_gradient",
        (3072, 4096, 8192),
        (128, 128),
        256,
        d,
        order="TN",
        types=HALVES,
        shared=shared,
        walk="down",
    )

for terms, pad, unused in (1, 0, 0), (1, 4, 0), (3, 4, 0), (1, 4, 120_000):
    add(
        "mma_by_hand",
        (2560, 1920, 1600),
        (64, 64),
        128,
        {"TERMS": terms, "PAD": pad},
        shared=unused,
    )

for f, tall, warps in (1, 0, 4), (4, 0, 4), (4, 1, 4), (2, 1, 1):
    add(
        "dmma_direct",
        (1760, 2080, 1500),
        (8 * f * warps, 8 * f),
        (32, warps),
        {"F": f, "TALL": tall},
        types=F64,
    )

for kind, size, rows in (
    (
        "F16",
        (8192, 6144, 4096),
        [
            (1, 1, 64, 1, 0, 0),
            (1, 2, 128, 3, 0, 0),
            (2, 2, 128, 4, 1, 1),
            (2, 1, 256, 4, 1, 1),
            (2, 1, 96, 3, 1, 0),
        ],
    ),
    ("TF32", (2048, 2304, 3072), [(2, 1, 128, 1, 0, 0), (2, 1, 192, 5, 1, 1), (1, 1, 32, 4, 1, 0)]),
    ("INT8", (5120, 4096, 1024), [(2, 1, 256, 2, 0, 0), (4, 1, 128, 4, 1, 1), (1, 2, 64, 3, 1, 1)]),
):
    for d in table("GROUPS TALL BN RING PRODUCER LAG", *rows):
        bm, bn = 64 * d["GROUPS"] * d["TALL"], d["BN"]
        add(
            "wgmma_bands",
            size,
            (bm, bn),
            128 * d["GROUPS"] + 32 * d["PRODUCER"],
            {"TYPE": kind, **d},
            order="NT",
            shared=1024 + d["RING"] * (bm + bn) * 128,
            boxes=[(LINE[kind], bm), (LINE[kind], bn)],
            walk="flat",
        )

for groups, bn in (1, 64), (1, 256), (2, 128), (3, 192):
    d = {"TYPE": "BF16", "GROUPS": groups, "BN": bn}
    add(
        "wgmma_direct_a",
        (3072, 3840, 2560),
        (64 * groups, bn),
        128 * groups,
        d,
        order="NT",
        shared=1024 + 256 * bn,
        boxes=[None, (64, bn)],
    )

for size, rows in (
    ((7168, 4096, 6144), [(256, 4, 1), (256, 4, 0), (128, 3, 1), (64, 8, 1)]),
    ((1024, 3072, 2048), [(192, 4, 1), (128, 2, 0), (64, 4, 1)]),
):
    for d in table("BN RING SHARE", *rows):
        bn = d["BN"]
        add(
            "wgmma_stacked",
            size,
            (128, bn),
            384,
            {"TYPE": "BF16", **d},
            order="NT",
            shared=1024 + d["RING"] * (128 + bn) * 128,
            boxes=[(64, 128), (64, bn // (1 + d["SHARE"])), (bn, 128)],
            walk="down",
        )

for bn, slices in (128, 1), (128, 4), (128, 16), (32, 2):
    add(
        "wgmma_first",
        (768, 1024, 8192),
        (64, bn),
        128,
        {"TYPE": "F16", "BN": bn},
        order="NT",
        shared=1024 + (64 + bn) * 128,
        slices=slices,
    )

for v, warps in (1, 8), (2, 1), (8, 4):
    add("half_gemv", (8000, 1, 7168), (warps, 1), (32, warps), {"V": v}, types=TYPES["F16"])

for pad, rows in (0, 4), (2, 4), (2, 16):
    add(
        "turn_halves",
        (6000, 7000, 1),
        (64, 64),
        (64, rows),
        {"PAD": pad},
        types=HALVES,
        function="transpose",
    )

for slices in 1, 16, 512:
    add("column_sums", (8192, 5000, 1), (8192, 128), 128, {}, slices=slices, function="column_sums")

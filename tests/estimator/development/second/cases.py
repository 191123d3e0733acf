"""More launches on which the timing model is developed, in other styles."""

from pathlib import Path

from launches import Case
from ml_dtypes import bfloat16

HERE = Path(__file__).parent
F16, F32, F64 = ("f2", "f2"), ("f4", "f4"), ("f8", "f8")
KINDS = [("f2", "f4"), (bfloat16, "f4"), ("i1", "i4"), F32]  # by the macro KIND
TYPES = dict(zip(("F16", "BF16", "INT8", "TF32"), KINDS, strict=True))  # by the macro TYPE
PER_128_BYTES = {"f2": 64, bfloat16: 64, "i1": 128, "f4": 32}
SCALES = 1.5, 0.5  # alpha and beta
CASES = []


def add(stem, size, tile, block, types=F32, *, grid=None, z=1, shared=0, **options):
    """`tile` is a block's share of C. `grid` is "flat", a number of blocks, or 2-D if left out.

    Options in capitals are macros. `boxes` has a (box, swizzle) for each matrix that TMA moves.
    """
    m, n, k = size
    defines = {key: value for key, value in options.items() if key.isupper()}
    block = (*block, 1) if isinstance(block, tuple) else (block, 1, 1)
    across, down = -(-n // tile[1]), -(-m // tile[0])
    blocks = {None: (across, down, z), "flat": (across * down, 1, z)}.get(grid, (grid, 1, z))
    function = "transpose" if stem.endswith("transpose") else "gemm"

    def arguments(array, tensor_map):
        if function == "transpose":
            return [m, n, array((m, n), "f4"), array((n, m), "f4")]
        batch = (z,) * (stem == "batched")
        shapes = (m, k), (n, k) if options.get("b_transposed") else (k, n), (m, n)
        matrices = [array(batch + shape, types[i // 2]) for i, shape in enumerate(shapes)]
        for i, (box, swizzle) in enumerate(options.get("boxes", ())):
            matrices[i] = tensor_map(matrices[i], box, swizzle)
        return [m, n, k, *matrices, *options.get("scales", ())]

    words = [stem, *(f"{key}={value}" for key, value in defines.items())]
    words += [f"block={block[0]}x{block[1]}", "grid=" + ",".join(map(str, blocks))]
    name = " ".join([*words, *[f"shared={shared}"] * (shared > 0), f"{m}x{n}x{k}"])
    file = str(HERE / f"{stem}.cu")
    CASES.append(Case(name, stem, file, defines, function, blocks, block, shared, arguments))


def add_swizzled(stem, size, tile, block, types, slots, *, box_rows=None, spare=0, **options):
    """ABᵀ from `slots` stages of 128-byte rows. TMA fills them if there are `box_rows`."""
    boxes = [((PER_128_BYTES[types[0]], rows), 128) for rows in box_rows or ()]
    shared = 128 * sum(tile) * slots + spare + 1024
    add(stem, size, tile, block, types, shared=shared, boxes=boxes, b_transposed=True, **options)


# ---- CUDA cores

for threads, down, in_place in (256, 0, 0), (16, 0, 0), (256, 1, 0), (128, 0, 1):
    size, macros = (900, 1100, 700), {"DOWN": down, "IN_PLACE": in_place}
    grid = -(-size[0] * size[1] // threads)
    add("flat_naive", size, (1, 1), threads, grid=grid, scales=SCALES, **macros)

for cols, grid in (1, 1056), (4, 1056), (8, 528), (4, 48):
    add("column_major", (1200, 1000, 1400), (1, 1), 256, F64, grid=grid, COLS=cols)

for rows in 1, 4, 16:
    add("shuffled", (1536, 1280, 1024), (rows, 128), 128, grid="flat", ROWS=rows)

for t, wide, flip, hog in (32, 1, 0, 0), (32, 4, 0, 0), (16, 4, 0, 0), (32, 4, 1, 0), (16, 4, 0, 1):
    options = {"shared": 100_000 if hog else 8 * t * t, "TILE": t, "WIDE": wide, "FLIP": flip}
    add("coarsened", (1800, 1700, 1250), (t, t * wide), t * t, scales=SCALES, **options)

for threads, cols, rolled in (64, 16, 0), (128, 32, 0), (256, 64, 0), (64, 16, 1):
    macros = {"THREADS": threads, "COLS": cols, "ROLLED": rolled}
    add("rank_one", (2048, 1536, 1024), (threads, cols), threads, **macros)

for size, variants in {
    (4096, 3072, 2048): [
        (128, 128, 16, 64, 64, 1),
        (128, 128, 8, 32, 64, 2),
        (64, 64, 16, 32, 32, 1),
        (128, 256, 16, 64, 64, 1),
        (128, 128, 16, 64, 64, 4),  # spills
    ],
    (640, 768, 4096): [
        (128, 128, 16, 64, 64, 1),
        (64, 128, 16, 32, 32, 1),
        (64, 64, 16, 16, 32, 1),
    ],
}.items():
    for bm, bn, bk, wm, wn, resident in variants:
        macros = {"BM": bm, "BN": bn, "BK": bk, "WM": wm, "WN": wn, "RESIDENT": resident}
        add("warp_tiles", size, (bm, bn), bm // wm * (bn // wn) * 32, scales=SCALES, **macros)

for real, types, size, variants in [
    ("float", F32, (3333, 2777, 1500), [(4, 0), (4, 1), (8, 1)]),
    ("double", F64, (2100, 2300, 1900), [(2, 1), (4, 0), (6, 1)]),
]:
    for r, ahead in variants:
        add("prefetched", size, (16 * r, 16 * r), 256, types, REAL=real, R=r, AHEAD=ahead)

for t, swapped in (4, 0), (8, 0), (16, 0), (16, 1):
    add("batched", (512, 512, 512), (2 * t, 2 * t), (t, t), z=24, TILE=t, SWAPPED=swapped)

for rows, pairs in (2, 1), (8, 1), (8, 4), (16, 2):
    add("half_pairs", (3072, 3584, 2048), (8 * rows, 64 * pairs), 256, F16, ROWS=rows, PAIRS=pairs)

for r, staged, pad in (2, 0, 0), (4, 1, 0), (4, 1, 1), (8, 1, 1):
    options = {"b_transposed": True, "R": r, "STAGED": staged, "PAD": pad}
    add("dp4a_quads", (2560, 2048, 3072), (16 * r, 16 * r), 256, KINDS[2], **options)

for rows, buffers in (2, 1), (4, 1), (4, 3), (8, 2):
    bm = 16 * rows
    boxes = [((32, bm), 0), ((64, 32), 0), ((64, bm), 0)]
    options = {"shared": 128 * (bm + 64) * buffers + 1024, "ROWS": rows, "BUFFERS": buffers}
    add("tma_sgemm", (2500, 2200, 1800), (bm, 64), 256, boxes=boxes, **options)

# ---- wmma

for kind, size, variants in [
    (0, (2000, 2496, 1520), [(1, 4, 4), (4, 2, 4), (4, 1, 1)]),
    (3, (1536, 1536, 1024), [(1, 4, 4), (2, 2, 2), (8, 1, 4)]),
]:
    for wide, x, y in variants:
        tile, macros = (16 * y, 16 * wide * x), {"KIND": kind, "WIDE": wide}
        add("wmma_strip", size, tile, (32 * x, y), KINDS[kind], scales=SCALES, **macros)

for kind, size, variants in [
    (1, (4096, 3584, 2560), [(2, 4, 16, 16), (2, 4, 0, 16), (1, 2, 16, 16), (2, 4, 16, 2)]),
    (2, (3072, 3072, 4096), [(2, 4, 32, 16), (2, 4, 0, 16), (1, 4, 32, 4)]),
    (3, (2048, 4096, 1024), [(2, 4, 16, 16), (2, 2, 0, 16), (1, 1, 16, 4)]),
]:
    for fm, fn, skew, width in variants:
        chunk = {2: "short", 4: "int", 16: "int4"}[width]
        macros = {"KIND": kind, "FM": fm, "FN": fn, "SKEW": skew, "CHUNK": chunk}
        add("wmma_skewed", size, (64 * fm, 32 * fn), 256, KINDS[kind], b_transposed=True, **macros)

# ---- mma.sync

for kind, size, variants in [
    (2, (2048, 2304, 2080), [(1, 1, 1), (2, 4, 1), (4, 4, 1)]),
    (1, (512, 512, 8192), [(2, 4, 1), (2, 4, 4), (2, 4, 16), (2, 4, 64)]),
]:
    for fm, fn, z in variants:
        options = {"z": z, "KIND": kind, "FM": fm, "FN": fn, "SPLIT": int(z > 1)}
        add("mma_by_hand", size, (16 * fm, 32 * fn), 128, KINDS[kind], b_transposed=True, **options)

for warps, pad in (1, 8), (4, 0), (4, 8), (8, 8):
    add("mma_padded", (3584, 3200, 2048), (32 * warps, 64), 32 * warps, F16, WARPS=warps, PAD=pad)

for kind, size, variants in [
    (
        0,
        (8192, 6144, 4096),
        [
            (128, 128, 64, 4, 8, 1),
            (128, 128, 64, 2, 1, 1),
            (256, 128, 64, 4, 8, 1),
            (128, 128, 32, 3, 8, 0),
        ],
    ),
    (
        3,
        (1792, 2304, 3072),
        [(128, 128, 32, 4, 4, 1), (64, 64, 32, 3, 4, 1), (128, 256, 64, 3, 4, 1)],
    ),
]:
    for bm, bn, wn, stages, band, xor in variants:
        options = {"grid": "flat", "shared": 64 * (bm + bn) * stages, "b_transposed": True}
        options |= {"KIND": kind, "BM": bm, "BN": bn, "WN": wn}
        options |= {"STAGES": stages, "BAND": band, "XOR": xor}
        add("mma_rasterised", size, (bm, bn), bm // 2 * (bn // wn), KINDS[kind], **options)

for f, pad, pending in (2, 4, 1), (4, 4, 1), (4, 0, 1), (4, 4, 0):
    options = {"b_transposed": True, "F": f, "PAD": pad, "IN_FLIGHT": pending}
    add("dmma_ping_pong", (2900, 2150, 1600), (16 * f, 16 * f), 128, F64, **options)

for warps, stages in (4, 1), (4, 3), (8, 3), (8, 6):
    tile = 16 * warps, 128
    options = {"box_rows": tile, "KIND": 1, "WARPS": warps, "STAGES": stages}
    add_swizzled("tma_mma", (3840, 4096, 3072), tile, 32 * warps + 32, KINDS[1], stages, **options)

# ---- wgmma

for name, size, variants in [
    ("F16", (3072, 4096, 2560), [(1, 64, 1), (2, 128, 1), (2, 128, 3), (2, 256, 4)]),
    ("INT8", (2048, 2560, 8192), [(1, 128, 2), (2, 64, 4), (2, 256, 3)]),
]:
    for groups, bn, slots in variants:
        tile, macros = (64 * groups, bn), {"TYPE": name, "GROUPS": groups, "BN": bn, "SLOTS": slots}
        add_swizzled("wgmma_cp_async", size, tile, 128 * groups, TYPES[name], slots, **macros)

for name, size, variants in [
    ("TF32", (3000, 3500, 2000), [(1, 64, 2), (2, 128, 1), (2, 128, 3)]),
    ("F16", (1500, 5000, 4104), [(1, 128, 4), (2, 192, 2), (3, 128, 4)]),
]:
    for groups, bn, slots in variants:
        tile, macros = (64 * groups, bn), {"TYPE": name, "GROUPS": groups, "BN": bn, "SLOTS": slots}
        threads, types = 128 * groups, TYPES[name]
        add_swizzled("wgmma_register_a", size, tile, threads, types, slots, box_rows=tile, **macros)

for size, variants in {
    (6144, 7168, 4096): [(256, 3, 132), (128, 5, 132), (128, 2, 132), (256, 3, 64)],
    (5000, 4600, 520): [(256, 3, 132), (128, 4, 132), (64, 3, 264)],
}.items():
    for bn, slots, grid in variants:
        options = {"box_rows": (128, bn, 64), "spare": 256 * bn, "BN": bn, "SLOTS": slots}
        types = bfloat16, bfloat16
        add_swizzled("wgmma_persistent", size, (128, bn), 384, types, slots, grid=grid, **options)

for bn, slots, multicast in (256, 4, 1), (256, 4, 0), (128, 3, 1), (64, 6, 1):
    options = {"box_rows": (64, bn), "TYPE": "F16", "BN": bn, "SLOTS": slots}
    size, types = (4608, 5120, 5120), TYPES["F16"]
    add_swizzled("wgmma_pairs", size, (128, bn), 288, types, slots, MULTICAST=multicast, **options)

# ---- Bound by memory

for threads, z in (128, 1), (128, 8), (256, 64):
    add("vector_matrix", (1, 7000, 6000), (1, threads), threads, z=z)

for tree, threads in (0, 1024), (1, 256), (2, 128):
    add("tree_gemv", (8192, 1, 7168), (1, 1), threads, KINDS[0], TREE=tree)

for v, x, y in (1, 8, 32), (2, 32, 8), (4, 8, 8):
    add("register_transpose", (6000, 4400, 1), (v * y, v * x), (x, y), V=v)

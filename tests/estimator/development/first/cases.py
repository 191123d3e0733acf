"""The launches on which the timing model is developed. A size is a cube's side, or (m, n, k)."""

from pathlib import Path

from launches import Case

HERE = Path(__file__).parent
F16, F32, F64, INT8 = ("f2", "f2"), ("f4", "f4"), ("f8", "f8"), ("i1", "i4")
F16_TO_F32 = "f2", "f4"
HOG = 200 * 1024  # shared memory that leaves no room for a second block
CASES = []


def add(family, stem, defines, function, grid, block, shared, size, arguments):
    settings = [f"{key}={value}" for key, value in defines.items() if key not in ("MMA", "OUT")]
    geometry = [f"block={block[0]}x{block[1]}", *[f"slices={grid[2]}"] * (grid[2] > 1)]
    words = [stem, *settings, *geometry, *[f"shared={shared}"] * (shared > 0)]
    name = " ".join([*words, "x".join(map(str, size))])
    file = str(HERE / f"{stem}.cu")
    CASES.append(Case(name, family, file, defines, function, grid, (*block, 1), shared, arguments))


def gemm(family, stem, tile, block, sizes, types=F32, shared=0, slices=1, **defines):
    for size in sizes:
        m, n, k = size = size if isinstance(size, tuple) else (size,) * 3

        def arguments(array, tensor_map, m=m, n=n, k=k):
            # B is as large in either order, and only a tensor map looks at its shape.
            a, b = array((m, k), types[0]), array((n, k), types[0])
            if family == "wgmma":
                a, b = tensor_map(a, (64, tile[0]), 128), tensor_map(b, (64, tile[1]), 128)
            return [a, b, array((m, n), types[1]), m, n, k, *[n] * (stem == "load_width")]

        grid = -(-n // tile[1]), -(-m // tile[0]), slices
        add(family, stem, defines, "gemm", grid, block, shared, size, arguments)


def copy(stem, function, grid, block, m, n, **defines):
    def arguments(array, tensor_map):
        return [array((m, n), "f4"), array((m, n), "f4"), m, n]

    add("streaming", stem, defines, function, (*grid, 1), block, 0, (m, n), arguments)


def direct(family, x, y, sizes, types=F32, shared=0, across=0):
    name = "double" if types == F64 else "float"
    gemm(family, "direct", (y, x), (x, y), sizes, types, shared, REAL=name, B_K_MAJOR=across)


def vectors(family, sizes, buffers=2, apart=64, blocks=2, shared=0):
    defines = {"BUFFERS": buffers, "APART": apart, "BLOCKS": blocks}
    gemm(family, "vectors", (128, 128), (256, 1), sizes, shared=shared, **defines)


def patches(types, patch, sizes):
    names = {F64: ("double",) * 3, F16: ("half", "half2", "half"), INT8: ("char", "int", "int")}
    defines = dict(zip(("IN", "WORD", "OUT"), names[types], strict=True), PATCH=patch)
    gemm("types", "patches", (16 * patch,) * 2, (16, 16), sizes, types, **defines)


def async_mma(kind, side, stages, sizes, impatient=0, shared=0):
    types, operand, result, instruction = {
        "f16": (F16_TO_F32, "half", "float", "mma_m16n8k16_f16"),
        "tf32": (F32, "float", "float", "mma_m16n8k8_tf32"),
        "int8": (INT8, "char", "int", "mma_m16n8k32_int8"),
    }[kind]
    defines = {"IN": operand, "OUT": result, "MMA": instruction}
    defines |= {"SIDE": side, "STAGES": stages, "IMPATIENT": impatient}
    shared = shared or 256 * side * stages
    gemm("cp.async", "async_mma", (side, side), (128, 1), sizes, types, shared, **defines)


def tma_ring(groups, width, stages, specialised, sizes):
    defines = {"GROUPS": groups, "BN": width, "STAGES": stages, "SPECIALISED": specialised}
    block, shared = (128 * groups + 32 * specialised, 1), 128 * (64 * groups + width) * stages
    gemm("wgmma", "tma_ring", (64 * groups, width), block, sizes, F16, shared + 1024, **defines)


SQUARE, BIG, LINE = (32, 32), (128, 128), (256, 1)

gemm("global", "naive", SQUARE, SQUARE, [512, 1024, (1000, 1100, 900)])
gemm("global", "coalesced", SQUARE, SQUARE, [512, 2048, (1500, 1300, 1111), (4096, 4096, 64)])
direct("global", 16, 16, [1536])
direct("global", 256, 1, [2048])
direct("global", 16, 16, [1024], across=1)
direct("global", 32, 8, [1280], F64)

direct("occupancy", 4, 2, [768])
direct("occupancy", 1, 1, [512])
direct("occupancy", 32, 1, [1024])
direct("occupancy", 16, 16, [(64, 64, 8192)])
direct("occupancy", 32, 4, [1024], shared=HOG)
gemm("occupancy", "tiled", (4, 4), (4, 4), [1024], TILE=4)
gemm("occupancy", "tiled", (16, 16), (16, 16), [1536], shared=HOG, TILE=16)
vectors("occupancy", [512, (256, 256, 8192)])
vectors("occupancy", [3072], buffers=1, shared=HOG)

gemm("shared", "tiled", SQUARE, SQUARE, [512, 2048, (3000, 2500, 1001)])
gemm("shared", "tiled", (16, 16), (16, 16), [2048, (8192, 32, 4096)], TILE=16)
gemm("shared", "tiled", (8, 8), (8, 8), [1536], TILE=8)
for pad, across in [(0, 0), (1, 0), (0, 1), (1, 1), (2, 1)]:
    gemm("banks", "banks", SQUARE, SQUARE, [2048], REAL="float", PAD=pad, LOADS_ACROSS=across)
for pad in 0, 1:
    gemm("banks", "banks", SQUARE, SQUARE, [1024], F64, REAL="double", PAD=pad, LOADS_ACROSS=1)

for rows in 4, 8, 16:
    gemm(
        "registers", "strips", (64, 64), (4096 // rows, 1), [2048], REAL="float", TM=rows, ROLLED=0
    )
gemm("registers", "thread_tiles", BIG, (16, 16), [1024, 4096, (3000, 2900, 1001), (8192, 4096, 32)])
for rows, columns in (2, 2), (4, 4), (8, 4):
    tile = 16 * rows, 16 * columns
    gemm("registers", "thread_tiles", tile, (16, 16), [2560], TM=rows, TN=columns)
vectors("registers", [2048, 4096, (1664, 1408, 3000)])
vectors("registers", [3072], buffers=1)
vectors("registers", [3072], buffers=1, apart=4)
vectors("registers", [3072], blocks=1)

vectors("spills", [2048], blocks=3)
vectors("spills", [1536], buffers=1, blocks=4)
gemm("spills", "thread_tiles", (192, 192), (16, 16), [1536], TM=12, TN=12)
for rows in 8, 32:
    gemm("spills", "strips", (64, 64), (4096 // rows, 1), [1024], REAL="float", TM=rows, ROLLED=1)

patches(F64, 4, [1024, 3072])
patches(F64, 2, [2048])
patches(F16, 4, [2048])
patches(F16, 8, [4096])
patches(INT8, 4, [3072])
patches(INT8, 8, [4096])
gemm("types", "dp4a_plain", BIG, (16, 16), [4096, (2000, 1500, 1003)], INT8)

for slices, size in (1, (128, 128, 8192)), (32, (128, 128, 8192)), (8, 1024), (32, 512):
    gemm("atomics", "split_k", (16, 16), (16, 16), [size], slices=slices)

for lanes, width, m, k in [
    (32, 1, 8192, 8192),
    (32, 4, 8192, 8192),
    (32, 4, 2048, 2000),
    (8, 1, 6144, 5000),
    (1, 1, 4096, 4096),
]:
    gemm("streaming", "gemv", (256 // lanes, 1), LINE, [(m, 1, k)], LANES=lanes, WIDTH=width)
for staged, pad, m, n in [
    (0, 0, 4096, 4096),
    (1, 0, 4096, 4096),
    (1, 1, 4096, 4096),
    (1, 1, 5000, 7001),
    (1, 1, 1536, 1536),
]:
    grid = -(-n // 32), -(-m // 32)
    copy("transpose", "transpose", grid, (32, 8), m, n, STAGED=staged, PAD=pad)
copy("activation", "activate", (8192 * 16, 1), LINE, 8192, 4096, REPEATS=1, FAST=0)
copy("activation", "activate", (132, 1), LINE, 4096, 4096, REPEATS=1, FAST=0)
copy("activation", "activate", (2048, 1), LINE, 3000, 3000, REPEATS=8, FAST=0)
copy("activation", "activate", (2048, 1), LINE, 3000, 3000, REPEATS=16, FAST=1)

gemm("wmma", "wmma_plain", (16, 16), (32, 1), [1024, (3008, 2000, 1008)], F16)
for parts, size in (1, 2048), (2, 2560), (4, 4096):
    gemm("wmma", "wmma_direct", (32 * parts,) * 2, (128, 1), [size], F16_TO_F32, PARTS=parts)
gemm("wmma", "wmma_tiled", BIG, LINE, [1024, 4096], F16)
gemm("wmma", "wmma_tiled", BIG, LINE, [4096], F16, GAP=0)
for load in 1, 4, 16:
    gemm("wmma", "load_width", BIG, LINE, [3072], INT8, B_LOAD=load)

gemm("mma", "mma_f64_plain", SQUARE, (32, 1), [2048, (1000, 1500, 777)], F64)
for tall, pad in (0, 4), (1, 4), (1, 0):
    gemm("mma", "shared_dmma", (64, 64), (128, 1), [2560], F64, TALL=tall, PAD=pad)
for swizzle, depth in (0, 8), (1, 8), (1, 16):
    gemm("mma", "mma_plain", BIG, LINE, [4096], F16, SWIZZLE=swizzle, MMA_K=depth)

gemm("cp.async", "mma_ring", BIG, LINE, [1024, 4096, (8192, 8192, 128)], F16, 3 * 32768)
gemm("cp.async", "mma_ring", BIG, LINE, [4096], F16, 5 * 32768, STAGES=5)
async_mma("f16", 128, 3, [4096])
async_mma("f16", 128, 3, [4096], impatient=1)
async_mma("f16", 128, 3, [4096], shared=HOG)
async_mma("f16", 128, 3, [4096], impatient=1, shared=HOG)
async_mma("f16", 64, 4, [3072, (64, 8192, 8192)])
async_mma("tf32", 128, 3, [3072])
async_mma("tf32", 64, 2, [1536], impatient=1)
async_mma("int8", 128, 3, [4096])

gemm("wgmma", "wgmma_plain", BIG, LINE, [1024, 4096, (3000, 5000, 1000)], F16)
tma_ring(1, 64, 1, 0, [2048])
tma_ring(2, 256, 1, 0, [4096])
tma_ring(2, 128, 3, 0, [4096])
tma_ring(2, 256, 4, 0, [4096])
tma_ring(1, 32, 4, 1, [2048])
tma_ring(2, 64, 4, 1, [3072])
tma_ring(2, 128, 5, 1, [4096, (128, 8192, 8192)])
tma_ring(2, 256, 4, 1, [2048, 8192, (6000, 6000, 256)])

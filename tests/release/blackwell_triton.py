"""Kernels in Triton and Gluon for Blackwell. They are compiled, and never launched by Triton."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gn
from triton.experimental.gluon.language.nvidia import blackwell as bw
from triton.experimental.gluon.language.nvidia.blackwell import mbarrier, tma


@triton.jit
def tile(x, first, second, size, COUNT: tl.constexpr, SPAN: tl.constexpr, TURNED: tl.constexpr):
    """A tile of a matrix with `size` elements in each row, or in each column if it is turned."""
    rows, cols = first + tl.arange(0, COUNT)[:, None], second + tl.arange(0, SPAN)[None, :]
    return x + (cols * size + rows if TURNED else rows * size + cols)


@triton.jit
def product(
    a, b, d, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, ORDER: tl.constexpr
):
    top, left = tl.program_id(0) * BM, tl.program_id(1) * BN
    A_TURNED: tl.constexpr = ORDER[0] == "t"
    B_TURNED: tl.constexpr = ORDER[1] == "t"
    total = tl.zeros((BM, BN), d.dtype.element_ty)
    for start in range(0, k, BK):
        x = tl.load(tile(a, top, start, m if A_TURNED else k, BM, BK, A_TURNED))
        y = tl.load(tile(b, start, left, k if B_TURNED else n, BK, BN, B_TURNED))
        total = tl.dot(x, y, total, out_dtype=d.dtype.element_ty)
    tl.store(tile(d, top, left, n, BM, BN, False), total)


@triton.jit
def scaled(
    a, b, a_scales, b_scales, d, n, k, BN: tl.constexpr, KIND: tl.constexpr, BLOCK: tl.constexpr
):
    PACKED: tl.constexpr = 2 if KIND == "e2m1" else 1
    BK: tl.constexpr = 128 * PACKED
    top, left = tl.program_id(0) * 128, tl.program_id(1) * BN
    total = tl.zeros((128, BN), tl.float32)
    for start in range(0, k, BK):
        x = tl.load(tile(a, top, start // PACKED, k // PACKED, 128, 128, False))
        y = tl.load(tile(b, start // PACKED, left, k // PACKED, 128, BN, True))
        x_scales = tl.load(tile(a_scales, top, start // BLOCK, k // BLOCK, 128, BK // BLOCK, False))
        y_scales = tl.load(tile(b_scales, left, start // BLOCK, k // BLOCK, BN, BK // BLOCK, False))
        total = tl.dot_scaled(x, x_scales, KIND, y, y_scales, KIND, total)
    tl.store(tile(d, top, left, n, 128, BN, False), total)


@triton.jit
def packed_nvfp4(a, b, a_scales, b_scales, d, k):
    """Scales come in the order that tcgen05.cp wants: 32 rows of 4 × 4 for each 64 of K."""
    total = tl.zeros((128, 128), tl.float32)
    for step in range(k // 256):
        x, y = a.load([0, 128 * step]), b.load([0, 128 * step])
        x_scales = unpacked(a_scales.load([0, 0, 4 * step, 0, 0]))
        y_scales = unpacked(b_scales.load([0, 0, 4 * step, 0, 0]))
        total = tl.dot_scaled(x, x_scales, "e2m1", y.T, y_scales, "e2m1", total)
    tl.store(tile(d, 0, 0, 128, 128, 128, False), total)


@triton.jit
def unpacked(scales):
    return scales.reshape(1, 4, 32, 4, 4).trans(0, 3, 2, 1, 4).reshape(128, 16)


@triton.jit
def persistent(a, b, d, tiles, k, SPECIALISED: tl.constexpr):
    for number in tl.range(
        tl.program_id(0), tiles, tl.num_programs(0), warp_specialize=SPECIALISED
    ):
        total = tl.zeros((128, 64), tl.float32)
        for start in range(0, k, 64):
            total = tl.dot(a.load([128 * number, start]), b.load([0, start]).T, total)
        tl.store(tile(d, 128 * number, 0, 64, 128, 64, False), total)


@gluon.jit
def store_sums(d, sums, ROWS: gn.constexpr, COLS: gn.constexpr, SHAPE: gn.constexpr):
    layout: gn.constexpr = sums.get_reg_layout(instr_variant=SHAPE)
    rows = gn.arange(0, ROWS, gn.SliceLayout(1, layout))[:, None]
    cols = gn.arange(0, COLS, gn.SliceLayout(0, layout))[None, :]
    gn.store(d + rows * COLS + cols, sums.load(layout))


@gluon.jit
def pair(a, b, d, k, M: gn.constexpr, N: gn.constexpr):
    a_tile = gn.allocate_shared_memory(a.dtype, a.block_shape, a.layout)
    b_tile = gn.allocate_shared_memory(b.dtype, b.block_shape, b.layout)
    layout: gn.constexpr = bw.TensorMemoryLayout((M // 2, N), 1, [[1, 0]], two_ctas=True)
    sums = bw.allocate_tensor_memory(gn.float32, (M, N), layout)
    full, done = mbarrier.allocate_mbarrier(two_ctas=True), mbarrier.allocate_mbarrier()
    mbarrier.init(full, 1)
    mbarrier.init(done, 1)
    for step in range(k // 64):
        mbarrier.expect(full, a.nbytes_per_cta + b.nbytes_per_cta)
        tma.async_load(a, [0, 64 * step], full, a_tile)
        tma.async_load(b, [0, 64 * step], full, b_tile)
        mbarrier.wait(full, step % 2)
        bw.tcgen05_mma(a_tile, b_tile.permute((1, 0)), sums, use_acc=step > 0, mbarriers=[done])
        mbarrier.wait(done, step % 2)
    store_sums(d, sums, M, N, "32x32b")


@gluon.jit
def round_trip(x, y, STORE: gn.constexpr, LOAD: gn.constexpr, STRIDE: gn.constexpr):
    """Into tensor memory in one shape, or by tcgen05.cp, and out in another."""
    dtype: gn.constexpr = x.dtype.element_ty
    cells = bw.allocate_tensor_memory(dtype, (128, 64), bw.TensorMemoryLayout((128, 64), STRIDE))
    layout: gn.constexpr = cells.get_reg_layout(instr_variant=LOAD if STORE == "cp" else STORE)
    rows = gn.arange(0, 128, gn.SliceLayout(1, layout))[:, None]
    values = gn.load(x + rows * 64 + gn.arange(0, 64, gn.SliceLayout(0, layout))[None, :])
    if STORE == "cp":
        staged = gn.allocate_shared_memory(dtype, (128, 64), gn.NVMMASharedLayout(128, 32), values)
        done = mbarrier.allocate_mbarrier()
        mbarrier.init(done, 1)
        bw.fence_async_shared()
        bw.tcgen05_copy(staged, cells)
        bw.tcgen05_commit(done)
        mbarrier.wait(done, 0)
    else:
        cells.store(values)
    store_sums(y, cells, 128, 64, LOAD)

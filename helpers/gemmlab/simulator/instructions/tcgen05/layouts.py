"""Where things lie: in tensor memory, and in the bits of the two descriptors."""

import numpy as np

from ...masks import WARP, Array

Fields = dict[str, tuple[int, int]]  # the lowest bit and the width of each

SHARED_DESCRIPTOR: Fields = {
    "start address": (0, 14),
    "leading byte offset": (16, 14),
    "stride byte offset": (32, 14),
    "version": (46, 3),
    "base offset": (49, 3),
    "absolute": (52, 1),
    "swizzle": (61, 3),
}
_OPERANDS: Fields = {
    "A type": (7, 3),
    "B type": (10, 3),
    "negate A": (13, 1),
    "negate B": (14, 1),
    "transpose A": (15, 1),
    "transpose B": (16, 1),
    "N / 8": (17, 6),
}
INSTRUCTION_DESCRIPTOR: Fields = {
    "sparse": (2, 1),
    "saturate": (3, 1),
    "D type": (4, 2),
    **_OPERANDS,
    "M / 16": (24, 5),
}
SCALED_DESCRIPTOR: Fields = {
    "sparse": (2, 1),
    "B scale byte": (4, 2),
    **_OPERANDS,
    "scale type": (23, 1),
    "M / 16": (24, 5),
    "A scale byte": (29, 2),
}
SWIZZLES = {0: 0, 1: 128, 2: 128, 4: 64, 6: 32}  # in bytes; mode 1 moves 32 bytes at a time
MOVE_SHAPES = {"32x32b": 1, "16x64b": 1, "16x128b": 2, "16x256b": 4, "16x32bx2": 1}  # registers


def unpack(fields: Fields, bits: int) -> dict[str, int]:
    return {name: bits >> low & (1 << width) - 1 for name, (low, width) in fields.items()}


def moved_cells(shape: str, registers: int) -> tuple[Array, Array]:
    """The lane and column that `tcgen05.ld` or `st` pairs with each thread's each register.

    In 16x32bx2, the instruction adds an offset to the columns of the upper 16 threads.
    """
    thread, register = np.indices((WARP, registers))
    group, member = np.divmod(thread, 4)
    return {
        "32x32b": (thread, register),
        "16x64b": (group + member % 2 * 8, member // 2 + register * 2),
        "16x128b": (group + register % 2 * 8, member + register // 2 * 4),
        "16x256b": (group + register // 2 % 2 * 8, member * 2 + register % 2 + register // 4 * 8),
        "16x32bx2": (thread % 16, register),
    }[shape]


def accumulator_cells(rows: int, columns: int, is_pair: bool) -> tuple[Array, Array]:
    """The lane and column of each element of one block's part of D. They broadcast."""
    row, column = np.arange(rows)[:, None], np.arange(columns)[None]
    if rows == 128:
        return row, column
    if is_pair:  # the right half lies below the left
        return row + column // (columns // 2) * 64, column % (columns // 2)
    return row // 16 * WARP + row % 16, column


def scale_cells(rows: int) -> tuple[Array, Array]:
    """The cell with the scales of each row of A or column of B, in each of its four copies."""
    row = np.arange(rows)[None]
    return np.arange(4)[:, None] * WARP + row % WARP, row // WARP

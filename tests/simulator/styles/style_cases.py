"""Arguments and launch geometry for twenty kernels written in styles unlike the course's."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16
from numpy import (
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)

import gemmlab as gl

HERE = Path(__file__).parent


@dataclass
class Matrix:
    """An array passed as the struct of matrix_structs.cu; columns past `width` are padding."""

    array: np.ndarray
    width: int

    def struct(self, address):
        height, pitch = self.array.shape
        return struct("i4, i4, i4, u8", height, self.width, pitch, address)


@dataclass
class Out:
    """An argument that is read back and compared."""

    name: str
    initial: np.ndarray | Matrix


@dataclass
class Case:
    grid: tuple
    block: tuple
    arguments: list
    shared: int = 0


def struct(fields, *values):
    record = np.zeros(1, np.dtype(fields, align=True))  # zeros, so that the padding is defined
    record[0] = values
    return record[0]


def out(name, dtype, *shape):
    return Out(name, np.zeros(shape, dtype))


def ints(*values):
    return [int32(value) for value in values]


# numpy keeps a bit generator's raw stream the same in every release, but not its distributions.
_bits = np.random.PCG64(2027)


def whole(dtype, low, high, *shape):
    """Whole numbers from low up to, but not including, high."""
    return ((_bits.random_raw(shape) % uint64(high - low)).astype(int64) + low).astype(dtype)


def real(dtype, *shape):
    """Numbers between -1 and 1."""
    return (whole(float64, -(2**52), 2**52, *shape) / 2**52).astype(dtype)


PRIME = 2**61 - 1

# Add new cases at the end: each draws its inputs where the one before left off.
# fmt: off
CASES = {
    "first_attempt": Case((5, 1, 1), (100, 1, 1), [
        int8(ord("T")), int8(ord("N")), *ints(19, 23, 13), float64(1.1), real(float32, 13, 19),
        real(float32, 13, 23), float32(-0.4), Out("c", real(float32, 19, 23)),
        out("skipped", int16, 19, 23)]),
    "matrix_structs": Case((3, 2, 1), (8, 8, 1), [
        Matrix(real(float32, 13, 22), 19), Matrix(real(float32, 19, 21), 21),
        Out("c", Matrix(real(float32, 13, 24), 21))]),
    "activation_switch": Case((2, 1, 1), (96, 1, 1), [
        real(float32, 13, 11), real(float32, 35, 11), real(float32, 35), out("y", float32, 13, 35),
        uint32(13), uint32(35), uint32(11)]),
    "complex_doubles": Case((2, 2, 1), (7, 5, 1), [
        int64(11), int64(9), int64(6), real(float64, 6, 11, 2), real(float64, 9, 6, 2),
        out("c", float64, 9, 11, 2), out("special", float64, 9, 11, 8)]),
    "codebook_batches": Case((2, 2, 2), (6, 4, 3), [
        real(float32, 5, 7, 14), whole(uint8, 0, 256, 11, 7), out("y", float32, 5, 7, 11),
        struct("i4, i4, i4", 7, 11, 14), int32(5)], shared=3 * 4 * 14 * 4 + 6 * 7),
    "nearest_neighbours": Case((2, 1, 1), (32, 1, 1), [
        real(float32, 37, 7), real(float32, 11, 7), out("scores", float32, 37, 5),
        out("indices", int32, 37, 5), *ints(37, 11, 7, 5)]),
    "templates_and_lambdas": Case((2, 2, 1), (4, 4, 1), [
        real(float32, 17, 10), real(float32, 10, 28), out("d", float32, 17, 28), *ints(17, 28, 10),
        struct("?, f4, (5,)f4", True, 1.5, real(float32, 5))]),
    "half_pairs": Case((2, 2, 1), (8, 8, 1), [
        real(float16, 13, 9), real(float16, 9, 22), out("product", float16, 13, 22),
        out("gated", float16, 13, 22), out("folded", float16, 13, 11),
        out("rounded", int32, 13, 11), float16(0.7), *ints(13, 11, 9)]),
    "modular_product": Case((5, 1, 1), (16, 1, 1), [
        whole(uint64, 0, PRIME, 5, 7), whole(uint64, 0, PRIME, 7, 13),
        out("residues", uint64, 5, 13), out("wide", int64, 5, 13, 2),
        out("narrow", int32, 5, 13, 4), uint64(PRIME), *ints(5, 13, 7)]),
    "binary_network": Case((7, 1, 1), (32, 1, 1), [
        real(float32, 7, 77), whole(uint32, 0, 2**32, 29, 3), out("dots", int32, 7, 29),
        out("signs", uint32, 7), out("digests", uint32, 7, 29, 4), *ints(29, 77)]),
    "warp_softmax": Case((3, 1, 1), (128, 1, 1), [
        real(float32, 10, 13), real(float32, 27, 13), out("weights", float32, 10, 27),
        out("running", float32, 10, 27), out("facts", int32, 10, 27, 4), *ints(10, 27, 13)]),
    "atomic_split_k": Case((5, 3, 1), (32, 3, 1), [
        whole(float32, -3, 4, 5, 17), whole(float32, -3, 4, 17, 13), out("c", float32, 5, 13),
        out("c_half", float16, 5, 13), out("c_brain", bfloat16, 5, 13),
        out("row_sums", float16, 5, 2), out("squares", float64, 1), out("peaks", float32, 5),
        out("stats", int32, 5), out("checksum", uint64, 1), *ints(13, 17)]),
    "last_block_norm": Case((7, 1, 1), (64, 1, 1), [
        real(float32, 7, 9), real(float32, 9, 45), out("c", float32, 7, 45),
        out("row_squares", float32, 7), *ints(45, 9)]),
    "quantised_layer": Case((2, 1, 1), (32, 1, 1), [
        whole(int8, -128, 128, 9, 20), whole(int8, -128, 128, 20, 20), out("y", int8, 9, 20),
        out("sums", int32, 9, 20), out("extras", uint32, 9, 5, 2), int8(-7), float32(0.004),
        uint16(9), uint16(5), int32(5)]),
    "wmma_tall_half": Case((1, 2, 1), (96, 2, 1), [
        real(float16, 48, 64), real(float16, 24, 48), Out("c", real(float32, 24, 64)),
        out("d", float16, 24, 64), *ints(64, 24, 48), float32(1.25), float32(-0.3)]),
    "wmma_wide_bf16": Case((2, 2, 1), (32, 1, 1), [
        real(bfloat16, 13, 37), real(bfloat16, 42, 37), real(bfloat16, 42),
        out("y", bfloat16, 13, 42), out("gated", bfloat16, 13, 21), *ints(13, 42, 37)]),
    "wmma_split_tf32": Case((2, 2, 1), (64, 1, 1), [
        real(float32, 35, 19), real(float32, 19, 21), out("d", float32, 35, 21),
        *ints(35, 21, 19)], shared=32 * 16 * 4),
    "wmma_bytes": Case((3, 1, 1), (32, 4, 1), [
        whole(int8, -128, 128, 2, 32, 16), whole(int8, -128, 128, 2, 48, 16),
        whole(int32, -1000, 1000, 32, 48), out("as_signed", int32, 32, 48),
        out("as_unsigned", int32, 32, 48), *ints(48, 32)]),
    "mma_macros": Case((2, 2, 1), (64, 1, 1), [
        real(float16, 21, 40), real(float16, 40, 24), out("d", float16, 21, 24),
        *ints(21, 24, 40)]),
    "async_ring": Case((2, 2, 1), (64, 1, 1), [
        real(float32, 19, 37), real(float32, 37, 28), out("d", float32, 19, 28),
        *ints(19, 28, 37)]),
}
# fmt: on


def run(name):
    """Launch one case on the current back end and return its outputs by name."""
    case = CASES[name]
    arguments, inputs, outputs = [], [], {}
    for argument in case.arguments:
        value = argument.initial if isinstance(argument, Out) else argument
        if isinstance(value, np.generic):
            arguments.append(value)
            continue
        array = gl.to_gpu(value.array if isinstance(value, Matrix) else value)
        inputs.append(array)  # a struct holds only an address, which keeps nothing alive
        arguments.append(value.struct(array.ptr) if isinstance(value, Matrix) else array)
        if isinstance(argument, Out):
            outputs[argument.name] = array
    kernel = gl.load(HERE / f"{name}.cu").get_function(name)
    kernel(*arguments, grid=case.grid, block=case.block, shared=case.shared)
    return {key: gl.to_host(array) for key, array in outputs.items()}

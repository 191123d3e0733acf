"""Tensor maps for TMA, the Tensor Memory Accelerator."""

import ctypes
from functools import lru_cache

from cuda.bindings import driver

from .context import Gpu, check, in_context

_ELEMENTS = {
    "u8": "UINT8",
    "u16": "UINT16",
    "u32": "UINT32",
    "u64": "UINT64",
    "s32": "INT32",
    "s64": "INT64",
    "f16": "FLOAT16",
    "bf16": "BFLOAT16",
    "tf32": "TFLOAT32",
    "f32": "FLOAT32",
    "f64": "FLOAT64",
}
_SWIZZLES = {0: "NONE", 32: "32B", 64: "64B", 128: "128B"}
_SIZE = 128


@lru_cache(maxsize=1024)
@in_context
def encode(
    gpu: Gpu,
    address: int,
    element: str,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    box: tuple[int, ...],
    swizzle: int,
) -> bytes:
    result = driver.cuTensorMapEncodeTiled(
        getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{_ELEMENTS[element]}"),
        len(shape),
        address,
        [driver.cuuint64_t(side) for side in shape],
        [driver.cuuint64_t(stride) for stride in strides or (0,)],  # the list may not be empty
        [driver.cuuint32_t(side) for side in box],
        [driver.cuuint32_t(1) for _ in box],
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{_SWIZZLES[swizzle]}"),
        driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    if result[0] == driver.CUresult.CUDA_ERROR_INVALID_VALUE:
        raise ValueError(
            f"no tensor map has {element} elements at {address:#x} with {shape=}, {strides=}, "
            f"{box=} and {swizzle=}. The address, the strides and a row of the box must be "
            "multiples of 16 bytes, the box's sides at most 256, and its rows within the swizzle."
        )
    return ctypes.string_at(check(result).getPtr(), _SIZE)

"""The decoders of all instructions. Importing a module registers its own."""

from . import (
    atomics,
    barriers,
    bits,
    bulk_copies,
    clusters,
    compare,
    control,
    convert,
    copies,
    floating,
    integer,
    matrix,
    mbarrier,
    moves,
    tensor_maps,
    warp,
)

__all__ = [
    "atomics",
    "barriers",
    "bits",
    "bulk_copies",
    "clusters",
    "compare",
    "control",
    "convert",
    "copies",
    "floating",
    "integer",
    "matrix",
    "mbarrier",
    "moves",
    "tensor_maps",
    "warp",
]

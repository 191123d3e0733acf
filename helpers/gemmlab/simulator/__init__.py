"""Runs PTX on the CPU with numpy, finds its bugs and counts its memory traffic."""

from .budget import TooLarge
from .counters import Access, Counts
from .memory import Allocation, allocate
from .program import Program
from .rehearsal import Rehearsals
from .tensor_map import encode_tensor_map

__all__ = [
    "Access",
    "Allocation",
    "Counts",
    "Program",
    "Rehearsals",
    "TooLarge",
    "allocate",
    "encode_tensor_map",
]

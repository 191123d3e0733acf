"""Blackwell's tensor cores (sm_100a) and their tensor memory, from the PTX ISA."""

from . import allocation, mma, moves, queue

__all__ = ["allocation", "mma", "moves", "queue"]

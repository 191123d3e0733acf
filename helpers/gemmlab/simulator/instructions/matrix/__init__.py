"""Matrix instructions: mma, WMMA, wgmma and the loads and stores that feed them."""

from . import mma, moves, wgmma, wmma

__all__ = ["mma", "moves", "wgmma", "wmma"]

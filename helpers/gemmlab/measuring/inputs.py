"""A reference is only as good as the operands behind it: they must be written, and left alone."""

from typing import Any

import numpy as np

from gemmlab import runtime


def unwritten(x: np.ndarray) -> np.ndarray:
    """Where every byte is still 0xFF, as `empty` left it.

    Neither numpy nor a GPU makes that NaN, or that bool. An integer may really be −1.
    """
    if x.dtype.kind in "iu" or x.itemsize > 8:
        return np.zeros(x.shape, bool)
    return x.view(f"i{x.itemsize}") == -1


def require_written(name: str, x: np.ndarray) -> None:
    if count := np.count_nonzero(unwritten(x)):
        raise AssertionError(
            f"{count} of the {x.size} elements of {name} were never written (their bytes are all "
            "0xFF, as in fresh memory), so there is nothing to check against. "
            "Are the arguments in the right order?"
        )


def require_unchanged(name: str, array: Any, before: np.ndarray) -> None:
    """`array` is the device copy of `before` that a kernel was given to read."""
    now = runtime.to_host(array)
    bits = f"V{now.itemsize}"  # so that NaN equals NaN
    if count := np.count_nonzero(now.view(bits) != before.astype(now.dtype).view(bits)):
        raise AssertionError(changed(name, int(count), now.size))


def changed(name: str, count: int, size: int) -> str:
    return (
        f"{count} of the {size} elements of {name} were overwritten, but it is an input. "
        "Are the arguments in the right order?"
    )

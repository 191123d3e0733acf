"""The reference after an epilogue, which is any numpy function of the whole product.

We cannot look inside it. So we nudge its input by the slack, and see how far its output moves.
"""

from collections.abc import Callable, Iterator

import numpy as np

from gemmlab.measuring.reference import Product, is_exact
from gemmlab.measuring.rounding import roundoff

Epilogue = Callable[[np.ndarray], np.ndarray]

EPILOGUE_ROUNDINGS = 16  # library functions such as tanhf err by several units


def slacks_after(epilogue: Epilogue, product: Product, values: np.ndarray) -> Iterator[np.ndarray]:
    """The slack around the epilogue's `values`. It grows with each nudge, so stop at a pass."""
    before, unit = product.values, roundoff(product.sum_dtype)
    if is_exact(before.dtype) and is_exact(values.dtype):
        yield np.zeros(())
        return
    values = values.astype(np.float64)
    size, functions = _finite_size(values), EPILOGUE_ROUNDINGS * unit
    # Terms may cancel inside it, as in 1 + tanh(x). They are of the size of its outputs, unless
    # those grow faster than its inputs, as with exp.
    gain = _mean_size(epilogue(np.sign(before)))
    inner = min(size.max(initial=0), max(gain, 1) * max(_mean_size(before), 1))
    size += min(inner, _mean_size(values))
    own = functions * size + float(np.finfo(product.sum_dtype).smallest_normal)
    if is_exact(before.dtype):
        yield own + functions * inner
        return
    step = product.slack + functions * np.abs(before)
    step[~np.isfinite(step)] = 0

    def moved(signs: np.ndarray | int) -> np.ndarray:
        return np.abs(np.asarray(epilogue(before + signs * step), np.float64) - values)

    down, up = moved(-1), moved(1)
    furthest = np.fmax(down, up)
    yield own + furthest

    # Softmax ignores a nudge that all its inputs share, but rounding moves them apart.
    coins = np.random.default_rng(0).random(before.shape) < 0.5
    if values.shape == before.shape and all(
        np.array_equal(moved(np.where(ups, 1, -1)), np.where(ups, up, down), equal_nan=True)
        for ups in (coins, _first_alone(before.shape))
    ):
        yield own + furthest + functions * inner  # each output depends on its own input alone
        return
    own += max(before.shape) * unit * size  # it may add up a row or a column
    for signs in _patterns(before):
        furthest = np.fmax(furthest, np.fmax(moved(signs), moved(-signs)))
        yield own + furthest


def _finite_size(x: np.ndarray) -> np.ndarray:
    return np.abs(np.where(np.isfinite(x), x, 0))


def _mean_size(x: np.ndarray) -> float:
    return float(_finite_size(np.asarray(x, np.float64)).sum()) / max(np.size(x), 1)


def _first_alone(shape: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape, bool)
    mask.flat[:1] = True
    return mask


def _patterns(before: np.ndarray) -> Iterator[np.ndarray]:
    """Signs for a nudge. Any two elements differ in one of them, as some bit of an index does."""
    yield np.where(before < 0, -1, 1)  # truncation shrinks every element
    rows, columns = np.arange(len(before))[:, None], np.arange(before.shape[1])
    for bit in range((max(before.shape) - 1).bit_length()):
        yield from (1 - 2 * (i >> bit & 1) for i in (columns, rows) if i.size > 1 << bit)

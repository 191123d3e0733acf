"""The reference after an epilogue, which is any numpy function of the whole product.

We cannot look inside it. So we nudge its input by the slack, and see how far its output moves.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from gemmlab.measuring.reference import Reference, is_exact
from gemmlab.measuring.rounding import roundoff

Epilogue = Callable[[np.ndarray], np.ndarray]

EPILOGUE_ROUNDINGS = 16  # library functions such as tanhf err by several units
MIXING_ROUNDINGS = 256  # in x − mean(x), the mean's own rounding is magnified


def slacks_after(
    epilogue: Epilogue, product: Reference, values: np.ndarray, result: np.ndarray
) -> Iterator[np.ndarray]:
    """The slack around the epilogue's `values`. It grows with each nudge, so stop at a pass."""
    before, unit = product.values, roundoff(product.sum_dtype)
    if is_exact(before.dtype) and is_exact(values.dtype):
        yield np.zeros(())
        return
    values = values.astype(np.float64)
    size, functions = _finite_size(values), EPILOGUE_ROUNDINGS * unit
    inner = _inner_size(epilogue, before, values)
    size += np.minimum(inner, _mean_size(values))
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
    too_large = result > values
    if values.shape == before.shape and all(
        np.array_equal(moved(signs), np.where(signs > 0, up, down), equal_nan=True)
        for signs in itertools.islice(_patterns(before, too_large), 4)
    ):
        yield own + furthest + functions * inner  # each output depends on its own input alone
        return
    own += max(before.shape) * unit * size  # it may add up a row or a column
    own += MIXING_ROUNDINGS * unit * _finite_size(values)
    # Rounding also turns near ties into ties.
    rounded = np.nan_to_num((before.astype(product.sum_dtype) - before) / step).clip(-1, 1)
    for signs in itertools.chain(_patterns(before, too_large), [rounded]):
        furthest = np.fmax(furthest, np.fmax(moved(signs), moved(-signs)))
        yield own + 2 * furthest  # the worst pattern need not be among ours


def _inner_size(epilogue: Epilogue, before: np.ndarray, values: np.ndarray) -> np.ndarray | float:
    """The size of the terms that may cancel inside the epilogue, as in 1 + tanh(x).

    The outputs stand for them, unless they grow faster than the inputs, as with exp.
    """
    if not is_exact(before.dtype) and np.array_equal(epilogue(2 * before), 2 * values):
        return 0.0  # like ReLU, it adds no constant
    gain = max(_mean_size(epilogue(np.sign(before))), 1)
    inputs = _finite_size(before) if values.shape == before.shape else _mean_size(before)
    return np.minimum(gain * np.maximum(inputs, 1), _finite_size(values).max(initial=0))


def _finite_size(x: np.ndarray) -> np.ndarray:
    return np.abs(np.where(np.isfinite(x), x, 0))


def _mean_size(x: np.ndarray) -> float:
    return float(_finite_size(np.asarray(x, np.float64)).sum()) / max(np.size(x), 1)


def _patterns(before: np.ndarray, too_large: np.ndarray) -> Iterator[np.ndarray]:
    """Signs for a nudge. Any two elements differ in one of them, as some bit of an index does."""
    if too_large.shape == before.shape:
        yield np.where(too_large, 1, -1)  # towards the result
    yield np.random.default_rng(0).choice([-1, 1], before.shape)
    rows, columns = np.arange(len(before))[:, None], np.arange(before.shape[1])
    for bit in range((max(before.shape) - 1).bit_length()):
        yield from (1 - 2 * (i >> bit & 1) for i in (columns, rows) if i.size > 1 << bit)
    yield np.where(before < 0, -1, 1)  # truncation shrinks every element

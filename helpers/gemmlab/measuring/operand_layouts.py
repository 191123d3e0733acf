"""Where a tensor-core kernel's writer and reader disagree on a layout.

The simulator keeps the first operands of each matrix instruction. Looking their 16-byte chunks up
in A and B shows which rows and which k each instruction really multiplied.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

CHUNK, GROUP = 16, 8  # bytes of one row, and rows, of the blocks that matrix instructions move
UNKNOWN = -1
_TF32 = 2.0**-10
_LARGEST = 1 << 22  # elements of a matrix that is searched
_MOST_CANDIDATES = 1 << 15


@dataclass
class Places:
    """Where in a matrix each chunk of an operand starts, by the operand's row and chunk."""

    rows: np.ndarray
    columns: np.ndarray
    run: int  # elements in a chunk

    @property
    def known(self) -> np.ndarray:
        return self.rows != UNKNOWN

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows and columns of each block that was found whole, down the operand first."""
        for chunk in range(self.rows.shape[1]):
            for top in range(0, len(self.rows), GROUP):
                if self.known[top : top + GROUP, chunk].all():
                    yield (
                        self.rows[top : top + GROUP, chunk],
                        self.columns[top : top + GROUP, chunk],
                    )


class Matrix:
    """A, or the transpose of B, in which runs of values can be looked up."""

    def __init__(self, name: str, values: np.ndarray) -> None:
        self.name, self.values = name, values.astype(np.float64)
        self._order = self.values.argsort(axis=None)
        self._sorted = self.values.reshape(-1)[self._order]

    def find(self, operand: np.ndarray, across: bool = False) -> Places | None:
        """Each chunk as a run along K, or `across` it. None unless most are found just once."""
        run = min(CHUNK // operand.itemsize, operand.shape[1])
        chunks = operand.astype(np.float64).reshape(len(operand), -1, run)
        slack = _TF32 if operand.dtype == np.float32 else 0
        starts = [[self._start(chunk, slack, across) for chunk in row] for row in chunks]
        places = Places(*np.array(starts).transpose(2, 0, 1), run)  # type: ignore[call-arg]
        return places if 2 * places.known.sum() > chunks.any(axis=2).sum() else None

    def holds(self, operand: np.ndarray) -> bool:
        return bool(np.isin(operand[operand != 0].astype(np.float64), self._sorted).all())

    def _start(self, chunk: np.ndarray, slack: float, across: bool) -> tuple[int, int]:
        margin = slack * abs(chunk)
        low = self._sorted.searchsorted(chunk[0] - margin[0], "left")
        high = self._sorted.searchsorted(chunk[0] + margin[0], "right")
        if not chunk.any() or high - low > _MOST_CANDIDATES:
            return UNKNOWN, UNKNOWN
        rows, columns = np.divmod(self._order[low:high], self.values.shape[1])
        values, (rows, columns) = (
            (self.values.T, (columns, rows)) if across else (self.values, (rows, columns))
        )
        fits = columns + len(chunk) <= values.shape[1]
        rows, columns = rows[fits], columns[fits]
        runs = values[rows[:, None], columns[:, None] + np.arange(len(chunk))]
        (same,) = (abs(runs - chunk) <= margin).all(axis=1).nonzero()
        return (rows[same[0]], columns[same[0]]) if len(same) == 1 else (UNKNOWN, UNKNOWN)


def disagreement(samples: Any, a: np.ndarray, b: np.ndarray) -> str | None:
    """The first one among the simulator's `samples` of a launch that was meant to give a·b."""
    if stated := samples.disagreements():
        return stated[0]
    multiplications = list(samples.multiplications())
    if not multiplications or max(a.size, b.size) > _LARGEST:
        return None
    dtype = multiplications[0].a.values.dtype  # the kernel may have converted its operands
    matrices = [Matrix("A", a.astype(dtype)), Matrix("B", b.T.astype(dtype))]
    return next((text for each in multiplications for text in _examine(each, matrices)), None)


def _examine(multiplication: Any, matrices: list[Matrix]) -> Iterator[str]:
    instruction, operands = multiplication.instruction, (multiplication.a, multiplication.b)
    # A chunk that meets only zeros, past the end of K, may hold anything.
    matters = np.logical_and(*(each.values.any(axis=0) for each in operands))
    found, lost = [], []
    for operand, usual in zip(operands, (matrices, matrices[::-1]), strict=True):
        values = operand.values * matters.astype(operand.values.dtype)
        searches = ((matrix, matrix.find(values)) for matrix in usual)
        matrix, places = next((pair for pair in searches if pair[1]), (usual[0], None))
        subject = f"{instruction} gets {matrix.name}"
        if places:
            yield from _scrambled(subject, operand, places, "k")
            found.append((subject, operand, places))
        elif matrix.find(values, across=True):
            yield f"{subject} transposed, with K across its rows. {_transposition(operand)}"
        elif values.itemsize == 2 and (places := matrix.find(values.T, across=True)):
            yield from _scrambled(subject, operand, places, "column")
            lost.append((subject, operand))
        elif values.any() and matrix.holds(values):
            lost.append((subject, operand))
    for subject, operand, places in found:
        yield from _out_of_order(subject, operand, places)
    if len(found) == 2:
        yield from _unequal_depths(instruction, [places for _, _, places in found], operands)
    elif found and lost:  # were both in another order along K, they might well agree
        subject, operand = lost[0]
        yield f"{subject} with its elements out of place. {_who(operand)} on where each one lies"


def _who(operand: Any) -> str:
    """The start of a sentence, which goes on with what they disagree on."""
    if not (route := operand.route):
        return "It and the code that fills its registers disagree"
    writer = str(route.writer or "the code that writes the tile")
    return f"{writer[0].upper()}{writer[1:]} and {route.reader} disagree"


def _descriptor(operand: Any) -> str:
    return operand.route.reader.descriptor if operand.route else ""


def _transposition(operand: Any) -> str:
    if _descriptor(operand):
        return "Its transpose bit and the tile disagree on whether K is contiguous"
    if not operand.route:
        return f"{_who(operand)} on which lane holds which element"
    reader = operand.route.reader
    option = ".trans" if reader.op.name == "ldmatrix" else "row_major or col_major"
    return f"Check the {option} of {reader} against the tile's order"


def _scrambled(subject: str, operand: Any, places: Places, axis: str) -> Iterator[str]:
    """The eight rows of a block must all start in one column."""
    for rows, columns in places.blocks():
        if np.ptp(columns):
            moves = (columns ^ columns[0]) // places.run
            is_xor = np.ptp(np.diff(rows)) == 0 and all(
                moves[i ^ j] == moves[i] ^ moves[j] for i in range(GROUP) for j in (1, 2, 4)
            )
            what = "the swizzle" if is_xor else "the tile's leading dimension, or on its swizzle"
            text = (
                f"{subject} scrambled: eight rows that should start alike start at {axis} = "
                f"{', '.join(map(str, columns))}. {_who(operand)} on {what}"
            )
            yield text + _alignment(operand)


def _alignment(operand: Any) -> str:
    route = operand.route
    for side in filter(None, (route.writer, route.reader) if route else ()):
        if side.misalignment:
            return (
                f". The swizzle of {side} follows the address, and the tile starts "
                f"{side.misalignment} bytes past a multiple of {8 * side.swizzle}: align it"
            )
    return f". The descriptor says: {text}" if (text := _descriptor(operand)) else ""


def _out_of_order(subject: str, operand: Any, places: Places) -> Iterator[str]:
    """Whole blocks in the wrong places: a row must keep to one row, and a chunk to one k."""
    rows, columns = (
        np.ma.array(each, mask=~places.known) for each in (places.rows, places.columns)
    )
    descriptor = _descriptor(operand)
    # A descriptor's rows follow one another. Those of a fragment are the kernel's to choose.
    drift = (rows - np.arange(len(rows))[:, None]).ptp() if descriptor else rows.ptp(axis=1).any()
    if not (drift or columns.ptp(axis=0).any()):
        return
    corners = [(rows[0], columns[0]) for rows, columns in places.blocks()]
    if descriptor:
        half = len(corners) // 2
        corners = list(dict.fromkeys(corners[:half][:2] + corners[half:][:2]))
    listed = ", ".join(f"({row}, {k})" for row, k in corners)
    text = f"{subject} as blocks of eight rows that start at (row, k) = {listed}"
    if descriptor:
        yield f"{text}. Check the descriptor against the tile. It says: {descriptor}"
    else:
        source = operand.route.reader if operand.route else "the code that fills them"
        yield (
            f"{text}. Its registers must go down the rows first, and then along K: "
            f"it and {source} disagree on the order of the fragment"
        )


def _unequal_depths(instruction: Any, both: list[Places], operands: Any) -> Iterator[str]:
    columns = [np.where(each.known, each.columns, UNKNOWN).max(axis=0) for each in both]
    if (differ := (columns[0] != columns[1]) & (np.minimum(*columns) != UNKNOWN)).any():
        left, right = (f"k = {k} to {k + both[0].run - 1}" for k in (c[differ][0] for c in columns))
        readers = dict.fromkeys(str(each.route.reader) for each in operands if each.route)
        where = " and ".join(readers) or "the code that fills them"
        is_reordered = sorted(columns[0]) == sorted(columns[1])
        what = "order of the fragments' registers" if is_reordered else "offsets along K"
        if any(map(_descriptor, operands)):
            what = "start address and the leading byte offset of each descriptor"
        yield (
            f"{instruction} multiplies {left} of one operand by {right} of the other. "
            f"Check the {what}, in {where}"
        )

"""Refusing an integer product whose result does not fit an int32, before any of it is written."""

import struct
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from gemmlab.runtime import Backend, Kernel, load
from gemmlab.runtime.backend import Scratch, Stream

from .planning import Plan, make_plan
from .product import DTYPES, Product, Slot, View, ceil_div
from .steps import Addresses

INT32_RANGE = 2**31
LARGEST_INT8_TERM = 128 * 128
SAFE_DEPTH = 2**16  # so many int8 terms cannot overflow, and the next slice is still aligned
THREADS = 256
FINDINGS_BYTES = 256  # the Findings struct, and room to keep what follows aligned


class OverflowGuard:
    """Launches kernels/overflow.cu for one product, when the types alone cannot rule it out."""

    def __init__(self, product: Product, backend: Backend) -> None:
        self.product, self.backend = product, backend

    def check(
        self, at: Addresses, alpha: int, beta: int, stream: Stream, lend: Callable[[int], Scratch]
    ) -> None:
        """Raise OverflowError, or do nothing. `lend` gives memory for work on `stream`."""
        product, is_int8 = self.product, self.product.type == "int8"
        reach = abs(alpha) * product.k * LARGEST_INT8_TERM
        if (is_int8 and not beta and reach < INT32_RANGE) or not product.d.nbytes:
            return
        # Usually the largest magnitudes settle it. If A·B alone may be too large, they cannot.
        slices = self._slices if is_int8 and reach >= INT32_RANGE // 2 else []
        workspace = FINDINGS_BYTES + len(slices) * product.d.nbytes
        memory = lend(workspace)
        findings, partial = memory.address, memory.address + FINDINGS_BYTES

        self.backend.zero(findings, FINDINGS_BYTES, stream)
        unknown = [None, None] if is_int8 else [product.a, product.b]
        for index, view in enumerate([*unknown, product.c if beta else None]):
            if view and view.nbytes:
                self._find_largest(view, at, findings + 4 * index, stream)
        for index, plan in enumerate(slices):
            room = lend(plan.workspace_bytes)
            target = partial + index * product.d.nbytes
            plan.run((at[Slot.A], at[Slot.B], 0, target, 0, room.address), 1, 0, stream)

        in_graph = self.backend.is_capturing(stream)
        matrices = b"".join(_matrix(x, at) for x in (product.a, product.b, product.c or product.d))
        numbers = product.m, product.n, product.k, len(slices), alpha, beta, in_graph
        question = matrices + struct.pack("2Q 7i 4x", partial, findings, *numbers)
        self._launch("find_overflow", product.m * product.n, [question], stream)
        if not in_graph and self.backend.read_after(findings + 12, 4, stream).any():
            raise OverflowError(
                "some elements of the result do not fit an int32. Use a smaller alpha, beta or c, "
                "cut K into parts and add their results as int64, or multiply in floating point."
            )

    @cached_property
    def _slices(self) -> list[Plan]:
        m, n = self.product.m, self.product.n
        dense = View(Slot.D, DTYPES["int32"], m, n, n, 1)
        plain = replace(self.product, c=None, d=dense, scaled=False)
        parts = (plain.along_k(k, k + SAFE_DEPTH) for k in range(0, plain.k, SAFE_DEPTH))
        return [make_plan(part, None, None, self.backend) for part in parts]

    @cached_property
    def _kernels(self) -> dict[str, Kernel]:
        module = load("overflow.cu", {"TYPE": self.product.type.upper()}, self.backend)
        return {kernel.name: kernel for kernel in module.kernels}

    def _find_largest(self, view: View, at: Addresses, result: int, stream: Stream) -> None:
        rows, cols = view.rows if view.row_stride else 1, view.cols if view.col_stride else 1
        sizes = struct.pack("i", rows), struct.pack("i", cols)
        params = [_matrix(view, at), *sizes, struct.pack("Q", result)]
        self._launch("find_largest", rows * cols, params, stream)

    def _launch(self, name: str, elements: int, params: list[bytes], stream: Stream) -> None:
        blocks = min(ceil_div(elements, THREADS), 4 * self.backend.device.sm_count)
        self._kernels[name].prepare(blocks, THREADS)(params, stream)


def _matrix(view: View, at: Addresses) -> bytes:
    return struct.pack("Qqq", at[view.slot], view.row_stride, view.col_stride)

"""`tcgen05.mma`: one thread adds a product, 32 bytes deep, to sums in tensor memory.

In a pair, each block supplies its own rows of A and half of B, and keeps its own rows of D.
"""

import numpy as np

from gemmlab.findings import Kind

from ...budget import steps_for_products
from ...checks.tensor_memory import Cells, tensor_memory_of
from ...machine import Machine
from ...masks import WARP, Array, some
from ...ops import Op, Run, instruction
from ..boxes import Issuer, issuers
from ..matrix.arithmetic import DTYPES, exact_multiply_add, multiply_add
from ..matrix.descriptors import CHUNK
from .layouts import accumulator_cells, scale_cells
from .operands import blocks_of, cells_at, invalid, read_tile, take_group
from .products import FP4, KINDS, Factor, Product, product_of

_DEPTH = 32  # bytes
_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_SCALES_PER_ROW = {"scale_vec::1X": 1, "scale_vec::2X": 2, "scale_vec::4X": 4, "block16": 4}


@instruction("tcgen05.mma")
def _multiply(op: Op) -> Run:
    return _Mma(op).run


class _Mma:
    def __init__(self, op: Op) -> None:
        if form := op.take("sp", "ws", "ashift"):
            raise op.unsupported(f"modifier .{form}")
        self.op, self.group, self.kind = op, take_group(op), op.need(*KINDS)
        op.modifiers = [each for each in op.modifiers if not each.startswith("collector::")]
        d, self.a_text, self.b_text, descriptor, *rest = op.operands
        self.d, self.descriptor = op.address(d, "shared"), op.reader(descriptor, "u32")
        self.a_is_shared = not self.a_text.startswith("[")
        self.a = (
            op.reader(self.a_text, "u64") if self.a_is_shared else op.address(self.a_text, "shared")
        )
        self.b = op.reader(self.b_text, "u64")
        is_scaled = op.take("block_scale")
        self.scales = [op.address(rest.pop(0), "shared") for _ in "AB" if is_scaled]
        usual = 1 if self.kind == "kind::mxf8f6f4" else 2  # one for each 32 elements
        self.scales_per_row = _SCALES_PER_ROW.get(op.take(*_SCALES_PER_ROW, "block32") or "", usual)
        masks = op.vector(rest.pop(0)) if rest[0].startswith("{") else []
        self.disabled_lanes = [op.reader(text, "u32") for text in masks]
        self.accumulates = op.reader(rest[0], "pred")
        self.halvings = op.integer(rest[1]) if rest[1:] else 0  # of the old sums

    def run(self, m: Machine) -> None:
        for issuer in issuers(m):
            if any(map(issuer.value, self.disabled_lanes)):
                raise self.op.unsupported("disabled output lanes")
            product, blocks = self._product(issuer), blocks_of(m, issuer.block, self.group)
            where = self.b_text, issuer.value(self.b)
            halves = [
                _shared_factor(issuer, block, *where, product.n // self.group, product.b)
                for block in blocks
            ]
            for block in blocks:
                self._run_in(issuer, block, product, np.concatenate(halves))

    def _product(self, issuer: Issuer) -> Product:
        bits = issuer.value(self.descriptor)
        try:
            return product_of(self.kind, bits, self.group)
        except ValueError as error:
            raise invalid(issuer.m, f"bad instruction descriptor {bits:#010x}: {error}") from None
        except NotImplementedError as error:
            raise self.op.unsupported(str(error)) from None

    def _run_in(self, issuer: Issuer, block: int, product: Product, b: Array) -> None:
        m, rows = issuer.m, product.m // self.group
        a = self._read_a(issuer, block, rows, product.a)
        address = issuer.value(self.d)
        if (lane := address >> 16) not in ((0, 16) if product.m == 64 else (0,)):
            raise invalid(m, f"an accumulator of {product.m} rows cannot start at lane {lane}")
        cells = cells_at(block, address, *accumulator_cells(rows, product.n, self.group == 2))
        c = np.zeros((rows, product.n), product.sums)
        if issuer.value(self.accumulates):
            hint = "A tile's first tcgen05.mma must not accumulate."
            c = _read(issuer, cells, "adds to", hint).astype(f"u{c.itemsize}").view(c.dtype)
            if self.halvings:
                c = np.ldexp(c, -self.halvings)
        if product.scales is None:
            m.launch.samples.note_operands(self.op, a[None], b.T[None])
        if product.a.is_negated != product.b.is_negated:
            a = -a

        is_narrow = a.itemsize == 1 and c.dtype != np.int32
        if product.scales is not None:  # each warp's quarter of D has its own copy of the scales
            a = self._scaled(issuer, block, product, a, 0).reshape(4, 4, WARP, -1)
            b = self._scaled(issuer, block, product, b, 1).transpose(0, 2, 1)
            d = exact_multiply_add(a[range(4), range(4)], b, c.reshape(4, WARP, -1))
        elif is_narrow:
            d = exact_multiply_add(a, b.T, c)
        else:
            d = multiply_add(a[None], b.T[None], c[None], product.saturates)
        m.effort.steps += steps_for_products(c.size * (8 if is_narrow else a.shape[1]))
        bits = d.reshape(c.shape).view(f"u{c.itemsize}")
        tensor_memory_of(m).write(cells, bits, issuer.stamp, "queue")

    def _read_a(self, issuer: Issuer, block: int, rows: int, factor: Factor) -> Array:
        if self.a_is_shared:
            return _shared_factor(issuer, block, self.a_text, issuer.value(self.a), rows, factor)
        if not factor.k_major:
            raise invalid(issuer.m, "an A in tensor memory cannot be transposed")
        lanes = accumulator_cells(rows, 2, self.group == 2)[0][:, :1]
        cells = cells_at(block, issuer.value(self.a), lanes, np.arange(_DEPTH // 4))
        data = np.ascontiguousarray(_read(issuer, cells, "takes A from"))
        return _elements(data.view(np.uint8), factor.dtype)

    def _scaled(
        self, issuer: Issuer, block: int, product: Product, values: Array, side: int
    ) -> Array:
        """A (side 0) or B times each of the four copies of its scales."""
        first, count = (product.a, product.b)[side].scale_byte, self.scales_per_row
        if first % count:
            raise invalid(issuer.m, f"{count} scales in a cell cannot start at its byte {first}")
        cells = cells_at(block, issuer.value(self.scales[side]), *scale_cells(len(values)))
        hint = "Every 32 lanes need a copy of the scales, as tcgen05.cp with .warpx4 makes."
        data = _read(issuer, cells, "takes scales from", hint)[..., None].view(np.uint8)
        assert product.scales is not None
        scales = data[..., first : first + count].view(product.scales).astype(np.float64)
        return values.astype(np.float64) * scales.repeat(values.shape[1] // count, -1)


def _read(issuer: Issuer, cells: Cells, verb: str, hint: str = "") -> Array:
    m = issuer.m
    values, unwritten = tensor_memory_of(m).read(cells, issuer.stamp, "queue")
    if some(unwritten):
        text = f"this {verb} {cells.name(unwritten)}, which nothing has written. {hint}"
        m.report(m.fault(Kind.UNINITIALISED, f"uninitialised tensor memory: {text}".rstrip()))
    return values


def _shared_factor(
    issuer: Issuer, block: int, text: str, descriptor: int, extent: int, factor: Factor
) -> Array:
    """`extent` rows of A or columns of B, with K as the last axis."""
    size, name = factor.dtype.itemsize, _NAMES.get(factor.dtype, "")
    if factor.k_major:
        tile = read_tile(issuer, block, text, descriptor, (extent, _DEPTH // CHUNK), True, name)
        return _elements(tile, factor.dtype)
    shape = _DEPTH // size, -(-extent * size // CHUNK)
    return (
        read_tile(issuer, block, text, descriptor, shape, False, name).view(factor.dtype).T[:extent]
    )


def _elements(data: Array, dtype: np.dtype) -> Array:
    if dtype == FP4:  # two in a byte, the first in its lower half
        data = np.stack([data & 15, data >> 4], -1).reshape(len(data), -1)
    return data.view(dtype)

"""8×8 matrices of 16-bit elements on the move: `ldmatrix`, `stmatrix` and `movmatrix`."""

from collections.abc import Callable

import numpy as np

from ...checks.convergence import converged
from ...machine import Machine
from ...machine.addressing import locate
from ...machine.faults import Fault
from ...machine.samples import Side
from ...machine.spaces import require_space
from ...masks import WARP, any_lane
from ...ops import Op, Run, instruction
from .. import access
from .fragments import Fragment, fragment
from .registers import matrix_reader, matrix_writer
from .routes import note_route

ELEMENT = np.dtype(np.uint16)


@instruction("ldmatrix")
def load_matrices(op: Op) -> Run:
    layout, space = _take_layout(op), op.space()
    rows = _row_addresses(op, op.operands[1], space, layout)
    write = matrix_writer(op, op.operands[0], layout, ELEMENT)

    def run(m: Machine) -> None:
        addresses = rows(m)
        if (op, "") not in m.launch.samples.routes:
            note_route(m, space, addresses, Side(op))
        access.load(m, space, addresses, ELEMENT, count=8, by="warp", into=write)

    return run


@instruction("stmatrix")
def store_matrices(op: Op) -> Run:
    layout, space = _take_layout(op), op.space()
    rows = _row_addresses(op, op.operands[0], space, layout)
    read = matrix_reader(op, op.operands[1], layout, ELEMENT)

    def run(m: Machine) -> None:
        access.store(m, space, rows(m), read(m), by="warp")

    return run


@instruction("movmatrix")
def transpose_matrix(op: Op) -> Run:
    write = matrix_writer(op, op.operands[0], _take_layout(op), ELEMENT)
    read = matrix_reader(op, op.operands[1], fragment("ldmatrix.x1"), ELEMENT)
    return lambda m: write(m, read(m))


def _take_layout(op: Op) -> Fragment:
    op.ignore("sync", "aligned", "m8n8", "b16")
    op.gate = converged(WARP)
    count = op.take("x1", "x2", "x4") or "x1"
    return fragment(f"ldmatrix.{count}.trans" if op.take("trans") else f"ldmatrix.{count}")


def _row_addresses(
    op: Op, text: str, space: str, layout: Fragment
) -> Callable[[Machine], np.ndarray]:
    """Lane r gives the address of row r; the addresses of any further lanes are not read."""
    address = op.address(text, space)
    rows = layout.shape[0]
    checks_all = rows < WARP and op.function.module.target == 75

    def read(m: Machine) -> np.ndarray:
        lanes = address(m)
        if space == "generic":
            require_space(m, lanes[:, :, :1], "shared")
        if checks_all:
            _check_spare_lanes(m, space, lanes[:, :, :rows], lanes)
        return lanes[:, :, :rows] if lanes.shape[2] == WARP else lanes.repeat(rows, axis=2)

    return read


def _check_spare_lanes(m: Machine, space: str, rows: np.ndarray, lanes: np.ndarray) -> None:
    locate(m, space, rows, 16, any_lane(m.mask))  # a fault on any GPU
    try:
        locate(m, space, lanes, 16, any_lane(m.mask))
    except Fault as fault:
        fault.postscript = (
            "On Turing (sm_75), ldmatrix needs a valid address in all 32 lanes, even those "
            "whose rows it does not load. Let them repeat the addresses of the first lanes."
        )
        m.report(fault)

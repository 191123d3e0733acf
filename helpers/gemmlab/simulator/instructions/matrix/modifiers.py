"""The modifiers that the multiplying instructions have in common."""

import re

from ...ops import Op
from .arithmetic import DTYPES
from .fragments import Fragment, fragment


def take_shape(op: Op) -> str:
    """The shape, such as "m16n8k16"."""
    for modifier in op.modifiers:
        if re.fullmatch(r"m\d+n\d+k\d+", modifier):
            op.take(modifier)
            return modifier
    raise op.unsupported("it has no shape")


def take_types(op: Op) -> list[str]:
    """The element types, in the order written."""
    types = []
    while kind := op.take(*DTYPES):
        types.append(kind)
    return types


def layout_of(op: Op, name: str, operand: str) -> Fragment:
    try:
        return fragment(name, operand)
    except ValueError:
        raise op.unsupported("this shape is not modelled for this type") from None

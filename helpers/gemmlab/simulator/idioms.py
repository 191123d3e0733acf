"""Loads that look like bugs and are not, told apart by what becomes of their values."""

from .ops import Op

_COPIES = ("mov", "selp", "cvt.u", "prmt")


def _final_uses(load: Op, register: str) -> list[Op]:
    """The instructions that use a value, looking through those that only pass it on."""
    names, uses = [register], []
    for name in names:
        for op in load.function.uses.get(name, []):
            if op.opcode.startswith(_COPIES):
                names += [each for each in op.register_names()[1] if each not in names]
            else:
                uses.append(op)
    return uses


def seeds_compare_and_swap(load: Op) -> bool:
    """`old = *p` before an `atomicCAS` loop is only a first guess, so it may race."""
    return load.function.has_compare_and_swap and any(
        ".cas." in op.opcode for name in load.register_names()[1] for op in _final_uses(load, name)
    )


def may_copy_padding(load: Op) -> bool:
    """Copying a struct copies its padding, which nothing has written and nothing looks at."""
    if load.name != "ld":
        return False
    targets = load.register_names()[1]
    block = load.function.ops[load.block.start : load.block.end]
    pieces = [op for op in block if op.where == load.where and op.opcode.startswith("ld")]
    return (len(targets) > 1 or len(pieces) > 1) and any(
        all(op.opcode.startswith("st") for op in _final_uses(load, name)) for name in targets
    )

"""Control flow of one function: its basic blocks, the order to run them in, and liveness."""

from dataclasses import dataclass, field

from .source import Location
from .syntax import Body, Statement, split_operands, unreadable

_MAX_LOOP_DEPTH = 100
_ENDS_BLOCK = ("bra", "brx", "ret", "exit", "trap")


@dataclass(eq=False)
class Block:
    labels: list[str] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    successors: list["Block"] = field(default_factory=list)
    falls_into: "Block | None" = None
    start: int = 0  # the index of its first instruction in the function
    end: int = 0


def _ends_block(statement: Statement) -> bool:
    return statement.opcode.partition(".")[0] in _ENDS_BLOCK


def _branch_labels(statement: Statement) -> list[str]:
    if statement.opcode.startswith("bra"):
        return [statement.text.strip()]
    if statement.opcode.startswith("brx"):
        return split_operands(statement.text)[1:]
    return []


def _split(body: Body) -> list[Block]:
    blocks = [Block()]
    for statement in body.statements:
        if statement.opcode == ":":
            if blocks[-1].statements:
                blocks.append(Block())
            blocks[-1].labels.append(statement.text)
        else:
            blocks[-1].statements.append(statement)
            if _ends_block(statement):
                blocks.append(Block())
    end = body.statements[-1].where if body.statements else Location("?", 0)
    blocks[-1].statements.append(Statement("ret", "", "", end))

    by_label = {label: block for block in blocks for label in block.labels}
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        last = block.statements[-1]
        if not all(label in by_label for label in _branch_labels(last)):
            raise unreadable("a branch goes to no label", f"{last.opcode} {last.text}")
        block.successors = [by_label[label] for label in _branch_labels(last)]
        if following and (last.guard or not _ends_block(last)):
            block.falls_into = following
            block.successors.append(following)
    return blocks


def _reverse_postorder(entry: Block) -> list[Block]:
    order, seen, stack = [], {entry}, [(entry, iter(entry.successors))]
    while stack:
        block, successors = stack[-1]
        unseen = next((each for each in successors if each not in seen), None)
        if unseen:
            seen.add(unseen)
            stack.append((unseen, iter(unseen.successors)))
        else:
            order.append(block)
            stack.pop()
    return order[::-1]


def ordered_blocks(body: Body) -> list[Block]:
    """The reachable blocks, each after those that lead to it and each loop before its exits.

    Always running the earliest block that has threads then makes diverged threads meet again.
    """
    blocks = _reverse_postorder(_split(body)[0])
    rank = {block: index for index, block in enumerate(blocks)}
    predecessors: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for successor in block.successors:
            predecessors[successor].append(block)

    enclosing_loops: dict[Block, list[int]] = {block: [] for block in blocks}
    for header in blocks:
        loop, frontier = set(), [header]
        while frontier:
            for block in predecessors[frontier.pop()]:
                if rank[block] >= rank[header] and block not in loop:
                    loop.add(block)
                    frontier.append(block)
        for block in loop:
            enclosing_loops[block].append(rank[header])
            if len(enclosing_loops[block]) > _MAX_LOOP_DEPTH:
                raise unreadable(f"loops are nested more than {_MAX_LOOP_DEPTH} deep")
    return sorted(blocks, key=lambda block: [*enclosing_loops[block], rank[block]])


def reachable_from(start: Block) -> set[Block]:
    return set(_reverse_postorder(start))


def live_at_ends(blocks: list[Block], uses: list[int], kills: list[int]) -> dict[Block, int]:
    """For each block, the registers that may be read after it. Sets are the bits of an int."""
    at_start = dict(zip(blocks, uses, strict=True))
    at_end = dict.fromkeys(blocks, 0)
    changed = True
    while changed:
        changed = False
        for block, used, killed in zip(blocks[::-1], uses[::-1], kills[::-1], strict=True):
            live = 0
            for successor in block.successors:
                live |= at_start[successor]
            if live != at_end[block]:
                at_end[block], at_start[block], changed = live, used | live & ~killed, True
    return at_end

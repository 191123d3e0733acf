"""What can be told about a loop from its instructions: where it lies, and what steers it."""

from collections import defaultdict
from functools import cached_property

from .flow import Block
from .function import Function, Instruction

_READS_MEMORY = ("ld", "atom", "mbarrier", "bar", "wmma.load")


class Loop:
    def __init__(self, function: Function, start: int, end: int) -> None:
        self.function = function
        self.start, self.end = start, end
        self.ops = function.ops[start:end]

    @property
    def label(self) -> str:
        """The line that it starts on."""
        depth = min(len(op.where.chain()) for op in self.ops)
        places = [list(op.where.outward())[-depth] for op in self.ops if op.guard]
        return min(places or [self.ops[-1].where], key=lambda place: place.line).label

    @cached_property
    def definitions(self) -> dict[str, list[Instruction]]:
        definitions = defaultdict(list)
        for op in self.ops:
            for name in op.register_names()[1]:
                definitions[name].append(op)
        return dict(definitions)

    def is_carried(self, name: str) -> bool:
        """Whether a register takes a value from one trip to the next."""
        slot = self.function.slots.get(name)
        return slot is not None and bool(self.function.live_at(self.start) >> slot & 1)

    @cached_property
    def control(self) -> tuple[list[int], bool]:
        """The registers that decide the branches, and whether memory has a say too."""
        frontier = [op.guard.lstrip("! ") for op in self.ops if op.guard]
        frontier += [op.register_names()[0][0] for op in self.ops if op.opcode.startswith("brx")]
        calls = [op for op in self.ops if op.opcode.startswith("call")]
        deciding, external = set(), any("vprintf" not in op.text for op in calls)
        while frontier:
            if (name := frontier.pop()) not in deciding:
                deciding.add(name)
                for op in self.definitions.get(name, []):
                    frontier += op.register_names()[0]
                    external |= op.opcode.startswith(_READS_MEMORY)
        slots = [self.function.slots[name] for name in deciding if self.is_carried(name)]
        return sorted(slots), external

    @cached_property
    def reads_time(self) -> bool:
        return any("%clock" in op.text or "%globaltimer" in op.text for op in self.ops)

    @cached_property
    def exits(self) -> list[Block]:
        blocks = {op.block for op in self.ops}
        return [block for block in blocks if not blocks.issuperset(block.successors)]

    @cached_property
    def exit_test(self) -> Instruction | None:
        """The comparison that alone decides when to leave, if there is one."""
        if len(self.exits) != 1:
            return None
        (block,) = self.exits
        guards = [op.guard for op in self.function.ops[block.start : block.end] if op.guard]
        tests = self.definitions.get(guards[-1].lstrip("! "), []) if guards else []
        return tests[0] if len(tests) == 1 else None


def loops_of(function: Function) -> dict[int, Loop]:
    """By their first instruction, outer ones first."""
    return function.state(_find_loops)


def _find_loops(function: Function) -> dict[int, Loop]:
    ends = {
        header.start: block.end
        for block in function.blocks
        for header in block.successors
        if header.start <= block.start
    }
    return {start: Loop(function, start, ends[start]) for start in sorted(ends)}

"""One launch's counts: those of the H100's SASS where it can be followed, and else the PTX's."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from gemmlab import estimator, simulator
from gemmlab.errors import CompileError

from .devices import DEVICES
from .exact_walk import ExactWalk
from .machine_launch import Call
from .report import BYTES, LOCAL, Place


@dataclass(frozen=True)
class Counted:
    lines: dict[Place, dict[str, int]]
    totals: dict[str, int]
    why_ptx: str = ""  # empty if the SASS was counted
    guesses: list[str] = field(default_factory=list)  # lines where data chooses the arithmetic


class LaunchCounts:
    """`ptx` is what the simulator counted as it ran. The SASS is read only when it is asked for."""

    def __init__(self, call: Call, ptx: simulator.Counts) -> None:
        self.ptx, self._call, self._obstacle = ptx, call, ""
        # The rules for wavefronts were measured on an H100. The file may be gone later.
        try:
            self._call = replace(call, build=call.compiled_for(DEVICES["h100"].arch))
        except (CompileError, OSError, ValueError) as error:
            cause = str(error).partition("\n")[0].rstrip(":")
            self._obstacle = f"it could not be compiled for the H100 ({cause})"
        else:
            if _sizes(self._call) != _sizes(call):
                self._obstacle = "it has other parameters on the H100"

    @cached_property
    def counted(self) -> Counted:
        try:
            return self._from_sass()
        except (estimator.CannotEstimate, RuntimeError) as error:  # the second is about nvdisasm
            return Counted(self.ptx.lines, self.ptx.totals, str(error))

    def _from_sass(self) -> Counted:
        if self._obstacle:
            raise estimator.CannotEstimate(self._obstacle)
        guesses: set[estimator.Instruction] = set()
        walk = partial(ExactWalk, guesses=guesses)
        found: defaultdict[Place, Counter[str]] = defaultdict(Counter)
        for op, counts in estimator.count_every_block(self._call.machine_launch(), walk).items():
            found[op.blamed].update(counts)
        for place, line in self.ptx.lines.items():
            found[place].update({name: line[name] for name in BYTES})
        names = [*self.ptx.totals, *LOCAL]
        lines = {place: {name: line[name] for name in names} for place, line in found.items()}
        totals = {name: sum(line[name] for line in lines.values()) for name in names}
        places = sorted({op.blamed for op in guesses})
        return Counted(lines, totals, guesses=[f"{Path(file).name}:{n}" for file, n in places])


def _sizes(call: Call) -> list[int] | None:
    signature = call.build.signatures.get(call.symbol)
    return None if signature is None else [parameter.size for parameter in signature.parameters]

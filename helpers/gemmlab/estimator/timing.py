"""The time of a whole launch, from a few short runs of one SM.

A run has fewer blocks than the SM will get, and fewer trips of each long loop. Time is linear in
both, so two runs for each give the slope.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from .calibration import Calibration
from .costs import Run, runs_of
from .launch import CannotEstimate
from .memory_system import Tariff
from .sm import Event, Sm
from .tracing.accesses import Access
from .tracing.mbarriers import MBarrierUse
from .tracing.program import BasicBlock
from .tracing.trace import Repeat, Trace, Visit

EVENTS_A_RUN = 60_000  # worth spending
MOST_EVENTS = 300_000


@dataclass
class Timing:
    cycles: float
    longest_run: Sm  # which has the stalls and the timeline


class Timer:
    def __init__(self, trace: Trace, gpu: Calibration, tariff: Tariff) -> None:
        self.trace, self.gpu = trace, gpu
        self.warps = len(_first(trace).warps)
        self.runs_of, self.costs_of = cache(self._runs_of), cache(tariff.costs)

    def is_slow(self, resident: int) -> bool:
        """Whether even the shortest run takes more than is worth spending."""
        return self._size(self.trace, 0) * resident > EVENTS_A_RUN / 2

    def time(self, resident: int, blocks: int) -> Timing:
        """For an SM that gets `blocks` blocks, and holds `resident` of them."""
        whole, least = self._size(self.trace, None), self._size(self.trace, 0)
        if least * resident > MOST_EVENTS:
            raise CannotEstimate("its blocks run too many different instructions to follow")
        waves, rest = divmod(blocks, resident)
        steady_waves = int(min(EVENTS_A_RUN / (whole * resident), 4)) or 1

        def ends(repeats: int | None) -> tuple[float, Sm]:
            """The first wave and the last, which do not overlap with others."""
            sm = self._sm(resident, min(blocks, resident + rest), None, repeats)
            return sm.run(), sm

        def steady_wave(repeats: int | None) -> tuple[float, Sm]:
            sm = self._sm(resident, blocks * 8, (1 + steady_waves) * resident, repeats)
            sm.run()
            finishes = sorted(sm.finishes)
            later = sum(finishes[-resident:]) - sum(finishes[:resident])
            return later / resident / steady_waves, sm

        def at_full_length(cycles_of: Callable[[int | None], tuple[float, Sm]]) -> tuple[float, Sm]:
            if whole * resident <= EVENTS_A_RUN or whole == least:
                return cycles_of(None)
            one_more = self._size(self.trace, 1) - least
            repeats = int(min(max((EVENTS_A_RUN / resident - least) / one_more, 2), 32))
            (short, _), (long, sm) = cycles_of(0), cycles_of(repeats)
            size = self._size(self.trace, repeats)
            return long + max(long - short, 0) * (whole - size) / (size - least), sm

        cycles, sm = at_full_length(ends)
        if waves > 1 and not rest and least * resident > EVENTS_A_RUN:
            cycles *= waves  # blocks this long gain little from overlapping with the next
        elif waves > 1:
            wave, sm = at_full_length(steady_wave)
            cycles += (waves - 1) * wave
        return Timing(cycles, sm)

    def _sm(self, resident: int, blocks: int, enough: int | None, repeats: int | None) -> Sm:
        paths: list[list[Event]] = [[] for _ in range(self.warps)]
        self._lay_out(self.trace, repeats, 1, paths)
        return Sm(self.gpu, [path for path in paths if path], resident, blocks, enough or blocks)

    def _size(self, trace: Trace, repeats: int | None) -> int:
        """The runs of a block, with each period repeated at most so many more times."""
        return sum(
            self._size(item.body, repeats) * (1 + _capped(item, repeats))
            if isinstance(item, Repeat)
            else len(self.runs_of(item.block)) * int(item.warps.sum())
            for item in trace
        )

    def _lay_out(
        self, trace: Trace, repeats: int | None, weight: float, paths: list[list[Event]]
    ) -> None:
        for item in trace:
            if isinstance(item, Repeat):
                times = 1 + _capped(item, repeats)
                period: list[list[Event]] = [[] for _ in paths]
                self._lay_out(item.body, repeats, weight * (1 + item.count) / times, period)
                for path, events in zip(paths, period, strict=True):
                    path += events * times
            else:
                for warp in item.warps.nonzero()[0].tolist():
                    paths[warp] += [
                        (run, self._effect(item, run, warp), weight)
                        for run in self.runs_of(item.block)
                    ]

    def _effect(self, visit: Visit, run: Run, warp: int) -> object:
        effect = visit.effects.get(run.last.index)
        if isinstance(effect, Access):
            cost = self.costs_of(effect)[warp]
            return (effect, cost) if cost.l1 or cost.tags else None
        if isinstance(effect, MBarrierUse):
            return effect if warp in effect.by_warp else None
        return effect and effect.get(warp)

    def _runs_of(self, block: BasicBlock) -> list[Run]:
        return runs_of(block, self.gpu)


def _first(trace: Trace) -> Visit:
    return _first(trace[0].body) if isinstance(trace[0], Repeat) else trace[0]


def _capped(repeat: Repeat, repeats: int | None) -> int:
    return repeat.count if repeats is None else min(repeat.count, repeats)

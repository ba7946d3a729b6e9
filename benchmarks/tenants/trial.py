"""Measures one line against the target, in a process that is ended if it runs away."""

import gc
import logging
import multiprocessing
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import Final, NamedTuple

from benchmarks.tenants.lines import Line
from benchmarks.tenants.meters import CallMeter, CpuMeter, MemoryMeter, Meter
from benchmarks.tenants.play import WrongOutcomeError, play
from benchmarks.tenants.scene import Size

MOST_GROWTH: Final = 12
LONGEST_TURN: Final = 0.1
_TRIES: Final = 3
"""Noise only adds time, so the least of several runs counts."""

_Run = Callable[[Size, Meter], None]


class Growth(NamedTuple):
    """A cost at the sizes 1, n and 10n."""

    n: int
    least: float
    small: float
    large: float

    @property
    def ratio(self) -> float:
        """Without the fixed cost, which is where the line through the first two meets size 0.

        At most half of the cost at n is taken off, or a flat cost would be noise over noise.
        """
        fixed = self.least - (self.small - self.least) / (self.n - 1)
        fixed = min(max(fixed, 0), self.small / 2)
        return (self.large - fixed) / (self.small - fixed)


@dataclass(frozen=True)
class Figures:
    """The results of one line. A field that is None was not measured."""

    work: Growth | None = None
    """In seconds of CPU, or in calls."""
    memory: Growth | None = None
    longest_turn: float | None = None
    failure: str = ""

    @property
    def misses(self) -> list[str]:
        missed = {
            "work": self.work and self.work.ratio > MOST_GROWTH,
            "memory": self.memory and self.memory.ratio > MOST_GROWTH,
            "turn": self.longest_turn and self.longest_turn > LONGEST_TURN,
            self.failure: self.failure,
        }
        return [name for name, is_missed in missed.items() if is_missed]


def measure(line: Line, *, by_calls: bool, cut_off: float) -> Figures:
    """`cut_off` is the CPU seconds that one run may take, before the meter's slowdown."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_report, args=(sender, line, by_calls, cut_off), daemon=True)
    with sender:
        process.start()
    figures = Figures()
    with receiver, suppress(EOFError):
        while True:
            figures = receiver.recv()
    process.join()
    if process.exitcode == -signal.SIGPROF:
        return replace(figures, failure=f"cut off after {cut_off:g} s of CPU")
    if process.exitcode:
        return replace(figures, failure=f"crashed with code {process.exitcode}")
    return figures


def _report(sender: Connection, line: Line, by_calls: bool, cut_off: float) -> None:
    """Sends the figures as they come, so that a cut-off leaves the earlier ones."""

    def run(size: Size, meter: Meter) -> None:
        signal.setitimer(signal.ITIMER_PROF, cut_off * meter.slowdown)  # which ends the process
        scene = line.scene(size)
        gc.collect()
        play(scene, meter)

    logging.disable(logging.WARNING)
    gc.freeze()
    gc.set_threshold(10_000)  # as the daemon does
    figures = Figures()
    try:
        for figures in (_count if by_calls else _time)(line, run):
            sender.send(figures)
    except WrongOutcomeError as error:
        sender.send(replace(figures, failure=f"wrong outcome: {error}"))


def _count(line: Line, run: _Run) -> Iterator[Figures]:
    run(line.sizes()[1], Meter())  # the first run pays for imports
    yield Figures(_growth(line, run, CallMeter))


def _time(line: Line, run: _Run) -> Iterator[Figures]:
    """The large size is run again only if noise could explain its miss."""
    best = dict.fromkeys(line.sizes(), float("inf"))
    turns = dict(best)

    def time(size: Size) -> None:
        run(size, meter := CpuMeter())
        best[size] = min(best[size], meter.total)
        turns[size] = min(turns[size], meter.longest_turn)

    least, small, large = line.sizes()
    for size in [small, least] * _TRIES:
        time(size)
    for _ in range(_TRIES):
        time(large)
        work, turn = Growth(line.n, *best.values()), max(turns.values())
        yield (figures := Figures(work, longest_turn=turn))
        if not 1 < max(work.ratio / MOST_GROWTH, turn / LONGEST_TURN) < 2:
            break
    yield replace(figures, memory=_growth(line, run, MemoryMeter))


def _growth(line: Line, run: _Run, new_meter: type[Meter]) -> Growth:
    totals = []
    for size in line.sizes():
        run(size, meter := new_meter())
        totals.append(meter.total)
    return Growth(line.n, *totals)

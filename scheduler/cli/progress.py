"""Shows how far a long simulation has come: as a bar on a terminal, and as lines in a log."""

from threading import Event, Thread
from typing import Final, Self

from rich import progress
from rich.console import Console

SECONDS_BEFORE_THE_BAR: Final = 1
SECONDS_BETWEEN_LINES: Final = 15
_SECONDS_BETWEEN_FRAMES: Final = 0.2


class ProgressDisplay:
    """Shows progress from a separate thread, so that it also updates while a file is read."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False)
        self._count: tuple[int, int] | None = None
        self._has_ended = Event()
        show = self._show_bar if self._console.is_terminal else self._show_lines
        self._thread = Thread(target=show, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._has_ended.set()
        self._thread.join()

    def update(self, tried: int, total: int) -> None:
        self._count = tried, total

    def _text(self) -> str:
        return "Scheduling: {:,}/{:,} pods".format(*self._count) if self._count else "Reading"

    def _show_lines(self) -> None:
        while not self._has_ended.wait(SECONDS_BETWEEN_LINES):
            self._console.print(self._text())

    def _show_bar(self) -> None:
        if self._has_ended.wait(SECONDS_BEFORE_THE_BAR):
            return
        columns = "{task.description}", progress.BarColumn(), progress.TimeRemainingColumn()
        with progress.Progress(
            *columns, console=self._console, transient=True, redirect_stdout=False
        ) as bar:
            task = bar.add_task(self._text(), total=None)
            while not self._has_ended.is_set():
                self._has_ended.wait(_SECONDS_BETWEEN_FRAMES)
                tried, total = self._count or (0, None)
                bar.update(task, description=self._text(), completed=tried, total=total)

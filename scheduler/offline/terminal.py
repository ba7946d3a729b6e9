"""Formats the terminal output that `explain` and `simulate` share."""

from typing import Any

from rich.table import Table
from rich.text import Text

from scheduler.offline.text import printable


def plain(text: str, style: str = "") -> Text:
    """Returns text that is shown literally, never as markup or as an escape sequence."""
    return Text(printable(text), style)


def note(text: str) -> Text:
    return Text.assemble(("Note: ", "yellow"), printable(text))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def indented_table(**options: Any) -> Table:
    return Table(box=None, header_style="cyan", padding=(0, 0, 0, 2), **options)

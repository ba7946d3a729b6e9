"""Reads the messages that schedulers write in the conditions of pending pods."""

import re
from collections.abc import Iterable
from typing import Final

_REASONS: Final = re.compile(r"0/\d+ nodes are available: (.+?)\.(?: |$)", re.DOTALL)
_BETWEEN_REASONS: Final = re.compile(r"(?:^|, )\d+ ")
_HELD_FOR: Final = "node(s) had room held for "


def reasons_in(message: str) -> list[str]:
    """Returns the reasons for which nodes were rejected, without their counts."""
    listed = _REASONS.search(message)
    return list(filter(None, _BETWEEN_REASONS.split(listed[1]))) if listed else []


def holders_among(reasons: Iterable[str]) -> list[str]:
    return [each.removeprefix(_HELD_FOR) for each in reasons if each.startswith(_HELD_FOR)]

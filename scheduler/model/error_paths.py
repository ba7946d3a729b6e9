"""Parses the field paths in msgspec's errors, which end like "- at `$.spec.taints[0].key`"."""

import re
from collections.abc import Sequence
from typing import Final

Steps = Sequence[str | int]
"""The keys and indexes that lead from the root of a document to a value."""

_PATH_SUFFIX: Final = re.compile(r" - at `\$([^`]*)`\Z")
_STEP: Final = re.compile(r"\.([^.\[\]]+)|\[([0-9]{1,18})\]")


def split_path(message: str) -> tuple[str, str]:
    """Splits a message into the problem and a path such as `.spec.taints[0].key`, or ""."""
    suffix = _PATH_SUFFIX.search(message)
    return (message[: suffix.start()], suffix[1]) if suffix else (message, "")


def steps_of(path: str) -> Steps:
    return [name or int(index) for name, index in _STEP.findall(path)]

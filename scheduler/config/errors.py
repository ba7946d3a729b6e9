"""The configuration's error, and helpers that word its message."""

import difflib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

from scheduler.model.errors import BerthError

_LONGEST_QUOTE = 80


class ConfigError(BerthError):
    """An error whose message has the form `file: field: what is wrong, and what is allowed`."""

    def __init__(self, where: str, problem: str) -> None:
        super().__init__(f"{where}: {problem}" if where else problem)


@contextmanager
def inside(where: str) -> Iterator[None]:
    """Puts `where` before the message of a `ConfigError`."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(where, str(error)) from None


def show(value: object) -> str:
    """Returns a value from the file as short text on one line."""
    if isinstance(value, Mapping):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    if isinstance(value, int) and value.bit_length() > 256:
        return "a number this large"
    text = json.dumps(value, default=str)
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."


def suggestion(name: str, known: Iterable[str]) -> str:
    """Returns "; did you mean X?" if a known name is close to this one, or ""."""
    by_lower_case = {each.lower(): each for each in known}
    matches = difflib.get_close_matches(name[:_LONGEST_QUOTE].lower(), by_lower_case, 1, 0.7)
    return f"; did you mean {by_lower_case[matches[0]]}?" if matches else ""


def choices(name: str, known: Iterable[str]) -> str:
    """Returns a suggestion or, failing that, the list of all known names."""
    known = sorted(known)
    return suggestion(name, known) or f"; allowed: {', '.join(known) or 'none'}"


def unknown_plugin(name: str, known: Collection[str]) -> str:
    own = f"; if it is yours, name its file in pluginSources{choices(name, known)}"
    return f"unknown plugin {show(name)}{suggestion(name, known) or own}"

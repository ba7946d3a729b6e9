"""Python around another plugin's hooks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from scheduler.sdk.attachments import F, WrapMark, marked, marks_of
from scheduler.sdk.plugin import Plugin


class Wrapper(Plugin):
    """Its `@before` and `@after` methods watch the hooks of another plugin, or override them.

    It is loaded, enabled and given args like any plugin. Of several, the first is the outermost.
    """

    wraps: ClassVar[str]
    """The name of a plugin in the same profile."""


@dataclass(frozen=True, slots=True)
class Override:
    """From a wrapper's method: the scheduler takes this as what the hook returned."""

    result: object


class Wrap(NamedTuple):
    when: Literal["before", "after"]
    hook: str
    method: str


def before(hook: str) -> Callable[[F], F]:
    """The method gets the hook's arguments. With an `Override`, the hook does not run."""
    return _mark("before", hook)


def after(hook: str) -> Callable[[F], F]:
    """The method gets the hook's arguments, and last its result."""
    return _mark("after", hook)


def wraps_of(plugin: type[Plugin]) -> list[Wrap]:
    return [
        Wrap(mark.when, mark.hook, name)
        for name in dir(plugin)
        for mark in marks_of(getattr(plugin, name))
        if isinstance(mark, WrapMark)
    ]


def _mark(when: Literal["before", "after"], hook: str) -> Callable[[F], F]:
    if not isinstance(hook, str):
        raise TypeError(f'write `@{when}("filter_nodes")`, with the name of a hook')
    return lambda method: marked(method, WrapMark(when, hook))

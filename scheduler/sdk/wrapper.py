"""Plugins that observe or override another plugin's hooks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from scheduler.sdk.attachments import F, WrapMark, marked, marked_methods
from scheduler.sdk.plugin import Plugin


class Wrapper(Plugin):
    """A plugin that observes or overrides another plugin's hooks.

    Mark its methods with `@before` and `@after`. It is loaded, enabled and given args like any
    plugin. Of several wrappers, the first is the outermost.
    """

    wraps: ClassVar[str]
    """The wrapped plugin's name.

    That plugin must be in the same profile.
    """


@dataclass(frozen=True, slots=True)
class Override:
    """From a wrapper's method: replaces the hook's result."""

    result: object


class Wrap(NamedTuple):
    when: Literal["before", "after"]
    hook: str
    method: str


def before(hook: str) -> Callable[[F], F]:
    """Runs a wrapper's method before a hook, with the hook's arguments.

    If the method returns `Override`, the hook is skipped.
    """
    return _mark("before", hook)


def after(hook: str) -> Callable[[F], F]:
    """Runs a wrapper's method after a hook, with its arguments and result."""
    return _mark("after", hook)


def wraps_of(plugin: type[Plugin]) -> list[Wrap]:
    return [
        Wrap(mark.when, mark.hook, name)
        for name, mark in marked_methods(plugin)
        if isinstance(mark, WrapMark)
    ]


def _mark(when: Literal["before", "after"], hook: str) -> Callable[[F], F]:
    if not isinstance(hook, str):
        raise TypeError(f'write `@{when}("filter_nodes")`, with the name of a hook')
    return lambda method: marked(method, WrapMark(when, hook))

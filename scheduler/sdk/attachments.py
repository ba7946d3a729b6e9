"""Decorators that mark a plugin's methods as hooks, services, controllers or wraps."""

import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Final, Literal, TypeVar

from scheduler.model.kind import Kind

F = TypeVar("F", bound=Callable[..., Any])

_SEGMENT: Final = r"(\w[\w.-]*|\{[A-Za-z_]\w*\})"
_ROUTE: Final = re.compile(f"{_SEGMENT}(/{_SEGMENT})*", re.ASCII)


@dataclass(frozen=True)
class HookMark:
    pass


@dataclass(frozen=True)
class ServiceMark:
    route: str


@dataclass(frozen=True)
class ControllerMark:
    kind: Kind[Any]


@dataclass(frozen=True)
class WrapMark:
    when: Literal["before", "after"]
    hook: str


Part = tuple[Any, ...]
"""An input of a rule, from the whole to the detail, as in `("pod", "labels", "class")`."""


@dataclass(frozen=True)
class InputsMark:
    parts: frozenset[Part]


Mark = HookMark | ServiceMark | ControllerMark | WrapMark | InputsMark


def hook(method: F) -> F:
    """Marks a method as the hook of its name.

    A hook that `Plugin` itself declares with this mark runs only if the plugin marks it too, so a
    new hook never captures a helper of the same name. The other hooks run with or without it.
    """
    if not inspect.isroutine(method):
        raise TypeError("write `@hook` with no arguments, above a method that has the hook's name")
    return marked(method, HookMark())


def service(route: str) -> Callable[[F], F]:
    """Serves the method's result as JSON, at `/apis/v1/plugins/<plugin>/<route>` on the debug port.

    Each `{part}` of the route is passed by that name. None is answered with 404.
    """
    if not (isinstance(route, str) and _ROUTE.fullmatch(route)):
        raise ValueError('write `@service("a/route/{like_this}")`, with no slash at either end')
    parts = re.findall(r"\{(\w+)\}", route)
    if len(set(parts)) < len(parts):
        raise ValueError(f"give each part of the route {route} a name of its own")

    def mark(method: F) -> F:
        try:
            inspect.signature(method).bind("self", **dict.fromkeys(parts))
        except TypeError:
            wanted = ", ".join(["self", *parts])
            raise TypeError(f"for its route, write `def {method.__name__}({wanted})`") from None
        return marked(method, ServiceMark(route))

    return mark


def controller(kind: Kind[Any]) -> Callable[[F], F]:
    """Makes the method a kopf event handler for a kind, with kopf's keyword arguments.

    It runs on the leader only and in another thread, first for every object and then for each
    change. If it raises, it is retried with backoff until the object has a newer event. What it
    sets in its `patch` parameter is written to the object once it has returned.
    """
    if not isinstance(kind, Kind):
        raise ValueError("write `@controller(KIND)`, with the Kind of the objects that it handles")

    def mark(method: F) -> F:
        if not inspect.getfullargspec(method).varkw:
            raise TypeError(f"end the parameters of `{method.__name__}` with `**_`, as kopf asks")
        return marked(method, ControllerMark(kind))

    return mark


def controlled_kinds(plugin: type) -> Iterator[tuple[str, Kind[Any]]]:
    """Yields the name and the kind of each of the class's controllers."""
    for name, method in inspect.getmembers(plugin, inspect.isfunction):
        yield from ((name, m.kind) for m in marks_of(method) if isinstance(m, ControllerMark))


def has_hook_mark(cls: type, name: str) -> bool:
    """Whether the class itself, not a base, defines this method with `@hook`."""
    member = vars(cls).get(name)
    function = getattr(member, "__func__", None)  # of a static or class method
    return HookMark() in (*marks_of(member), *marks_of(function))


def marks_of(member: object) -> tuple[Mark, ...]:
    return getattr(member, "_berth_marks", ())


def marked(method: F, mark: Mark) -> F:
    method.__dict__["_berth_marks"] = (*marks_of(method), mark)
    return method

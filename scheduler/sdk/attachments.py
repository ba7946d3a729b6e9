"""Decorators that mark a plugin's methods as hooks, services, controllers or wraps."""

import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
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
"""An input of a rule, as a path such as `("pod", "labels", "class")`."""


@dataclass(frozen=True)
class InputsMark:
    parts: frozenset[Part]


Mark = HookMark | ServiceMark | ControllerMark | WrapMark | InputsMark


def hook(method: F) -> F:
    """Marks a method as a hook.

    A hook that `Plugin` declares with this mark runs only if your method has the mark too. A hook
    of a later release therefore never captures a helper with the same name. An override inherits
    the mark. The other hooks run with or without it.
    """
    if not inspect.isroutine(method):
        raise TypeError("write `@hook` with no arguments, above a method that has the hook's name")
    return marked(method, HookMark())


def service(route: str) -> Callable[[F], F]:
    """Serves the method's result as JSON on the debug port.

    The path is `/apis/v1/plugins/<plugin>/<route>`, and each `{part}` of the route is passed by
    name. The method may be `async def`, and then has 10 s. With several profiles, the first
    instance of the plugin answers.

    Structs, dataclasses, sets and arrays are converted. A pod or a node is shown by name alone,
    since its manifest may hold secrets. None is answered with 404, and an exception with 500.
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
    """Makes the method a kopf event handler, on the leader.

    The kind can be any but pods and nodes. Berth's role needs `list` and `watch` for it. The kind
    is cached, and saved in snapshots, only if it is also in `Plugin.watches`.

    - The method runs for every object, and then for each change in order. After a gap in the watch
      it runs for every object again, but only `on_change` learns what was deleted meanwhile.
    - It runs in kopf's thread, and may see a change before the cache does. Pass work that needs the
      cache, a timer or a request to `Handle.reconcile`.
    - What it sets in its `patch` parameter is sent as a JSON merge patch once it has returned. The
      role needs `patch` on the kind and on its status. `patch.fns` is refused.
    - If it raises anything, or the patch is refused, it is retried with a backoff of 0.1 s to 30 s.
      A newer event of the object replaces the retry, so act on the object's state and not on the
      event's `type`. A deletion is retried 20 times.
    - kopf adds no finalizer, annotation or status of its own.

    With several profiles, the plugin's first instance is called. Simulations and tests call it
    without kopf: `body` and its parts are plain dicts, and `memo` and `resource` are passed only if
    the method names them.
    """
    if not isinstance(kind, Kind):
        raise ValueError("write `@controller(KIND)`, with the Kind of the objects that it handles")

    def mark(method: F) -> F:
        if not inspect.getfullargspec(method).varkw:
            raise TypeError(f"end the parameters of `{method.__name__}` with `**_`, as kopf asks")
        return marked(method, ControllerMark(kind))

    return mark


def marked_methods(plugin: type) -> tuple[tuple[str, Mark], ...]:
    """Returns each mark on a method of the class, with the method's name."""
    return _marked_methods(plugin)


@lru_cache(maxsize=256)  # listing a class's members is slow, and tests build many engines
def _marked_methods(plugin: type) -> tuple[tuple[str, Mark], ...]:
    members = inspect.getmembers(plugin)
    return tuple((name, mark) for name, member in members for mark in marks_of(member))


def controlled_kinds(plugin: type) -> Iterator[tuple[str, Kind[Any]]]:
    """Yields the name and the kind of each of the class's controllers."""
    return ((name, m.kind) for name, m in marked_methods(plugin) if isinstance(m, ControllerMark))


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

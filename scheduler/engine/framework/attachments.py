"""What plugins bring beside hooks. A plugin that several profiles share brings each thing once."""

import inspect
import logging
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, NamedTuple

from scheduler.model.errors import BerthError
from scheduler.sdk import Kind, Plugin
from scheduler.sdk.attachments import ControllerMark, ServiceMark, marks_of

log = logging.getLogger(__name__)


class Service(NamedTuple):
    plugin: str
    route: str
    function: Callable[..., Any]


class Controller(NamedTuple):
    plugin: str
    kind: Kind[Any]
    function: Callable[..., Any]


def services(plugins: Iterable[Plugin]) -> list[Service]:
    found: dict[tuple[str, str], Service] = {}
    for name, mark, method in _marked(plugins):
        if isinstance(mark, ServiceMark):
            key = name, re.sub(r"\{\w+\}", "{}", mark.route)
            if key in found:
                raise BerthError(f"plugin {name} has two services at {mark.route}: move one")
            found[key] = Service(name, mark.route, method)
    return list(found.values())


def controllers(plugins: Iterable[Plugin]) -> list[Controller]:
    return [
        Controller(name, mark.kind, method)
        for name, mark, method in _marked(plugins)
        if isinstance(mark, ControllerMark)
    ]


def contained(controller: Controller) -> Callable[..., Awaitable[None]]:
    """Awaits the controller if it is async, and logs what it raises: loudly once for each type."""
    logged: set[type[BaseException]] = set()

    async def call(**arguments: Any) -> None:
        try:
            if inspect.isawaitable(result := controller.function(**arguments)):
                await result
        except (Exception, SystemExit) as error:
            level = logging.DEBUG if type(error) in logged else logging.ERROR
            logged.add(type(error))
            where = controller.plugin, controller.kind.name, arguments.get("name")
            log.log(level, "the controller of %s failed on %s %s", *where, exc_info=error)

    return call


def _marked(plugins: Iterable[Plugin]) -> Iterator[tuple[str, object, Callable[..., Any]]]:
    first: dict[str, Plugin] = {}
    for plugin in plugins:
        first.setdefault(plugin.name, plugin)
    for plugin in first.values():
        for name, member in inspect.getmembers(type(plugin), inspect.isfunction):
            for mark in marks_of(member):
                yield plugin.name, mark, getattr(plugin, name)

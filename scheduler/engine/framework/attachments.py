"""Finds plugins' services and controllers. A plugin in several profiles uses its first instance."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from scheduler.engine.settings import informer_kind
from scheduler.model.errors import BerthError
from scheduler.sdk import Handle, Kind, Plugin
from scheduler.sdk.attachments import ControllerMark, ServiceMark, marked_methods


class Service(NamedTuple):
    plugin: str
    route: str
    function: Callable[..., Any]


class Controller(NamedTuple):
    plugin: str
    kind: Kind[Any]
    """One of `Settings.kinds`, whose informer tells whether the API server serves the kind."""
    function: Callable[..., Any]
    handle: Handle


def services(plugins: Iterable[Plugin]) -> list[Service]:
    found: dict[tuple[str, str], Service] = {}
    for plugin, mark, method in _marked(plugins):
        if isinstance(mark, ServiceMark):
            name = plugin.name
            key = name, re.sub(r"\{\w+\}", "{}", mark.route)
            if key in found:
                raise BerthError(f"plugin {name} has two services at {mark.route}: move one")
            found[key] = Service(name, mark.route, method)
    return list(found.values())


def controllers(plugins: Iterable[Plugin]) -> list[Controller]:
    plugins = list(plugins)
    watched = {kind for plugin in plugins for kind in plugin.kinds(plugin.args)}
    return [
        Controller(plugin.name, informer_kind(mark.kind, watched), method, plugin.handle)
        for plugin, mark, method in _marked(plugins)
        if isinstance(mark, ControllerMark)
    ]


def _marked(plugins: Iterable[Plugin]) -> Iterator[tuple[Plugin, object, Callable[..., Any]]]:
    first: dict[str, Plugin] = {}
    for plugin in plugins:
        first.setdefault(plugin.name, plugin)
    for plugin in first.values():
        for name, mark in marked_methods(type(plugin)):
            yield plugin, mark, getattr(plugin, name)

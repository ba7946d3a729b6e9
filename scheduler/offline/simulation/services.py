"""Reads the services that built-in plugins have for the debug port, by name and route."""

from collections.abc import Iterable
from typing import TypeVar

import msgspec

from scheduler.engine.framework.attachments import services
from scheduler.sdk import Plugin

T = TypeVar("T")


async def answer_of(plugins: Iterable[Plugin], plugin: str, route: str, shape: type[T]) -> T | None:
    """Returns None if the plugin is off."""
    for each in services(plugins):
        if (each.plugin, each.route) == (plugin, route):
            return msgspec.convert(await each.function(), shape)
    return None

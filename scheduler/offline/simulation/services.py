"""Calls the services that built-in plugins offer on the debug port."""

from collections.abc import Iterable
from typing import TypeVar

import msgspec

from scheduler.engine.framework.attachments import services
from scheduler.sdk import Plugin

T = TypeVar("T")


async def answer_of(plugins: Iterable[Plugin], plugin: str, route: str, shape: type[T]) -> T | None:
    """Returns the reply of a plugin's service, or None if the plugin is disabled."""
    for each in services(plugins):
        if (each.plugin, each.route) == (plugin, route):
            return msgspec.convert(await each.function(), shape)
    return None

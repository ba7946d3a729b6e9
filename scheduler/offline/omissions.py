"""Describes what `explain` and `simulate` could not reproduce of a cluster or its scheduler."""

from typing import Literal

import msgspec

from scheduler.engine.settings import Settings, has_hook
from scheduler.sdk import Plugin


class Omission(msgspec.Struct, frozen=True):
    what: Literal["pods", "kind", "object", "data", "plugin"]
    subject: str
    reason: str
    """A full sentence that names the subject."""

    @property
    def spoils_the_answer(self) -> bool:
        return self.what in ("pods", "kind")


def of_extenders(settings: Settings) -> list[str]:
    return [
        f"The extender at {each.name} was left out; see --call-extenders."
        for each in settings.extenders
    ]


def of_background(plugin: Plugin) -> list[str]:
    has_any = has_hook(type(plugin), "background")
    return [f"The background work of {plugin.name} did not run."] if has_any else []

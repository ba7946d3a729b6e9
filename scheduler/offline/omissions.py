"""The notes on what `explain` and `simulate` leave out of a live scheduler."""

from scheduler.engine.settings import Settings, has_hook
from scheduler.sdk import Plugin


def of_extenders(settings: Settings) -> list[str]:
    return [
        f"The extender at {each.name} was left out; see --call-extenders."
        for each in settings.extenders
    ]


def of_background(plugin: Plugin) -> list[str]:
    has_any = has_hook(type(plugin), "background")
    return [f"The background work of {plugin.name} did not run."] if has_any else []

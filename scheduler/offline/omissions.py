"""What `explain` and `simulate` leave out of a live scheduler, and the notes that say so."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from scheduler.engine.settings import Settings, has_hook
from scheduler.plugins.load_aware import LoadAwareScheduling
from scheduler.sdk import Plugin


def without_verbs(settings: Settings, *unwanted: str) -> Settings:
    """Returns the settings with these verbs removed from every extender."""
    extenders = tuple(
        replace(each, verbs={v: path for v, path in each.verbs.items() if v not in unwanted})
        for each in settings.extenders
    )
    return replace(settings, extenders=extenders)


def of_extenders(settings: Settings) -> list[str]:
    return [
        f"The extender at {each.name} was left out; see --call-extenders."
        for each in settings.extenders
    ]


def of_plugins(plugins: Iterable[Plugin], advice: Callable[[str], str]) -> list[str]:
    """Returns notes on `background` hooks that did not run. `advice` takes the source of load."""
    notes = []
    for plugin in plugins:
        if isinstance(plugin, LoadAwareScheduling):
            if (source := plugin.args.source) != "NodeMetric":  # those come like any object
                notes.append(f"Load from {source} was left out; {advice(source)}.")
        elif has_hook(type(plugin), "background"):
            notes.append(f"The background work of {plugin.name} did not run.")
    return list(dict.fromkeys(notes))

"""Builds the global transformers, which apply to all profiles."""

from collections.abc import Sequence

from scheduler.config.args import args_of
from scheduler.config.errors import ConfigError, unknown_plugin
from scheduler.config.points import Registry, points_of
from scheduler.config.schema import PluginConfig
from scheduler.engine.settings import PluginSettings, ProfileSettings, has_hook


def build_transformers(
    entries: Sequence[PluginConfig], registry: Registry
) -> tuple[PluginSettings, ...]:
    built: dict[str, PluginSettings] = {}
    for index, entry in enumerate(entries):
        where = f"transformers[{index}]"
        plugin = registry.get(entry.name)
        if plugin is None:
            problem = unknown_plugin(entry.name, registry)
        elif entry.name in built:
            problem = f"{entry.name} is listed twice: remove one"
        elif points := points_of(plugin):
            problem = f"{entry.name} is a {points[0]} plugin: enable it in a profile instead"
        elif has_hook(plugin, "plan"):  # its handle would plan with the first profile's plugins
            problem = f"{entry.name} has a `plan` hook: enable it in a profile instead"
        else:
            built[entry.name] = PluginSettings(plugin, args_of(plugin, entry, where))
            continue
        raise ConfigError(f"{where}.name", problem)
    return tuple(built.values())


def check_kept_apart(
    transformers: Sequence[PluginSettings], profiles: Sequence[ProfileSettings]
) -> None:
    shared = {each.type for each in transformers}
    for index, profile in enumerate(profiles):
        for name, each in profile.plugins.items():
            if each.type in shared:
                problem = f"{name} is among the global `transformers` already: remove one"
            elif has_hook(each.type, "transform_pod") or has_hook(each.type, "transform_node"):
                problem = (
                    f"{name} rewrites objects for every profile: list it under `transformers` "
                    "in the BerthConfiguration instead"
                )
            else:
                continue
            raise ConfigError(f"profiles[{index}].plugins", problem)

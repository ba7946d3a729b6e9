"""Merges the defaults, `multiPoint`, `enabled` and `disabled` into each point's plugins."""

from collections.abc import Mapping, Sequence, Set
from typing import Final, NamedTuple

from scheduler.config import newer, other_schedulers, upstream
from scheduler.config.errors import ConfigError, unknown_plugin
from scheduler.config.schema import PluginEntry, Plugins, PluginSet
from scheduler.engine.settings import Point, implements
from scheduler.plugins import DEFAULT_PROFILE
from scheduler.plugins.priority_sort import PrioritySort
from scheduler.plugins.reservation import Reservation
from scheduler.sdk import Plugin

Registry = Mapping[str, type[Plugin]]

EVERY_PLUGIN: Final = "*"


class Resolved(NamedTuple):
    """The plugins that a profile enables."""

    points: Mapping[Point, tuple[str, ...]]
    weights: Mapping[str, int]
    """The weight of every enabled plugin, with the `multiPoint` plugins first and in order."""
    listed: Set[str]
    """The enabled plugins, plus any `multiPoint` plugin that is disabled at all of its points."""


def points_of(plugin: type[Plugin]) -> list[Point]:
    known = upstream.POINTS.get(plugin.name, ())
    return [point for point in Point if point in known or implements(plugin, point)]


def plugin_sets(plugins: Plugins) -> dict[Point, PluginSet]:
    return {point: getattr(plugins, point.name.lower()) for point in Point}


def sections(plugins: Plugins) -> dict[str, PluginSet]:
    """Returns the plugin sets of `multiPoint` and of each point, by their names in the file."""
    of_points = {str(point): own for point, own in plugin_sets(plugins).items()}
    return {"multiPoint": plugins.multi_point, **of_points}


def enabled_in(plugins: Plugins) -> set[str]:
    return {entry.name for own in sections(plugins).values() for entry in own.enabled}


def resolve(plugins: Plugins, registry: Registry, where: str, notes: list[str]) -> Resolved:
    other_schedulers.refuse_lacking(sections(plugins), registry, where)
    notes += newer.notes_on_points(plugins, where)
    everywhere = _in_effect(plugins.multi_point, None, registry, f"{where}.multiPoint", notes)
    sets = {
        point: _in_effect(own, point, registry, f"{where}.{point}", notes)
        for point, own in plugin_sets(plugins).items()
    }
    multi_point = _over_defaults(everywhere, registry)
    supported = {entry.name: points_of(registry[entry.name]) for entry in multi_point}

    points = {}
    for point, own in sets.items():
        _check_unique([entry.name for entry in own.enabled], f"{where}.{point}.enabled")
        offered = [entry.name for entry in multi_point if point in supported[entry.name]]
        points[point] = _merge(own, offered, where)
    has_no_sorter = not points[Point.QUEUE_SORT] and PrioritySort.name in registry
    if has_no_sorter and other_schedulers.sorts_by_gang(plugins):
        points[Point.QUEUE_SORT] = (PrioritySort.name,)
        notes.append(f"{where}.queueSort: PrioritySort is on, since Coscheduling does not sort")
    _check_essentials(points, where)

    placed = [name for names in points.values() for name in names]
    is_on = [name for name, hooks in supported.items() if name in placed or not hooks] + placed
    scorers = [entry for entry in multi_point if Point.SCORE in supported[entry.name]]
    weights = _weights([*sets[Point.SCORE].enabled, *scorers], where)
    return Resolved(points, {name: weights.get(name, 1) for name in is_on}, {*supported, *placed})


def _weights(entries: Sequence[PluginEntry], where: str) -> dict[str, int]:
    """Returns each plugin's weight, which is taken from its first entry."""
    weights: dict[str, int] = {}
    for entry in entries:
        if entry.name in weights:
            continue
        # kube-scheduler rejects a negative running total only if another of its scorers follows.
        if sum(weights.values()) < 0 and entry.name != Reservation.name:
            name = list(weights)[-1]
            raise ConfigError(where, f"the weight of {name} is {weights[name]}: make it positive")
        weights[entry.name] = entry.weight or 1
    return weights


def _over_defaults(own: PluginSet, registry: Registry) -> list[PluginEntry]:
    """Merges `multiPoint` into the defaults. An entry replaces its default, or else is appended."""
    disabled = {entry.name for entry in own.disabled}
    last_mention = {entry.name: index for index, entry in enumerate(own.enabled)}
    rest = dict(enumerate(own.enabled))
    defaults = [
        rest.pop(last_mention.get(plugin.name, -1), PluginEntry(plugin.name, weight))
        for plugin, weight in DEFAULT_PROFILE.items()
        if plugin.name in registry and disabled.isdisjoint({plugin.name, EVERY_PLUGIN})
    ]
    return [*defaults, *rest.values()]


def _merge(own: PluginSet, offered: Sequence[str], where: str) -> tuple[str, ...]:
    """Orders a point's plugins: in both lists, then only in `multiPoint`, then only in `own`."""
    enabled = [entry.name for entry in own.enabled]
    disabled = {entry.name for entry in own.disabled}
    offered = [name for name in offered if disabled.isdisjoint({name, EVERY_PLUGIN})]
    inherited = [name for name in offered if name not in enabled]
    _check_unique(inherited, f"{where}.multiPoint.enabled")
    return (
        *(name for name in enabled if name in offered),
        *inherited,
        *(name for name in enabled if name not in offered),
    )


def _in_effect(
    own: PluginSet, point: Point | None, registry: Registry, where: str, notes: list[str]
) -> PluginSet:
    """Validates the enabled entries, and drops those that only another scheduler has a use for."""
    enabled = []
    for index, entry in enumerate(own.enabled):
        supported = points_of(registry[entry.name]) if entry.name in registry else None
        why = newer.why_ignored(entry.name, point, registry)
        if why := why or other_schedulers.why_ignored(entry.name, point, supported):
            notes.append(f"{where}.enabled[{index}]: {entry.name} is ignored, since {why}")
        else:
            _check_fit(entry.name, point, registry, f"{where}.enabled[{index}].name")
            enabled.append(entry)
    return PluginSet(tuple(enabled), own.disabled)


def _check_fit(name: str, point: Point | None, registry: Registry, where: str) -> None:
    if name not in registry:
        upstream.refuse_if_removed(name, where)
        raise ConfigError(where, unknown_plugin(name, registry))
    allowed = points_of(registry[name])
    if point and point not in allowed:
        places = ", ".join(["multiPoint", *allowed])
        raise ConfigError(where, f"{name} is not a {point} plugin; enable it under: {places}")


def _check_unique(names: Sequence[str], where: str) -> None:
    for index, name in enumerate(names):
        if name in names[:index]:
            raise ConfigError(where, f"{name} is listed twice: remove one")


def _check_essentials(points: Mapping[Point, tuple[str, ...]], where: str) -> None:
    sorters = points[Point.QUEUE_SORT]
    if len(sorters) != 1:
        found = f"{' and '.join(sorters)} are on" if sorters else "none is on"
        problem = f"needs exactly one plugin, such as PrioritySort, but {found}"
        raise ConfigError(f"{where}.queueSort", problem)
    if not set(points[Point.BIND]) - {Reservation.name}:  # Reservation binds only stand-ins
        raise ConfigError(f"{where}.bind", "needs a plugin, such as DefaultBinder, but none is on")

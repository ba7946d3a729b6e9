"""The engine's settings, which `scheduler.config` builds from a configuration file."""

import enum
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Final

from scheduler.explain.keys import PREFIXES
from scheduler.model.shared_kind import watch_of
from scheduler.sdk import NODES, PODS, Args, Kind, Plugin
from scheduler.sdk.attachments import controlled_kinds, has_hook_mark


class Point(enum.StrEnum):
    """The extension points that a configuration can name."""

    PRE_ENQUEUE = "preEnqueue"
    QUEUE_SORT = "queueSort"
    PRE_FILTER = "preFilter"
    FILTER = "filter"
    POST_FILTER = "postFilter"
    PRE_SCORE = "preScore"
    SCORE = "score"
    RESERVE = "reserve"
    PERMIT = "permit"
    PRE_BIND = "preBind"
    BIND = "bind"
    POST_BIND = "postBind"


HOOKS_AT: Final[Mapping[Point, tuple[str, ...]]] = {
    Point.PRE_ENQUEUE: ("pre_enqueue",),
    Point.QUEUE_SORT: ("queue_sort",),
    Point.PRE_FILTER: ("pre_filter",),
    Point.FILTER: ("filter", "filter_nodes"),
    Point.POST_FILTER: ("post_filter",),
    Point.PRE_SCORE: ("pre_score",),
    Point.SCORE: ("score", "score_nodes"),
    Point.RESERVE: ("reserve", "unreserve", "claim"),
    Point.PERMIT: ("permit",),
    Point.PRE_BIND: ("pre_bind",),
    Point.BIND: ("bind",),
    Point.POST_BIND: ("post_bind",),
}
POINT_OF: Final = {hook: point for point, hooks in HOOKS_AT.items() for hook in hooks}


def has_hook(plugin: type[Plugin], hook: str) -> bool:
    """Whether the plugin implements the hook."""
    if getattr(plugin, hook) is getattr(Plugin, hook):
        return False
    return not has_hook_mark(Plugin, hook) or marks_as_hook(plugin, hook)


def marks_as_hook(plugin: type[Plugin], name: str) -> bool:
    """Whether the plugin marks this method with `@hook`. An override inherits the mark."""
    return any(has_hook_mark(each, name) for each in plugin.__mro__ if each is not Plugin)


def implements(plugin: type[Plugin], point: Point) -> bool:
    return any(has_hook(plugin, hook) for hook in HOOKS_AT[point])


def informer_kind(controlled: Kind[Any], watched: Collection[Kind[Any]]) -> Kind[Any]:
    """Returns the kind that an informer watches on behalf of a controller.

    If no plugin watches the kind, the informer selects no objects, so none are cached. The informer
    still detects a missing CRD or permission, either of which would make kopf fail.
    """
    return watch_of(controlled, watched) if controlled in watched else _without_objects(controlled)


@cache  # kinds compare by identity
def _without_objects(kind: Kind[Any]) -> Kind[Any]:
    return replace(kind, field_selector="metadata.name=-")


@dataclass(frozen=True)
class PluginSettings:
    type: type[Plugin]
    args: Args
    weight: int = 1


@dataclass(frozen=True)
class ProfileSettings:
    name: str
    plugins: Mapping[str, PluginSettings]
    """Every enabled plugin. Hooks outside the extension points run in this order."""
    points: Mapping[Point, tuple[str, ...]]
    """The plugins at each point, in order. A plugin with no hook there is skipped."""
    percentage_of_nodes_to_score: int = 0


@dataclass(frozen=True)
class ExtenderTls:
    """The authority, certificate and key are each PEM text or the path of a PEM file."""

    authority: bytes | Path = b""
    certificate: bytes | Path = b""
    key: bytes | Path = field(default=b"", repr=False)
    server_name: str = ""
    verify: bool = True


@dataclass(frozen=True)
class ExtenderSettings:
    url: str = field(repr=False)
    name: str
    """The URL without a user and password, for messages and records."""
    verbs: Mapping[str, str]
    """The URL suffix of each supported call: `filter`, `prioritize`, `preempt` or `bind`."""
    weight: int
    timeout: float
    node_cache_capable: bool
    managed_resources: frozenset[str]
    ignorable: bool
    tls: ExtenderTls


@dataclass(frozen=True)
class AnnotationSettings:
    summary: bool = True
    full_for: frozenset[str] = frozenset()
    """The profiles whose pods get the full record without an annotation that requests it."""
    prefix: str = PREFIXES[0]
    records_all: bool = True
    """If false, only traced attempts get a record or a summary."""


@dataclass(frozen=True)
class Settings:
    profiles: tuple[ProfileSettings, ...]
    initial_backoff: float = 1
    max_backoff: float = 10
    transformers: tuple[PluginSettings, ...] = ()
    """Global transformers: one instance each, run in every profile before the profile's own."""
    extenders: tuple[ExtenderSettings, ...] = ()
    annotations: AnnotationSettings = AnnotationSettings()

    @property
    def plugins(self) -> list[PluginSettings]:
        """The global transformers, then each profile's own."""
        own = (each for profile in self.profiles for each in profile.plugins.values())
        return [*self.transformers, *own]

    @property
    def kinds(self) -> tuple[Kind[Any], ...]:
        """The kinds that need an informer. Plugins that declare the same kind share one."""
        watched = [kind for each in self.plugins for kind in each.type.kinds(each.args)]
        controlled = (kind for each in self.plugins for _, kind in controlled_kinds(each.type))
        for_controllers = (informer_kind(kind, watched) for kind in controlled)
        watches = (watch_of(kind, watched) for kind in dict.fromkeys(watched))
        return tuple(dict.fromkeys((NODES, PODS, *watches, *for_controllers)))

    def without_verbs(self, *unwanted: str) -> "Settings":
        """Returns the settings with these verbs removed from every extender."""
        extenders = tuple(
            replace(each, verbs={v: path for v, path in each.verbs.items() if v not in unwanted})
            for each in self.extenders
        )
        return replace(self, extenders=extenders)

"""What the engine is built from. `scheduler.config` makes it from a configuration file."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final

from scheduler.explain.keys import PREFIXES
from scheduler.sdk import NODES, PODS, Args, Kind, Plugin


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


def has_hook(plugin: type[Plugin], hook: str) -> bool:
    return getattr(plugin, hook) is not getattr(Plugin, hook)


def implements(plugin: type[Plugin], point: Point) -> bool:
    return any(has_hook(plugin, hook) for hook in HOOKS_AT[point])


@dataclass(frozen=True)
class PluginSettings:
    type: type[Plugin]
    args: Args
    weight: int = 1


@dataclass(frozen=True)
class ProfileSettings:
    name: str
    plugins: Mapping[str, PluginSettings]
    """Every enabled plugin. Hooks of no point, such as transformers, run in this order."""
    points: Mapping[Point, tuple[str, ...]]
    """The plugins at each point, in order. One that has no hook there is passed over."""
    percentage_of_nodes_to_score: int = 0


@dataclass(frozen=True)
class ExtenderTls:
    """Each is PEM text, or the file that has it."""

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
    """The last part of the URL, for those of `filter`, `prioritize`, `preempt`, `bind` it has."""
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
    """The profiles whose pods get the whole record without asking."""
    prefix: str = PREFIXES[0]
    records_all: bool = True
    """Without it only traced attempts get a record, and the rest have no summary either."""


@dataclass(frozen=True)
class Settings:
    profiles: tuple[ProfileSettings, ...]
    initial_backoff: float = 1
    max_backoff: float = 10
    transformers: tuple[PluginSettings, ...] = ()
    """Global: made once, and run in every profile before its own."""
    extenders: tuple[ExtenderSettings, ...] = ()
    annotations: AnnotationSettings = AnnotationSettings()

    @property
    def plugins(self) -> list[PluginSettings]:
        """The global transformers, then each profile's own."""
        own = (each for profile in self.profiles for each in profile.plugins.values())
        return [*self.transformers, *own]

    @property
    def kinds(self) -> tuple[Kind[Any], ...]:
        """All that must be watched."""
        watched = (kind for each in self.plugins for kind in each.type.kinds(each.args))
        return tuple(dict.fromkeys((NODES, PODS, *watched)))

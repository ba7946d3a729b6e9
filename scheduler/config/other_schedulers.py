"""Translates configurations that were written for scheduler-plugins or Koordinator."""

from collections.abc import Container, Mapping, Sequence, Set
from typing import Final

from msgspec.structs import asdict, replace

from scheduler.config.errors import ConfigError
from scheduler.config.schema import PluginEntry, Plugins, PluginSet, Profile
from scheduler.engine.settings import Point

_OTHER_NAMES: Final = {"CapacityScheduling": "ElasticQuota"}

_POINTS: Final[Mapping[str, Set[Point]]] = {
    "Coscheduling": set(Point) - {Point.BIND},
    "ElasticQuota": {Point.PRE_ENQUEUE, Point.PRE_FILTER, Point.POST_FILTER, Point.RESERVE},
    "Reservation": {Point.PRE_ENQUEUE},
}
"""The points at which those schedulers enable a plugin, even if Berth's has no hook there."""

_NEEDED_AT: Final = {
    "ElasticQuota": "multi_point",
    "GpuPacking": "pre_filter",
    "LoadAwareScheduling": "pre_filter",
}
"""A section that Berth's plugin needs, and that those schedulers' files leave out."""

_LACKING: Final[Mapping[tuple[str, ...], str]] = {
    ("NodeNUMAResource", "NodeResourceTopologyMatch"): "Berth does not place by NUMA zone",
    ("DeviceShare",): "Berth shares devices through resource claims",
    ("NodeResourcesAllocatable", "NodeResourcesFitPlus"): "use NodeResourcesFit's scoringStrategy",
    ("ScarceResourceAvoidance",): "use GpuPacking",
    ("TargetLoadPacking", "LoadVariationRiskBalancing", "LowRiskOverCommitment", "Peaks"): (
        "use LoadAwareScheduling"
    ),
    ("QOSSort", "TopologicalSort"): "use PrioritySort",
    ("CrossNodePreemption", "PreemptionToleration"): "use DefaultPreemption",
    ("NetworkOverhead", "NodeMetadata", "PodState", "SchedulingHint", "SySched"): (
        "Berth has nothing like it"
    ),
}


def own_name(name: str) -> str:
    return _OTHER_NAMES.get(name, name)


def in_own_terms(profile: Profile, registry: Container[str]) -> Profile:
    """Renames plugins to Berth's names, and enables each in the section that it also needs."""

    def name_of(name: str) -> str:
        return name if name in registry else own_name(name)

    def renamed(entries: Sequence[PluginEntry]) -> tuple[PluginEntry, ...]:
        return tuple(replace(each, name=name_of(each.name)) for each in entries)

    sets = {
        section: PluginSet(renamed(own.enabled), renamed(own.disabled))
        for section, own in asdict(profile.plugins).items()
    }
    for name, needed in _NEEDED_AT.items():
        sections = {s for s, own in sets.items() if any(e.name == name for e in own.enabled)}
        is_refused = any(each.name == name for each in sets[needed].disabled)
        is_missing = sections and sections.isdisjoint({needed, "multi_point"})
        if name in registry and is_missing and not is_refused:
            sets[needed] = sets[needed].enabling(name)
    entries = tuple(replace(each, name=name_of(each.name)) for each in profile.plugin_config)
    return replace(profile, plugins=Plugins(**sets), plugin_config=entries)


def why_ignored(name: str, point: Point | None, supported: Container[Point] | None) -> str:
    """Returns why the entry has no effect, or "". `supported` is None for an unknown plugin."""
    if supported is None:
        return "Berth writes a pod's annotations itself" if name == "DefaultPreBind" else ""
    is_theirs = point in _POINTS.get(name, ()) and point not in supported
    return f"Berth's {name} needs no {point} step" if is_theirs else ""


def sorts_by_gang(plugins: Plugins) -> bool:
    """Whether the profile expects Coscheduling to sort the queue, as in scheduler-plugins."""
    entries = (*plugins.multi_point.enabled, *plugins.queue_sort.enabled)
    return any(each.name == "Coscheduling" for each in entries)


def refuse_lacking(sets: Mapping[str, PluginSet], registry: Container[str], where: str) -> None:
    """Raises one error that lists all unsupported plugins, since a stock file has several."""
    steps = []
    for names, advice in _LACKING.items():
        for name in (each for each in names if each not in registry):
            if places := [s for s, own in sets.items() if any(e.name == name for e in own.enabled)]:
                steps.append(f"remove {name} from {', '.join(places)} ({advice})")
    if steps:
        raise ConfigError(where, f"enables plugins that Berth lacks: {'; '.join(steps)}")

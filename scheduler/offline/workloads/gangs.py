"""Finds and renames the gangs of pod templates, and imitates operators that group their pods."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Final

import msgspec

from scheduler.model.affinity import Affinity
from scheduler.offline.store import Manifest, merged
from scheduler.offline.workloads.reader import Part, PodSet, Remark, Source, Template
from scheduler.plugins.coscheduling.dialects import (
    kai,
    koordinator,
    kueue,
    scheduler_plugins,
    volcano,
    workload,
    yunikorn,
)
from scheduler.plugins.coscheduling.dialects import operator_keys as keys

_NAMED_BY_THE_POD: Final = (
    scheduler_plugins.SchedulerPlugins,
    koordinator.Koordinator,
    koordinator.KoordinatorOnPods,
    volcano.Volcano,
    kai.Kai,
    kueue.Kueue,
)
"""The dialects whose labels and annotations have the gang's name as their value."""
_NATIVE_GROUP: Final = "podGroupName"
_GANG_NAMES: Final = frozenset(
    [_NATIVE_GROUP, *(key for each in _NAMED_BY_THE_POD for key in each.labels + each.annotations)]
)
_OTHER_NAMES: Final = frozenset({
    *yunikorn.APP_ID_KEYS,
    *("job-name", "batch.kubernetes.io/job-name", "training.kubeflow.org/job-name"),
    *(keys.JOB_SET, keys.LWS_NAME),
    *("ray.io/cluster", "volcano.sh/job-name"),
})  # fmt: skip
"""Labels with the name of an application or a workload."""
_NAMES: Final = _GANG_NAMES | _OTHER_NAMES
_REQUIRED: Final = "requiredDuringSchedulingIgnoredDuringExecution"


def gang_names(template: Template) -> set[str]:
    return {value for key, value in _marks(template).items() if key in _GANG_NAMES}


def names_a_gang(template: Template) -> bool:
    return not _marks(template).keys().isdisjoint((*_GANG_NAMES, *yunikorn.YuniKorn.annotations))


def is_in_a_gang(template: Template) -> bool:
    return names_a_gang(template) or workload.asks_for_a_gang(_marks(template))


def renamed(value: Any, suffix: str) -> Any:
    """Appends the suffix wherever a label, an annotation or a selector names a gang or workload."""
    match value:
        case list():
            return [renamed(each, suffix) for each in value]
        case {"key": str(key), "values": list(names)} if key in _NAMES:
            return {**value, "values": [f"{name}{suffix}" for name in names]}
        case dict():
            return {
                key: each + suffix if key in _NAMES and type(each) is str else renamed(each, suffix)
                for key, each in value.items()
            }
    return value


def as_one_gang(source: Source, pod_sets: Sequence[PodSet], minimum: int) -> Iterator[Part]:
    """Adds the PodGroup that an operator creates if its gang flag is on, which no file shows."""
    if source.running or minimum < 2 or any(names_a_gang(each.template) for each in pod_sets):
        yield from pod_sets
        return
    name = f"{source.manifest['kind'].lower()}-{source.name}"
    yield Remark(f"is a gang of {minimum:,}, as when its operator has gang scheduling on")
    yield source.child("scheduling.x-k8s.io/v1alpha1", "PodGroup", name, {"minMember": minimum})
    for each in pod_sets:
        yield replace(each, labels={**each.labels, scheduler_plugins.NAME: name})


def with_exclusive_topology(template: Template, level: str, key: str, value: str) -> Template:
    """Imitates exclusive topology: a domain takes all pods with this label value, and no other."""
    same: list[Manifest] = [{"key": key, "operator": "In", "values": [value]}]
    others = [{"key": key, "operator": "Exists"}, {**same[0], "operator": "NotIn"}]
    affinity = template.spec.get("affinity", {})
    msgspec.convert(affinity, Affinity)
    for kind, expressions in ("podAffinity", same), ("podAntiAffinity", others):
        terms = [{"labelSelector": {"matchExpressions": expressions}, "topologyKey": level}]
        own = affinity.get(kind, {}).get(_REQUIRED, ())
        affinity = merged(affinity, {kind: {_REQUIRED: [*own, *terms]}})
    return template.having(affinity=affinity)


def _marks(template: Template) -> dict[str, str]:
    marks = template.metadata.labels | template.metadata.annotations
    match template.spec:
        case {"schedulingGroup": {"podGroupName": str(name)}}:
            marks[_NATIVE_GROUP] = name
    return marks

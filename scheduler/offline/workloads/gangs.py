"""How templates name their gangs, and what several operators do alike to keep pods together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Final

import msgspec

from scheduler.model.affinity import Affinity
from scheduler.offline.store import Manifest, merged
from scheduler.offline.workloads.reader import Part, PodSet, Remark, Source, Template
from scheduler.plugins.coscheduling.dialects import operator_keys as keys

VOLCANO_GROUP: Final = "scheduling.k8s.io/group-name"
_POD_GROUP: Final = "scheduling.x-k8s.io/pod-group"
_NATIVE_GROUP: Final = "podGroupName"
_GANG_NAMES: Final = frozenset({
    *(_POD_GROUP, _NATIVE_GROUP, VOLCANO_GROUP, "scheduling.volcano.sh/group-name"),
    *("pod-group.scheduling.sigs.k8s.io", "pod-group.scheduling.sigs.k8s.io/name"),
    *("gang.scheduling.koordinator.sh/name", "pod-group-name", "kueue.x-k8s.io/pod-group-name"),
})  # fmt: skip
_TASK_GROUPS: Final = ("yunikorn.apache.org/task-groups", "yunikorn.apache.org/task-group-name")
_OTHER_NAMES: Final = frozenset({
    *("yunikorn.apache.org/app-id", "applicationId", "spark-app-selector"),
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
    return not _marks(template).keys().isdisjoint((*_GANG_NAMES, *_TASK_GROUPS))


def is_in_a_gang(template: Template) -> bool:
    return names_a_gang(template) or _marks(template).get("scheduler.berth/gang") == "true"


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
    """For operators that make a PodGroup if they are started with a flag, which no file shows."""
    if source.running or minimum < 2 or any(names_a_gang(each.template) for each in pod_sets):
        yield from pod_sets
        return
    name = f"{source.manifest['kind'].lower()}-{source.name}"
    yield Remark(f"is a gang of {minimum:,}, as when its operator has gang scheduling on")
    yield source.child("scheduling.x-k8s.io/v1alpha1", "PodGroup", name, {"minMember": minimum})
    for each in pod_sets:
        yield replace(each, labels={**each.labels, _POD_GROUP: name})


def with_a_domain_of_its_own(template: Template, level: str, key: str, value: str) -> Template:
    """Keeps the pods with this label in one domain, and those with its other values out."""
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

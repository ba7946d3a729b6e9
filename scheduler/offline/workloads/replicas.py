"""Creates the pods of Deployments, ReplicaSets and ReplicationControllers."""

from collections.abc import Iterator
from typing import Any, Final

from msgspec import field

from scheduler.model.frozen import Frozen
from scheduler.offline.store import merged
from scheduler.offline.workloads.reader import Count, Part, PodSet, Source, Template

HASH: Final = "pod-template-hash"


class _Spec(Frozen, frozen=True):
    template: Template
    selector: dict[str, Any] = field(default_factory=dict)
    replicas: Count = 1


class _Fields(Frozen, frozen=True):
    spec: _Spec


def read_replica_set(source: Source) -> Iterator[Part]:
    spec = source.read(_Fields).spec
    yield PodSet(source.name, range(spec.replicas), spec.template, "spec.template", source.manifest)


def read_replication_controller(source: Source) -> Iterator[Part]:
    spec = source.read(_Fields).spec
    if not spec.selector:
        yield merged(source.manifest, {"spec": {"selector": spec.template.metadata.labels}})
    yield from read_replica_set(source)


def read_deployment(source: Source) -> Iterator[Part]:
    """Also creates a ReplicaSet, since default topology spreading uses its selector."""
    spec = source.read(_Fields).spec
    latest = source.running[-1]["metadata"].get("labels", {}) if source.running else {}
    labels = {HASH: latest.get(HASH, spec.template.revision)}
    selector = merged(spec.selector, {"matchLabels": labels})
    name = f"{source.name}-{labels[HASH]}"
    yield (owner := source.child("apps/v1", "ReplicaSet", name, {"selector": selector}))
    yield PodSet(source.name, range(spec.replicas), spec.template, "spec.template", owner, labels)

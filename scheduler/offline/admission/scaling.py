"""Finds a workload's replicas when an autoscaler or the running pods decide the number."""

from collections.abc import Iterable
from typing import Final

import msgspec

from scheduler.model.files.documents import without_nulls
from scheduler.model.frozen import Frozen
from scheduler.offline.admission.objects import Metadata
from scheduler.offline.inputs.entry import Entry
from scheduler.offline.store import Key, Manifest
from scheduler.offline.workloads.reader import Count, Remark

AUTOSCALER: Final = "HorizontalPodAutoscaler"
REPLICATED: Final = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")
"""The kinds whose `replicas` is their number of pods."""

Minimums = dict[tuple[str, str, str], int]
"""The autoscalers' `minReplicas`, by the workload's kind, namespace and name."""


class _Target(Frozen, frozen=True):
    kind: str
    name: str


class _Spec(Frozen, frozen=True):
    scale_target_ref: _Target
    min_replicas: Count = 1


class _Autoscaler(Frozen, frozen=True):
    metadata: Metadata
    spec: _Spec


def minimums_of(autoscalers: Iterable[Entry], namespace: str) -> Minimums:
    minimums = {}
    for entry in autoscalers:
        with entry.error_context():
            read = msgspec.convert(without_nulls(entry.manifest), _Autoscaler)
        target, where = read.spec.scale_target_ref, read.metadata.namespace or namespace
        minimums[target.kind, where, target.name] = read.spec.min_replicas
    return minimums


def scaled(workload: Manifest, running: int, minimums: Minimums) -> tuple[Manifest, list[Remark]]:
    """Returns the workload with the replicas that it would have once it was applied."""
    key, spec = Key.of(workload), workload.get("spec", {})
    replicas, why = spec.get("replicas", 1), ""
    if "replicas" not in spec and running and key.kind in REPLICATED:
        replicas, why = running, "its current number, since it sets no `replicas`"
    # An autoscaler does not scale a workload up from zero.
    if isinstance(replicas, int) and 0 < replicas < minimums.get(key[1:], 0):
        replicas, why = minimums[key[1:]], f"the `minReplicas` of its {AUTOSCALER}"
    if not why:
        return workload, []
    remark = Remark(f"was given {replicas:,} replica(s): {why}")
    return {**workload, "spec": {**spec, "replicas": replicas}}, [remark]

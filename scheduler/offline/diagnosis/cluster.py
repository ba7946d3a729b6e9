"""Holds the copy of a cluster that `berth explain` works on."""

import dataclasses
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from scheduler.engine.ports import WAITING_ON_PERMIT
from scheduler.model.kind import Json, Kind, Object
from scheduler.model.nesting import at_any_depth
from scheduler.model.nomination import node_kept_for
from scheduler.model.taints import CORDON
from scheduler.offline.store import Manifest
from scheduler.sdk import NODES, PODS, Node, Pod


@dataclass
class Cluster:
    """The listed objects. They are decoded straight from JSON, ten times faster than via dicts."""

    now: float
    objects: dict[Kind[Any], dict[tuple[str, str], Object]] = field(default_factory=dict)
    """For each kind, its objects by namespace and name."""
    notes: list[str] = field(default_factory=list)
    """Sentences about what is missing from the copy."""

    def add(self, kind: Kind[Any], items: Iterable[Json]) -> list[Object]:
        known, added = self.objects.setdefault(kind, {}), []
        decode = at_any_depth(kind.decode)
        for item in items:
            try:
                obj = decode(item)
            except (ValueError, msgspec.ValidationError) as error:
                self.notes.append(f"One of the {kind.plural} was left out: {error}")
            else:
                known[obj.namespace, obj.name] = obj
                added.append(obj)
        return added

    def having(self, pods: Collection[Pod]) -> "Cluster":
        """Returns a copy in which these pods replace those of the same name."""
        changed = self.objects.get(PODS, {}) | {(pod.namespace, pod.name): pod for pod in pods}
        return dataclasses.replace(self, objects=self.objects | {PODS: changed})

    def uncordoning(self, names: Collection[str]) -> "Cluster":
        """Returns a copy in which these nodes are not cordoned."""
        nodes = {
            key: uncordoned(node) if isinstance(node, Node) and node.name in names else node
            for key, node in self.objects.get(NODES, {}).items()
        }
        return dataclasses.replace(self, objects=self.objects | {NODES: nodes})

    def with_waiting_pods_placed(self) -> "Cluster":
        """Returns a copy in which the pods that wait to be bound count on their chosen nodes."""
        return self.having([p.replace(node_name=on) for p in self.pending() if (on := waits_on(p))])

    def pending(self) -> list[Pod]:
        pods = self.objects.get(PODS, {}).values()
        return [p for p in pods if isinstance(p, Pod) and not (p.node_name or p.terminating)]


def as_pod(manifest: Manifest) -> Pod:
    return PODS.decode(msgspec.json.encode(manifest))


def waits_on(pod: Pod) -> str:
    """Returns the node on which a pending pod waits at Permit or in PreBind, or ""."""
    condition = pod.scheduled_condition
    is_at_permit = condition and condition.reason == WAITING_ON_PERMIT
    return pod.nominated_node if is_at_permit or not node_kept_for(pod) else ""


def uncordoned(node: Node) -> Node:
    taints = [each for each in node.taints if each.key != CORDON]
    return node.replace(unschedulable=False, taints=taints)

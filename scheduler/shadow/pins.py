"""Recognises the writes that pin a pod to its node, between its scheduler's decision and the bind.

Once its devices are allocated or its volumes chosen, a pod has no other node left, and Berth no
longer looks for devices or volumes. A trial after that point would agree whatever Berth thinks.
"""

from collections.abc import Callable, Collection
from typing import Any

from scheduler.model.nomination import node_kept_for
from scheduler.model.shared_kind import Readings, parts_of
from scheduler.plugins.volumes.objects import (
    CLAIMS,
    CLASSES,
    VOLUMES,
    Claim,
    PersistentVolume,
    claims_of,
)
from scheduler.sdk import RESOURCE_CLAIMS, Kind, Object, Pod, ResourceClaim, View

Pin = Callable[[Pod], bool]
"""Says whether a write pins this pod."""


class Pins:
    def __init__(self, cluster: View, kinds: Collection[Kind[Any]]) -> None:
        self._cluster = cluster
        self._has_volumes = {CLAIMS, CLASSES} <= {part for k in kinds for part in parts_of(k)}

    def of(self, obj: Object) -> Pin | None:
        """`obj` is a new version, which the cluster does not have yet."""
        match obj:
            case Pod() if _announces_its_node(obj):
                return lambda pod: pod.uid == obj.uid
            case ResourceClaim() if self._is_new_allocation(obj):
                return lambda pod: any(each.uid == pod.uid for each in obj.status.reserved_for)
            case Claim() if self._is_new_selection(obj):
                return _mounting(obj)
            case PersistentVolume() if claim := self._chosen_for(obj):
                return _mounting(claim)
            case Readings():
                readings = (each for each in obj.by_part if isinstance(each, Object))
                return next(filter(None, map(self.of, readings)), None)
        return None

    def _is_new_allocation(self, claim: ResourceClaim) -> bool:
        old = self._cluster.get(RESOURCE_CLAIMS, claim.name, claim.namespace)
        return bool(claim.status.allocation and not (old and old.status.allocation))

    def _is_new_selection(self, claim: Claim) -> bool:
        old = self._cluster.get(CLAIMS, claim.name, claim.namespace)
        return bool(claim.annotations.selected_node and old and not old.annotations.selected_node)

    def _chosen_for(self, volume: PersistentVolume) -> Claim | None:
        """The claim to which a scheduler, and not the volume controller, has just given it."""
        old, ref = self._cluster.get(VOLUMES, volume.name), volume.spec.claim_ref
        if not (self._has_volumes and ref and old and not old.spec.claim_ref):
            return None
        claim = self._cluster.get(CLAIMS, ref.name, ref.namespace)
        if claim is None or claim.spec.volume_name:
            return None
        storage_class = self._cluster.get(CLASSES, claim.class_name)
        return claim if storage_class and storage_class.waits_for_consumer else None


def _announces_its_node(pod: Pod) -> bool:
    """From 1.35 on, kube-scheduler also nominates a pod that waits in Permit or PreBind."""
    if pod.node_name or not node_kept_for(pod):
        return False
    return not (pod.scheduled_condition and pod.scheduled_condition.reason == "Unschedulable")


def _mounting(claim: Claim) -> Pin:
    return lambda pod: pod.namespace == claim.namespace and claim.name in dict(claims_of(pod))

"""Recognises the writes that pin a pod to its node, between its scheduler's decision and the bind.

Once its devices are allocated or its volumes are chosen, a pod fits only one node. A trial after
that point would always agree, and so would prove nothing.
"""

from collections.abc import Collection, Iterable
from typing import Any, Final

from scheduler.cache.lru import Lru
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
from scheduler.shadow.timeline import Change
from scheduler.shadow.turns import Turn

_REMEMBERED: Final = 50_000

_Key = str | tuple[str, str]
"""A pod's UID, or the namespace and name of a PersistentVolumeClaim."""


class Pins:
    """Finds pinning writes. Pass each change before it is applied to `cluster`."""

    def __init__(self, cluster: View, kinds: Collection[Kind[Any]]) -> None:
        self._cluster = cluster
        self._has_volumes = {CLAIMS, CLASSES} <= {part for k in kinds for part in parts_of(k)}
        self._played = Lru[_Key, int](_REMEMBERED)
        """The position of the last write for each key."""

    def would_pin(self, change: Change, turns: Iterable[Turn]) -> bool:
        """Whether the change pins the pod of any of these turns."""
        written = set(self._keys_in(change.obj))
        begun = (each for each in turns if each.start.position <= change.position)
        return bool(written) and any(written.intersection(_keys_of(each.pod)) for each in begun)

    def note(self, change: Change) -> None:
        for key in self._keys_in(change.obj):
            self._played.keep(key, change.position)

    def has_pinned(self, turn: Turn) -> bool:
        """Whether a change that was noted has pinned the pod during this turn."""
        positions = map(self._played.recall, _keys_of(turn.pod))
        return any(each is not None and each >= turn.start.position for each in positions)

    def _keys_in(self, obj: Object) -> list[_Key]:
        match obj:
            case Pod() if _announces_its_node(obj):
                return [obj.uid]
            case ResourceClaim() if self._is_new_allocation(obj):
                return [each.uid for each in obj.status.reserved_for]
            case Claim() if self._is_new_selection(obj):
                return [(obj.namespace, obj.name)]
            case PersistentVolume() if claim := self._chosen_for(obj):
                return [(claim.namespace, claim.name)]
            case Readings():
                readings = (each for each in obj.by_part if isinstance(each, Object))
                return [key for each in readings for key in self._keys_in(each)]
        return []

    def _is_new_allocation(self, claim: ResourceClaim) -> bool:
        old = self._cluster.get(RESOURCE_CLAIMS, claim.name, claim.namespace)
        return bool(claim.status.allocation and not (old and old.status.allocation))

    def _is_new_selection(self, claim: Claim) -> bool:
        old = self._cluster.get(CLAIMS, claim.name, claim.namespace)
        return bool(claim.annotations.selected_node and old and not old.annotations.selected_node)

    def _chosen_for(self, volume: PersistentVolume) -> Claim | None:
        """Returns the claim to which a scheduler, not the PV controller, just gave the volume."""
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


def _keys_of(pod: Pod) -> list[_Key]:
    return [pod.uid, *((pod.namespace, name) for name, _ in claims_of(pod))]

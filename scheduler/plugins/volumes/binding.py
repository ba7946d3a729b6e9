"""Places a pod where its volumes are reachable, and binds its WaitForFirstConsumer claims."""

import math
from collections.abc import Awaitable, Hashable, Iterable, Iterator, Sequence
from types import MappingProxyType
from typing import Any, Final, NamedTuple

import numpy as np

from scheduler.plugins.volumes.binder import VolumeBinder
from scheduler.plugins.volumes.csi import (
    CAPACITIES,
    CSI_DRIVERS,
    CSI_NODES,
    Capacity,
    CsiDriver,
    CsiNode,
)
from scheduler.plugins.volumes.hints import for_every_pod, for_its_claims, volume_names
from scheduler.plugins.volumes.matching import ASSUMED, Choice, Matching, unmet
from scheduler.plugins.volumes.objects import (
    CLAIMS,
    CLASSES,
    VOLUMES,
    Claim,
    PersistentVolume,
    StorageClass,
    claim_not_found,
    claims_of,
)
from scheduler.plugins.volumes.reach import can_mount
from scheduler.sdk import (
    NODES,
    PODS,
    SKIP,
    Args,
    Change,
    Claims,
    ClusterEvent,
    Code,
    Cycle,
    Node,
    Nodes,
    Plugin,
    Pod,
    Rejected,
    Rejections,
    Scores,
    Skip,
    Slot,
    View,
    WakeUp,
)

_IMMEDIATE: Final = Rejected("pod has unbound immediate PersistentVolumeClaims", Code.UNRESOLVABLE)
_OUT_OF_REACH: Final = Rejected(
    "node(s) didn't match PersistentVolume's node affinity", Code.UNRESOLVABLE
)
_NO_VOLUME: Final = Rejected(
    "node(s) didn't find available persistent volumes to bind", Code.UNRESOLVABLE
)
_NO_ROOM: Final = Rejected("node(s) did not have enough free storage", Code.UNRESOLVABLE)
_VOLUME_GONE: Final = Rejected(
    "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)", Code.UNRESOLVABLE
)
_UNCLAIMED: Final = object()
"""The wake-up key of a volume that any claim could get."""


class _PodClaims(NamedTuple):
    bound: Sequence[Claim]
    delayed: Sequence[Claim]


_POD_CLAIMS: Final = Slot[_PodClaims]("VolumeBinding's list of claims")
_CHOICES: Final = Slot[Sequence[Choice]]("VolumeBinding's choice of volumes")


class VolumeBindingArgs(Args, frozen=True):
    bind_timeout_seconds: int = 600
    """How long PreBind waits for a pod's claims to be bound or provisioned."""
    shape: tuple[Any, ...] | None = None
    """Accepted for compatibility with kube-scheduler, but has no effect."""

    def __post_init__(self) -> None:
        if self.bind_timeout_seconds < 0:
            raise ValueError(f"bindTimeoutSeconds is {self.bind_timeout_seconds}; use 0 or more")


class VolumeBinding(Plugin):
    args: VolumeBindingArgs
    timeouts = MappingProxyType({"pre_bind": math.inf})  # bindTimeoutSeconds applies
    tallies = (ASSUMED,)
    uses_baseline = True
    watches = (CLAIMS, VOLUMES, CLASSES, CSI_NODES, CSI_DRIVERS, CAPACITIES)

    def signature(self, cycle: Cycle) -> object:
        return None if cycle.pod.volumes else ()

    def pre_filter(self, cycle: Cycle) -> Rejected | Skip | None:
        pod, view = cycle.pod, cycle.view
        if not pod.volumes:
            return SKIP
        claims: dict[str, Claim] = {}
        for name, ephemeral in claims_of(pod):
            claim = view.get(CLAIMS, name, pod.namespace)
            if claim is None:
                return Rejected(_absence(name, ephemeral), Code.UNRESOLVABLE)
            if fault := _fault(claim) or (ephemeral and claim.ownership_fault(pod)):
                return Rejected(fault, Code.UNRESOLVABLE)
            claims[name] = claim
        if not claims:
            return SKIP
        unbound = [claim for claim in claims.values() if not claim.is_bound]
        if not all(_is_delayed(claim, view) for claim in unbound):
            return _IMMEDIATE
        cycle[_POD_CLAIMS] = _PodClaims([c for c in claims.values() if c.is_bound], unbound)
        return None

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        bound, delayed = cycle[_POD_CLAIMS]
        out_of_reach = np.zeros(len(nodes), dtype=np.bool_)
        rejections = {_OUT_OF_REACH: out_of_reach}
        if delayed:
            lacking = unmet(delayed, cycle.view, nodes, self.handle.cluster)
            rejections[_NO_VOLUME], rejections[_NO_ROOM] = lacking
        for claim in bound:
            volume = cycle.view.get(VOLUMES, claim.spec.volume_name)
            if volume is None:
                return rejections | {_VOLUME_GONE: ~out_of_reach}
            out_of_reach |= ~can_mount(volume, cycle.view, nodes)
        return rejections

    def pre_score(self, cycle: Cycle, nodes: Nodes) -> Skip:
        """Always skips: configurations may list the plugin under `score`, but it never scores."""
        return SKIP

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        return np.zeros(len(nodes), dtype=np.int64)

    def claim(self, cycle: Cycle, node: Node) -> Claims | None:
        claims = cycle.get(_POD_CLAIMS)
        if not (claims and claims.delayed):
            return None
        nodes = cycle.view.nodes
        position = int(nodes.named([node.name]).argmax())
        matching = Matching(claims.delayed, cycle.view, nodes, self.handle.cluster)
        cycle[_CHOICES] = choices = matching.choices(position)
        own = (choice for choice in choices if not choice.provisioned_for)
        return {ASSUMED: {choice.assumed_on(node.name): 1 for choice in own}}

    def pre_bind(self, cycle: Cycle, node: Node) -> Awaitable[None] | None:
        if choices := cycle.get(_CHOICES):
            binder = VolumeBinder(self.handle, cycle.view, node)
            return binder.run(choices, self.args.bind_timeout_seconds)
        return None

    def wake_ups(self) -> Iterable[WakeUp]:
        added_or_updated = Change.ADDED | Change.UPDATED
        return [
            WakeUp(NODES, Change.ADDED | Change.LABELS),
            for_every_pod(PODS, Change.DELETED, self._may_have_held_a_volume),
            for_its_claims(added_or_updated),
            WakeUp(VOLUMES, added_or_updated, pod_keys=self._awaited, event_keys=_offered),
            for_every_pod(CLASSES, added_or_updated, _topologies_changed),
            for_every_pod(CSI_NODES, added_or_updated, _migration_changed),
            for_every_pod(CSI_DRIVERS, Change.UPDATED | Change.DELETED, _stopped_tracking_capacity),
            for_every_pod(CAPACITIES, added_or_updated, _grew),
        ]

    def _may_have_held_a_volume(self, pod: Pod, event: ClusterEvent[Pod]) -> bool:
        """A pod that is unreserved before PreBind frees its volumes without any volume event."""
        gone, cluster = event.latest, self.handle.cluster
        claims = (cluster.get(CLAIMS, name, gone.namespace) for name, _ in claims_of(gone))
        return not all(claim and claim.is_bound for claim in claims)

    def _awaited(self, pod: Pod) -> Iterator[Hashable]:
        """Yields the pod's wake-up keys. Volumes bound to other claims must not wake every pod."""
        yield _UNCLAIMED
        yield from ((pod.namespace, name) for name, _ in claims_of(pod))
        yield from volume_names(pod, self.handle.cluster)


def _offered(event: ClusterEvent[PersistentVolume]) -> Iterator[Hashable]:
    yield event.latest.name
    if event.latest.spec.claim_ref is None:
        yield _UNCLAIMED
    for volume in event.old, event.new:
        if volume and (ref := volume.spec.claim_ref):
            yield ref.namespace, ref.name


def _absence(name: str, ephemeral: bool) -> str:
    if not ephemeral:
        return claim_not_found(name)
    return f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"'


def _fault(claim: Claim) -> str | None:
    subject = f'persistentvolumeclaim "{claim.name}"'
    if claim.status.phase == "Lost":
        return f'{subject} bound to non-existent persistentvolume "{claim.spec.volume_name}"'
    return f"{subject} is being deleted" if claim.deletion_timestamp else None


def _is_delayed(claim: Claim, view: View) -> bool:
    storage_class = view.get(CLASSES, claim.class_name)
    return bool(storage_class and storage_class.waits_for_consumer and not claim.spec.volume_name)


def _topologies_changed(pod: Pod, event: ClusterEvent[StorageClass]) -> bool:
    return not event.old or event.old.allowed_topologies != event.latest.allowed_topologies


def _migration_changed(pod: Pod, event: ClusterEvent[CsiNode]) -> bool:
    return not event.old or event.old.migrated_plugins != event.latest.migrated_plugins


def _stopped_tracking_capacity(pod: Pod, event: ClusterEvent[CsiDriver]) -> bool:
    before, after = (bool(each and each.spec.storage_capacity) for each in (event.old, event.new))
    return before and not after


def _grew(pod: Pod, event: ClusterEvent[Capacity]) -> bool:
    return not event.old or event.latest.largest_volume > event.old.largest_volume

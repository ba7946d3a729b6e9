"""Keeps a pod in the zone and region that the labels of its volumes name."""

from collections.abc import Iterable, Sequence
from typing import Final

import numpy as np

from scheduler.plugins.volumes.hints import for_every_pod, for_its_claims, volume_names
from scheduler.plugins.volumes.objects import (
    BETA_REGION,
    BETA_ZONE,
    CLAIMS,
    CLASSES,
    REGION,
    VOLUMES,
    ZONE,
    ZONE_SEPARATOR,
    Claim,
    PersistentVolume,
    StorageClass,
    claim_not_found,
    named_claims_of,
)
from scheduler.sdk import (
    NODES,
    SKIP,
    Change,
    ClusterEvent,
    Code,
    Cycle,
    Mask,
    Nodes,
    Plugin,
    Pod,
    Rejected,
    Rejections,
    Skip,
    View,
    WakeUp,
)

_Topology = tuple[str, Sequence[str]]
"""A label, and the values that a volume allows for it."""

_SUCCESSORS: Final = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}
_ELSEWHERE: Final = Rejected("node(s) had no available volume zone", Code.UNRESOLVABLE)


class VolumeZone(Plugin):
    watches = (CLAIMS, VOLUMES, CLASSES)
    node_local = True

    def signature(self, cycle: Cycle) -> object:
        return None if cycle.pod.volumes else ()

    def pre_filter(self, cycle: Cycle) -> Rejected | Skip | None:
        if not cycle.pod.volumes:
            return SKIP
        topologies = _pod_topologies(cycle.pod, cycle.view)
        if isinstance(topologies, Rejected):
            return topologies
        return None if topologies else SKIP

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        topologies = _pod_topologies(cycle.pod, cycle.view)
        if isinstance(topologies, Rejected):  # only with PreFilter disabled
            return {topologies: np.ones(len(nodes), dtype=np.bool_)}
        elsewhere = np.zeros(len(nodes), dtype=np.bool_)
        for key, values in topologies:
            label, successor = nodes.label(key), nodes.label(_SUCCESSORS[key])
            elsewhere |= ~np.where(label.present, label.isin(values), successor.isin(values))
        return {_ELSEWHERE: elsewhere & nodes.cached(_has_topology, _has_topology)}

    def wake_ups(self) -> Iterable[WakeUp]:
        return [
            WakeUp(NODES, Change.ADDED | Change.LABELS),
            for_its_claims(Change.ADDED | Change.UPDATED),
            WakeUp(
                VOLUMES,
                Change.ADDED | Change.UPDATED,
                _topology_changed,
                pod_keys=lambda pod: volume_names(pod, self.handle.cluster),
                event_keys=lambda event: [event.latest.name],
                alike=lambda _: None,
            ),
            for_every_pod(CLASSES, Change.ADDED, _waits_for_consumer),
        ]


def _has_topology(nodes: Nodes) -> Mask:
    """The nodes with a zone or region label. The others pass, as in a single-zone cluster."""
    labelled: Mask = np.logical_or.reduce([nodes.label(key).present for key in _SUCCESSORS])
    return labelled


def _pod_topologies(pod: Pod, view: View) -> list[_Topology] | Rejected:
    topologies = []
    for name in named_claims_of(pod):
        claim = view.get(CLAIMS, name, pod.namespace)
        if claim and (volume := view.get(VOLUMES, claim.spec.volume_name)):
            topologies += _topologies(volume)
        elif fault := _why_no_volume(claim, view) if claim else claim_not_found(name):
            return Rejected(fault, Code.UNRESOLVABLE)
    return topologies


def _why_no_volume(claim: Claim, view: View) -> str | None:
    """Returns why the claim has no volume, or None if it is waiting for its first consumer."""
    if claim.spec.volume_name:
        return f'persistentvolume "{claim.spec.volume_name}" not found'
    if not claim.class_name:
        return "PersistentVolumeClaim had no pv name and storageClass name"
    storage_class = view.get(CLASSES, claim.class_name)
    if storage_class is None:
        return f'storageclass.storage.k8s.io "{claim.class_name}" not found'
    return None if storage_class.waits_for_consumer else "PersistentVolume had no name"


def _topologies(volume: PersistentVolume) -> list[_Topology]:
    """Returns the volume's zone and region labels. A label with an empty item is ignored."""
    lists = {key: volume.labels.get(key, "").split(ZONE_SEPARATOR) for key in _SUCCESSORS}
    return [(key, values) for key, values in lists.items() if all(values)]


def _topology_changed(pod: Pod, event: ClusterEvent[PersistentVolume]) -> bool:
    return not event.old or _topologies(event.old) != _topologies(event.latest)


def _waits_for_consumer(pod: Pod, event: ClusterEvent[StorageClass]) -> bool:
    return event.latest.waits_for_consumer

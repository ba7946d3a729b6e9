"""Keeps the number of volumes on a node within what its CSI drivers can attach."""

from collections.abc import Iterable
from typing import Final

import numpy as np

from scheduler.plugins.volumes.attached import FINGERPRINTS, Attached, Lookup
from scheduler.plugins.volumes.csi import ATTACHMENTS, CSI_NODES, Attachment, CsiNode
from scheduler.plugins.volumes.migration import in_tree_disk
from scheduler.plugins.volumes.objects import CLAIMS, claim_not_found, claims_of, is_its_claim
from scheduler.sdk import (
    PODS,
    SKIP,
    Change,
    ClusterEvent,
    Code,
    Cycle,
    Nodes,
    Plugin,
    PluginError,
    Pod,
    Rejected,
    Rejections,
    Skip,
    WakeUp,
)

_TOO_MANY: Final = Rejected("node(s) exceed max volume count")


class NodeVolumeLimits(Plugin):
    tallies = (FINGERPRINTS,)
    watches = Attached.kinds
    node_local = True

    def signature(self, cycle: Cycle) -> object:
        return None if cycle.pod.volumes else ()

    def pre_filter(self, cycle: Cycle) -> Skip | None:
        return None if cycle.pod.volumes and _may_attach(cycle.pod) else SKIP

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        pod, view = cycle.pod, cycle.view
        for name, ephemeral in claims_of(pod):  # VolumeBinding, if enabled, has caught these
            claim = view.get(CLAIMS, name, pod.namespace)
            if claim is None:
                reason = f"looking up PVC {pod.namespace}/{name}: {claim_not_found(name)}"
                return {Rejected(reason, Code.UNRESOLVABLE): np.ones(len(nodes), dtype=np.bool_)}
            if ephemeral and (fault := claim.ownership_fault(pod)):
                raise PluginError(fault)
        volumes = set(Lookup(view).volumes_of(pod))
        return {_TOO_MANY: view.summary(Attached).would_exceed(volumes, view, nodes)}

    def wake_ups(self) -> Iterable[WakeUp]:
        return [
            WakeUp(CSI_NODES, Change.ADDED | Change.UPDATED, _limit_eased),
            WakeUp(PODS, Change.DELETED, lambda _, event: _may_attach(event.latest)),
            WakeUp(CLAIMS, Change.ADDED, is_its_claim),
            WakeUp(ATTACHMENTS, Change.DELETED, _may_use_that_driver),
        ]


def _may_attach(pod: Pod) -> bool:
    return any(claims_of(pod)) or any(map(in_tree_disk, pod.volumes))


def _limit_eased(pod: Pod, event: ClusterEvent[CsiNode]) -> bool:
    if event.old is None:
        return True
    before, after = event.old.limits, event.latest.limits
    return before.keys() != after.keys() or any(after[each] > before[each] for each in after)


def _may_use_that_driver(pod: Pod, event: ClusterEvent[Attachment]) -> bool:
    drivers = {disk.plugin.driver for disk in filter(None, map(in_tree_disk, pod.volumes))}
    return any(claims_of(pod)) or event.latest.spec.attacher in drivers

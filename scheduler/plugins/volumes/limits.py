"""Keeps pods off nodes that lack a CSI driver, or on which it can attach no more volumes."""

from collections.abc import Iterable
from typing import Final

import numpy as np

from scheduler.plugins.volumes.attached import FINGERPRINTS, Attached, Lookup
from scheduler.plugins.volumes.csi import (
    ATTACHMENTS,
    CSI_DRIVERS,
    CSI_NODES,
    CsiDriver,
    CsiNode,
)
from scheduler.plugins.volumes.hints import for_every_pod, for_its_claims
from scheduler.plugins.volumes.migration import in_tree_disk
from scheduler.plugins.volumes.node_drivers import NodeDrivers
from scheduler.plugins.volumes.objects import CLAIMS, claim_not_found, claims_of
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
    hook,
)

_TOO_MANY: Final = Rejected("node(s) exceed max volume count")
_ANY_DRIVER: Final = ""


class NodeVolumeLimits(Plugin):
    tallies = (FINGERPRINTS,)
    watches = (*Attached.kinds, CSI_DRIVERS)
    node_local = True

    def signature(self, cycle: Cycle) -> object:
        return None if cycle.pod.volumes else ()

    def pre_filter(self, cycle: Cycle) -> Skip | None:
        return None if cycle.pod.volumes and _may_attach(cycle.pod) else SKIP

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        pod, view = cycle.pod, cycle.view
        # VolumeBinding checks these too, but may be disabled.
        for name, ephemeral in claims_of(pod):
            claim = view.get(CLAIMS, name, pod.namespace)
            if claim is None:
                reason = f"looking up PVC {pod.namespace}/{name}: {claim_not_found(name)}"
                return {Rejected(reason, Code.UNRESOLVABLE): np.ones(len(nodes), dtype=np.bool_)}
            if ephemeral and (fault := claim.ownership_fault(pod)):
                raise PluginError(fault)
        volumes = set(Lookup(view).volumes_of(pod))
        rejections = {}
        passed = np.ones(len(nodes), dtype=np.bool_)
        for driver in sorted({volume.driver for volume in volumes}):
            if _must_be_installed(view.get(CSI_DRIVERS, driver)):
                lacking = view.summary(NodeDrivers).lacking(driver, nodes)
                reason = f"{driver} CSI driver is not installed on the node"
                rejections[Rejected(reason, Code.UNRESOLVABLE)] = lacking & passed
                passed &= ~lacking
        exceeded = view.summary(Attached).would_exceed(volumes, view, self.handle.cluster, nodes)
        return rejections | {_TOO_MANY: exceeded & passed}

    @hook
    def still_holds(self, victim: Pod, preemptor: Pod) -> bool:
        """A volume is detached only some time after its pod has gone."""
        if not (_may_attach(victim) and _may_attach(preemptor)):
            return False
        cluster = self.handle.cluster
        return cluster.summary(Attached).is_detaching(victim.node_name, cluster)

    def wake_ups(self) -> Iterable[WakeUp]:
        return [
            for_every_pod(CSI_NODES, Change.ADDED | Change.UPDATED, _takes_more),
            for_every_pod(CSI_DRIVERS, Change.UPDATED | Change.DELETED, _may_now_be_missing),
            for_every_pod(PODS, Change.DELETED, lambda _, event: _may_attach(event.latest)),
            for_its_claims(Change.ADDED),
            WakeUp(
                ATTACHMENTS,
                Change.DELETED,
                pod_keys=_possible_drivers,
                event_keys=lambda event: (_ANY_DRIVER, event.latest.spec.attacher),
            ),
        ]


def _may_attach(pod: Pod) -> bool:
    return any(claims_of(pod)) or any(map(in_tree_disk, pod.volumes))


def _must_be_installed(driver: CsiDriver | None) -> bool:
    return driver is not None and driver.spec.prevent_pod_scheduling_if_missing


def _may_now_be_missing(pod: Pod, event: ClusterEvent[CsiDriver]) -> bool:
    return _must_be_installed(event.old) and not _must_be_installed(event.new)


def _takes_more(pod: Pod, event: ClusterEvent[CsiNode]) -> bool:
    if event.old is None or event.latest.drivers - event.old.drivers:
        return True
    before, after = event.old.limits, event.latest.limits
    return before.keys() != after.keys() or any(after[each] > before[each] for each in after)


def _possible_drivers(pod: Pod) -> list[str]:
    if any(claims_of(pod)):
        return [_ANY_DRIVER]
    return [disk.plugin.driver for disk in filter(None, map(in_tree_disk, pod.volumes))]

"""Keeps pods off disks and claims that cannot be shared."""

from collections.abc import Hashable, Iterable, Iterator
from operator import methodcaller
from typing import Final

import numpy as np

from scheduler.plugins.volumes.hints import for_its_claims
from scheduler.plugins.volumes.objects import (
    CLAIMS,
    claim_not_found,
    named_claims_of,
)
from scheduler.sdk import (
    NODES,
    PODS,
    SKIP,
    Change,
    Code,
    Cycle,
    Nodes,
    Plugin,
    Pod,
    Rejected,
    Rejections,
    Skip,
    Tally,
    View,
    WakeUp,
)

_DISK_TAKEN: Final = Rejected("node(s) had no available disk")
_CLAIM_TAKEN: Final = Rejected(
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)


def _disks(pod: Pod) -> Iterator[tuple[Hashable, bool]]:
    """Yields each inline disk, and whether the pod needs exclusive use of it on the node."""
    for volume in pod.volumes:
        if aws := volume.aws_elastic_block_store:
            yield ("aws", aws.volume_id), True
        elif gce := volume.gce_persistent_disk:
            yield ("gce", gce.pd_name), not gce.read_only
        elif iscsi := volume.iscsi:
            yield ("iscsi", iscsi.iqn), not iscsi.read_only
        elif rbd := volume.rbd:
            for monitor in rbd.monitors:
                yield ("rbd", monitor, rbd.pool, rbd.image), not rbd.read_only


def _uses(pod: Pod) -> dict[Hashable, int] | None:
    if not pod.volumes:
        return None
    claims = [(pod.namespace, name) for name in named_claims_of(pod)]
    return dict.fromkeys([*_disks(pod), *claims], 1)


def _clashes(pod: Pod) -> Iterator[Hashable]:
    for disk, exclusive in _disks(pod):
        yield disk, True
        if exclusive:
            yield disk, False


_USES: Final = Tally(_uses)


class VolumeRestrictions(Plugin):
    tallies = (_USES,)
    watches = (CLAIMS,)
    uses_baseline = True

    def signature(self, cycle: Cycle) -> object:
        return None if cycle.pod.volumes else ()

    def pre_filter(self, cycle: Cycle) -> Rejected | Skip | None:
        pod = cycle.pod
        if not pod.volumes:
            return SKIP
        for name in named_claims_of(pod):
            if cycle.view.get(CLAIMS, name, pod.namespace) is None:
                return Rejected(claim_not_found(name), Code.UNRESOLVABLE)
        return None if any(_disks(pod)) or _has_taken_claim(pod, cycle.view) else SKIP

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections:
        taken = np.zeros(len(nodes), dtype=np.bool_)
        for clash in _clashes(cycle.pod):
            taken |= nodes.named(cycle.view.tally(_USES, clash))
        in_use = np.zeros(len(nodes), dtype=np.bool_)
        for claim in _exclusive_claims(cycle.pod, cycle.view):
            users = methodcaller("tally", _USES, claim)
            in_use |= users(nodes.baseline.nodes).sum() + nodes.own_change(users) > 0
        return {_DISK_TAKEN: taken, _CLAIM_TAKEN: in_use & ~taken}

    def wake_ups(self) -> Iterable[WakeUp]:
        return [
            WakeUp(NODES, Change.ADDED),
            for_its_claims(Change.ADDED),
            WakeUp(
                PODS,
                Change.DELETED,
                pod_keys=_wanted,
                event_keys=lambda event: _uses(event.latest) or (),
            ),
        ]


def _exclusive_claims(pod: Pod, view: View) -> Iterator[tuple[str, str]]:
    for name in named_claims_of(pod):
        claim = view.get(CLAIMS, name, pod.namespace)
        if claim and "ReadWriteOncePod" in claim.spec.access_modes:
            yield pod.namespace, name


def _has_taken_claim(pod: Pod, view: View) -> bool:
    users = (view.tally(_USES, claim) for claim in _exclusive_claims(pod, view))
    return any(view.node(node_name) for by_node in users for node_name in by_node)


def _wanted(pod: Pod) -> list[Hashable]:
    return [*_clashes(pod), *((pod.namespace, name) for name in named_claims_of(pod))]

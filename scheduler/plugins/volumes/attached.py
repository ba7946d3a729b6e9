"""Counts each node's attached volumes by CSI driver, and compares them with the node's limits."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import Any, ClassVar, Final, NamedTuple, TypeVar

import numpy as np

from scheduler.plugins.volumes.columns import Columns
from scheduler.plugins.volumes.csi import ATTACHMENTS, CSI_NODES, Attachment, CsiNode
from scheduler.plugins.volumes.migration import driver_for, in_tree_disk
from scheduler.plugins.volumes.objects import (
    CLAIMS,
    CLASSES,
    VOLUMES,
    Claim,
    claims_of,
)
from scheduler.sdk import Amounts, Kind, Mask, Nodes, Object, Pod, Tally, View

T = TypeVar("T", bound=Object)


class CsiVolume(NamedTuple):
    driver: str
    handle: str | tuple[str, str]
    """The volume handle, or the claim's namespace and name if the volume does not exist yet."""


class Lookup:
    """Finds the CSI volumes of a pod or an attachment, and records the objects that it reads."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.asked_for: set[tuple[str, str]] = set()
        """The namespaces and names that were read. A clash between kinds costs only a recount."""

    def volumes_of(self, pod: Pod) -> Iterator[CsiVolume]:
        for disk in filter(None, map(in_tree_disk, pod.volumes)):
            yield CsiVolume(disk.plugin.driver, disk.handle)
        for name, _ in claims_of(pod):
            claim = self._get(CLAIMS, name, pod.namespace)
            if claim and (volume := self._behind(claim)):
                yield volume

    def mounted(self, pods: Iterable[Pod]) -> set[CsiVolume]:
        return {volume for pod in pods if pod.volumes for volume in self.volumes_of(pod)}

    def attached_to(self, node_name: str) -> Iterator[CsiVolume]:
        for attachment in self._view.find(ATTACHMENTS, node_name):
            volume = self._get(VOLUMES, attachment.spec.source.persistent_volume_name)
            if volume and volume.spec.csi:
                yield CsiVolume(attachment.spec.attacher, volume.spec.csi.volume_handle)

    def _behind(self, claim: Claim) -> CsiVolume | None:
        if volume := self._get(VOLUMES, claim.spec.volume_name):
            if volume.spec.csi:
                return CsiVolume(volume.spec.csi.driver, volume.spec.csi.volume_handle)
            disk = in_tree_disk(volume.spec, volume.labels)
            return CsiVolume(disk.plugin.driver, disk.handle) if disk else None
        if storage_class := self._get(CLASSES, claim.class_name):
            return CsiVolume(driver_for(storage_class.provisioner), (claim.namespace, claim.name))
        return None

    def _get(self, kind: Kind[T], name: str, namespace: str = "") -> T | None:
        self.asked_for.add((namespace, name))
        return self._view.get(kind, name, namespace)


def _fingerprint(pod: Pod) -> dict[None, int] | None:
    # 48 bits, so that the sum over a node's pods stays within a column.
    return {None: hash(f"{pod}{pod.volumes}") >> 16} if pod.volumes else None


FINGERPRINTS: Final = Tally(_fingerprint)
"""Hashes of pods' volumes. A node's sum changes whenever such a pod comes or goes, in any view."""


class _NodesBy:
    """An index from keys to node names. `file` replaces all the keys of one node."""

    def __init__(self) -> None:
        self._nodes: dict[Hashable, set[str]] = {}
        self._keys: dict[str, Collection[Hashable]] = {}

    def __getitem__(self, key: Hashable) -> Collection[str]:
        return self._nodes.get(key, ())

    def file(self, node_name: str, keys: Collection[Hashable]) -> None:
        for key in self._keys.pop(node_name, ()):
            self._nodes[key].remove(node_name)
            if not self._nodes[key]:
                del self._nodes[key]
        for key in keys:
            self._nodes.setdefault(key, set()).add(node_name)
            self._keys[node_name] = keys


class _Counts:
    """Caches the count of attached volumes for each node that has a limit.

    A node is recounted only when its fingerprint changes, or an object that its count read.
    """

    def __init__(self) -> None:
        self.columns = Columns()
        self.users = _NodesBy()
        self.dependents = _NodesBy()

    def stale(self, nodes: Nodes, fingerprints: Amounts) -> Mask:
        stale: Mask = self.columns.read(nodes, "counted") == 0
        stale |= self.columns.read(nodes, "fingerprint") != fingerprints
        return stale

    def count(
        self, view: View, cluster: View, node_name: str, limits: dict[str, int], fingerprint: int
    ) -> None:
        lookup = Lookup(view)
        mounted = lookup.mounted(view.pods_on(node_name))
        attached = set(lookup.attached_to(node_name))
        # If the view omits a pod, that pod's attachments do not count either.
        if attached - mounted:
            attached -= lookup.mounted(p for p in cluster.pods_on(node_name) if not p.stand_in_of)
        in_use = Counter(each.driver for each in mounted | attached)
        for driver, limit in limits.items():
            self.columns.set(node_name, ("free", driver), limit - in_use[driver])
        self.columns.set(node_name, "fingerprint", fingerprint)
        self.columns.set(node_name, "counted", 1)
        self.users.file(node_name, mounted)
        self.dependents.file(node_name, lookup.asked_for)

    def would_exceed(self, volumes: Collection[CsiVolume], driver: str, nodes: Nodes) -> Mask:
        new = np.zeros(len(nodes), dtype=np.int64)
        for volume in volumes:
            if volume.driver == driver:
                new += ~nodes.named(self.users[volume])
        return (new > 0) & (new > self.columns.read(nodes, ("free", driver)))

    def forget(self, node_name: str) -> None:
        self.columns.forget(node_name)
        self.users.file(node_name, ())
        self.dependents.file(node_name, ())


class Attached:
    """Counts each node's attached volumes, which depend on objects that a tally cannot see.

    Each node has two cached counts: one for the real cluster, and one for the last view that
    differed from it. Every cycle needs both, since it filters with and without held pods.
    """

    kinds: ClassVar[tuple[Kind[Any], ...]] = (CSI_NODES, ATTACHMENTS, CLAIMS, VOLUMES, CLASSES)

    def __init__(self) -> None:
        self._limits: dict[str, dict[str, int]] = {}
        self._limited = Columns()
        self._real, self._simulated = _Counts(), _Counts()

    def update(self, old: Object | None, new: Object | None) -> None:
        for obj in filter(None, (old, new)):
            if isinstance(obj, CsiNode):
                self._set_limits(obj.name, obj.limits if obj is new else {})
                continue
            for counts in self._real, self._simulated:
                names = counts.dependents[obj.namespace, obj.name]
                for name in [obj.spec.node_name] if isinstance(obj, Attachment) else names:
                    if name in self._limits:
                        counts.columns.set(name, "counted", 0)

    def would_exceed(
        self, volumes: Collection[CsiVolume], view: View, cluster: View, nodes: Nodes
    ) -> Mask:
        exceeded = np.zeros(len(nodes), dtype=np.bool_)
        for driver in {volume.driver for volume in volumes}:
            limited = self._limited.read(nodes, driver) > 0
            if not limited.any():
                continue
            real = cluster.nodes.tally(FINGERPRINTS, None)[nodes.cached(_positions, _positions)]
            seen = nodes.tally(FINGERPRINTS, None)
            fingerprints = seen ^ (real << 1)
            for counts, among in (self._real, seen == real), (self._simulated, seen != real):
                if not (among := among & limited).any():
                    continue
                for at in np.flatnonzero(counts.stale(nodes, fingerprints) & among).tolist():
                    name = nodes[at].name
                    counts.count(view, cluster, name, self._limits[name], fingerprints[at])
                exceeded |= among & counts.would_exceed(volumes, driver, nodes)
        return exceeded

    def is_detaching(self, node_name: str, cluster: View) -> bool:
        """Whether an attachment that no pod uses takes one of the node's limited slots."""
        lookup, limits = Lookup(cluster), self._limits.get(node_name, {})
        unused = set(lookup.attached_to(node_name)) - lookup.mounted(cluster.pods_on(node_name))
        return any(each.driver in limits for each in unused)

    def _set_limits(self, node_name: str, limits: dict[str, int]) -> None:
        for each in self._limited, self._real, self._simulated:
            each.forget(node_name)
        self._limits.pop(node_name, None)
        for driver in limits:
            self._limits[node_name] = limits
            self._limited.set(node_name, driver, 1)
            # Allocate the node's slot now, not during a cycle.
            for counts in self._real, self._simulated:
                counts.columns.set(node_name, "counted", 0)


def _positions(nodes: Nodes) -> Amounts:
    return np.arange(len(nodes))

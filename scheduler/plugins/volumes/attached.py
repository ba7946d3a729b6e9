"""How many volumes of each CSI driver every node has attached, and how many it may."""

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
from scheduler.sdk import Kind, Mask, Nodes, Object, Pod, Tally, View

T = TypeVar("T", bound=Object)


class CsiVolume(NamedTuple):
    driver: str
    handle: str | tuple[str, str]
    """The volume handle, or the claim's namespace and name if the volume does not exist yet."""


class Lookup:
    """Finds the CSI volumes behind a pod or an attachment, and notes each object it asks for."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.asked_for: set[tuple[str, str]] = set()
        """Namespaces and names. The same name in another kind causes only a needless recount."""

    def volumes_of(self, pod: Pod) -> Iterator[CsiVolume]:
        for disk in filter(None, map(in_tree_disk, pod.volumes)):
            yield CsiVolume(disk.plugin.driver, disk.handle)
        for name, _ in claims_of(pod):
            claim = self._get(CLAIMS, name, pod.namespace)
            if claim and (volume := self._behind(claim)):
                yield volume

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


class Attached:
    """Counts each node's attached volumes, which depend on more objects than a tally can see.

    A node's count is cached. It is recomputed only when the node's fingerprint differs in the
    current view, or when an object that it was computed from has changed.
    """

    kinds: ClassVar[tuple[Kind[Any], ...]] = (CSI_NODES, ATTACHMENTS, CLAIMS, VOLUMES, CLASSES)

    def __init__(self) -> None:
        self._columns = Columns()
        self._limits: dict[str, dict[str, int]] = {}
        self._users = _NodesBy()
        self._dependents = _NodesBy()

    def update(self, old: Object | None, new: Object | None) -> None:
        for obj in filter(None, (old, new)):
            if isinstance(obj, CsiNode):
                self._set_limits(obj.name, obj.limits if obj is new else {})
            elif isinstance(obj, Attachment):
                self._mark_stale([obj.spec.node_name])
            else:
                self._mark_stale(self._dependents[obj.namespace, obj.name])

    def would_exceed(self, volumes: Collection[CsiVolume], view: View, nodes: Nodes) -> Mask:
        read = self._columns.read
        exceeded = np.zeros(len(nodes), dtype=np.bool_)
        for driver in {volume.driver for volume in volumes}:
            limited = read(nodes, ("limited", driver)) > 0
            if not limited.any():
                continue
            self._refresh(view, nodes, limited)
            new = np.zeros(len(nodes), dtype=np.int64)
            for volume in volumes:
                if volume.driver == driver:
                    new += ~nodes.named(self._users[volume])
            exceeded |= limited & (new > 0) & (new > read(nodes, ("free", driver)))
        return exceeded

    def _refresh(self, view: View, nodes: Nodes, among: Mask) -> None:
        fingerprints = nodes.tally(FINGERPRINTS, None)
        stale = self._columns.read(nodes, "counted") == 0
        stale |= self._columns.read(nodes, "fingerprint") != fingerprints
        for position in np.flatnonzero(stale & among).tolist():
            self._count(view, nodes[position].name, fingerprints[position])

    def _count(self, view: View, node_name: str, fingerprint: int) -> None:
        lookup = Lookup(view)
        pods = (pod for pod in view.pods_on(node_name) if pod.volumes)
        mounted = {volume for pod in pods for volume in lookup.volumes_of(pod)}
        in_use = Counter(each.driver for each in mounted.union(lookup.attached_to(node_name)))
        for driver, limit in self._limits[node_name].items():
            self._columns.set(node_name, ("free", driver), limit - in_use[driver])
        self._columns.set(node_name, "fingerprint", fingerprint)
        self._columns.set(node_name, "counted", 1)
        self._users.file(node_name, mounted)
        self._dependents.file(node_name, lookup.asked_for)

    def _set_limits(self, node_name: str, limits: dict[str, int]) -> None:
        self._columns.forget(node_name)
        self._limits.pop(node_name, None)
        self._users.file(node_name, ())
        self._dependents.file(node_name, ())
        for driver in limits:
            self._limits[node_name] = limits
            self._columns.set(node_name, ("limited", driver), 1)

    def _mark_stale(self, node_names: Iterable[str]) -> None:
        for node_name in node_names:
            if node_name in self._limits:
                self._columns.set(node_name, "counted", 0)

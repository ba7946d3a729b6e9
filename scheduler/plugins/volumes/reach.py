"""Evaluates a PersistentVolume's node affinity."""

import numpy as np

from scheduler.plugins.volumes.csi import CSI_NODES
from scheduler.plugins.volumes.migration import in_tree_disk, migrated_affinity
from scheduler.plugins.volumes.node_drivers import NodeDrivers
from scheduler.plugins.volumes.objects import PersistentVolume
from scheduler.sdk import LabelSelector, Mask, Node, Nodes, NodeSelector, View

Reach = tuple[LabelSelector, ...]
"""The selectors of a volume. A node can reach the volume if any of them matches its labels."""


def reach_of(affinity: NodeSelector | None) -> Reach:
    """Kubernetes checks a volume's affinity on labels alone, so `matchFields` always holds."""
    if affinity is None:
        return (LabelSelector(),)
    terms = (term for term in affinity.terms if term.can_match)
    return tuple(LabelSelector(match_expressions=term.match_expressions) for term in terms)


def within(affinity: NodeSelector | None, nodes: Nodes) -> Mask:
    reached = np.zeros(len(nodes), dtype=np.bool_)
    for selector in reach_of(affinity):
        reached |= nodes.matching(selector)
    return reached


def can_mount(volume: PersistentVolume, view: View, nodes: Nodes) -> Mask:
    """The nodes that can mount a bound volume. Migrated nodes match on the CSI driver's labels."""
    reached = within(volume.spec.node_affinity.required, nodes)
    disk = in_tree_disk(volume.spec)
    if disk is None or not disk.plugin.zone_key:
        return reached
    migrated = view.summary(NodeDrivers).migrated(disk.plugin.name, nodes)
    translated = within(migrated_affinity(volume, disk.plugin.zone_key), nodes)
    return np.where(migrated, translated, reached)


def node_can_mount(volume: PersistentVolume, view: View, node: Node) -> bool:
    """`can_mount` for one node."""
    affinity = volume.spec.node_affinity.required
    disk, csi_node = in_tree_disk(volume.spec), view.get(CSI_NODES, node.name)
    if disk and disk.plugin.zone_key and csi_node and disk.plugin.name in csi_node.migrated_plugins:
        affinity = migrated_affinity(volume, disk.plugin.zone_key)
    return any(selector.matches(node.labels) for selector in reach_of(affinity))

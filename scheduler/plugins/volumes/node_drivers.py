"""Tracks each node's CSI drivers, and the in-tree plugins that the node has migrated to CSI."""

from typing import Any, ClassVar

from scheduler.plugins.volumes.columns import Columns
from scheduler.plugins.volumes.csi import CSI_NODES, CsiNode
from scheduler.sdk import Kind, Mask, Nodes


class NodeDrivers:
    kinds: ClassVar[tuple[Kind[Any], ...]] = (CSI_NODES,)

    def __init__(self) -> None:
        self._columns = Columns()

    def update(self, old: CsiNode | None, new: CsiNode | None) -> None:
        if old:
            self._columns.forget(old.name)
        if new:
            for driver in new.drivers:
                self._columns.set(new.name, ("installed", driver), 1)
            for plugin in new.migrated_plugins:
                self._columns.set(new.name, ("migrated", plugin), 1)

    def lacking(self, driver: str, nodes: Nodes) -> Mask:
        return self._columns.read(nodes, ("installed", driver)) < 1

    def migrated(self, plugin: str, nodes: Nodes) -> Mask:
        return self._columns.read(nodes, ("migrated", plugin)) > 0

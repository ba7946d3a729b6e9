"""Which CSI drivers each node has."""

from typing import Any, ClassVar

from scheduler.plugins.volumes.columns import Columns
from scheduler.plugins.volumes.csi import CSI_NODES, CsiNode
from scheduler.sdk import Kind, Mask, Nodes


class Installed:
    kinds: ClassVar[tuple[Kind[Any], ...]] = (CSI_NODES,)

    def __init__(self) -> None:
        self._columns = Columns()

    def update(self, old: CsiNode | None, new: CsiNode | None) -> None:
        if old:
            self._columns.forget(old.name)
        if new:
            for driver in new.drivers:
                self._columns.set(new.name, driver, 1)

    def lacking(self, driver: str, nodes: Nodes) -> Mask:
        lacking: Mask = self._columns.read(nodes, driver) == 0
        return lacking

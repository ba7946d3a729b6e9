"""Records, as a bitmap, the nodes that one filter rejected for a parked pod."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scheduler.sdk import Verdicts


@dataclass(frozen=True, eq=False)
class _Rows:
    names: Sequence[str]
    row_of: Mapping[str, int]


class RejectedNodes(NamedTuple):
    rows: _Rows
    bits: bytes

    def includes(self, node_name: str) -> bool:
        """A node that the filter did not see counts as rejected."""
        row = self.rows.row_of.get(node_name)
        return row is None or bool(self.bits[row // 8] >> row % 8 & 1)


class RejectedNodesReader:
    """Builds `RejectedNodes`, which share one index of names until a node is added or removed."""

    def __init__(self) -> None:
        self._rows = _Rows((), {})

    def read(self, verdicts: Verdicts, plugin: str) -> RejectedNodes | None:
        """Returns None if the plugin's filter rejected no node."""
        results = (each.rejections for each in verdicts.results if each.plugin == plugin)
        if not (masks := [mask for rejections in results for mask in rejections.values()]):
            return None
        if (names := verdicts.node_names) is not self._rows.names:
            self._rows = _Rows(names, {name: row for row, name in enumerate(names)})
        bits = np.packbits(np.logical_or.reduce(masks), bitorder="little")
        return RejectedNodes(self._rows, bits.tobytes())

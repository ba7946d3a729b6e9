"""Finds deleted pods whose claims still hold devices, from the claims' `reservedFor`."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from scheduler.plugins.devices.hints import DeviceHints
from scheduler.plugins.devices.inventory import MIXER, Inventory
from scheduler.plugins.devices.ledger import HOLDINGS, MARKS
from scheduler.plugins.devices.table import NETWORK_SITE, DeviceTable, grown
from scheduler.sdk import Amounts, Handle, Pod

_PATIENCE: Final = 120
"""Seconds for which the claim controller is expected to act, as for a preemptor's victims."""


class Departures:
    def __init__(self, handle: Handle, inventory: Inventory) -> None:
        self._handle = handle
        self._inventory = inventory
        self._uses_devices = DeviceHints(handle, inventory).uses_devices
        self._table: DeviceTable | None = None
        self._stamps: Amounts = np.empty(0, dtype=np.int64)
        """Each site's stamp when it was last read."""
        self._on_node: dict[str, dict[str, Pod]] = {}
        """The departed pods by node and UID. `deletion_time` is when Berth noticed the absence."""

    def awaited_by(self, waiting: Sequence[Pod]) -> Sequence[Pod]:
        """Implements `DeviceSupply.departed`."""
        if not any(map(self._uses_devices, waiting)):
            return ()
        self._catch_up()
        since = self._handle.now() - _PATIENCE
        departed = (pod for pods in self._on_node.values() for pod in pods.values())
        return [pod for pod in departed if since < (pod.deletion_time or 0)]

    def _catch_up(self) -> None:
        table, cluster = self._inventory.table, self._handle.cluster
        if table is not self._table:
            self._table, self._stamps = table, np.empty(0, dtype=np.int64)
        nodes, self._stamps = cluster.nodes, grown(self._stamps, len(table.sites))
        sites = table.sites_of(nodes)
        stamps = table.versions[sites] * MIXER + nodes.tally(HOLDINGS, MARKS)
        changed = (sites > NETWORK_SITE) & (self._stamps[sites] != stamps)
        self._stamps[sites] = stamps
        for name in [*self._on_node, *(nodes[row].name for row in changed.nonzero()[0].tolist())]:
            if pods := cluster.node(name) and self._read(name):
                self._on_node[name] = pods
            else:
                self._on_node.pop(name, None)

    def _read(self, node_name: str) -> dict[str, Pod]:
        if not (abandoned := self._inventory.abandoned(node_name)):
            return {}
        claims, known = self._inventory.claims_at(node_name), self._on_node.get(node_name, {})
        now = self._handle.now()
        return {
            each.uid: known.get(each.uid)
            or Pod(
                uid=each.uid,
                namespace=claim.namespace,
                name=each.name,
                node_name=node_name,
                deletion_time=now,
            )
            for claim in map(claims.__getitem__, sorted(abandoned))
            for each in claim.status.reserved_for
        }

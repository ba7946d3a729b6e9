"""Computes which devices are in use, in any view of the cluster.

An allocated claim keeps its devices in every view, unless the view lacks all the pods that it is
reserved for, as in preemption. Unwritten grants follow their pods through the tally `HOLDINGS`.
Use is summed for each site and cached in arrays, until the site's stamp changes.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np

from scheduler.plugins.devices.catalog import Catalog
from scheduler.plugins.devices.ledger import (
    FINALIZER,
    HOLDINGS,
    MARKS,
    ClaimKey,
    Grant,
    Ledger,
    Used,
    claim_names,
)
from scheduler.plugins.devices.pools import NETWORK, Device
from scheduler.plugins.devices.table import NETWORK_SITE, DeviceTable, Site, grown, recently_used
from scheduler.sdk import (
    MAX_AMOUNT,
    RESOURCE_CLAIMS,
    Amounts,
    Handle,
    Mask,
    Nodes,
    Pod,
    ResourceClaim,
    View,
)

MIXER: Final = 0x5851F42D4C957F2D
"""A large odd factor, by which numbers are combined into one stamp."""
_MEMOS_KEPT: Final = 64
_MANY_CHANGES: Final = 64


class _Layer:
    """The cached use of each site, and the same figures as arrays by table row."""

    def __init__(self) -> None:
        self.stamps: Amounts = np.empty(0, dtype=np.int64)
        self.used: dict[int, Used] = {}
        self.free: Mask = np.empty(0, dtype=np.bool_)
        self.amounts: dict[tuple[str, str], Amounts] = {}

    def grow(self, table: DeviceTable) -> None:
        self.stamps = grown(self.stamps, len(table.sites))
        if len(self.free) < len(table.devices):
            self.free = grown(self.free, len(table.devices))
            self.amounts = {key: grown(each, len(self.free)) for key, each in self.amounts.items()}

    def set(self, table: DeviceTable, site: Site, stamp: int, used: Used) -> None:
        rows = slice(site.rows.start, site.rows.stop)
        devices = table.devices[rows]
        self.stamps[site.number], self.used[site.number] = stamp, used
        self.free[rows] = list(map(used.is_free, devices))
        for column in self.amounts.values():
            column[rows] = 0
        for row, device in enumerate(devices, rows.start) if used.shares or used.counters else ():
            for name, total in used.shares.get(device, {}).items():
                self._put(("capacity", name), row, total)
            for draw in device.draws:
                self._put(("counter", draw.counter[-1]), row, used.counters.get(draw.counter, 0))

    def _put(self, key: tuple[str, str], row: int, total: int) -> None:
        if key not in self.amounts:
            self.amounts[key] = np.zeros(len(self.free), dtype=np.int64)
        self.amounts[key][row] = min(total, MAX_AMOUNT)


@dataclass(frozen=True, slots=True)
class Usage:
    """The use of devices on some nodes of a view, valid until the next `Inventory.usage` call.

    Arrays by row cover the whole table, but are right only for the devices that these nodes reach.
    """

    table: DeviceTable
    node_rows: Amounts
    """Each node's position among all nodes of the cluster."""
    sites: Amounts
    """The number of each node's site."""
    stamps: Amounts
    """For each node, a value that changes whenever its devices or their use do."""
    is_altered: Mask
    """The nodes whose pods with claims differ between the view and the cluster."""
    _layers: tuple[_Layer, _Layer]
    _altered_rows: Mask | None

    @property
    def free(self) -> Mask:
        """By row: whether no claim has the whole device, and its counters allow its use."""
        plain, altered = self._layers
        rows = self._altered_rows
        return plain.free if rows is None else np.where(rows, altered.free, plain.free)

    def consumed(self, capacity: str) -> Amounts | int:
        """By row: the sum of the shares of this capacity."""
        return self._amounts(("capacity", capacity))

    def drawn(self, counter: str) -> Amounts | int:
        """By row: how much all partitions have drawn from the device's counter of this name."""
        return self._amounts(("counter", counter))

    def used(self, position: int) -> Used:
        """Returns what is in use at the site of the node in this position."""
        layer = self._layers[self.is_altered.item(position)]
        return layer.used.get(self.sites.item(position)) or Used()

    @property
    def used_on_network(self) -> Used:
        return self._layers[0].used.get(NETWORK_SITE) or Used()

    @property
    def network_stamp(self) -> int:
        """A value that changes whenever the network's devices, flaws or use change."""
        return hash((self.table.versions.item(NETWORK_SITE), self._layers[0].stamps[NETWORK_SITE]))

    def _amounts(self, key: tuple[str, str]) -> Amounts | int:
        plain, altered = (each.amounts.get(key, 0) for each in self._layers)
        return plain if self._altered_rows is None else np.where(self._altered_rows, altered, plain)


class Memo:
    """Caches two verdicts for each node: for the cluster, and for the latest altered view."""

    def __init__(self) -> None:
        self._stamps: Amounts = np.empty(0, dtype=np.int64)
        self._verdicts: Amounts = np.empty(0, dtype=np.int64)

    def recall(self, usage: Usage, stamps: Amounts) -> Amounts:
        """Returns each node's verdict, or 0 if it has none with this stamp."""
        cells = 2 * usage.node_rows + usage.is_altered
        size = max(int(cells.max(initial=0)) + 1, len(self._stamps))
        self._stamps, self._verdicts = grown(self._stamps, size), grown(self._verdicts, size)
        verdicts: Amounts = self._verdicts[cells] * (self._stamps[cells] == stamps)
        return verdicts

    def keep(self, usage: Usage, stamps: Amounts, verdicts: Amounts) -> None:
        known = verdicts.nonzero()[0]
        cells = 2 * usage.node_rows[known] + usage.is_altered[known]
        self._stamps[cells], self._verdicts[cells] = stamps[known], verdicts[known]


class Inventory:
    """The use of all devices. All profiles share one instance."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._table: DeviceTable | None = None
        self._layers = _Layer(), _Layer()
        self._memos: dict[Hashable, Memo] = {}
        self._changes = 0
        """The sum of the sites' versions at the last `catch_up`."""
        self._uncertain: dict[str, list[Grant]] = {}
        """By site, the grants of failed attempts whose writes may have been applied."""

    @cached_property
    def catalog(self) -> Catalog:
        return self._handle.cluster.summary(Catalog)

    @cached_property
    def _ledger(self) -> Ledger:
        return self._handle.cluster.summary(Ledger)

    @property
    def table(self) -> DeviceTable:
        table, changed = self.catalog.table, self._ledger.changed
        if table is not self._table:
            self._table, self._layers, self._memos = table, (_Layer(), _Layer()), {}
            self._changes = 0
        while changed:
            table.touch(changed.pop())
        return table

    def mark_uncertain(self, grant: Grant) -> None:
        """Keeps the grant's devices from other claims until `clear_uncertain`."""
        for site in grant.sites:
            self._uncertain.setdefault(site, []).append(grant)
        self._touch(grant)

    def clear_uncertain(self, grant: Grant) -> None:
        for site in grant.sites:
            self._uncertain[site].remove(grant)
            if not self._uncertain[site]:
                del self._uncertain[site]
        self._touch(grant)

    def memo(self, key: Hashable) -> Memo:
        return recently_used(self._memos, key, Memo, _MEMOS_KEPT)

    def catch_up(self) -> Iterator[None]:
        """After many changes, as at startup, refreshes the cached use in short steps."""
        yield from self.catalog.read_in_steps()
        table, cluster = self.table, self._handle.cluster
        changes = int(table.versions.sum())
        if changes - self._changes > _MANY_CHANGES:
            sites, plain = table.sites_of(cluster.nodes), self._layers[0]
            stamps = table.versions[sites] * MIXER + cluster.nodes.tally(HOLDINGS, MARKS)
            plain.grow(table)
            outdated = (sites > NETWORK_SITE) & (plain.stamps[sites] != stamps)
            for number, stamp in zip(
                sites[outdated].tolist(), stamps[outdated].tolist(), strict=True
            ):
                site = table.sites[number]
                plain.set(table, site, stamp, self.used(cluster, site))
                yield
        self._changes = changes

    def usage(
        self,
        view: View,
        nodes: Nodes,
        kept: tuple[Grant, ...] = (),
        anticipated: Collection[str] = (),
    ) -> Usage:
        """`kept` are grants whose devices stay in use even if the view lacks their pods.

        On the `anticipated` nodes, abandoned claims count as deallocated.
        """
        table = self.table
        sites = table.sites_of(nodes)
        has_site = sites > NETWORK_SITE
        in_cluster = self._handle.cluster.nodes.tally(HOLDINGS, MARKS)
        node_rows = rows_of(nodes)
        marks = in_cluster[node_rows]
        seen = nodes.tally(HOLDINGS, MARKS)
        if anticipated:  # no sum of marks is negative
            seen = np.where(nodes.named(anticipated), ~seen, seen)
        is_altered = has_site & (seen != marks)
        stamps = table.versions[sites] * MIXER + marks * has_site
        plain, altered = self._layers
        plain.grow(table)
        updates, altered_rows = [(plain, has_site & ~is_altered)], None
        if is_altered.any():
            altered.grow(table)
            stamps = np.where(is_altered, (stamps + hash(kept)) * MIXER + seen, stamps)
            updates.append((altered, is_altered))
            altered_sites = np.zeros(len(table.sites), dtype=np.bool_)
            altered_sites[sites[is_altered]] = True
            altered_rows = altered_sites[table.site_of_row]
        for layer, among in updates:
            for position in (among & (layer.stamps[sites] != stamps)).nonzero()[0].tolist():
                site = table.sites[sites.item(position)]
                freed = self.abandoned(site.name) if site.name in anticipated else ()
                used = self.used(view, site, kept if layer is altered else (), freed)
                layer.set(table, site, stamps.item(position), used)
        if table.network_rows:
            self._update_network(table, view, nodes.baseline)
        return Usage(table, node_rows, sites, stamps, is_altered, self._layers, altered_rows)

    def used(
        self, view: View, site: Site, kept: Iterable[Grant] = (), freed: Iterable[ClaimKey] = ()
    ) -> Used:
        grants = {*view.keys(HOLDINGS, site.name), *self._uncertain.get(site.name, ()), *kept}
        return self._add_up(site, filter(None, grants), {*freed, *self._freed(view, site.name)})

    def abandoned(self, node_name: str) -> Collection[ClaimKey]:
        """Returns the claims with the node's devices that are reserved for none of its pods."""
        if node_name not in self.table.site_named:
            return ()
        staying = self._handle.cluster.pods_on(node_name)
        uids = {pod.uid for pod in staying}
        return self._freed_without(lambda uid: uid not in uids, node_name, staying)

    def reserved_for(self, pod: Pod) -> list[ResourceClaim]:
        """Returns the claims reserved for the pod, even before the pod's status names them."""
        return [
            claim
            for claim in self._handle.cluster.find(RESOURCE_CLAIMS, pod.uid)
            if claim.name in claim_names(pod)
            or any(o.uid == pod.uid for o in claim.owner_references)
        ]

    def claims_at(self, site_name: str) -> dict[ClaimKey, ResourceClaim]:
        table, holders = self.table, self._ledger.holders
        devices = map(table.devices.__getitem__, table.site_named[site_name].rows)
        return dict(each for device in devices for each in holders.get(device.id, {}).items())

    def over_allocated(
        self, grant: Grant, *, with_grants: bool = False, without: Collection[ClaimKey] = ()
    ) -> Device | None:
        """Returns one of the grant's devices that is over-allocated, if any is."""
        table, cluster = self.table, self._handle.cluster
        ids = (each.id for each in grant.devices if not each.admin_access)
        devices = list(filter(None, map(table.by_id.get, ids)))
        used = {
            name: self.used(cluster, site) if with_grants else self._add_up(site, (), without)
            for name, site in {each.site: table.site_named[each.site] for each in devices}.items()
        }
        return next((each for each in devices if used[each.site].is_over_allocated(each)), None)

    def _update_network(self, table: DeviceTable, view: View, baseline: View) -> None:
        """Updates the network's use. Evictions never free these devices in a dry run."""
        grants = frozenset([*view.keys(HOLDINGS, NETWORK), *baseline.keys(HOLDINGS, NETWORK)])
        stamp, plain = hash((table.versions.item(NETWORK_SITE), grants)), self._layers[0]
        if plain.stamps[NETWORK_SITE] != stamp:
            site = table.sites[NETWORK_SITE]
            plain.set(table, site, stamp, self.used(view, site, filter(None, grants)))

    def _add_up(self, site: Site, grants: Iterable[Grant], freed: Collection[ClaimKey]) -> Used:
        table, holders = self.catalog.table, self._ledger.holders
        used, counted = Used(), set[ClaimKey]()
        for device in table.devices[site.rows.start : site.rows.stop]:
            for key, claim in holders[device.id].items() if device.id in holders else ():
                if key not in freed:
                    counted.add(key)
                    for each in claim.allocated:
                        if each.id == device.id:
                            used.add(device, each)
        for grant in grants:
            for each in () if grant.claim in counted else grant.devices:
                if (known := table.by_id.get(each.id)) and known.site == site.name:
                    used.add(known, each)
        return used

    def _freed(self, view: View, node_name: str) -> Collection[ClaimKey]:
        """Returns the claims that would be deallocated if the pods missing from the view ended."""
        cluster = self._handle.cluster
        if view is cluster:
            return ()
        staying = view.pods_on(node_name)
        gone = {pod.uid for pod in cluster.pods_on(node_name)} - {pod.uid for pod in staying}
        if not gone:
            return ()
        return self._freed_without(lambda uid: uid in gone, node_name, staying)

    def _freed_without(
        self, is_gone: Callable[[str], bool], node_name: str, staying: Sequence[Pod]
    ) -> set[ClaimKey]:
        needed = {(pod.namespace, name) for pod in staying for name in claim_names(pod)}
        return {
            key
            for key, claim in self.claims_at(node_name).items()
            if key not in needed and FINALIZER in claim.finalizers
            if (consumers := claim.status.reserved_for)
            if all(each.resource == "pods" and is_gone(each.uid) for each in consumers)
        }

    def _touch(self, grant: Grant) -> None:
        self._ledger.changed.update(each.id for each in grant.devices)


def rows_of(nodes: Nodes) -> Amounts:
    """Returns each node's position among all nodes of the cluster."""
    return nodes.cached(rows_of, lambda every: np.arange(len(every)))

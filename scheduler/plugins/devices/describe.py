"""Describes devices and the claims that use them, for the debug port."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from statistics import fmean
from typing import Any

from scheduler.plugins.devices.capacity import amount
from scheduler.plugins.devices.inventory import Inventory
from scheduler.plugins.devices.ledger import HOLDINGS, Grant, Ledger, Used
from scheduler.plugins.devices.objects import DeviceId
from scheduler.plugins.devices.pools import NETWORK, Device, Flaw, reaches
from scheduler.plugins.devices.table import Site
from scheduler.sdk import RESOURCE_CLAIMS, AllocatedDevice, Handle, ResourceClaim, paced

Json = dict[str, Any]


class DeviceReport:
    """Updates the device table itself, since a standby replica runs no scheduling cycles."""

    def __init__(self, handle: Handle, inventory: Inventory) -> None:
        self._cluster = handle.cluster
        self._inventory = inventory
        self._totals: dict[str, tuple[Hashable, list[Json]]] = {}
        """Each node's cached totals, with the stamp for which they are valid."""

    async def nodes(self) -> Json:
        """Counts each node's own devices, by driver."""
        await self._catch_up()
        names = [name for name in self._inventory.table.site_named if name != NETWORK]
        self._totals = {name: self._totals_of(name) async for name in paced(names)}
        return {
            "items": [each for _, totals in self._totals.values() for each in totals],
            "extendedResources": sorted(self._inventory.catalog.served),
        }

    async def node(self, name: str) -> Json | None:
        """Lists a node's own devices, and then the network devices that it can reach."""
        if (node := self._cluster.node(name)) is None:
            return None
        await self._catch_up()
        table, promised = self._inventory.table, self._promised(name)
        sites = [site for each in (name, NETWORK) if (site := table.site_named.get(each))]
        used = {site.name: self._inventory.used(self._cluster, site) for site in sites}
        devices = [table.devices[row] for site in sites for row in site.rows]
        flaws = [each for site in sites for each in site.flaws]
        return {
            "items": [
                self._describe(each, used[each.site], promised.get(each.id, []))
                async for each in paced(devices)
                if reaches(node, each.reach)
            ],
            "problems": sorted({_problem(each) for each in flaws if reaches(node, each.reach)}),
        }

    async def claim(self, namespace: str, name: str) -> Json | None:
        await self._catch_up()
        if (claim := self._cluster.get(RESOURCE_CLAIMS, name, namespace)) is None:
            return None
        known = self._inventory.table.by_id
        return {
            "claim": str(claim),
            "uid": claim.uid,
            "classes": claim.devices_by_class(),
            "isAllocated": claim.status.allocation is not None,
            "devices": [
                _identity(each.id, known.get(each.id)) | _terms(each) for each in claim.allocated
            ],
            "pods": _pods_of(claim),
        }

    async def _catch_up(self) -> None:
        async for _ in paced(self._inventory.catalog.read_in_steps()):
            pass

    def _totals_of(self, name: str) -> tuple[Hashable, list[Json]]:
        table = self._inventory.table
        if (site := table.site_named.get(name)) is None:
            return None, []
        grants = frozenset(self._cluster.keys(HOLDINGS, name))
        stamp = table, table.versions.item(site.number), grants
        known = self._totals.get(name)
        return known if known and known[0] == stamp else (stamp, self._add_up(site))

    def _add_up(self, site: Site) -> list[Json]:
        """The partitions of one counter set overlap, so together they count as one device."""
        used, table = self._inventory.used(self._cluster, site), self._inventory.table
        parts = defaultdict[tuple[str, ...], dict[Hashable, float]](dict)
        for device in map(table.devices.__getitem__, site.rows):
            for counter, _, limit in device.draws:
                if limit:
                    parts[counter[:-1]][counter] = used.counters.get(counter, 0) / limit
            if not device.draws:
                parts[device.id][None] = _share_in_use(device, used)
        shares = defaultdict[str, list[float]](list)
        for (driver, *_), counters in parts.items():
            shares[driver].append(fmean(counters.values()))
        return [
            {"node": site.name, "driver": driver, "devices": len(each), "used": round(sum(each), 3)}
            for driver, each in sorted(shares.items())
        ]

    def _promised(self, node_name: str) -> Mapping[DeviceId, list[Json]]:
        """Returns, by device, the grants that no claim's status shows yet."""
        promised = defaultdict[DeviceId, list[Json]](list)
        for grant, held_for in self._grants(node_name):
            claim = self._cluster.get(RESOURCE_CLAIMS, grant.claim[1], grant.claim[0])
            for each in () if claim and claim.allocated else grant.devices:
                holder = {"claim": "/".join(grant.claim), "pods": [], "isAllocated": False}
                promised[each.id].append(holder | {"heldFor": held_for} | _terms(each))
        return promised

    def _grants(self, node_name: str) -> Iterator[tuple[Grant, str | None]]:
        owners: dict[Grant | None, str | None] = {}
        for site in node_name, NETWORK:
            owners |= dict.fromkeys(self._cluster.keys(HOLDINGS, site))
        for held in self._cluster.holds_on(node_name):
            owners |= dict.fromkeys(held.claims.get(HOLDINGS, ()), held.hold.owner)
        return ((grant, owner) for grant, owner in owners.items() if grant)

    def _describe(self, device: Device, used: Used, promised: list[Json]) -> Json:
        claims = self._cluster.summary(Ledger).holders.get(device.id, {}).values()
        holders = [
            {"claim": str(claim), "pods": _pods_of(claim), "isAllocated": True, "heldFor": None}
            | _terms(each)
            for claim in claims
            for each in claim.allocated
            if each.id == device.id
        ]
        taints = self._inventory.catalog.taints_of(device)
        return _identity(device.id, device) | {
            "isOnNetwork": not device.node_name,
            "capacity": {name: str(each.value) for name, each in device.spec.capacity.items()},
            "taints": [{"key": t.key, "value": t.value, "effect": t.effect} for t in taints],
            "state": _state(device, used, is_promised=bool(promised)),
            "used": round(_share_in_use(device, used), 3),
            "holders": holders + promised,
        }


def _state(device: Device, used: Used, *, is_promised: bool) -> str:
    if device in used:
        return "over-allocated" if used.is_over_allocated(device) else "in use"
    if is_promised:
        return "held"
    return "free" if used.is_free(device) else "overlapped"


def _share_in_use(device: Device, used: Used) -> float:
    """Returns the fraction in use. For a shared device, the fullest capacity counts."""
    if device in used.whole:
        return used.whole[device]
    consumed = used.shares.get(device, Counter())
    sizes = {name: amount(each.value) for name, each in device.spec.capacity.items()}
    return max((consumed[name] / size for name, size in sizes.items() if size), default=0)


def _identity(device_id: DeviceId, device: Device | None) -> Json:
    """`device` is None if no ResourceSlice lists the device any more."""
    driver, pool, name = device_id
    names = (device.attribute(each) for each in ("profile", "productName", "model") if device)
    model = next((each.string for each in names if each and each.string), None)
    return {"driver": driver, "pool": pool, "name": name, "model": model, "exists": bool(device)}


def _terms(allocated: AllocatedDevice) -> Json:
    share = allocated.consumed_capacity or {}
    return {"share": {k: str(v) for k, v in share.items()}, "adminAccess": allocated.admin_access}


def _pods_of(claim: ResourceClaim) -> list[Json]:
    pods = (each for each in claim.status.reserved_for if each.resource == "pods")
    return [{"pod": f"{claim.namespace}/{each.name}", "uid": each.uid} for each in pods]


def _problem(flaw: Flaw) -> str:
    what = f"has the device {flaw.duplicate} twice" if flaw.duplicate else "lacks some slices"
    return f"pool {'/'.join(flaw.pool)} {what}"

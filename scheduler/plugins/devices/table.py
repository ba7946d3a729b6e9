"""Stores each device as a row, so that a query on all devices is a few array operations."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, Final, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler.plugins.devices.objects import DeviceId, PoolId
from scheduler.plugins.devices.pools import NETWORK, Device, Flaw, Pool
from scheduler.sdk import Amounts, Mask, Nodes, NodeSelector

T = TypeVar("T")
V = TypeVar("V", bound=Hashable)

NO_SITE: Final = 0
"""The site number of retired rows, and of nodes without devices."""
NETWORK_SITE: Final = 1
_COLUMNS_KEPT: Final = 320
"""Exceeds the limit on a pod's asks, so that a pod's columns survive until its next attempt."""


@dataclass(slots=True)
class Site:
    name: str
    number: int
    rows: range = range(0)
    """The site's devices, in the order in which they are tried."""
    flaws: Sequence[Flaw] = ()
    parts: dict[PoolId, Pool] = field(default_factory=dict)
    """Each pool's devices and flaws at this site."""


class Column(Generic[V]):
    """A feature of each device, as a code. Devices with equal values have the same code."""

    def __init__(self, devices: Sequence[Device], feature: Callable[[Device], V]) -> None:
        self._devices = devices
        self._feature = feature
        self._code_of: dict[V, int] = {}
        self._codes = np.empty(0, dtype=np.int64)
        self._pending: list[int] = []

    @property
    def lacking(self) -> int:
        """For how many rows the feature has yet to be computed."""
        return len(self._devices) - len(self._codes) - len(self._pending)

    @property
    def next_device(self) -> Device:
        """The first device whose feature has yet to be computed."""
        return self._devices[-self.lacking]

    def fill(self, most: int) -> None:
        start, code_of = len(self._devices) - self.lacking, self._code_of
        for device in self._devices[start : start + most]:
            self._pending.append(code_of.setdefault(self._feature(device), len(code_of)))

    @property
    def codes(self) -> Amounts:
        """Each row's index into `values`."""
        if len(self._codes) < len(self._devices):
            self.fill(self.lacking)
            self._codes = np.concatenate([self._codes, self._pending])
            self._pending = []
        return self._codes

    @property
    def values(self) -> list[V]:
        self.fill(self.lacking)
        return list(self._code_of)

    def where(self, test: Callable[[V], object]) -> Mask:
        """Returns the rows whose value passes the test, which is run once for each value."""
        passes = np.array([bool(test(value)) for value in self.values], dtype=np.bool_)
        if passes.all() or not passes.any():
            return np.full(len(self._devices), passes.any())
        return passes[self.codes]


class DeviceTable:
    """Rows are only appended, so columns only grow. A site that changes retires its old rows."""

    def __init__(self) -> None:
        self.devices: list[Device] = []
        self.site_of_row: Amounts = np.empty(0, dtype=np.int64)
        self.sites = [Site("no site", NO_SITE), Site(NETWORK, NETWORK_SITE)]
        self.site_named = {NETWORK: self.sites[NETWORK_SITE]}
        self.versions: Amounts = np.ones(len(self.sites), dtype=np.int64)
        """For each site, a counter of the changes to its devices and their claims."""
        self.by_id: dict[DeviceId, Device] = {}
        self.flawed: set[int] = set()
        """The sites that have flaws."""
        self.network_rows: dict[NodeSelector | None, list[int]] = {}
        """The network's rows, by the nodes that reach them."""
        self._pools: dict[PoolId, Pool] = {}
        self._columns: dict[Hashable, Column[Any]] = {}

    @property
    def is_bloated(self) -> bool:
        size = max(len(self.devices), len(self.sites))
        return size > 2 * max(len(self.by_id), len(self._pools)) + 1024

    def compacted(self) -> "DeviceTable":
        table = DeviceTable()
        table.put(self._pools)
        return table

    def put(self, pools: Mapping[PoolId, Pool | None]) -> None:
        """Adds or replaces these pools. A value of None removes the pool."""
        changed: dict[str, Site] = {}
        for key, pool in pools.items():
            for name, part in _by_site(self._pools.pop(key, None)).items():
                del changed.setdefault(name, self.site_named[name]).parts[key]
                for device in part.devices:
                    del self.by_id[device.id]
            for name, part in _by_site(pool).items():
                changed.setdefault(name, self._site(name)).parts[key] = part
                self.by_id.update((device.id, device) for device in part.devices)
            if pool:
                self._pools[key] = pool
        self.versions = grown(self.versions, len(self.sites))
        numbers = [site.number for site in changed.values()]
        sizes = [self._append(site) for site in changed.values()]
        self.site_of_row = np.append(self.site_of_row, np.repeat(numbers, sizes)).astype(np.int64)
        self.__dict__.pop("_runs", None)

    def touch(self, device: DeviceId) -> None:
        if known := self.by_id.get(device):
            self.versions[self.site_named[known.site].number] += 1

    def column(self, key: Hashable, feature: Callable[[Device], V]) -> Column[V]:
        """Returns the column of a feature, which must depend only on the device and the key."""
        new = partial(Column, self.devices, feature)
        return recently_used(self._columns, key, new, _COLUMNS_KEPT)

    def sites_of(self, nodes: Nodes) -> Amounts:
        """Returns the number of each node's site."""

        def compute(every: Nodes) -> Amounts:
            named, none = self.site_named, self.sites[NO_SITE]
            return np.array([named.get(node.name, none).number for node in every], dtype=np.int64)

        return nodes.cached((self, len(self.sites)), compute)

    def count(self, rows: Mask, nodes: Nodes) -> Amounts:
        """Returns how many of these devices each node reaches."""
        by_site = np.zeros(len(self.sites), dtype=np.int64)
        if len(rows):
            starts, owners = self._runs
            by_site[owners] = np.add.reduceat(rows.view(np.uint8), starts, dtype=np.int32)
        by_site[NO_SITE] = 0
        counts: Amounts = by_site[self.sites_of(nodes)]
        for reach, theirs in self.network_rows.items() if by_site[NETWORK_SITE] else ():
            if count := np.count_nonzero(rows[theirs]):
                counts += count * nodes.matching(reach) if reach else count
        return counts

    @cached_property
    def _runs(self) -> tuple[Amounts, Amounts]:
        """The first row of each run of rows with the same site, and that site."""
        starts = np.flatnonzero(np.diff(self.site_of_row, prepend=-1))
        return starts, self.site_of_row[starts]

    def _site(self, name: str) -> Site:
        if name not in self.site_named:
            self.sites.append(Site(name, len(self.sites)))
            self.site_named[name] = self.sites[-1]
        return self.site_named[name]

    def _append(self, site: Site) -> int:
        """Replaces the site's rows with new rows at the end, and returns their number."""
        self.site_of_row[site.rows.start : site.rows.stop] = NO_SITE
        devices = [device for part in site.parts.values() for device in part.devices]
        site.rows = range(len(self.devices), len(self.devices) + len(devices))
        self.devices += sorted(devices, key=attrgetter("rank"))
        self.versions[site.number] += 1
        site.flaws = [flaw for _, part in sorted(site.parts.items()) for flaw in part.flaws]
        (self.flawed.add if site.flaws else self.flawed.discard)(site.number)
        if site.number == NETWORK_SITE:
            self.network_rows = {}
            for row in site.rows:
                self.network_rows.setdefault(self.devices[row].reach, []).append(row)
        return len(devices)


def recently_used(cache: dict[Hashable, T], key: Hashable, new: Callable[[], T], size: int) -> T:
    """Returns the key's entry, creating it if need be, and evicts the least recently used."""
    entry = cache[key] = cache.pop(key, None) or new()
    if len(cache) > size:
        del cache[next(iter(cache))]
    return entry


def grown(array: NDArray[Any], size: int) -> NDArray[Any]:
    """Returns the array with zeros appended up to this size."""
    lacking = size - len(array)
    return np.concatenate([array, np.zeros(lacking, array.dtype)]) if lacking else array


def _by_site(pool: Pool | None) -> dict[str, Pool]:
    devices, flaws = defaultdict[str, list[Device]](list), defaultdict[str, list[Flaw]](list)
    for device in pool.devices if pool else ():
        devices[device.site].append(device)
    for flaw in pool.flaws if pool else ():
        flaws[flaw.site].append(flaw)
    return {name: Pool(devices[name], flaws[name]) for name in [*devices, *flaws]}

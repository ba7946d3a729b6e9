"""Groups devices into cards. A card is one device, or all partitions that share counters."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from scheduler.plugins.devices.capacity import Capacity, Share, amount
from scheduler.plugins.devices.inventory import Usage
from scheduler.plugins.devices.ledger import Used
from scheduler.plugins.devices.offers import Offers, capacities_of
from scheduler.plugins.devices.packing.waste import STEPS
from scheduler.plugins.devices.pools import Device
from scheduler.plugins.devices.table import NETWORK_SITE, DeviceTable, Site, grown
from scheduler.sdk import Amounts, Mask


class Cards:
    """Arrays by table row. A card is identified by the row of its first device."""

    def __init__(self, table: DeviceTable) -> None:
        self.table = table
        self.card_of: Amounts = np.empty(0, dtype=np.int64)
        self.left: Amounts = np.empty(0, dtype=np.int64)
        """The free steps of each card, and 0 in other rows. `read` brings them up to date."""
        self.drivers: dict[str, int] = {}
        """The code of each driver that has had devices on a node."""
        self.driver_of: Amounts = np.empty(0, dtype=np.int64)
        self._portions: Amounts = np.empty(0, dtype=np.int64)
        """The steps that each device takes of its card, or 0 if that depends on the request."""
        self._sites: Amounts = np.empty((0, 3), dtype=np.int64)
        """Each site's stamp, first row and number of rows, as `read` last saw them."""

    def catch_up(self) -> None:
        """Adds the table's new rows to the arrays."""
        table, start = self.table, len(self.card_of)
        if start == len(table.devices) and len(self._sites) == len(table.sites):
            return
        devices, sites = table.devices[start:], table.site_of_row[start:].tolist()
        card_of, portions = _group(devices, sites)
        codes = [
            self.drivers.setdefault(each.id[0], len(self.drivers)) if site > NETWORK_SITE else -1
            for each, site in zip(devices, sites, strict=True)
        ]
        self.driver_of = np.append(self.driver_of, np.array(codes, dtype=np.int64))
        self.card_of = np.append(self.card_of, card_of + start)
        self._portions = np.append(self._portions, portions)
        self.left = grown(self.left, len(table.devices))
        self._sites = np.pad(self._sites, [(0, len(table.sites) - len(self._sites)), (0, 0)])

    def read(self, usage: Usage, positions: Amounts) -> tuple[Amounts, Amounts]:
        """Returns the device rows of these nodes, and each row's index into `positions`."""
        sites = usage.sites[positions]
        is_stale = (self._sites[sites, 0] != usage.stamps[positions]) & (sites > NETWORK_SITE)
        for position in positions[is_stale].tolist():
            site = self.table.sites[usage.sites.item(position)]
            self.left[site.rows.start : site.rows.stop] = self.left_at(site, usage.used(position))
            self._sites[site.number] = usage.stamps[position], site.rows.start, len(site.rows)
        _, starts, lengths = self._sites[sites].T
        owners = np.arange(len(sites)).repeat(lengths)
        return np.arange(len(owners)) + (starts - lengths.cumsum() + lengths)[owners], owners

    def left_at(self, site: Site, used: Used) -> list[int]:
        """Returns `left` for the rows of one site."""
        start, cards = site.rows.start, self.card_of[site.rows.start : site.rows.stop].tolist()
        left = [STEPS * (card == row) for row, card in enumerate(cards, start)]
        for row, card in enumerate(cards, start) if used.whole or used.shares else ():
            if (device := self.table.devices[row]) in used:
                taken = self._portions.item(row) or STEPS
                if not device.draws and device not in used.whole:
                    taken = _steps(used.shares[device], device.spec.capacity)
                left[card - start] = max(left[card - start] - taken, 0)
        return left

    def sizes(self, offers: Offers, rows: Amounts) -> Amounts:
        """Returns the steps that the request would take of each of these devices' cards."""
        sizes = self._portions[rows]
        if sizes.all():
            return sizes
        models = capacities_of(self.table)
        shares = np.array([_steps(offers.share_of(m) or {}, dict(m)) for m in models.values])
        return np.where(sizes, sizes, shares[models.codes[rows]])

    def of_driver(self, driver: str) -> Mask:
        is_theirs: Mask = self.driver_of == self.drivers[driver]
        return is_theirs


def _steps(share: Share, capacities: Mapping[str, Capacity]) -> int:
    """Returns a share's size in steps, measured on the capacity of which it takes most."""
    limits = {name: amount(capacities[name].value) for name in share if name in capacities}
    return max([1, *(STEPS * share[name] // limit for name, limit in limits.items() if limit)])


def _group(devices: Sequence[Device], sites: Sequence[int]) -> tuple[Amounts, Amounts]:
    """Returns each device's card and steps. A partition's size is its mean share of counters."""
    card_of = np.arange(len(devices))
    portions = np.array([not each.spec.allow_multiple_allocations for each in devices]) * STEPS
    partitions = defaultdict[Hashable, list[int]](list)
    for index, device in enumerate(devices):
        if device.draws:
            partitions[sites[index], device.draws[0].counter[:-1]].append(index)
    for indexes in partitions.values():
        counters = {draw.counter for index in indexes for draw in devices[index].draws}
        card_of[indexes] = indexes[0]
        for index in indexes:
            parts = sum(draw.amount / draw.limit for draw in devices[index].draws if draw.limit)
            portions[index] = min(max(int(STEPS * parts / len(counters)), 1), STEPS)
    return card_of, portions.astype(np.int64)

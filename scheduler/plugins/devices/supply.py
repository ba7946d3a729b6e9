"""Tells other plugins how many devices each class has, and which deleted pods still hold some."""

import math

from scheduler.plugins.devices.departures import Departures
from scheduler.plugins.devices.inventory import Inventory
from scheduler.plugins.devices.objects import DeviceClass
from scheduler.plugins.devices.offers import sharable_in, verdicts_of
from scheduler.plugins.devices.table import NO_SITE
from scheduler.sdk import DEVICES_OF_CLASS, DeviceSupply, Handle


class Supply:
    """Fills in the SDK's `DeviceSupply`. All profiles share one instance."""

    def __init__(self, handle: Handle, inventory: Inventory) -> None:
        self._inventory = inventory
        self.public = handle.shared(DeviceSupply)
        self.public.total = self._total
        self.public.departed = Departures(handle, inventory).awaited_by
        self._announced = 0
        self._totals: dict[str, float] = {}
        self._counted = 0
        """The catalog version for which `_totals` is valid."""

    def announce(self) -> None:
        """Calls the listeners once for each change of the catalog, which all profiles report."""
        if self._announced != (version := self._inventory.catalog.version):
            self._announced = version
            for listener in self.public.listeners:
                listener()

    def _total(self, resource: str) -> float:
        catalog, name = self._inventory.catalog, resource.removesuffix(DEVICES_OF_CLASS)
        device_class = (
            catalog.served.get(resource) if name == resource else catalog.classes.get(name)
        )
        if device_class is None:
            return 0
        if self._counted != catalog.version:
            self._counted, self._totals = catalog.version, {}
        if device_class.name not in self._totals:
            self._totals[device_class.name] = self._count(device_class)
        return self._totals[device_class.name]

    def _count(self, device_class: DeviceClass) -> float:
        table = self._inventory.table
        rows = verdicts_of(table, device_class.spec.selectors).where(lambda each: each.is_accepted)
        rows &= table.site_of_row != NO_SITE
        return math.inf if (rows & sharable_in(table)).any() else int(rows.sum())

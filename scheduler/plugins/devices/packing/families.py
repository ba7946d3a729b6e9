"""Groups GPUs into families, by extended resource or driver. Each family is packed separately."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scheduler.plugins.devices.inventory import Inventory
from scheduler.plugins.devices.packing.cards import Cards
from scheduler.plugins.devices.table import DeviceTable
from scheduler.sdk import Amounts, Node, Nodes, is_extended


class Family(NamedTuple):
    name: str
    is_driver: bool


class Families:
    def __init__(
        self, inventory: Inventory, resources: Sequence[str], drivers: Sequence[str]
    ) -> None:
        self.inventory = inventory
        self.is_gpu = _matcher(resources)
        """Whether the resource of this name is a GPU."""
        self.is_gpu_driver = _matcher(drivers)
        self._cards = Cards(DeviceTable())

    @property
    def cards(self) -> Cards:
        if (table := self.inventory.table) is not self._cards.table:
            self._cards = Cards(table)
        self._cards.catch_up()
        return self._cards

    def of(self, nodes: Nodes) -> list[Family]:
        """Returns the cluster's families, some of which may have no GPUs any more."""
        resources = {name for each in nodes.group_by(self._resources).values for name in each or ()}
        drivers = filter(self.is_gpu_driver, self.cards.drivers)
        return [
            *(Family(name, is_driver=False) for name in sorted(resources)),
            *(Family(name, is_driver=True) for name in sorted(drivers)),
        ]

    def count(self, family: Family, nodes: Nodes) -> Amounts:
        """Returns how many cards of the family each node has."""
        if not family.is_driver:
            return nodes.allocatable(family.name)
        cards = self.cards
        is_card = cards.card_of == np.arange(len(cards.card_of))
        return cards.table.count(is_card & cards.of_driver(family.name), nodes)

    def _resources(self, node: Node) -> tuple[str, ...]:
        return tuple(name for name in node.allocatable if is_extended(name) and self.is_gpu(name))


def _matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    return lru_cache(maxsize=1024)(lambda name: any(fnmatchcase(name, each) for each in patterns))

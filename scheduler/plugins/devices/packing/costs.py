"""What placing a pod on each node costs: the rise in expected waste, in GPUs."""

from collections.abc import Callable, Hashable
from typing import Final

import numpy as np

from scheduler.plugins.devices.fitting import Fitting
from scheduler.plugins.devices.needs import NEEDS
from scheduler.plugins.devices.packing.families import Families, Family
from scheduler.plugins.devices.packing.mix import Forecast
from scheduler.plugins.devices.packing.supply import DriverSupply, both_ways, from_device_plugin
from scheduler.plugins.devices.packing.waste import Floats, FreeGpus
from scheduler.plugins.devices.table import NETWORK_SITE
from scheduler.sdk import CPU, MAX_AMOUNT, MEMORY, Amounts, Cycle, Nodes

_UNWANTED: Final = 1000
"""The cost of a node with GPUs of a family that the pod does not use. No waste comes near it."""
_MEMOS_KEPT: Final = 256
_MIXER: Final = 0x2545F4914F6CDD1D


class _Memo:
    """One shape's cost by a view's row, with a stamp of all from which it was computed."""

    def __init__(self, rows: int) -> None:
        self.stamps: Amounts = np.full(rows, MAX_AMOUNT)
        self.costs: Floats = np.zeros(rows)


class Costs:
    """`Nodes.incremental` would not do: devices come free without any change to a node's pods."""

    def __init__(self, families: Families) -> None:
        self._families = families
        self._memos: dict[Hashable, _Memo] = {}

    def of(self, cycle: Cycle, nodes: Nodes, family: Family, forecast: Forecast) -> Floats:
        """Computes the cost anew only for the nodes that changed since a pod of this shape."""
        requests = cycle.pod.requests
        supply = self._of_driver if family.is_driver else self._of_device_plugin
        demand, stamps, free_gpus = supply(cycle, nodes, family.name, forecast)
        wanted = requests.get(CPU, 0), requests.get(MEMORY, 0)
        cpu, memory, scarcity = nodes.free(CPU), nodes.free(MEMORY), forecast.scarcity(nodes)
        stamps = ((stamps * _MIXER + cpu) * _MIXER + memory) * _MIXER + scarcity.view(np.int64)
        # Looking ahead for like pods changes every node, so it has memos of its own.
        key = family, forecast, demand, wanted, isinstance(nodes.imagined_pods, int)
        memo, rows = self._memo(key, len(cycle.view.nodes)), nodes.cached(_rows, _rows)
        if len(stale := (memo.stamps[rows] != stamps).nonzero()[0]):
            gpus, changed = free_gpus(stale), rows[stale]
            resources = [both_ways(cpu[stale], wanted[0]), both_ways(memory[stale], wanted[1])]
            rise = forecast.waste.rise(gpus, np.array(resources), scarcity[stale])
            is_unwanted = (gpus.cards > 0) & (gpus.amount[0] == gpus.amount[1])
            memo.costs[changed], memo.stamps[changed] = (
                rise + _UNWANTED * is_unwanted,
                stamps[stale],
            )
        return memo.costs[rows]

    def _of_device_plugin(
        self, cycle: Cycle, nodes: Nodes, resource: str, forecast: Forecast
    ) -> tuple[Hashable, Amounts, Callable[[Amounts], FreeGpus]]:
        """Returns what the pod wants, a stamp of each node's GPUs, and a reader for some nodes."""
        wanted = cycle.pod.requests.get(resource, 0)
        cards, free = nodes.allocatable(resource), nodes.free(resource)
        stamps = cards * _MIXER + free
        return wanted, stamps, lambda some: from_device_plugin(cards[some], free[some], wanted)

    def _of_driver(
        self, cycle: Cycle, nodes: Nodes, driver: str, forecast: Forecast
    ) -> tuple[Hashable, Amounts, Callable[[Amounts], FreeGpus]]:
        inventory, cards, fitting = self._families.inventory, self._families.cards, _fitting(cycle)
        usage = fitting.usage(cycle.view, nodes) if fitting else inventory.usage(cycle.view, nodes)
        demand = fitting and (fitting.demand.key, inventory.catalog.taints_of)
        stamps = (usage.stamps * _MIXER + usage.sites) * (usage.sites > NETWORK_SITE)

        def free_gpus(some: Amounts) -> FreeGpus:
            return DriverSupply(cards, driver, usage, some).free_gpus(fitting, forecast.waste)

        return (cards, demand), stamps, free_gpus

    def _memo(self, key: Hashable, rows: int) -> _Memo:
        memo = self._memos.pop(key, None)
        self._memos[key] = memo = memo if memo and len(memo.costs) == rows else _Memo(rows)
        if len(self._memos) > _MEMOS_KEPT:
            del self._memos[next(iter(self._memos))]
        return memo


def _fitting(cycle: Cycle) -> Fitting | None:
    """Of several needs, it takes the one in which drivers supply all extended resources."""
    fittings = (need.fitting for need in cycle.get(NEEDS) or ())
    return max(fittings, key=lambda each: len(each.demand.requests), default=None)


def _rows(nodes: Nodes) -> Amounts:
    return np.arange(len(nodes))

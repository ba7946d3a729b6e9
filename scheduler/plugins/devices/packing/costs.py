"""Computes the cost of placing a pod on each node: the rise in expected waste, in GPUs."""

from collections.abc import Callable, Hashable
from typing import Final

import numpy as np

from scheduler.plugins.devices.fitting import Fitting
from scheduler.plugins.devices.inventory import MIXER, rows_of
from scheduler.plugins.devices.needs import NEEDS
from scheduler.plugins.devices.packing.families import Families, Family
from scheduler.plugins.devices.packing.mix import Forecast
from scheduler.plugins.devices.packing.supply import DriverSupply, both_ways, from_device_plugin
from scheduler.plugins.devices.packing.waste import Floats, FreeGpus
from scheduler.plugins.devices.table import NETWORK_SITE, recently_used
from scheduler.sdk import CPU, MAX_AMOUNT, MEMORY, Amounts, Cycle, Nodes

_UNWANTED: Final = 1000
"""The cost of a node whose GPUs the pod does not use. It exceeds any real waste."""
_MEMOS_KEPT: Final = 256


class _Memo:
    """The cached cost of one pod shape on each node, with a stamp of the inputs."""

    def __init__(self, rows: int) -> None:
        self.stamps: Amounts = np.full(rows, MAX_AMOUNT)
        self.costs: Floats = np.zeros(rows)


class Costs:
    """Caches costs itself: `Nodes.incremental` misses devices freed without a pod event."""

    def __init__(self, families: Families) -> None:
        self._families = families
        self._memos: dict[Hashable, _Memo] = {}

    def of(self, cycle: Cycle, nodes: Nodes, family: Family, forecast: Forecast) -> Floats:
        """Recomputes only the nodes that have changed since the last pod of this shape."""
        requests = cycle.pod.requests
        supply = self._of_driver if family.is_driver else self._of_device_plugin
        demand, stamps, free_gpus = supply(cycle, nodes, family.name, forecast)
        wanted = requests.get(CPU, 0), requests.get(MEMORY, 0)
        cpu, memory, scarcity = nodes.free(CPU), nodes.free(MEMORY), forecast.scarcity(nodes)
        stamps = ((stamps * MIXER + cpu) * MIXER + memory) * MIXER + scarcity.view(np.int64)
        # A look-ahead for similar pods alters every node, so it is cached separately.
        size, rows = len(cycle.view.nodes), rows_of(nodes)
        key = family, forecast, demand, wanted, size, isinstance(nodes.imagined_pods, int)
        memo = recently_used(self._memos, key, lambda: _Memo(size), _MEMOS_KEPT)
        if len(stale := (memo.stamps[rows] != stamps).nonzero()[0]):
            gpus, changed = free_gpus(stale), rows[stale]
            resources = [both_ways(cpu[stale], wanted[0]), both_ways(memory[stale], wanted[1])]
            rise = forecast.waste.rise(gpus, np.array(resources), scarcity[stale])
            is_unwanted = (gpus.cards > 0) & (gpus.amount[0] == gpus.amount[1])
            memo.costs[changed] = rise + _UNWANTED * is_unwanted
            memo.stamps[changed] = stamps[stale]
        return memo.costs[rows]

    def _of_device_plugin(
        self, cycle: Cycle, nodes: Nodes, resource: str, forecast: Forecast
    ) -> tuple[Hashable, Amounts, Callable[[Amounts], FreeGpus]]:
        """Returns the pod's demand, each node's stamp, and a function that reads free GPUs."""
        wanted = cycle.pod.requests.get(resource, 0)
        cards, free = nodes.allocatable(resource), nodes.free(resource)
        stamps = cards * MIXER + free
        return wanted, stamps, lambda some: from_device_plugin(cards[some], free[some], wanted)

    def _of_driver(
        self, cycle: Cycle, nodes: Nodes, driver: str, forecast: Forecast
    ) -> tuple[Hashable, Amounts, Callable[[Amounts], FreeGpus]]:
        inventory, cards, fitting = self._families.inventory, self._families.cards, _fitting(cycle)
        usage = fitting.usage(cycle.view, nodes) if fitting else inventory.usage(cycle.view, nodes)
        demand = fitting and (fitting.demand.key, inventory.catalog.taints_of)
        stamps = (usage.stamps * MIXER + usage.sites) * (usage.sites > NETWORK_SITE)

        def free_gpus(some: Amounts) -> FreeGpus:
            return DriverSupply(cards, driver, usage, some).free_gpus(fitting, forecast.waste)

        return (cards, demand), stamps, free_gpus


def _fitting(cycle: Cycle) -> Fitting | None:
    """Returns the fitting for the nodes on which drivers supply all extended resources."""
    fittings = (need.fitting for need in cycle.get(NEEDS) or ())
    return max(fittings, key=lambda each: len(each.demand.requests), default=None)

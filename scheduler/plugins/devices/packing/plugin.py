"""Scores nodes by the GPU that the pod would strand there, and orders the chosen node's cards."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Final

import numpy as np

from scheduler.plugins.devices.demand import Ask
from scheduler.plugins.devices.fitting import DEVICE_ORDER, Order
from scheduler.plugins.devices.inventory import Inventory
from scheduler.plugins.devices.ledger import HOLDINGS
from scheduler.plugins.devices.objects import CLASSES, SLICES, TAINT_RULES
from scheduler.plugins.devices.offers import Offers
from scheduler.plugins.devices.packing.costs import Costs
from scheduler.plugins.devices.packing.families import Families, Family
from scheduler.plugins.devices.packing.learner import Learner
from scheduler.plugins.devices.packing.order import best_first
from scheduler.plugins.devices.pools import Device
from scheduler.sdk import (
    MAX_SCORE,
    NODES,
    PODS,
    PRECEDENCE,
    RESOURCE_CLAIMS,
    Args,
    Change,
    ClusterEvent,
    Cycle,
    Handle,
    Node,
    Nodes,
    Plugin,
    Scores,
    View,
    WakeUp,
)

_STATED: Final = ("TaintToleration", "NodeAffinity", "InterPodAffinity", "Reservation")
"""The plugins that score a pod's explicit preferences, which outrank packing."""
_SPREAD: Final = "PodTopologySpread"
"""This plugin outranks packing only for a pod with its own spread constraints."""
_PER_GPU: Final = 100_000
"""Raw score points for one GPU of waste. Smaller differences are ties."""
_HIGHEST: Final = 2.0**62
_NEW_SUPPLY: Final = Change.ADDED | Change.DELETED | Change.RESOURCES


class GpuPackingArgs(Args, frozen=True):
    resources: tuple[str, ...] = (
        "*/gpu",
        "*/gpu.shared",
        "nvidia.com/mig-*",
        "gpu.intel.com/i915",
        "gpu.intel.com/xe",
        "google.com/tpu",
        "aws.amazon.com/neuron*",
        "habana.ai/gaudi",
        "huawei.com/Ascend*",
    )
    """Patterns for the extended resources that are GPUs."""
    drivers: tuple[str, ...] = ("*",)
    """Patterns for the drivers whose devices are GPUs. Each driver is packed separately."""
    yields_to: tuple[str, ...] = ()
    """The names of further Score plugins that outrank packing."""

    def __post_init__(self) -> None:
        if not (self.resources or self.drivers):
            raise ValueError("with neither `resources` nor `drivers` there is nothing to pack")
        for pattern in self.resources:
            if "/" not in pattern and "*" not in pattern:
                raise ValueError(f"`resources` has {pattern!r}: write it like nvidia.com/gpu")


class GpuPacking(Plugin):
    args: GpuPackingArgs
    tallies = (HOLDINGS,)
    watches = (PODS, NODES, RESOURCE_CLAIMS, SLICES, CLASSES, *TAINT_RULES)

    def __init__(self, args: GpuPackingArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._inventory = handle.shared(Inventory, handle)
        self._families = Families(self._inventory, args.resources, args.drivers)
        self._learner = Learner(self._families, handle)
        self._costs = Costs(self._families)
        self._above = (*_STATED, *args.yields_to)

    def on_change(self, event: ClusterEvent[Any]) -> None:
        if event.kind is PODS:
            self._learner.census.note(event.old, event.new)
        elif event.kind is SLICES or (event.kind is NODES and event.change & _NEW_SUPPLY):
            self._learner.supply_changed()

    def wake_ups(self) -> Iterable[WakeUp]:
        return ()

    def signature(self, cycle: Cycle) -> object:
        self._learner.catch_up(cycle)
        table = self._inventory.table
        devices = (table, table.versions.sum()) if table.devices else None
        return self._learner.generation, bool(cycle.pod.spread_constraints), devices

    def pre_filter(self, cycle: Cycle) -> None:
        """Sets the order of devices here, because Score is skipped if only one node fits."""
        self._learner.catch_up(cycle)
        order: Order = partial(self._order, cycle.view)
        cycle[DEVICE_ORDER] = order

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        """Returns the rise in waste, so lower is better. `normalize_scores` reverses that."""
        costs, families = np.zeros(len(nodes)), self._families.of(nodes)
        for family in families:
            costs += self._costs.of(cycle, nodes, family, self._learner.forecast(family))
        if families:
            above = (*self._above, _SPREAD) if cycle.pod.spread_constraints else self._above
            cycle[PRECEDENCE] = above, (self.name,)
        scores: Scores = np.rint(costs * _PER_GPU).clip(-_HIGHEST, _HIGHEST).astype(np.int64)
        return scores

    def normalize_scores(self, cycle: Cycle, scores: Scores) -> Scores:
        """Scores by rank, so that small differences count too. Only the best nodes get 100."""
        ordered = np.sort(scores)
        steps = ordered[1:][ordered[1:] != ordered[:-1]]
        ranks: Scores = steps.searchsorted(scores, side="right").astype(np.int64, copy=False)
        if len(steps) > MAX_SCORE:
            ranks = (ranks * MAX_SCORE + len(steps) - 1) // len(steps)
        return MAX_SCORE - ranks

    def _order(self, view: View, node: Node, ask: Ask, rows: Sequence[int]) -> Sequence[int]:
        """Puts the best cards first. Network devices and devices to attach stay last."""
        cards = self._families.cards
        site, devices = cards.table.site_named.get(node.name), cards.table.devices
        own = [row for row in rows if site and row in site.rows and not devices[row].rank[0]]
        if not (site and any(_is_divisible(devices[row]) for row in own)):
            return rows
        family = Family(devices[own[0]].id[0], is_driver=True)
        if not self._families.is_gpu_driver(family.name):
            return rows
        offers = Offers(ask, cards.table, self._inventory.catalog.taints_of)
        used, waste = self._inventory.used(view, site), self._learner.forecast(family).waste
        first = best_first(own, offers, cards, site, used, waste)
        return list(dict.fromkeys([*first, *rows]))


def _is_divisible(device: Device) -> bool:
    return bool(device.draws) or device.spec.allow_multiple_allocations

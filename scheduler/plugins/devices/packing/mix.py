"""Builds each family's forecast from the census: the expected pod shapes, and the scarce GPUs.

Tenants control the number of distinct footprints, so only the most common footprints count.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Final, NamedTuple

import numpy as np

from scheduler.plugins.devices.demand import Ask
from scheduler.plugins.devices.offers import Offers
from scheduler.plugins.devices.packing.census import Footprint
from scheduler.plugins.devices.packing.families import Families, Family
from scheduler.plugins.devices.packing.waste import STEPS, Floats, Shape, Waste
from scheduler.sdk import CPU, MEMORY, Amounts, DeviceRequest, Mask, Nodes, ResourceClaim

_MOST_FOOTPRINTS: Final = 256
_MOST_SELECTIONS: Final = 32
"""The most distinct device selectors that count. Node selectors have the same limit."""
_SAMPLE: Final = 16
"""The number of devices on which the size of a request is measured."""
_NO_CLAIM: Final = ResourceClaim(name="")


class Forecast:
    """The expected demand for one family. A forecast never changes, so it is a cache key too."""

    def __init__(self, waste: Waste, scarcity: Mapping[str, float]) -> None:
        self.waste = waste
        self._scarcity = scarcity

    def scarcity(self, nodes: Nodes) -> Floats:
        """Returns how much constrained pods depend on each node's GPUs, from 0 to 1."""
        if not self._scarcity:
            return np.zeros(len(nodes))
        get = self._scarcity.get
        return nodes.cached(self, lambda every: np.array([get(n.name, 0.0) for n in every]))


class _Selection(NamedTuple):
    """The devices that a request's selectors accept."""

    family: Family
    nodes: Mask
    sample: Amounts


class Mix:
    """Computes the forecasts from one state of the census."""

    def __init__(self, footprints: Counter[Footprint], families: Families, nodes: Nodes) -> None:
        self._families, self._nodes = families, nodes
        self._supply = {family: families.count(family, nodes) for family in families.of(nodes)}
        self._selections: dict[Hashable, _Selection | None] = {}
        self._sizes: dict[DeviceRequest, int] = {}
        self._reaches: dict[Hashable, Mask] = {}
        self._shapes = defaultdict[Family, Counter[Shape]](Counter)
        self._demand = defaultdict[Family, dict[Hashable, float]](lambda: defaultdict(float))
        """The requested GPUs, by the keys of `_reaches`."""
        self.is_partial = False
        """Whether pods were left out because their selectors have yet to be evaluated."""
        for footprint, pods in footprints.most_common(_MOST_FOOTPRINTS):
            for family, shape, selection in self._shapes_of(footprint):
                self._add(family, shape, pods, footprint, selection)

    def forecasts(self) -> dict[Family, Forecast]:
        return {
            family: Forecast(Waste(shapes), self._scarcity(family))
            for family, shapes in self._shapes.items()
        }

    def _shapes_of(self, footprint: Footprint) -> Iterator[tuple[Family, Shape, _Selection | None]]:
        requests, served = list(footprint.requests), self._families.inventory.catalog.served
        for name, count in footprint.resources:
            yield (
                Family(name, is_driver=False),
                Shape(footprint.cpu, footprint.memory, count, STEPS),
                None,
            )
            if name in served:
                requests.append(DeviceRequest(device_class_name=served[name].name, count=count))
        for request in requests:
            if selection := self._select(request):
                size = self._size(request, selection)
                yield (
                    selection.family,
                    Shape(footprint.cpu, footprint.memory, request.count, size),
                    selection,
                )

    def _add(
        self,
        family: Family,
        shape: Shape,
        pods: int,
        footprint: Footprint,
        selection: _Selection | None,
    ) -> None:
        """Counts the pods, unless they would not fit even on an empty node."""
        if family not in self._supply or shape.cards < 1:
            return
        nodes, key = self._nodes, (footprint.labels, footprint.affinity, id(selection))
        if key not in self._reaches and len(self._reaches) < _MOST_SELECTIONS:
            reach = nodes.matching(footprint.labels) & (selection.nodes if selection else True)
            self._reaches[key] = (
                reach & nodes.matching(footprint.affinity) if footprint.affinity else reach
            )
        fits = (self._supply[family] >= shape.cards) & self._reaches.get(key, True)
        fits &= (nodes.allocatable(CPU) >= shape.cpu) & (nodes.allocatable(MEMORY) >= shape.memory)
        if fits.any():
            self._shapes[family][shape] += pods
            self._demand[family][key] += pods * shape.gpus

    def _scarcity(self, family: Family) -> dict[str, float]:
        """For pods limited to some GPUs, sums their share of demand over their share of supply.

        Pods that are pinned to one node are left out, since they predict nothing about later pods.
        """
        supply, demand = self._supply[family].astype(np.float64), self._demand[family]
        scarcity = np.zeros(len(supply))
        for key, reach in self._reaches.items():
            within = supply[reach].sum()
            if key in demand and within < supply.sum() and np.count_nonzero(reach) > 1:
                scarcity[reach] += demand[key] / sum(demand.values()) * supply.sum() / within
        rows = scarcity.nonzero()[0].tolist()
        return {self._nodes[row].name: min(scarcity.item(row), 1) for row in rows}

    def _select(self, request: DeviceRequest) -> _Selection | None:
        key = request.device_class_name, request.selectors
        if key not in self._selections and len(self._selections) < _MOST_SELECTIONS:
            self._selections[key] = self._selection(request)
        return self._selections.get(key)

    def _selection(self, request: DeviceRequest) -> _Selection | None:
        """Uses only cached verdicts. Pods' own cycles evaluate selectors, under a time limit."""
        if request.device_class_name not in self._families.inventory.catalog.classes:
            return None
        offers, cards = self._offers(request), self._families.cards
        if offers.verdicts.lacking:
            self.is_partial = True
            return None
        if not len(rows := (offers.selected & (cards.driver_of >= 0)).nonzero()[0]):
            return None
        family = Family(cards.table.devices[rows[-1]].id[0], is_driver=True)
        nodes = cards.table.count(offers.selected, self._nodes) > 0
        return _Selection(family, nodes, rows[:: max(len(rows) // _SAMPLE, 1)])

    def _size(self, request: DeviceRequest, selection: _Selection) -> int:
        """Returns the request's size in steps, on the median card if cards differ."""
        if request not in self._sizes:
            sizes = self._families.cards.sizes(self._offers(request), selection.sample)
            self._sizes[request] = sorted(sizes.tolist())[len(sizes) // 2]
        return self._sizes[request]

    def _offers(self, request: DeviceRequest) -> Offers:
        inventory = self._families.inventory
        device_class = inventory.catalog.classes[request.device_class_name]
        ask = Ask(_NO_CLAIM, request.name, request, device_class, ())
        return Offers(ask, inventory.table, inventory.catalog.taints_of)

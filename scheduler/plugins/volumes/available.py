"""Indexes each storage class's available volumes, and its capacity to provision new ones."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, ClassVar, Final, NamedTuple

import numpy as np

from scheduler.plugins.volumes.csi import CAPACITIES, Capacity
from scheduler.plugins.volumes.objects import VOLUMES, Claim, PersistentVolume
from scheduler.plugins.volumes.reach import reach_of
from scheduler.plugins.volumes.topology_index import TopologyIndex
from scheduler.sdk import MAX_AMOUNT, Kind, LabelSelector, Mask, Nodes

_NEEDS_KEPT: Final = 64


class _Needs(NamedTuple):
    """What a claim asks of a volume, apart from its class and size."""

    volume_mode: str
    attributes_class: str
    access_modes: frozenset[str]
    selector: LabelSelector | None

    def met_by(self, volume: PersistentVolume) -> bool:
        return (
            self.volume_mode == volume.spec.volume_mode
            and self.attributes_class == volume.spec.volume_attributes_class_name
            and self.access_modes <= volume.spec.access_modes
            and (self.selector is None or self.selector.matches(volume.labels))
        )


class Available:
    """The available volumes of one class, smallest first."""

    def __init__(self, volumes: Iterable[PersistentVolume]) -> None:
        self.volumes = ordered = sorted(volumes, key=lambda each: (each.size, each.name))
        self.index = TopologyIndex([reach_of(each.spec.node_affinity.required) for each in ordered])
        self._position_of = {each.name: position for position, each in enumerate(ordered)}
        self._present = np.ones(len(ordered), dtype=np.bool_)

        @lru_cache(maxsize=_NEEDS_KEPT)
        def meeting(needs: _Needs) -> Mask:
            return np.fromiter(map(needs.met_by, ordered), np.bool_, len(ordered))

        self._meeting = meeting

    def remove(self, name: str) -> None:
        self._present[self._position_of[name]] = False

    def suitable(self, claim: Claim, taken: Iterable[str]) -> Mask:
        spec = claim.spec
        modes = spec.volume_mode, spec.volume_attributes_class_name, spec.access_modes
        suitable = self._present & self._meeting(_Needs(*modes, spec.selector))
        suitable[: bisect_left(self.volumes, claim.size, key=lambda each: each.size)] = False
        suitable[[self._position_of[name] for name in taken if name in self._position_of]] = False
        return suitable


class AvailableByClass:
    """An `Available` for each class. Removing a volume updates it; adding one rebuilds it."""

    kinds: ClassVar[tuple[Kind[Any], ...]] = (VOLUMES,)

    def __init__(self) -> None:
        self._available = defaultdict[str, dict[str, PersistentVolume]](dict)
        self._indexed: dict[str, Available] = {}

    def update(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        if old and old.is_available:
            del self._available[old.class_name][old.name]
            if indexed := self._indexed.get(old.class_name):
                indexed.remove(old.name)
        if new and new.is_available:
            self._available[new.class_name][new.name] = new
            self._indexed.pop(new.class_name, None)

    def of(self, class_name: str) -> Available:
        if class_name not in self._indexed:
            self._indexed[class_name] = Available(self._available[class_name].values())
        return self._indexed[class_name]


class _Pools:
    """The CSIStorageCapacity objects of one storage class."""

    def __init__(self, pools: list[Capacity]) -> None:
        reaches = [(each.node_topology,) if each.node_topology else () for each in pools]
        self.index = TopologyIndex(reaches)
        self.largest = np.zeros(len(pools), dtype=np.int64)
        self._position_of = {str(each): position for position, each in enumerate(pools)}
        for each in pools:
            self.resize(each)

    def resize(self, pool: Capacity) -> None:
        self.largest[self._position_of[str(pool)]] = min(pool.largest_volume, MAX_AMOUNT)


class CapacityByClass:
    kinds: ClassVar[tuple[Kind[Any], ...]] = (CAPACITIES,)

    def __init__(self) -> None:
        self._capacities = defaultdict[str, dict[str, Capacity]](dict)
        self._pools: dict[str, _Pools] = {}

    def update(self, old: Capacity | None, new: Capacity | None) -> None:
        if old:
            del self._capacities[old.storage_class_name][str(old)]
        if new:
            self._capacities[new.storage_class_name][str(new)] = new
        if old and new and _place(old) == _place(new):  # as after every provisioning
            if pools := self._pools.get(new.storage_class_name):
                pools.resize(new)
        else:
            for each in filter(None, (old, new)):
                self._pools.pop(each.storage_class_name, None)

    def is_enough(self, claim: Claim, nodes: Nodes) -> Mask:
        name = claim.class_name
        if name not in self._pools:
            self._pools[name] = _Pools(list(self._capacities[name].values()))
        pools = self._pools[name]
        large_enough = pools.largest >= min(claim.size, MAX_AMOUNT)
        return pools.index.first(nodes, large_enough) < pools.index.not_found


def _place(pool: Capacity) -> tuple[str, LabelSelector | None]:
    return pool.storage_class_name, pool.node_topology

"""Reads a pool's ResourceSlices into devices, each with the nodes that can reach it."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final, NamedTuple

from scheduler.plugins.devices.capacity import amount
from scheduler.plugins.devices.cel import Facts, Version
from scheduler.plugins.devices.objects import Attribute, DeviceId, DeviceSpec, PoolId, Slice
from scheduler.sdk import Node, NodeSelector, NodeSelectorTerm, Requirement

NETWORK: Final = ""
"""The site of the devices that several nodes can reach, or whose counters span several nodes.

Every other device's site is its node. The use of one site never affects another site.
"""
_OF_UNKNOWN_TYPE: Final = Attribute()


class Draw(NamedTuple):
    """What a partition takes from one of the counters that it shares with other devices."""

    counter: tuple[str, ...]
    """The names of the driver, the pool, the slice, the counter set and the counter."""
    amount: int
    limit: int


@dataclass(frozen=True, eq=False)
class Device:
    id: DeviceId
    spec: DeviceSpec
    site: str
    node_name: str
    """The only node that can reach the device, or ""."""
    reach: NodeSelector | None
    """The nodes that can reach a network device. None means all nodes."""
    draws: tuple[Draw, ...]
    rank: tuple[bool, PoolId, int]
    """The order in which devices are tried. Pools with binding conditions come last."""

    def __str__(self) -> str:
        return "/".join(self.id)

    @cached_property
    def facts(self) -> Facts:
        values = ((name, _value(each)) for name, each in self.spec.attributes.items())
        return Facts(
            self.id[0],
            tuple((name, value) for name, value in values if value is not None),
            tuple((name, str(each.value)) for name, each in self.spec.capacity.items()),
            self.spec.allow_multiple_allocations,
        )

    def attribute(self, name: str) -> Attribute | None:
        """Looks up `domain/name`. A slice may omit the domain if it is the driver's name."""
        attributes = self.spec.attributes
        found = attributes.get(name) or attributes.get(name.removeprefix(f"{self.id[0]}/"))
        return None if found == _OF_UNKNOWN_TYPE else found


class Flaw(NamedTuple):
    """A pool that lacks slices or lists a device twice, recorded for each site that it affects."""

    pool: PoolId
    site: str
    reach: NodeSelector | None
    is_incomplete: bool
    duplicate: str


class Pool(NamedTuple):
    devices: Sequence[Device]
    flaws: Collection[Flaw]


def reaches(node: Node, reach: NodeSelector | None) -> bool:
    return reach is None or reach.matches(node.name, node.labels)


def only_on(node_name: str) -> NodeSelector:
    name = Requirement("metadata.name", "In", (node_name,))
    return NodeSelector((NodeSelectorTerm(match_fields=(name,)),))


def read_pool(pool: PoolId, published: Collection[Slice]) -> Pool:
    """Reads the newest generation. A pool that lists a device twice has no usable devices."""
    newest = max(each.spec.pool.generation for each in published)
    slices = [each for each in published if each.spec.pool.generation == newest]
    slices.sort(key=lambda each: each.name)
    devices = list(_devices(pool, slices))
    is_incomplete = len(slices) != slices[0].spec.pool.resource_slice_count
    names = Counter(each.spec.name for each in devices)
    duplicate = next((name for name, count in names.items() if count > 1), "")
    if not (is_incomplete or duplicate):
        return Pool(devices, ())
    places = [(each.site, each.reach) for each in devices]
    specs = (each.spec for each in slices if not each.spec.per_device_node_selection)
    places += [(each.node_name, each.node_selector) for each in specs]
    flaws = {Flaw(pool, site, reach, is_incomplete, duplicate) for site, reach in places}
    return Pool(() if duplicate else _without_shared_counters(devices, slices), flaws)


def _without_shared_counters(devices: Sequence[Device], slices: Sequence[Slice]) -> list[Device]:
    """Drops the partitions whose counters may also be used by a device in a missing slice.

    In Kubernetes 1.34, a counter set and all its devices are in one slice, so none is dropped.
    """
    self_contained = {
        spec.name
        for each in slices
        for spec in each.spec.devices or ()
        if each.spec.shared_counters or not spec.consumes_counters
    }
    return [each for each in devices if each.spec.name in self_contained]


def _devices(pool: PoolId, slices: Sequence[Slice]) -> Iterator[Device]:
    listed = [
        (each, spec, spec if each.spec.per_device_node_selection else each.spec)
        for each in slices
        for spec in each.spec.devices or ()
    ]
    spans_nodes = len({place.node_name for _, _, place in listed}) > 1
    must_attach = any(spec.binding_conditions for _, spec, _ in listed)
    for position, (own, spec, place) in enumerate(listed):
        draws = tuple(_draws(spec, [own, *slices])) if spec.consumes_counters else ()
        site, reach = place.node_name, place.node_selector
        if site and draws and spans_nodes:
            site, reach = NETWORK, only_on(site)
        rank = must_attach, pool, position
        yield Device((*pool, spec.name), spec, site, place.node_name, reach, draws, rank)


def _draws(spec: DeviceSpec, slices: Sequence[Slice]) -> Iterator[Draw]:
    """Kubernetes 1.34 keeps a counter set in the device's slice, and later versions in another."""
    for wanted in spec.consumes_counters:
        found = (
            (each, counter_set.counters)
            for each in slices
            for counter_set in each.spec.shared_counters
            if counter_set.name == wanted.counter_set
        )
        owner, limits = next(found, (slices[0], {}))
        for name, counter in wanted.counters.items():
            limit = amount(limits[name].value) if name in limits else 0
            key = *owner.pool, owner.name, wanted.counter_set, name
            yield Draw(key, amount(counter.value), limit)


def _value(attribute: Attribute) -> int | bool | str | Version | None:
    if attribute.version is not None:
        return Version(attribute.version)
    values = attribute.string, attribute.integer, attribute.boolean
    return next((each for each in values if each is not None), None)

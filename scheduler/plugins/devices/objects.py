"""Defines the fields of ResourceSlices, DeviceClasses and DeviceTaintRules that Berth reads."""

from collections.abc import Mapping
from typing import Any, Final

from msgspec import field

from scheduler.plugins.devices.capacity import Capacity
from scheduler.sdk import (
    DeviceSelector,
    Frozen,
    Kind,
    NodeSelector,
    Object,
    Quantity,
    Taint,
    decoder_for,
)

PoolId = tuple[str, str]
"""The names of a driver and a pool."""
DeviceId = tuple[str, str, str]
"""The names of a driver, a pool and a device."""


class Attribute(Frozen, frozen=True):
    """At most one field is set. Two attributes are equal if their types and values are."""

    integer: int | None = field(default=None, name="int")
    boolean: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class _Counter(Frozen, frozen=True):
    value: Quantity = 0


class _CounterSet(Frozen, frozen=True):
    name: str
    counters: Mapping[str, _Counter] = {}


class _Consumption(Frozen, frozen=True):
    counter_set: str
    counters: Mapping[str, _Counter] = {}


class DeviceSpec(Frozen, frozen=True):
    name: str
    attributes: Mapping[str, Attribute] = {}
    capacity: Mapping[str, Capacity] = {}
    consumes_counters: tuple[_Consumption, ...] = ()
    node_name: str = ""
    node_selector: NodeSelector | None = None
    taints: tuple[Taint, ...] = ()
    allow_multiple_allocations: bool = False
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class _Pool(Frozen, frozen=True):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(Frozen, frozen=True):
    driver: str
    pool: _Pool
    node_name: str = ""
    node_selector: NodeSelector | None = None
    per_device_node_selection: bool = False
    devices: tuple[DeviceSpec, ...] | None = None
    shared_counters: tuple[_CounterSet, ...] = ()


class Slice(Object, frozen=True, kw_only=True):
    spec: _SliceSpec

    @property
    def pool(self) -> PoolId:
        return self.spec.driver, self.spec.pool.name


class _ClassSpec(Frozen, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[Mapping[str, Any], ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Object, frozen=True, kw_only=True):
    creation_timestamp: str | None = None
    spec: _ClassSpec = _ClassSpec()


class _TaintSelector(Frozen, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    """Only Kubernetes 1.34 has `selectors` and `device_class_name`."""


class RuleSpec(Frozen, frozen=True):
    taint: Taint
    device_selector: _TaintSelector | None = None


class TaintRule(Object, frozen=True, kw_only=True):
    spec: RuleSpec


def _kind(version: str, name: str, plural: str, struct: type[Object]) -> Kind[Any]:
    group_version = f"resource.k8s.io/{version}"
    return Kind(group_version, name, plural, decoder_for(struct), optional=True, dispensable=True)


SLICES: Final[Kind[Slice]] = _kind("v1", "ResourceSlice", "resourceslices", Slice)
CLASSES: Final[Kind[DeviceClass]] = _kind("v1", "DeviceClass", "deviceclasses", DeviceClass)
TAINT_RULES: Final[tuple[Kind[TaintRule], ...]] = tuple(
    _kind(version, "DeviceTaintRule", "devicetaintrules", TaintRule)
    for version in ("v1alpha3", "v1beta2", "v1")
)
"""DeviceTaintRule, in each version that Kubernetes 1.34 to 1.37 may serve."""

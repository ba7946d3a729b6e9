"""ResourceClaims: the devices that a pod asks for, and those that it was given."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Final

from msgspec import field, structs

from scheduler.model.frozen import Frozen, empty, freeze
from scheduler.model.kind import Kind, Object, decoder_for
from scheduler.model.pod import Condition, Owner
from scheduler.model.quantity import Quantity
from scheduler.model.selectors import NodeSelector
from scheduler.model.taints import Toleration

_MOST_DEVICES: Final = 32
"""The API server's limit for one claim."""


class _Cel(Frozen, frozen=True):
    expression: str = ""


class DeviceSelector(Frozen, frozen=True):
    """A CEL expression, in `cel.expression`, that a device must meet."""

    cel: _Cel = _Cel()


class _DeviceToleration(Toleration, frozen=True, omit_defaults=True):
    toleration_seconds: int | None = None


class _CapacityRequests(Frozen, frozen=True):
    requests: Mapping[str, Quantity] = field(default_factory=empty)

    def __post_init__(self) -> None:
        structs.force_setattr(self, "requests", freeze(self.requests))


class DeviceRequest(Frozen, frozen=True):
    """A request's `exactly`, or one entry of its `firstAvailable`."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[_DeviceToleration, ...] = ()
    capacity: _CapacityRequests = _CapacityRequests()


class _Request(Frozen, frozen=True):
    name: str
    exactly: DeviceRequest | None = None
    first_available: tuple[DeviceRequest, ...] = ()

    @property
    def alternatives(self) -> dict[str, DeviceRequest]:
        """The ways to meet the request, the best first, by the name that results give them."""
        if self.exactly:
            return {self.name: self.exactly}
        return {f"{self.name}/{each.name}": each for each in self.first_available}


class _Constraint(Frozen, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class _Requests(Frozen, frozen=True):
    _listed: tuple[_Request, ...] | None = field(default=None, name="requests")
    constraints: tuple[_Constraint, ...] = ()
    config: tuple[Mapping[str, Any], ...] = ()

    @property
    def requests(self) -> tuple[_Request, ...]:
        return self._listed or ()  # the API server writes null for none


class _Spec(Frozen, frozen=True):
    devices: _Requests = _Requests()


class AllocatedDevice(Frozen, frozen=True, omit_defaults=True):
    """A device that a claim was given for one of its requests."""

    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool = False
    tolerations: tuple[_DeviceToleration, ...] = ()
    share_id: str = field(default="", name="shareID")
    """Set if the claim has only a share of the device: `consumed_capacity`."""
    consumed_capacity: Mapping[str, Quantity] | None = None
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.consumed_capacity is not None:
            structs.force_setattr(self, "consumed_capacity", freeze(self.consumed_capacity))

    @property
    def id(self) -> tuple[str, str, str]:
        """The driver, the pool and the name, which together identify the device."""
        return self.driver, self.pool, self.device


class _Results(Frozen, frozen=True):
    results: tuple[AllocatedDevice, ...] = ()


class _Allocation(Frozen, frozen=True):
    devices: _Results = _Results()
    node_selector: NodeSelector | None = None


class _Consumer(Frozen, frozen=True, omit_defaults=True):
    resource: str
    name: str
    uid: str
    api_group: str = ""


class _DeviceStatus(Frozen, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    share_id: str = field(default="", name="shareID")
    conditions: tuple[Condition, ...] | None = None


class _Status(Frozen, frozen=True):
    allocation: _Allocation | None = None
    reserved_for: tuple[_Consumer, ...] = ()
    devices: tuple[_DeviceStatus, ...] = ()


class ResourceClaim(Object, frozen=True, kw_only=True):
    """A claim on devices: what it requests, and what it was given."""

    owner_references: tuple[Owner, ...] = ()
    finalizers: tuple[str, ...] = ()
    deletion_timestamp: str | None = None
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def allocated(self) -> tuple[AllocatedDevice, ...]:
        """The claim's devices. There are none before the allocation."""
        return self.status.allocation.devices.results if self.status.allocation else ()

    def devices_by_class(self) -> Counter[str]:
        """Counts the claim's devices, less those for admin access. A share counts as one.

        An unallocated claim counts for the most that it could get, as in a ResourceQuota.
        """
        total = Counter[str]()
        given = Counter(each.request for each in self.allocated)
        for request in self.spec.devices.requests:
            most = Counter[str]()
            for name, each in request.alternatives.items():
                wanted = _MOST_DEVICES if each.allocation_mode == "All" else max(each.count, 1)
                count = given[name] if self.status.allocation else wanted
                most |= Counter({each.device_class_name: 0 if each.admin_access else count})
            total += most
        return total


RESOURCE_CLAIMS: Final = Kind(
    "resource.k8s.io/v1",
    "ResourceClaim",
    "resourceclaims",
    decoder_for(ResourceClaim),
    index=lambda claim: [each.uid for each in claim.status.reserved_for],
    optional=True,
    dispensable=True,
)
"""ResourceClaims, indexed by their consumers' UIDs.

A cluster without that API has none.
"""

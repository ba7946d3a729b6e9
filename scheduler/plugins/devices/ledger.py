"""Records who has each device: any scheduler's allocated claims, and Berth's unwritten grants."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Final

from scheduler.plugins.devices.capacity import Share, amount
from scheduler.plugins.devices.objects import DeviceId
from scheduler.plugins.devices.pools import Device
from scheduler.sdk import (
    RESOURCE_CLAIMS,
    AllocatedDevice,
    Claims,
    Kind,
    NodeSelector,
    Pod,
    ResourceClaim,
    Tally,
)

FINALIZER: Final = "resource.kubernetes.io/delete-protection"
"""Schedulers add it on allocation. The claim controller deallocates only claims that have it."""

ClaimKey = tuple[str, str]
"""A claim's namespace and name."""


def key_of(claim: ResourceClaim) -> ClaimKey:
    return claim.namespace, claim.name


def claim_names(pod: Pod) -> list[str]:
    """The names of the pod's claims, except those that have yet to be made from a template."""
    return list(dict.fromkeys(each.name for each in pod.claim_refs if each.name))


@dataclass(frozen=True, slots=True)
class Grant:
    """The devices that were chosen for one of a pod's claims."""

    claim: ClaimKey
    uid: str
    """The claim's UID, or "" if the claim has yet to be created."""
    devices: tuple[AllocatedDevice, ...]
    node_selector: NodeSelector | None
    is_new: bool = False
    """False if the claim was allocated already."""
    sites: frozenset[str] = frozenset()
    config: Sequence[Mapping[str, Any]] = field(default=(), compare=False)

    @classmethod
    def of(cls, claim: ResourceClaim) -> "Grant":
        assert claim.status.allocation
        return cls(key_of(claim), claim.uid, claim.allocated, claim.status.allocation.node_selector)


MARKS: Final = None
"""The key of `HOLDINGS` under which each pod with claims adds a hash of its UID and grants.

A node's total thus identifies its pods with claims. A result that was cached for one total is valid
in any view with the same total.
"""


def _mark(holder: Hashable) -> int:
    return hash(holder) % 2**48 + 1


HOLDINGS: Final = Tally[Grant | None](
    lambda pod: {MARKS: _mark(pod.uid)} if pod.claim_refs else None,
    index=lambda grant: (grant.claim, *grant.sites) if grant else (),
)
"""The new grants of assumed, planned and nominated pods, indexed by claim and by site."""


def holdings_of(pod: Pod, grants: Iterable[Grant]) -> Claims | None:
    new = tuple(each for each in grants if each.is_new)
    return {HOLDINGS: {MARKS: _mark((pod.uid, new)), **dict.fromkeys(new, 1)}} if new else None


class Ledger:
    """A `Summary` of the allocated claims."""

    kinds: ClassVar[tuple[Kind[Any], ...]] = (RESOURCE_CLAIMS,)

    def __init__(self) -> None:
        self.holders: dict[DeviceId, dict[ClaimKey, ResourceClaim]] = {}
        self.changed: set[DeviceId] = set()
        """The devices whose holders have changed since the set was last emptied."""

    def update(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        if old:
            for device in {each.id for each in old.allocated}:
                del self.holders[device][key_of(old)]
                if not self.holders[device]:
                    del self.holders[device]
                self.changed.add(device)
        if new:
            for each in new.allocated:
                self.holders.setdefault(each.id, {})[key_of(new)] = new
                self.changed.add(each.id)


class Used:
    """What is in use of one site's devices."""

    def __init__(self) -> None:
        self.whole: dict[Device, int] = {}
        """How many claims have each device exclusively. More than one is a conflict."""
        self.shares: dict[Device, Counter[str]] = {}
        self.counters: dict[Hashable, int] = {}

    def add(self, device: Device, allocated: AllocatedDevice) -> None:
        if allocated.admin_access:
            return
        if device not in self:
            for draw in device.draws:
                self.counters[draw.counter] = self.counters.get(draw.counter, 0) + draw.amount
        if allocated.share_id:
            consumed = allocated.consumed_capacity or {}
            share = {name: amount(quantity) for name, quantity in consumed.items()}
            self.shares.setdefault(device, Counter()).update(share)
        else:
            self.whole[device] = self.whole.get(device, 0) + 1

    def __contains__(self, device: Device) -> bool:
        return device in self.whole or device in self.shares

    def is_free(self, device: Device) -> bool:
        """Whether another claim can have the device, ignoring consumable capacity."""
        if device in self.shares:
            return device.spec.allow_multiple_allocations and device not in self.whole
        return device not in self.whole and (not device.draws or self.has_counters(device))

    def has_counters(self, device: Device) -> bool:
        drawn = self.counters
        return all(drawn.get(each.counter, 0) + each.amount <= each.limit for each in device.draws)

    def has_capacity(self, device: Device, share: Share) -> bool:
        consumed, capacity = self.shares.get(device) or Counter(), device.spec.capacity
        return all(consumed[name] + n <= amount(capacity[name].value) for name, n in share.items())

    def is_over_allocated(self, device: Device) -> bool:
        return (
            self.whole.get(device, 0) + (device in self.shares) > 1
            or not self.has_capacity(device, dict.fromkeys(device.spec.capacity, 0))
            or any(self.counters.get(each.counter, 0) > each.limit for each in device.draws)
        )

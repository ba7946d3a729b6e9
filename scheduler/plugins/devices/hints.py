"""Decides which events retry a pod that waits for devices."""

from collections.abc import Hashable, Iterator
from typing import Final

from scheduler.plugins.devices.extended import extended_names
from scheduler.plugins.devices.inventory import Inventory
from scheduler.plugins.devices.ledger import claim_names, key_of
from scheduler.plugins.devices.needs import cached_claims, served_resources
from scheduler.plugins.devices.objects import CLASSES, SLICES, TAINT_RULES, Slice, TaintRule
from scheduler.sdk import (
    ITSELF,
    NODES,
    PODS,
    RESOURCE_CLAIMS,
    Change,
    ClusterEvent,
    Handle,
    Pod,
    ResourceClaim,
    WakeUp,
)

_FREED: Final = "devices came free"


class DeviceHints:
    """A PostFilter plugin's wake-ups apply to all pending pods, so each one has `only_for`."""

    def __init__(self, handle: Handle, inventory: Inventory) -> None:
        self._handle = handle
        self._inventory = inventory

    def wake_ups(self) -> Iterator[WakeUp]:
        uses = self.uses_devices
        yield WakeUp(ITSELF, Change.OTHER, _got_claims, only_for=uses)
        yield WakeUp(NODES, Change.ADDED | Change.LABELS | Change.RESOURCES, only_for=uses)
        yield WakeUp(CLASSES, only_for=_may_use_devices)
        for kind in SLICES, *TAINT_RULES:
            yield WakeUp(kind, hint=_spec_changed, only_for=uses, alike=lambda pod: None)
        yield WakeUp(
            RESOURCE_CLAIMS, only_for=uses, pod_keys=_claims_awaited, event_keys=_changed_claim
        )
        yield WakeUp(
            RESOURCE_CLAIMS,
            hint=self._is_still_free,
            only_for=uses,
            pod_keys=lambda pod: [_FREED],
            event_keys=_deallocation,
            alike=lambda pod: (pod.priority, pod.namespace),  # these fields decide the queue order
            in_turn=True,
        )
        yield WakeUp(
            PODS,
            Change.DELETED,
            only_for=uses,
            pod_keys=lambda pod: [_FREED],
            event_keys=self._left,
        )

    def uses_devices(self, pod: Pod) -> bool:
        return bool(pod.claim_refs or served_resources(pod, self._inventory))

    def _is_still_free(self, pod: Pod, event: ClusterEvent[ResourceClaim]) -> bool:
        """Whether a deallocated device is still free. Freeing a partition always counts."""
        assert event.old
        inventory, table = self._inventory, self._inventory.table
        devices = list(filter(None, (table.by_id.get(each.id) for each in event.old.allocated)))
        sites = {each.site: table.site_named[each.site] for each in devices}
        used = {name: inventory.used(self._handle.cluster, site) for name, site in sites.items()}
        return any(each.draws or used[each.site].is_free(each) for each in devices)

    def _left(self, event: ClusterEvent[Pod]) -> Iterator[Hashable]:
        """Handles a pod that is deleted before its grants are written: no claim changes then."""
        gone, cluster = event.latest, self._handle.cluster
        node, served = cluster.node(gone.node_name), served_resources(gone, self._inventory)
        if gone.claim_refs or (node and not all(map(node.allocatable.get, served))):
            claims = cached_claims(gone, cluster)
            if not (claims and all(each and each.status.allocation for each in claims)):
                yield _FREED


def _may_use_devices(pod: Pod) -> bool:
    return bool(pod.claim_refs or extended_names(pod.requests))


def _got_claims(pod: Pod, event: ClusterEvent[Pod]) -> bool:
    return event.old is None or event.old.claim_refs != event.latest.claim_refs


def _spec_changed(pod: Pod, event: ClusterEvent[Slice | TaintRule]) -> bool:
    return not (event.old and event.new) or event.old.spec != event.new.spec


def _claims_awaited(pod: Pod) -> list[Hashable]:
    return [(pod.namespace, name) for name in claim_names(pod)]


def _changed_claim(event: ClusterEvent[ResourceClaim]) -> Iterator[Hashable]:
    old, new = event.old, event.new
    if new and not (old and (old.uid, old.status) == (new.uid, new.status)):
        yield key_of(new)


def _deallocation(event: ClusterEvent[ResourceClaim]) -> Iterator[Hashable]:
    """Detects freed devices. After a gap in the watch, a claim may show different devices."""
    old, new = event.old, event.new
    if old and old.allocated and not (new and new.allocated == old.allocated):
        yield _FREED

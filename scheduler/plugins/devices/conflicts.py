"""Detects devices that another scheduler allocated too, which the API server does not prevent."""

from collections.abc import Iterator

from prometheus_client import Counter

from scheduler.plugins.devices.inventory import Inventory
from scheduler.plugins.devices.ledger import Grant, claim_names
from scheduler.plugins.devices.pools import Device
from scheduler.sdk import RESOURCE_CLAIMS, Handle, PluginError, Pod, ResourceClaim


class Conflicts:
    def __init__(self, handle: Handle, inventory: Inventory) -> None:
        self._handle = handle
        self._inventory = inventory
        self._last_seen: ResourceClaim | None = None
        conflicts = handle.metric(
            Counter,
            "berth_device_conflicts_total",
            "Times that another scheduler took a device that Berth had chosen. Either Berth's "
            "pod was scheduled again (gave_way), or both pods got the device "
            "(over_allocated).",
            ["outcome"],
        )
        self._gave_way = conflicts.labels("gave_way")
        self._over_allocated = conflicts.labels("over_allocated")

    def check(self, grant: Grant, *, with_grants: bool = False) -> None:
        """Raises if a granted device is taken or gone. `with_grants` counts unwritten grants."""
        device = self._inventory.over_allocated(grant, with_grants=with_grants)
        if device and not self._is_in_use(grant, device):
            self._gave_way.inc()
            raise PluginError(_taken(device))
        for each in grant.devices if grant.is_new else ():
            if each.id not in self._inventory.table.by_id:
                raise PluginError(f"device {'/'.join(each.id)} got withdrawn in the meantime")

    def check_rival(self, rival: ResourceClaim) -> Iterator[None]:
        """Checks a claim that another scheduler allocated. Berth's unbound pods give way."""
        if rival is self._last_seen:  # every profile reports the same event
            return
        self._last_seen, inventory = rival, self._inventory
        yield from inventory.catalog.read_in_steps()
        if not (device := inventory.over_allocated(Grant.of(rival))):
            return
        others = inventory.claims_at(device.site).items()
        yielded = {key for key, claim in others if claim is not rival and self._give_way(claim)}
        self._gave_way.inc(len(yielded))
        if device := inventory.over_allocated(Grant.of(rival), without=yielded):
            self._over_allocated.inc()
            note = f"Device {device} is allocated to another claim too."
            self._handle.record_event(RESOURCE_CLAIMS, rival, "DeviceConflict", note, warning=True)

    def _is_in_use(self, grant: Grant, device: Device) -> bool:
        """Whether a bound pod uses the claim, in which case giving way would free nothing."""
        namespace, name = grant.claim
        pods = self._handle.cluster.pods_on(device.node_name)
        return not grant.is_new and any(
            each.scheduled_time and each.namespace == namespace and name in claim_names(each)
            for each in pods
        )

    def _give_way(self, claim: ResourceClaim) -> bool:
        """Cancels the binds of a conflicting claim's pods. Returns whether all stopped."""
        if not (device := self._inventory.over_allocated(Grant.of(claim))):
            return False
        pods = (Pod(name=each.name, uid=each.uid) for each in claim.status.reserved_for)
        stopped = [self._handle.cancel_binding(each, _taken(device)) for each in pods]
        return bool(stopped) and all(stopped)


def _taken(device: Device) -> str:
    return f"device {device} got allocated to another claim in the meantime"

"""Runs PreBind for one pod: writes its claims, and waits for binding conditions."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from scheduler.plugins.devices.extended import ExtendedClaim
from scheduler.plugins.devices.ledger import Grant
from scheduler.plugins.devices.writer import ClaimWriter
from scheduler.sdk import MERGE_PATCH, PODS, Handle, PluginError, Pod, ResourceClaim


@dataclass(slots=True)
class Binding:
    """What a pod was granted on the chosen node."""

    grants: Sequence[Grant]
    extended: ExtendedClaim | None
    written: set[Grant] = field(default_factory=set)
    """The grants whose write was sent, even if the outcome is unknown."""

    async def run(self, pod: Pod, handle: Handle, writer: ClaimWriter, seconds: float) -> None:
        """`seconds` limits the wait for binding conditions."""
        manifest = self.extended.manifest if self.extended else None
        name = manifest["metadata"]["name"] if manifest else None
        await writer.release_all_but(pod, [each.claim for each in self.grants])
        for grant in self.grants:
            await writer.reserve(
                pod, grant, manifest if grant.claim[1] == name else None, self.written
            )
        if self.extended:
            status = {"resourceClaimName": name, "requestMappings": self.extended.mappings}
            await _set_extended_status(pod, handle, status)
        elif any(each.is_extended for each in pod.claim_refs):  # left by an earlier attempt
            await _set_extended_status(pod, handle, None)
        if waiting := [g for g in self.grants if any(d.binding_conditions for d in g.devices)]:
            try:
                async with asyncio.timeout(seconds):
                    for grant in waiting:
                        await writer.until(grant.claim, partial(_is_attached, grant))
            except TimeoutError:
                raise PluginError("device binding timeout") from None
            for grant in self.grants:  # a driver has had time to withdraw a device
                writer.conflicts.check(grant)


async def _set_extended_status(pod: Pod, handle: Handle, status: object) -> None:
    path = f"{PODS.path(pod.namespace, pod.name)}/status"
    patch = {"metadata": {"uid": pod.uid}, "status": {"extendedResourceClaimStatus": status}}
    written = PODS.decode(await handle.request("PATCH", path, patch, content_type=MERGE_PATCH))
    if status and not any(each.is_extended for each in written.claim_refs):
        raise PluginError(
            "the API server dropped the pod's extendedResourceClaimStatus: "
            "turn on its feature gate DRAExtendedResource, or use a ResourceClaim"
        )


def _is_attached(grant: Grant, claim: ResourceClaim | None) -> bool:
    """Whether every binding condition is true. Raises if a driver reports a failure."""
    if claim is None or not claim.status.allocation:
        raise PluginError(f"claim {'/'.join(grant.claim)} got deallocated in the meantime")
    met = {
        (each.driver, each.pool, each.device, condition.type)
        for each in claim.status.devices
        for condition in each.conditions or ()
        if condition.status == "True"
    }
    for device in claim.allocated:
        for condition in device.binding_failure_conditions:
            if (*device.id, condition) in met:
                name = "/".join(device.id)
                raise PluginError(f"claim {claim} failed to bind: device {name} has {condition}")
    return all((*d.id, each) in met for d in claim.allocated for each in d.binding_conditions)

"""Reads a pod's claims, and separates the allocated claims from those that need devices."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Final, NamedTuple

import msgspec
import numpy as np

from scheduler.plugins.devices.demand import Demand, UnusableClaimError
from scheduler.plugins.devices.extended import ExtendedClaim, extended_claim, extended_names
from scheduler.plugins.devices.fitting import Fitting
from scheduler.plugins.devices.inventory import Inventory
from scheduler.plugins.devices.ledger import HOLDINGS, Grant, claim_names, key_of
from scheduler.sdk import (
    RESOURCE_CLAIMS,
    Amounts,
    DeviceRequest,
    Mask,
    Node,
    Nodes,
    Pod,
    ResourceClaim,
    Slot,
    View,
)

_MOST_CONSUMERS: Final = 256
"""The most consumers that the API server allows for one claim."""


class Need(NamedTuple):
    """What the pod needs on one group of nodes.

    An extended resource comes from a device plugin on some nodes and from a DeviceClass on others.
    """

    lacking: Mapping[str, bool]
    """For each resource that a DeviceClass serves, whether these nodes lack it in `allocatable`."""
    fitting: Fitting
    extended: ExtendedClaim | None

    def is_for(self, node: Node) -> bool:
        return all(
            (not node.allocatable.get(name)) == lacks for name, lacks in self.lacking.items()
        )

    def among(self, nodes: Nodes) -> Mask:
        among = np.ones(len(nodes), dtype=np.bool_)
        for name, lacks in self.lacking.items():
            among &= (nodes.allocatable(name) == 0) == lacks
        return among


NEEDS: Final = Slot[Sequence[Need]]("DynamicResources' PreFilter")
"""One `Need` for each group of nodes, or none if the pod needs no devices."""


def served_resources(pod: Pod, inventory: Inventory) -> Sequence[str]:
    names = () if pod.stand_in_of else extended_names(pod.requests)
    return [name for name in names if name in inventory.catalog.served]


def cached_claims(pod: Pod, view: View) -> list[ResourceClaim | None]:
    """Returns every claim that the pod names, or None for one that does not exist."""
    return [view.get(RESOURCE_CLAIMS, name, pod.namespace) for name in claim_names(pod)]


def claims_of(pod: Pod, view: View) -> list[ResourceClaim]:
    """Returns the claims that the pod's spec names, each once."""
    claims = {}
    for ref in (each for each in pod.claim_refs if not each.is_extended):
        if not (name := ref.name):
            raise UnusableClaimError(f'pod "{pod}": ResourceClaim not created yet')
        if (claim := view.get(RESOURCE_CLAIMS, name, pod.namespace)) is None:
            raise UnusableClaimError(f'could not find ResourceClaim "{pod.namespace}/{name}"')
        claims[name] = _checked(claim, pod, is_generated=ref.is_generated)
    return list(claims.values())


def needs_of(pod: Pod, view: View, inventory: Inventory, served: Sequence[str]) -> Iterator[Need]:
    claims, catalog = claims_of(pod, view), inventory.catalog
    for lacking in _groups(view.nodes, served):
        extended, own = None, claims
        if classes := {name: catalog.served[name] for name, lacks in lacking.items() if lacks}:
            extended = extended_claim(pod, classes)
            claim = RESOURCE_CLAIMS.decode(msgspec.json.encode(extended.manifest))
            claim = view.get(RESOURCE_CLAIMS, claim.name, claim.namespace) or claim
            own = [*claims, _checked(claim, pod, is_generated=True)]
        for claim in own:
            _check_consumers(claim, pod)
        grants = [_grant_of(claim, view) for claim in own]
        open_claims = [claim for claim, grant in zip(own, grants, strict=True) if not grant]
        demand = Demand(open_claims, catalog.classes)
        yield Need(lacking, Fitting(inventory, demand, tuple(filter(None, grants))), extended)


def room_for(
    fitting: Fitting, pods: Sequence[Pod], view: View, *, evicting: bool
) -> Iterator[tuple[Amounts, int]]:
    """Implements `DEVICE_ROOM`. A shared claim counts only for its first pod."""
    requesters, seen = Counter[DeviceRequest | None](), set[tuple[str, str]]()
    for pod in pods:
        keys = {(pod.namespace, name) for name in claim_names(pod)} - seen
        seen |= keys
        claims = (view.get(RESOURCE_CLAIMS, name, namespace) for namespace, name in keys)
        unmet = [each for each in claims if each and not _grant_of(each, view)]
        requesters.update({each.exactly for claim in unmet for each in claim.spec.devices.requests})
    for request, ask in {each.request: each for each in fitting.demand.asks}.items():
        if (
            requesters[request]
            and (copies := fitting.copies(ask, view, evicting=evicting)) is not None
        ):
            yield copies, requesters[request]


def _checked(claim: ResourceClaim, pod: Pod, *, is_generated: bool) -> ResourceClaim:
    if claim.deletion_timestamp:
        raise UnusableClaimError(f'resourceclaim "{claim.name}" is being deleted')
    if is_generated and not any(o.controller and o.uid == pod.uid for o in claim.owner_references):
        raise UnusableClaimError(
            f"ResourceClaim {claim} was not created for pod {pod} (pod is not owner)"
        )
    return claim


def _check_consumers(claim: ResourceClaim, pod: Pod) -> None:
    consumers = claim.status.reserved_for
    if len(consumers) >= _MOST_CONSUMERS and all(each.uid != pod.uid for each in consumers):
        raise UnusableClaimError(
            f'resourceclaim "{claim.name}" is reserved for {len(consumers)} consumers, '
            "and can have no more"
        )


def _grant_of(claim: ResourceClaim, view: View) -> Grant | None:
    """Returns the claim's allocation, or else the grant of an unbound pod that shares the claim."""
    if claim.status.allocation:
        return Grant.of(claim)
    granted = view.keys(HOLDINGS, key_of(claim))
    return next((each for each in granted if each and each.uid == claim.uid), None)


def _groups(nodes: Nodes, served: Sequence[str]) -> list[dict[str, bool]]:
    groups: list[tuple[dict[str, bool], Mask]] = [({}, np.ones(len(nodes), dtype=np.bool_))]
    for name in served:
        lacks = nodes.allocatable(name) == 0
        groups = [
            ({**lacking, name: answer}, part)
            for lacking, among in groups
            for answer, part in ((True, among & lacks), (False, among & ~lacks))
            if part.any()
        ]
    return [lacking for lacking, _ in groups] or [{}]

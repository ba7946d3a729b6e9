"""Builds each claim's allocation from the chosen devices, as kube-scheduler writes it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from scheduler.plugins.devices.allocator import Choice
from scheduler.plugins.devices.capacity import as_quantity
from scheduler.plugins.devices.demand import Ask
from scheduler.plugins.devices.ledger import Grant, key_of
from scheduler.plugins.devices.pools import Device, only_on
from scheduler.sdk import (
    AllocatedDevice,
    NodeSelector,
    NodeSelectorTerm,
    Requirement,
    ResourceClaim,
)


def grant_for(claim: ResourceClaim, choices: Iterable[Choice], node_name: str) -> Grant:
    own = [each for each in choices if each.ask.claim is claim]
    devices = [each.device for each in own]
    return Grant(
        key_of(claim),
        claim.uid,
        tuple(map(_allocated, own)),
        _node_selector(devices, node_name),
        is_new=True,
        sites=frozenset(each.site for each in devices),
        config=list(_config(claim, list(dict.fromkeys(each.ask for each in own)))),
    )


def _allocated(choice: Choice) -> AllocatedDevice:
    ask, device, share = choice
    share_id, consumed = "", None
    if device.spec.allow_multiple_allocations:
        share_id = str(uuid5(NAMESPACE_URL, f"{ask.claim}/{ask.claim.uid}/{ask.name}/{device}"))
        consumed = {name: as_quantity(amount) for name, amount in share.items()} or None
    return AllocatedDevice(
        ask.name,
        *device.id,
        admin_access=ask.request.admin_access,
        tolerations=ask.request.tolerations,
        share_id=share_id,
        consumed_capacity=consumed,
        binding_conditions=device.spec.binding_conditions,
        binding_failure_conditions=device.spec.binding_failure_conditions,
    )


def _node_selector(devices: Sequence[Device], node_name: str) -> NodeSelector | None:
    if any(each.node_name or each.spec.binds_to_node for each in devices):
        return only_on(node_name)
    terms = [term for each in devices if each.reach for term in each.reach.terms]
    joined = NodeSelectorTerm(
        _unique(each for term in terms for each in term.match_expressions),
        _unique(each for term in terms for each in term.match_fields),
    )
    return NodeSelector((joined,)) if joined.match_expressions or joined.match_fields else None


def _unique(requirements: Iterable[Requirement]) -> tuple[Requirement, ...]:
    first: dict[object, Requirement] = {}
    for each in requirements:
        first.setdefault((each.key, each.operator, frozenset(each.values)), each)
    return tuple(first.values())


def _config(claim: ResourceClaim, met: Sequence[Ask]) -> Iterator[dict[str, Any]]:
    """As upstream, a claim's config entry is repeated for each request that it names."""
    for name, device_class in {ask.device_class.name: ask.device_class for ask in met}.items():
        requests = [ask.name for ask in met if ask.device_class.name == name]
        for entry in device_class.spec.config:
            yield {"source": "FromClass", "requests": requests, **entry}
    for entry in claim.spec.devices.config:
        named = entry.get("requests") or ()
        uses = sum(ask.name in named or ask.name.partition("/")[0] in named for ask in met)
        yield from [{"source": "FromClaim", **entry}] * (uses if named else 1)

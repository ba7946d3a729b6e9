"""Computes a pod's requests, limits, host ports and images, once for identical replicas."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Final, NamedTuple

import msgspec

from scheduler.model import api_types
from scheduler.model.frozen import EMPTY, Frozen
from scheduler.model.pod import Condition, HostPort
from scheduler.model.quantity import Quantity, Resources
from scheduler.model.requests import (
    Amounts,
    ContainerDemand,
    PodDemand,
    Requests,
    total_limits,
    total_requests,
)


class ContainerSummary(NamedTuple):
    requests: Requests
    limits: Resources
    host_ports: tuple[HostPort, ...]
    images: tuple[str, ...]


class _Inputs(Frozen, frozen=True, array_like=True):
    init_containers: tuple[api_types.Container, ...]
    containers: tuple[api_types.Container, ...]
    resources: api_types.Requirements
    overhead: api_types.Quantities
    statuses: tuple[api_types.ContainerStatus, ...]
    resize_is_infeasible: bool
    actual: api_types.Requirements | None
    allocated: api_types.Quantities | None
    claims: tuple[api_types.ClaimStatus, ...]


_encode: Final = msgspec.json.Encoder().encode
_decode: Final = msgspec.json.Decoder(_Inputs).decode


def summarize_containers(pod: api_types.Pod, resize: Condition | None) -> ContainerSummary:
    spec, status = pod.spec, pod.status
    inputs = _Inputs(
        spec.init_containers,
        spec.containers,
        spec.resources,
        spec.overhead,
        status.container_statuses + status.init_container_statuses,
        resize is not None and resize.reason == "Infeasible",
        status.resources,
        status.allocated_resources,
        status.node_allocatable_resource_claim_statuses,
    )
    return _summarize(_encode(inputs))  # the inputs hold dicts, so JSON is the fastest cache key


@lru_cache(maxsize=8192)
def _summarize(encoded: bytes) -> ContainerSummary:
    inputs = _decode(encoded)
    running = (*filter(_is_sidecar, inputs.init_containers), *inputs.containers)
    return ContainerSummary(
        total_requests(tuple(_demands(inputs)), _pod_demand(inputs)),
        _limits(inputs),
        tuple(port for each in running for port in each.ports if port.port > 0),
        tuple(each.image for each in inputs.init_containers + inputs.containers),
    )


def _demands(inputs: _Inputs) -> Iterator[ContainerDemand]:
    statuses = {each.name: each for each in inputs.statuses}

    def figures(container: api_types.Container) -> tuple[Amounts, ...]:
        wanted = _amounts(container.resources.requests)
        status = statuses.get(container.name)
        if status is None:
            return (wanted,)
        allocated = _amounts(status.allocated_resources)
        if status.resources is None:
            return wanted, allocated
        held = _amounts(status.resources.requests), allocated
        return held if inputs.resize_is_infeasible else (wanted, *held)

    for container in inputs.init_containers:
        yield ContainerDemand(figures(container), is_init=True, is_sidecar=_is_sidecar(container))
    for container in inputs.containers:
        yield ContainerDemand(figures(container))


def _pod_demand(inputs: _Inputs) -> PodDemand:
    held = inputs.actual.requests if inputs.actual else None, inputs.allocated
    return PodDemand(
        wanted=_amounts(inputs.resources.requests),
        held=tuple(map(_amounts, filter(None, held))),
        is_infeasible=inputs.resize_is_infeasible and inputs.actual is not None,
        claimed=tuple(amount for claim in inputs.claims for amount in _claimed(claim)),
        overhead=_amounts(inputs.overhead),
    )


def _claimed(claim: api_types.ClaimStatus) -> Iterator[tuple[str, Quantity]]:
    yield from claim.resources.items()
    yield from ((each.name, each.quantity) for each in claim.mapping)
    for each in claim.overhead:
        yield each.name, each.per_pod
        yield from ((each.name, each.per_container) for _ in claim.containers)


def _limits(inputs: _Inputs) -> Resources:
    demands = [
        ContainerDemand((_amounts(each.resources.limits),), is_init, is_init and _is_sidecar(each))
        for is_init, containers in ((True, inputs.init_containers), (False, inputs.containers))
        for each in containers
        if each.resources.limits
    ]
    if not (demands or inputs.resources.limits):
        return EMPTY
    return total_limits(
        tuple(demands), _amounts(inputs.resources.limits), _amounts(inputs.overhead)
    )


def _is_sidecar(init_container: api_types.Container) -> bool:
    return init_container.restart_policy == "Always"


def _amounts(quantities: api_types.Quantities) -> Amounts:
    return tuple(quantities.items())

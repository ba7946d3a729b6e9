"""What follows from a pod's containers, worked out once for all the replicas of a workload."""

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


class Needs(NamedTuple):
    requests: Requests
    limits: Resources
    host_ports: tuple[HostPort, ...]
    images: tuple[str, ...]


class _Shape(Frozen, frozen=True, array_like=True):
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
_decode: Final = msgspec.json.Decoder(_Shape).decode


def needs_of(pod: api_types.Pod, resize: Condition | None) -> Needs:
    spec, status = pod.spec, pod.status
    shape = _Shape(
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
    return _needs(_encode(shape))  # the quickest way to a key, as a shape holds dicts


@lru_cache(maxsize=8192)
def _needs(encoded: bytes) -> Needs:
    shape = _decode(encoded)
    running = (*filter(_is_sidecar, shape.init_containers), *shape.containers)
    return Needs(
        total_requests(tuple(_demands(shape)), _pod_demand(shape)),
        _limits(shape),
        tuple(port for each in running for port in each.ports if port.port > 0),
        tuple(each.image for each in shape.init_containers + shape.containers),
    )


def _demands(shape: _Shape) -> Iterator[ContainerDemand]:
    statuses = {each.name: each for each in shape.statuses}

    def figures(container: api_types.Container) -> tuple[Amounts, ...]:
        wanted = _amounts(container.resources.requests)
        status = statuses.get(container.name)
        if status is None:
            return (wanted,)
        allocated = _amounts(status.allocated_resources)
        if status.resources is None:
            return wanted, allocated
        held = _amounts(status.resources.requests), allocated
        return held if shape.resize_is_infeasible else (wanted, *held)

    for container in shape.init_containers:
        yield ContainerDemand(figures(container), is_init=True, is_sidecar=_is_sidecar(container))
    for container in shape.containers:
        yield ContainerDemand(figures(container))


def _pod_demand(shape: _Shape) -> PodDemand:
    held = shape.actual.requests if shape.actual else None, shape.allocated
    return PodDemand(
        wanted=_amounts(shape.resources.requests),
        held=tuple(map(_amounts, filter(None, held))),
        is_infeasible=shape.resize_is_infeasible and shape.actual is not None,
        claimed=tuple(amount for claim in shape.claims for amount in _claimed(claim)),
        overhead=_amounts(shape.overhead),
    )


def _claimed(claim: api_types.ClaimStatus) -> Iterator[tuple[str, Quantity]]:
    yield from claim.resources.items()
    yield from ((each.name, each.quantity) for each in claim.mapping)
    for each in claim.overhead:
        yield each.name, each.per_pod
        yield from ((each.name, each.per_container) for _ in claim.containers)


def _limits(shape: _Shape) -> Resources:
    demands = [
        ContainerDemand((_amounts(each.resources.limits),), is_init, is_init and _is_sidecar(each))
        for is_init, containers in ((True, shape.init_containers), (False, shape.containers))
        for each in containers
        if each.resources.limits
    ]
    if not (demands or shape.resources.limits):
        return EMPTY
    return total_limits(tuple(demands), _amounts(shape.resources.limits), _amounts(shape.overhead))


def _is_sidecar(init_container: api_types.Container) -> bool:
    return init_container.restart_policy == "Always"


def _amounts(quantities: api_types.Quantities) -> Amounts:
    return tuple(quantities.items())

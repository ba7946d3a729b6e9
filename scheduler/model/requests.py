"""Adds up a pod's requests and limits, as kube-scheduler and the kubelet do."""

from collections.abc import Iterable, Mapping
from functools import lru_cache, reduce
from typing import Final, NamedTuple

from scheduler.model.frozen import freeze
from scheduler.model.quantity import CPU, MEMORY, Quantity, Resources, from_nanos, to_nanos

Amounts = tuple[tuple[str, Quantity], ...]
_Nanos = dict[str, int]

# Scores assume these requests, so that pods without requests do not look free.
_ASSUMED_WHEN_ABSENT: Final = {CPU: to_nanos("100m"), MEMORY: to_nanos("200Mi")}


class ContainerDemand(NamedTuple):
    figures: tuple[Amounts, ...]
    """The container's requests. A resize in progress gives several, and the largest counts."""
    is_init: bool = False
    is_sidecar: bool = False


class PodDemand(NamedTuple):
    """What a pod takes as a whole, apart from its containers."""

    wanted: Amounts
    """The pod-level requests in the pod's spec."""
    held: tuple[Amounts, ...]
    """The pod's totals as the kubelet reports them, from Kubernetes 1.36 on."""
    is_infeasible: bool
    """Whether the kubelet refused to resize the pod to `wanted`, so that only `held` counts."""
    claimed: Amounts
    """What the pod's resource claims take. A resource may appear several times."""
    overhead: Amounts


class Requests(NamedTuple):
    """`Pod.requests`, `Pod.non_zero_requests` and `Pod.incoming_requests`."""

    real: Resources
    non_zero: Resources
    incoming: Resources


@lru_cache(maxsize=4096)  # pods of one shape share the work and the result
def total_requests(containers: tuple[ContainerDemand, ...], pod: PodDemand) -> Requests:
    held = _largest(*map(_parse, pod.held))
    claimed = reduce(_sum, (_parse((each,)) for each in pod.claimed), _Nanos())
    extra = _parse(pod.overhead)
    wanted = _of_whole_pod(pod.wanted)
    largest = held if pod.is_infeasible else _largest(wanted, held)
    whole_pod = {name: largest[name] for name in wanted if name in largest}

    def of_containers(when_absent: _Nanos) -> _Nanos:
        # The kubelet's totals include the claims already.
        return _largest(_sum(_peak(containers, when_absent), claimed), held)

    real = _sum(of_containers({}) | whole_pod, extra)
    assumed = {
        name: nanos
        for name, nanos in _ASSUMED_WHEN_ABSENT.items()
        if not (whole_pod and name in real)
    }
    non_zero = _sum(of_containers(assumed) | whole_pod, extra)
    incoming = _sum(of_containers(_ASSUMED_WHEN_ABSENT), extra)
    return Requests(_rounded(real), _rounded(non_zero), _rounded(incoming))


@lru_cache(maxsize=4096)
def total_limits(
    containers: tuple[ContainerDemand, ...], pod_level: Amounts, overhead: Amounts
) -> Resources:
    """Returns the pod's limits. Overhead is added only to resources that have a limit."""
    limits = _peak(containers, {}) | _of_whole_pod(pod_level)
    extra = {name: nanos for name, nanos in _parse(overhead).items() if limits.get(name)}
    return _rounded(_sum(limits, extra))


def _of_whole_pod(pod_level: Amounts) -> _Nanos:
    return {
        name: nanos
        for name, nanos in _parse(pod_level).items()
        if name in (CPU, MEMORY) or name.startswith("hugepages-")
    }


def _peak(containers: Iterable[ContainerDemand], when_absent: _Nanos) -> _Nanos:
    """Returns the larger of the startup peak and the sum of the containers that keep running.

    During startup, each init container runs together with the sidecars that precede it.
    """
    running: _Nanos = {}
    sidecars: _Nanos = {}
    startup: _Nanos = {}
    for container in containers:
        own = when_absent | _largest(*map(_parse, container.figures))
        if container.is_init:
            startup = _largest(startup, _sum(sidecars, own))
        if container.is_sidecar:
            sidecars = _sum(sidecars, own)
        if container.is_sidecar or not container.is_init:
            running = _sum(running, own)
    return _largest(running, startup)


def _parse(amounts: Amounts) -> _Nanos:
    return {name: to_nanos(quantity) for name, quantity in amounts}


def _sum(left: _Nanos, right: _Nanos) -> _Nanos:
    return {name: left.get(name, 0) + right.get(name, 0) for name in left | right}


def _largest(*figures: _Nanos) -> _Nanos:
    largest: _Nanos = {}
    for figure in figures:
        for name, nanos in figure.items():
            largest[name] = max(nanos, largest.get(name, 0))
    return largest


def _rounded(total: Mapping[str, int]) -> Resources:
    names = sorted(total, key=lambda name: (name != CPU, name != MEMORY))  # the order of messages
    return freeze({name: from_nanos(name, total[name]) for name in names if total[name] > 0})

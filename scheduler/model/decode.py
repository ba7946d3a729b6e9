"""Decodes the API server's JSON into `Pod` and `Node`."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, Final, TypeVar

import msgspec

from scheduler.model import api_types
from scheduler.model.container_summary import summarize_containers
from scheduler.model.formats import parse_time
from scheduler.model.frozen import freeze, freeze_untracked
from scheduler.model.kind import Json, Kind
from scheduler.model.limits import within_limits
from scheduler.model.node import Node
from scheduler.model.partial_decode import decode_partially
from scheduler.model.pod import ClaimRef, Condition, Pod
from scheduler.model.quantity import parse_resources
from scheduler.model.volume import affects_placement

T = TypeVar("T")

CONDITIONS_READ: Final = {"PodScheduled", "Initialized", "DisruptionTarget", "PodResizePending"}

_POD = msgspec.json.Decoder(api_types.Pod)
_NODE = msgspec.json.Decoder(api_types.Node)
_SECTIONS = msgspec.json.Decoder(api_types.Sections)


def decode_pod(data: Json) -> Pod:
    """Decodes a pod. An unreadable field is omitted, and named in `problem`."""
    try:
        return build_pod(_POD.decode(data), data)
    except (ValueError, msgspec.ValidationError):
        readable, problem = decode_partially(data, api_types.Pod)
        return build_pod(readable, data, problem)


def decode_node(data: Json) -> Node:
    """Decodes a node. An unreadable field could be a taint, so it makes the node unschedulable."""
    try:
        return _node(_NODE.decode(data), data)
    except (ValueError, msgspec.ValidationError):
        readable, problem = decode_partially(data, api_types.Node)
        return _node(readable, data).replace(problem=problem, unschedulable=True, allocatable={})


PODS: Final = Kind(
    "v1", "Pod", "pods", decode_pod, field_selector="status.phase!=Succeeded,status.phase!=Failed"
)
"""All unfinished pods, whatever their scheduler. In a `WakeUp`, the placed ones."""
NODES: Final = Kind("v1", "Node", "nodes", decode_node)
"""All nodes."""


def build_pod(pod: api_types.Pod, data: Json, problem: str = "") -> Pod:
    meta, status = pod.metadata, pod.status
    conditions = {each.type: each for each in status.conditions if each.type in CONDITIONS_READ}
    disruption = conditions.get("DisruptionTarget")
    summary = summarize_containers(pod, conditions.get("PodResizePending"))
    spec, summary, excess = within_limits(pod, summary)
    scheduled = conditions.get("PodScheduled")
    placed = (_true_since(scheduled) or meta.creation_timestamp) if spec.node_name else None
    initialized = _true_since(conditions.get("Initialized"))
    has_claims = spec.resource_claims or status.extended_resource_claim_status
    return Pod(
        name=meta.name,
        namespace=_shared(meta.namespace),
        uid=meta.uid,
        resource_version=meta.resource_version,
        labels=_shared(freeze(meta.labels)),
        annotations=(freeze_untracked if spec.node_name else freeze)(meta.annotations),
        json=b"" if spec.node_name else _without_managed_fields(data),
        problem=problem or excess,
        generation=meta.generation,
        owners=_shared(meta.owner_references),
        deletion_time=meta.deletion_timestamp.timestamp() if meta.deletion_timestamp else None,
        scheduler_name=_shared(spec.scheduler_name),
        node_name=_shared(spec.node_name),
        priority=spec.priority,
        preemption_policy=_shared(spec.preemption_policy),
        scheduling_gates=tuple([gate.name for gate in spec.scheduling_gates]),
        scheduling_group=spec.scheduling_group.pod_group_name if spec.scheduling_group else "",
        active_deadline=spec.active_deadline_seconds,
        requests=summary.requests.real,
        non_zero_requests=summary.requests.non_zero,
        incoming_requests=summary.requests.incoming,
        limits=summary.limits,
        node_selector=_shared(freeze(spec.node_selector)),
        affinity=_shared(spec.affinity),
        tolerations=_shared(spec.tolerations),
        spread_constraints=_shared(spec.topology_spread_constraints),
        host_ports=summary.host_ports,
        images=summary.images,
        volumes=tuple(filter(affects_placement, spec.volumes)),
        resource_claims=tuple([each.name for each in spec.resource_claims]) if has_claims else (),
        claim_refs=tuple(_claim_refs(spec, status)) if has_claims else (),
        phase=_shared(status.phase),
        start_time=status.start_time.timestamp() if status.start_time else None,
        scheduled_time=parse_time(placed) if placed else None,
        initialized_time=parse_time(initialized) if initialized else None,
        nominated_node=status.nominated_node_name,
        scheduled_condition=scheduled,
        disruption=disruption,
        preempted=disruption is not None and _is_preemption(disruption),
    )


def _claim_refs(spec: api_types.PodSpec, status: api_types.PodStatus) -> Iterator[ClaimRef]:
    generated = {each.name: each.resource_claim_name for each in status.resource_claim_statuses}
    for each in spec.resource_claims:
        if each.resource_claim_name:
            yield ClaimRef(each.resource_claim_name)
        elif generated.get(each.name) != "":  # a status without a name says that none is needed
            yield ClaimRef(generated.get(each.name, ""), is_generated=True)
    if extended := status.extended_resource_claim_status:
        yield ClaimRef(extended.resource_claim_name, is_generated=True, is_extended=True)


def _is_preemption(disruption: Condition) -> bool:
    return (disruption.status, disruption.reason) == ("True", "PreemptionByScheduler")


def _true_since(condition: Condition | None) -> str | None:
    return condition.last_transition_time if condition and condition.status == "True" else None


def _node(node: api_types.Node, data: Json) -> Node:
    meta, status = node.metadata, node.status
    images: Mapping[str, int] = {
        _shared(name): image.size_bytes for image in status.images for name in image.names or ()
    }
    return Node(
        name=meta.name,
        uid=meta.uid,
        resource_version=meta.resource_version,
        labels=freeze({_shared(key): value for key, value in meta.labels.items()}),
        annotations=freeze(meta.annotations),
        json=_without_managed_fields(data),
        allocatable=_shared(parse_resources(status.allocatable)),
        taints=_shared(node.spec.taints),
        unschedulable=node.spec.unschedulable,
        images=freeze(images),
        conditions=_shared(freeze({each.type: each.status for each in status.conditions})),
        addresses=tuple([each.address for each in status.addresses]),
        declared_features=_shared(status.declared_features),
    )


def _without_managed_fields(data: Json) -> bytes:
    try:
        sections = _SECTIONS.decode(data)
    except msgspec.ValidationError:
        return bytes(data)
    sections.metadata.pop("managedFields", None)
    return msgspec.json.encode(sections)


@lru_cache(maxsize=16384)
def _interned(value: Any) -> Any:
    return value


_shared: Final[Callable[[T], T]] = _interned
"""Interns a value, so that the replicas of a workload share their labels, tolerations and so on."""

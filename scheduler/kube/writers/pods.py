"""What binds and status patches need to know about a pod, and about annotations."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

import msgspec

from scheduler.engine.framework.annotations import why_invalid, why_too_large
from scheduler.kube.client.client import Client
from scheduler.model.errors import ApiError
from scheduler.model.kind import Json, Object
from scheduler.model.nesting import at_any_depth
from scheduler.model.pod import Pod

log = logging.getLogger(__name__)


class Scheduled(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    """The PodScheduled condition."""

    type: str = "PodScheduled"
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None
    observed_generation: int = 0


class PodState(msgspec.Struct, frozen=True, gc=False):
    """The fields that a write depends on. They can be decoded even from a malformed pod."""

    uid: str
    resource_version: str
    node_name: str
    nominated_node: str
    annotations: Mapping[str, str]
    scheduled: Scheduled

    @classmethod
    def of(cls, pod: Pod) -> "PodState":
        scheduled = Scheduled()
        if condition := pod.scheduled_condition:
            scheduled = Scheduled(
                status=condition.status,
                reason=condition.reason,
                message=condition.message,
                last_transition_time=condition.last_transition_time,
                observed_generation=condition.observed_generation,
            )
        return cls(
            pod.uid,
            pod.resource_version,
            pod.node_name,
            pod.nominated_node,
            pod.annotations,
            scheduled,
        )

    @classmethod
    def decode(cls, raw: Json) -> "PodState":
        try:
            pod = _decode_pod(raw)
        except msgspec.DecodeError as error:
            raise ApiError(f"the API server's reply is not a pod: {error}") from None
        conditions = (each for each in pod.status.conditions if each.type == "PodScheduled")
        return cls(
            pod.metadata.uid,
            pod.metadata.resource_version,
            pod.spec.node_name,
            pod.status.nominated_node_name,
            pod.metadata.annotations,
            next(conditions, Scheduled()),
        )


class _Metadata(msgspec.Struct, rename="camel"):
    uid: str
    resource_version: str
    annotations: dict[str, str] = {}


class _Spec(msgspec.Struct, rename="camel"):
    node_name: str = ""


class _Status(msgspec.Struct, rename="camel"):
    nominated_node_name: str = ""
    conditions: list[Scheduled] = []


class _Pod(msgspec.Struct):
    metadata: _Metadata
    spec: _Spec
    status: _Status


_decode_pod = at_any_depth(msgspec.json.Decoder(_Pod).decode)


def pod_path(pod: Object) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"


async def read_pod(client: Client, pod: Object) -> PodState | None:
    """Returns the pod's current state, or None if it is gone or its name has a new UID."""
    try:
        state = PodState.decode(await client.request("GET", pod_path(pod)))
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return None
        raise
    return state if state.uid == pod.uid else None


def may_annotate(pod: Pod, annotations: Mapping[str, str]) -> bool:
    """Whether the pod stays valid with these annotations. If not, it logs why."""
    if problem := annotations_problem(pod, annotations):
        log.warning("pod %s does not get the scheduler's annotations: %s", pod, problem)
    return not problem


def annotations_problem(pod: Pod, added: Mapping[str, str]) -> str:
    """Why the pod would be invalid with these annotations, or "" if it would not."""
    invalid = next(filter(None, map(why_invalid, added, added.values())), "")
    return invalid or why_too_large(pod.annotations, added)

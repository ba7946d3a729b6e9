"""Reads pods and validates annotations, for binds and status patches."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

import msgspec

from scheduler.engine.framework.annotations import why_invalid, why_too_large
from scheduler.kube.client.client import Client
from scheduler.model.decode import PODS
from scheduler.model.errors import ApiError
from scheduler.model.nesting import at_any_depth
from scheduler.model.pod import Pod

log = logging.getLogger(__name__)


def decode_reply(reply: bytes) -> Pod:
    """Returns the pod in a reply, without the manifest, which no write needs."""
    try:
        pod = at_any_depth(PODS.decode)(reply)
    except msgspec.DecodeError as error:
        raise ApiError(f"the API server's reply is not a pod: {error}") from None
    if not pod.uid:
        raise ApiError("the API server's reply is not a pod: it has no UID")
    return msgspec.structs.replace(pod, json=b"")


async def read_pod(client: Client, pod: Pod) -> Pod | None:
    """Returns the pod's current state, or None if it is gone or its name has a new UID."""
    try:
        state = decode_reply(await client.request("GET", PODS.path(pod.namespace, pod.name)))
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return None
        raise
    return state if state.uid == pod.uid else None


def may_annotate(pod: Pod, annotations: Mapping[str, str]) -> bool:
    """Whether the pod stays valid with these annotations. Logs the reason if not."""
    if problem := annotations_problem(pod, annotations):
        log.warning("pod %s does not get the scheduler's annotations: %s", pod, problem)
    return not problem


def annotations_problem(pod: Pod, added: Mapping[str, str]) -> str:
    """Returns why the pod would be invalid with these annotations, or ""."""
    invalid = next(filter(None, map(why_invalid, added, added.values())), "")
    return invalid or why_too_large(pod.annotations, added)

"""Binds pods. If a reply does not show whether the bind succeeded, the binder reads the pod."""

import logging
import re
import time
from collections.abc import Awaitable, Mapping
from http import HTTPStatus

import msgspec

from scheduler.kube.client.client import Client
from scheduler.kube.client.retry import Backoff, Outage, is_too_large
from scheduler.kube.leader.fence import Fence
from scheduler.kube.writers.pods import annotations_problem, read_pod
from scheduler.model.decode import PODS
from scheduler.model.errors import ApiError
from scheduler.model.pod import Pod

log = logging.getLogger(__name__)

FIRST_TIMEOUT = 10.0
"""The first try times out soon, in case the connection is dead. Retries use `LANDING_TIME`."""
LANDING_TIME = 35.0
"""The API server abandons a write after 34 s, so no bind can take effect later than this."""

_FROM_STORAGE = re.compile("etcdserver:|rpc error|context deadline exceeded|context canceled")
_FROM_WEBHOOK = re.compile("failed calling webhook|admission webhook")


class Binder:
    def __init__(self, client: Client, first_tries: Fence) -> None:
        """The fence `first_tries` stops new binds, but not the retries of a bind that was sent."""
        self._client = client
        self._first_client = client.behind(first_tries)
        self._outage = Outage(log, "binding")

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        """Binds the pod.

        The caller limits the binds in flight, and thus the retries in an outage.
        """
        binding = _binding(pod, node_name, annotations)
        try:
            await _send(self._first_client, pod, binding, FIRST_TIMEOUT)
        except ApiError as error:
            await self._settle(pod, node_name, binding, error)
        self._outage.over()

    async def _settle(self, pod: Pod, node_name: str, binding: bytes, error: ApiError) -> None:
        """Returns once the pod is on the node, or raises once it cannot get there any more."""
        backoff = Backoff()
        open_until = 0.0
        while True:
            if _may_yet_land(error):
                self._outage.failed(error)
                open_until = time.monotonic() + LANDING_TIME
            elif not open_until and error.status != HTTPStatus.CONFLICT and error.status < 500:
                raise error
            closed = time.monotonic() >= open_until
            if await self._is_bound(pod, node_name, must_know=bool(open_until)):
                return
            if closed:
                raise error
            await backoff.wait()
            try:
                await _send(self._client, pod, binding, LANDING_TIME)
                return
            except ApiError as again:
                error = again

    async def _is_bound(self, pod: Pod, node_name: str, *, must_know: bool) -> bool:
        """Whether the pod is on the node. Raises if the pod is gone or on another node."""
        backoff = Backoff()
        while True:
            try:
                state = await read_pod(self._client, pod)
                break
            except ApiError as error:
                if not self._outage.absorbs(error) and not must_know:
                    raise
                self._outage.failed(error)
                await backoff.wait()
        if state is None:
            raise ApiError(f"pod {pod} was deleted before it was bound", HTTPStatus.NOT_FOUND)
        if state.node_name not in ("", node_name):
            raise ApiError(
                f"pod {pod} is already assigned to node {state.node_name}", HTTPStatus.CONFLICT
            )
        return state.node_name == node_name


def _send(client: Client, pod: Pod, binding: bytes, timeout: float) -> Awaitable[bytes]:
    path = f"{PODS.path(pod.namespace, pod.name)}/binding"
    return client.request("POST", path, binding, timeout=timeout)


def _may_yet_land(error: ApiError) -> bool:
    """Whether the bind may still take effect: something timed out, and nothing refused it."""
    # For a Binding, the API server reports every etcd error as a conflict, even a timeout.
    if error.status in (HTTPStatus.CONFLICT, HTTPStatus.INTERNAL_SERVER_ERROR):
        is_final = is_too_large(error) or _FROM_WEBHOOK.search(str(error))
        return not is_final and _FROM_STORAGE.search(str(error)) is not None
    return error.status == 0 or error.status > HTTPStatus.NOT_IMPLEMENTED


def _binding(pod: Pod, node_name: str, annotations: Mapping[str, str]) -> bytes:
    metadata: dict[str, object] = {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid}
    if annotations:
        if problem := annotations_problem(pod, annotations):  # the server does not validate these
            raise ApiError(f"pod {pod} was not bound: {problem}", HTTPStatus.UNPROCESSABLE_ENTITY)
        metadata["annotations"] = dict(annotations)
    target = {"kind": "Node", "name": node_name}
    return msgspec.json.encode(
        {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target}
    )

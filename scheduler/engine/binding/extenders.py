"""Binds a pod through an extender."""

import asyncio
from http import HTTPStatus
from typing import Final

import msgspec

from scheduler.engine.framework.extenders import replies, requests
from scheduler.engine.framework.extenders.extender import Extender
from scheduler.engine.ports import Writer
from scheduler.model.backoff import exponential_backoff
from scheduler.model.errors import BerthError
from scheduler.model.nesting import pruned
from scheduler.sdk import PODS, ApiError, Cycle, Pod

_FIRST_PAUSE: Final = 0.05
_LONGEST_PAUSE: Final = 2


async def bind_with(extender: Extender, cycle: Cycle, node_name: str, writer: Writer) -> None:
    """Calls the extender, then reads the pod, as the reply does not prove that it is bound."""
    pod, refusal = cycle.pod, None
    with extender.failing("bind", cycle):
        try:
            reply = await extender.post("bind", requests.bind(pod, node_name), replies.read_bind)
        except BerthError as error:
            refusal, may_yet_bind = error, isinstance(error.__cause__, TimeoutError)
        else:
            extender.note("bind", cycle, "answered", lambda: msgspec.to_builtins(reply))
            refusal = BerthError(reply.error) if reply.error else None
            may_yet_bind = refusal is None
        timeout = extender.settings.timeout if may_yet_bind else 0
        if await _node_of(pod, writer, timeout) != node_name:
            raise refusal or BerthError(f"it reported success, but the pod is not on {node_name}")


async def _node_of(pod: Pod, writer: Writer, timeout: float) -> str:
    """Returns the pod's node or "". Polls for `timeout` seconds, and for as long as reads fail."""
    retries = 0
    while True:
        try:
            reply = await writer.request("GET", PODS.path(pod.namespace, pod.name))
            stored = PODS.decode(pruned(reply))
        except ApiError as error:
            if HTTPStatus.FORBIDDEN <= error.status <= HTTPStatus.NOT_FOUND:
                raise
        else:
            if stored.uid != pod.uid:
                return ""
            if stored.node_name or timeout <= 0:
                return stored.node_name
        pause = exponential_backoff(retries, _FIRST_PAUSE, _LONGEST_PAUSE)
        await asyncio.sleep(pause)
        timeout, retries = timeout - pause, retries + 1

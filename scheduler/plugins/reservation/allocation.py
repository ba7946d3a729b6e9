"""Ensures that an `allocateOnce` Reservation is used only once, even across a restart.

Before the owner's Binding is sent, the status is marked: it names the owner, and its `Ready`
condition gets the reason `Allocating`. The phase then becomes `Succeeded`, or the mark is removed
once the bind is known to have failed.
"""

import asyncio
import enum
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Final

from scheduler.plugins.reservation.model.annotations import link_of
from scheduler.plugins.reservation.model.objects import ReservationObject
from scheduler.sdk import PODS, ApiError, Handle

RECHECK_SECONDS: Final = 5
"""How often a mark with an unknown outcome is checked again."""
_BINDING_TIMEOUT: Final = 40
"""The API server abandons a write after 34 s, so by then an earlier leader's Binding is void."""


class Outcome(enum.Enum):
    OPEN = enum.auto()
    USED = enum.auto()
    FAILED = enum.auto()


@dataclass(slots=True)
class Allocation:
    """What this process knows of the binds into one Reservation. Pods are given by UID."""

    in_flight: str = ""
    failed: set[str] = field(default_factory=set)
    task: asyncio.Task[object] | None = None
    """The task of the latest binding cycle. If the task was cancelled, it sent no Binding."""
    ended: str = ""
    """The pod whose binding cycle failed last."""
    attempts: int = 0
    inherited_at: float | None = None
    """When this process first saw a mark that an earlier leader had left."""

    def begin(self, pod_uid: str) -> None:
        self.in_flight, self.task = pod_uid, asyncio.current_task()
        self.failed.discard(pod_uid)
        self.attempts += 1

    def end(self) -> None:
        self.in_flight, self.ended = "", self.in_flight
        if self.task and self.task.cancelling():
            self.failed.add(self.ended)

    def is_open_to(self, pod_uid: str | None, reservation: ReservationObject) -> bool:
        """False while another pod is being bound into the Reservation, or may have been."""
        marked = reservation.marked_owner
        is_free = marked is None or marked.uid == pod_uid or marked.uid in self.failed
        return is_free and self.in_flight in ("", pod_uid)

    async def outcome(self, reservation: ReservationObject, handle: Handle) -> Outcome:
        """Returns the outcome of the bind that the Reservation's status marks."""
        marked = reservation.marked_owner
        assert marked is not None
        if self.in_flight:
            return Outcome.OPEN
        if marked.uid in self.failed:
            return Outcome.FAILED
        try:  # the cache has no finished pods
            pod = PODS.decode(await handle.request("GET", PODS.path(marked.namespace, marked.name)))
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            pod = None
        if pod is None or pod.uid != marked.uid:
            return Outcome.USED  # the pod is gone, and may have run
        if pod.node_name:
            return Outcome.USED if link_of(pod).uid == reservation.uid else Outcome.FAILED
        self.inherited_at = self.inherited_at or handle.now()
        may_still_bind = handle.now() < self.inherited_at + _BINDING_TIMEOUT
        return Outcome.OPEN if may_still_bind else Outcome.FAILED

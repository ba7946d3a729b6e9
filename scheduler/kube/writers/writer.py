"""Sends the engine's writes to the API server."""

import asyncio
import logging
import math
from collections.abc import Mapping

from scheduler.engine.ports import Event, FailureReport
from scheduler.kube.client.client import READS, Client
from scheduler.kube.leader.fence import Fence, FencedError
from scheduler.kube.writers.binder import Binder
from scheduler.kube.writers.conditions import ConditionWriter
from scheduler.kube.writers.events import EventWriter
from scheduler.model.formats import JSON
from scheduler.model.pod import Pod

log = logging.getLogger(__name__)


class ApiWriter:
    """Implements `scheduler.engine.ports.Writer`. With `needs_lease`, the fences start closed."""

    def __init__(
        self, client: Client, *, needs_lease: bool = False, outlasts_outages: bool = False
    ) -> None:
        until = -math.inf if needs_lease else math.inf
        # A hand-over stops new binds first, then other writes, and lets Events finish.
        self._bind_fence, self._fence, self._event_fence = (
            Fence(until, may_reopen=outlasts_outages) for _ in range(3)
        )
        self._client = client.behind(self._fence)
        self._urgent = 0
        """How many binds and other writes, such as evictions, are in flight."""
        self._left: set[str] = set()
        """UIDs of pods whose binds are left to the next leader. No failure is reported for them."""
        self._binder = Binder(self._client, self._bind_fence)
        events = client.with_own_throttle().behind(self._event_fence)
        self._events = EventWriter(events, lambda: bool(self._urgent or self._conditions.backlog))
        self._conditions: ConditionWriter = ConditionWriter(self._client, self._events.wake)

    def hold_lease_until(self, deadline: float) -> None:
        for fence in self._bind_fence, self._fence, self._event_fence:
            fence.open_until(deadline)

    def lose_lease(self) -> None:
        """Stops all writes. Any thread may call this method, and `hold_lease_until`."""
        for fence in self._bind_fence, self._fence, self._event_fence:
            fence.shut("this replica has lost the Lease")

    def leave_unsent_binds(self) -> None:
        self._bind_fence.shut("this replica is handing over to the next leader")

    def give_up_lease(self) -> None:
        """Stops all writes but Events, which are harmless if the Lease was held to the end."""
        if self.may_write:
            self._event_fence.open_until(math.inf)
        for fence in self._bind_fence, self._fence:
            fence.shut("this replica has given up the Lease")
        self._conditions.drop_all()

    def check_may_bind(self) -> None:
        """Raises if this replica may not bind. Call this before asking an extender to bind."""
        self._bind_fence.check()

    @property
    def may_write(self) -> bool:
        return self._fence.is_open

    @property
    def event_backlog(self) -> int:
        """The number of Events that are waiting or being written."""
        return self._events.backlog

    @property
    def events_dropped(self) -> int:
        """The number of Events that found the queue full, or that the server rejected."""
        return self._events.dropped

    async def run(self) -> None:
        """Writes conditions and Events until cancelled."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._conditions.run())
            group.create_task(self._events.run())

    async def flush(self, timeout: float) -> None:
        """Waits until the background writes are done or the time is up. `run` must be running."""
        try:
            async with asyncio.timeout(timeout):
                await asyncio.gather(self._events.flush(), self._conditions.flush())
        except TimeoutError:
            log.warning(
                "%d Events and %d pod conditions were still unwritten after %.3g s",
                self._events.backlog,
                self._conditions.backlog,
                timeout,
            )

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        self._conditions.drop(pod)
        self._urgent += 1
        try:
            await self._binder.bind(pod, node_name, annotations)
        except FencedError:
            if self.may_write:  # only binds are fenced, so this is a hand-over
                self._left.add(pod.uid)
            raise
        finally:
            self._end_urgent()

    def _end_urgent(self) -> None:
        if self._urgent > 1:
            self._urgent -= 1
        else:  # queued writes start in the loop's next iteration, so Events must keep waiting
            asyncio.get_running_loop().call_soon(self._end_last_urgent)

    def _end_last_urgent(self) -> None:
        self._urgent -= 1
        self._events.wake()

    def report_failure(self, pod: Pod, report: FailureReport) -> None:
        if self.may_write and pod.uid not in self._left:
            self._conditions.report(pod, report)

    def report_wait(self, pod: Pod, node_name: str, on_permit: str = "") -> None:
        if self.may_write and pod.uid not in self._left:
            self._conditions.report_wait(pod, node_name, on_permit)

    def record(self, event: Event) -> None:
        if self._event_fence.is_open and event.regarding.uid not in self._left:
            self._events.record(event)

    async def request(
        self, method: str, path: str, body: object = None, *, content_type: str = JSON
    ) -> bytes:
        if method.upper() in READS:
            return await self._client.request(method, path, body, content_type=content_type)
        self._urgent += 1
        try:
            return await self._client.request(method, path, body, content_type=content_type)
        finally:
            self._end_urgent()

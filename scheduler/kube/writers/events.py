"""Writes Events from a bounded queue, while no more urgent write is in flight.

An Event costs the API server almost as much as a bind, and no pod waits for an Event.
"""

import asyncio
import logging
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from http import HTTPStatus

from scheduler.engine.ports import Event
from scheduler.kube.client.client import Client
from scheduler.kube.client.retry import Backoff, Outage, Refusals
from scheduler.kube.writers.event_format import Series, occurrence_of
from scheduler.kube.writers.workers import Workers
from scheduler.model.errors import ApiError
from scheduler.model.formats import MERGE_PATCH

log = logging.getLogger(__name__)

EVENTS_IN_FLIGHT = 32
MAX_BACKLOG = 200_000
MAX_DEFERRAL = 30.0
"""An Event that has waited this long stops yielding to other writes."""
GIVE_UP_AFTER = 3600.0
"""After an hour the API server would have deleted the Event anyway."""
MAX_SERIES = 20_000
SERIES_IDLE = 6 * 60.0
SERIES_REFRESH = 30 * 60.0
SWEEP_PERIOD = 60
"""The seconds between two searches for idle series."""


class EventWriter:
    """Merges repeats into a series, like client-go. Only the first two are written at once."""

    def __init__(self, client: Client, must_yield: Callable[[], bool]) -> None:
        self.dropped = 0
        self._client = client
        self._must_yield = must_yield
        self._queue: deque[Series] = deque()
        self._series: OrderedDict[Event, Series] = OrderedDict()
        """The series that may still repeat, least recently seen first."""
        self._last_stamp = 0
        self._flushing = False
        self._workers = Workers(EVENTS_IN_FLIGHT, self._take, self._write)
        self._backoff = Backoff()
        self._outage = Outage(log, "writing Events")
        self._refusals = Refusals(log)

    @property
    def backlog(self) -> int:
        return len(self._queue) + self._workers.busy

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._workers.run())
            while True:
                for _ in range(SWEEP_PERIOD):
                    await asyncio.sleep(1)
                    self.wake()
                self._sweep()

    async def flush(self) -> None:
        self._flushing = True
        try:
            for series in list(self._series.values()):
                self._enqueue(series)
            self.wake()
            await self._workers.until(lambda: not self.backlog)
        finally:
            self._flushing = False

    def wake(self) -> None:
        self._workers.wake()

    def record(self, event: Event) -> None:
        occurrence = occurrence_of(event)
        now = self._last_stamp = max(time.time_ns(), self._last_stamp + 1)
        # A Scheduled Event never repeats, so caching it would only evict series that do.
        may_repeat = event.reason != "Scheduled"
        if may_repeat and (series := self._series.get(occurrence)):
            series.count += 1
            series.last = now
            self._series.move_to_end(occurrence)
        else:
            series = Series(occurrence, event.regarding.resource_version, now, now)
            if may_repeat:
                self._series[occurrence] = series
                if len(self._series) > MAX_SERIES:
                    self._close_oldest()
        if series.written < 2:
            self._enqueue(series)
        self.wake()

    def _enqueue(self, series: Series) -> None:
        if series.queued_at or series.written == series.count:
            return
        if len(self._queue) >= MAX_BACKLOG:
            self._drop(series, ApiError(f"{MAX_BACKLOG} Events are waiting already"))
            return
        series.queued_at = time.monotonic()
        self._queue.append(series)

    def _drop(self, series: Series, error: ApiError) -> None:
        if self._series.get(series.occurrence) is series:
            del self._series[series.occurrence]
        if not _went_with_its_namespace(error):
            self.dropped += 1
            self._refusals.note(f"Event {series.namespace}/{series.name}", error)

    def _close_oldest(self) -> None:
        self._enqueue(self._series.popitem(last=False)[1])

    def _sweep(self) -> None:
        idle_since = time.time_ns() - SERIES_IDLE * 1e9
        while self._series and next(iter(self._series.values())).last < idle_since:
            self._close_oldest()
        stale_since = time.monotonic() - SERIES_REFRESH
        for series in [each for each in self._series.values() if each.written_at < stale_since]:
            self._enqueue(series)
        self.wake()

    def _take(self) -> Series | None:
        if not self._queue or (self._must_yield() and not self._is_urgent()):
            return None
        return self._queue.popleft()

    def _is_urgent(self) -> bool:
        return (
            self._flushing
            or len(self._queue) >= 0.75 * MAX_BACKLOG
            or time.monotonic() - self._queue[0].queued_at >= MAX_DEFERRAL
        )

    async def _write(self, series: Series) -> None:
        try:
            await (self._update(series) if series.written else self._create(series))
        except ApiError as error:
            expired = time.monotonic() - series.queued_at > GIVE_UP_AFTER
            if expired or not self._outage.absorbs(error):
                self._drop(series, error)
                return
            await self._backoff.wait()
            self._queue.append(series)  # at the back, so that a failing Event blocks no others
            return
        self._backoff.reset()
        self._outage.over()
        series.queued_at, series.written_at = 0.0, time.monotonic()
        if series.written < series.count and (series.written < 2 or self._is_closed(series)):
            self._enqueue(series)

    def _is_closed(self, series: Series) -> bool:
        return self._flushing or self._series.get(series.occurrence) is not series

    async def _create(self, series: Series) -> None:
        count = series.count
        try:
            await self._client.request("POST", _collection(series), series.as_event())
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            count = 1  # an earlier try succeeded, perhaps with a count of 1
        series.written = count

    async def _update(self, series: Series) -> None:
        count, path = series.count, f"{_collection(series)}/{series.name}"
        try:
            await self._client.request("PATCH", path, series.as_patch(), content_type=MERGE_PATCH)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            count = 0  # the Event has expired, and will be created again
        series.written = count


def _went_with_its_namespace(error: ApiError) -> bool:
    """Whether the Event's namespace is gone or being deleted, so that its loss needs no report."""
    if error.status == HTTPStatus.FORBIDDEN:
        return "because it is being terminated" in str(error)
    return error.status == HTTPStatus.NOT_FOUND and 'namespaces "' in str(error)


def _collection(series: Series) -> str:
    return f"/apis/events.k8s.io/v1/namespaces/{series.namespace}/events"

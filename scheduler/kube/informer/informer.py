"""Keeps one kind of object current: lists it, watches it, and lists again after a gap."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, suppress
from http import HTTPStatus
from typing import Any

import msgspec

from scheduler.engine.ports import ListObserver, Sink
from scheduler.explain import messages
from scheduler.kube.client.client import Client
from scheduler.kube.client.failures import Status
from scheduler.kube.client.retry import Backoff, Outage, is_transient, one_line
from scheduler.kube.informer.known_objects import KnownObjects, identify
from scheduler.kube.informer.listing import (
    Page,
    as_number,
    decode_page,
    is_installed,
    pages,
    query_path,
)
from scheduler.model.errors import ApiError
from scheduler.model.kind import Kind
from scheduler.model.nesting import at_any_depth

log = logging.getLogger(__name__)

WATCH_SECONDS = (60, 120)
"""The range of each watch's `timeoutSeconds`. A clean end proves that the watch was alive."""
WATCH_GRACE = 15.0
"""A watch that is still open this long after its timeout is on a dead connection."""
STEADY_AFTER = 1.0
"""A watch counts as working after this long, because even a failing watch starts with a 200."""
STARTUP_RETRY_SECONDS = 3.0
"""Before the first sync, transient errors are retried for this long and then raised."""
ABSENCE_PERIOD = 3.0
"""How often to look for a custom resource that is not installed."""

_AT_ONCE = 50
"""How many objects of a list are delivered before yielding to the event loop."""
_UNREACHABLE = (
    0,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)


class _Change(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


_decode_changes = at_any_depth(msgspec.json.Decoder(_Change).decode_lines)


class Informer:
    def __init__(
        self,
        client: Client,
        kind: Kind[Any],
        sink: Sink,
        *,
        namespace: str = "",
        patient: bool = False,
        lists: ListObserver | None = None,
    ) -> None:
        """With `patient`, an outage before the first sync is retried instead of raised."""
        self.kind = kind
        self.synced = asyncio.Event()
        """Set once the sink has a whole list and the watch is open, or the kind is found absent."""
        self.problem = ""
        """The last error, until a watch works again."""
        self.is_installed = True
        self._is_forbidden = False
        self._client = client
        self._namespace = namespace
        self._patient = patient
        self._sink = sink
        self._lists = lists
        self._known = KnownObjects(kind, sink)
        self._version = ""
        """The resource version at which the next watch starts, or "" if a list is needed."""
        self._listed: set[str] | None = None
        """During a list, the UIDs that its pages or the concurrent watch have delivered."""
        self._is_list_slow = False
        """Whether a list's version was compacted. Later lists then start their watch at once."""
        self._backoff = Backoff()
        self._outage = Outage(log, f"watching {kind.plural}")
        self._give_up_at: float | None = None
        self._worked_at = time.monotonic()
        self._current_at = self._worked_at
        """When the sink was last known to be current. Not updated during a steady watch."""
        self._is_steady = False
        self._opened = asyncio.Event()
        self._was_watching = False
        self._cut: asyncio.Timeout | None = None

    @property
    def is_served(self) -> bool:
        """False while the kind is not installed, or Berth has no permission to list it."""
        return self.is_installed and not self._is_forbidden

    @property
    def age(self) -> float:
        """The seconds since a list ended, a watch was found to work, or an event arrived."""
        return time.monotonic() - self._worked_at

    @property
    def lag(self) -> float:
        """For how many seconds changes may have been missed. It is 0 during a steady watch."""
        return 0 if self._is_current else time.monotonic() - self._current_at

    @property
    def _is_current(self) -> bool:
        return self._is_steady and self._listed is None

    @property
    def version(self) -> int | None:
        """The resource version up to which the sink is current, or None until a list ends."""
        return as_number(self._version) if self._version and self._listed is None else None

    async def watch_anew(self) -> None:
        """Closes the watch, and returns once it has resumed on a new connection."""
        self._opened.clear()
        if self._cut and not self._cut.expired():
            self._cut.reschedule(0)
        await self._opened.wait()

    async def run(self) -> None:
        """Runs until cancelled. Raises ApiError only before the first sync."""
        while True:
            self._was_watching = False
            try:
                await self._wait_until_served()
                if not self._version or await self._server_went_back():
                    await self._list_and_watch()
                else:
                    await self._watch_until_cut()
            except ApiError as error:
                self._failed(error)
            except msgspec.DecodeError as error:
                self._version = ""
                server = self._client
                self._failed(ApiError(f"{server} does not answer like an API server: {error}"))
            await self._backoff.wait()

    async def _wait_until_served(self) -> None:
        """Returns once the kind is installed. Until then the sink is kept empty, and synced."""
        kind = self.kind
        while kind.optional and not await self._is_discovered():
            if self.is_installed:
                self.is_installed = False
                if self.synced.is_set():  # at the start, `log_absent_kinds` lists them in one line
                    log.info("%s in %s are no longer installed", kind.plural, kind.api_version)
            self._version = ""
            await self._delete_all_but(set())
            self.synced.set()
            await asyncio.sleep(ABSENCE_PERIOD)
        if not self.is_installed:
            self.is_installed = True
            self._current_at = self._worked_at = time.monotonic()
            log.info("%s in %s were installed", kind.plural, kind.api_version)

    async def _is_discovered(self) -> bool:
        if await is_installed(self._client, self.kind):
            return True
        return bool(self._known) and await self._can_be_listed()

    async def _can_be_listed(self) -> bool:
        """Whether a list works. A server that is starting may serve a kind not yet in discovery."""
        try:
            await self._client.list_page(f"{self.kind.path()}?limit=1")
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return False
        return True

    def _failed(self, error: ApiError) -> None:
        self.problem = str(error)
        if isinstance(error.__cause__, TimeoutError):  # the connection died at an unknown time
            self._current_at = min(self._current_at, self._worked_at)
        if self._was_unreachable(error):
            self._version = ""
        if error.status == HTTPStatus.FORBIDDEN and self.kind.dispensable:
            if not (self._version or self._known):
                self._do_without()
                return
            self._version = ""  # without permission to watch, repeated lists stand in for it
            self.synced.set()
        if error.status == HTTPStatus.NOT_FOUND and self.kind.optional:
            self._version = ""  # the CRD is being installed or deleted
            return
        if error.status == HTTPStatus.GONE or "too large resource version" in str(error).lower():
            log.info("listing %s again: %s", self.kind.plural, error)
            self._version = ""
            return
        if error.status == HTTPStatus.NOT_FOUND:
            kind = self.kind
            error = ApiError(
                f"the API server at {self._client} does not serve {kind.plural} in "
                f"{kind.api_version}; if that is a custom resource, install its definition",
                error.status,
            )
        if self.synced.is_set() or error.status == HTTPStatus.TOO_MANY_REQUESTS:
            self._outage.failed(error)
            return
        if self._patient and self._outage.absorbs(error):
            return
        self._give_up_at = self._give_up_at or time.monotonic() + STARTUP_RETRY_SECONDS
        hopeless = error.status == HTTPStatus.UNAUTHORIZED or not is_transient(error)
        if hopeless or time.monotonic() >= self._give_up_at:
            raise error

    def _do_without(self) -> None:
        """Carries on without the kind. The list is retried, so a new grant needs no restart."""
        if not self._is_forbidden:
            self._is_forbidden = True
            why = messages.may_not_list(self.kind.plural, self.kind.api_version)
            log.warning("%s. Until then, the pods that need them stay pending", why)
            if self._lists:
                self._lists.list_forbidden(self.kind)
        self.synced.set()

    def _was_unreachable(self, error: ApiError) -> bool:
        """Whether the server was unreachable for long enough that etcd may have been restored.

        A new list is then needed, because a restored etcd may have reused the last version seen.
        """
        was_cut = self._was_watching and not isinstance(error.__cause__, TimeoutError)
        return error.status in _UNREACHABLE and not was_cut

    async def _list_and_watch(self) -> None:
        """Lists, and returns when the watch that follows the list ends."""
        self._version, self._listed = "", set()
        try:
            async with asyncio.TaskGroup() as tasks:
                await self._list(self._listed, tasks)
        except ExceptionGroup as group:
            error = group.exceptions[0]
            self._is_list_slow |= isinstance(error, ApiError) and error.status == HTTPStatus.GONE
            raise error from error.__cause__
        finally:
            if self._listed is not None:
                self._version, self._listed = "", None

    async def _list(self, listed: set[str], tasks: asyncio.TaskGroup) -> None:
        """Delivers a list, and starts the watch from the version of the list's first page.

        The server compacts that version within minutes, so a slow list starts its watch early. The
        watch then delivers all later changes, and the pages supply only the unchanged objects.
        """
        relisting = bool(self._known)
        watch, first, last, newest = None, "", "", 0
        if self._lists:
            self._lists.list_began(self.kind)
        async with aclosing(pages(self._client, self.kind, self._namespace)) as listing:
            async for page in listing:
                last = page.metadata.resource_version
                if not first:
                    self._version = first = last
                if not watch and (last != first or self._is_list_slow):
                    watch = tasks.create_task(self._watch_beside_list())
                if watch:
                    newest = max(newest, await self._put_unchanged(page, as_number(first), listed))
                else:
                    await self._put_all(page, relisting, listed)
        if last != first:
            await self._wait_for_watch(newest, as_number(last))
        if relisting:
            await self._delete_all_but(listed)
        if self._lists:
            self._lists.list_ended(self.kind)
        self._listed, self._is_forbidden = None, False
        self._current_at = self._worked_at = time.monotonic()
        if not watch:
            tasks.create_task(self._watch_until_cut())
        elif self._was_watching:
            self.synced.set()

    async def _put_all(self, page: Page, relisting: bool, listed: set[str]) -> None:
        async for part in self._in_parts(page):
            for raw in part:
                unchanged = relisting and self._known.has(identity := identify(raw))
                listed.add((identity if unchanged else self._known.put(raw)).uid)

    async def _put_unchanged(self, page: Page, since: int, listed: set[str]) -> int:
        """Delivers objects up to version `since`. Returns the newest version that it skipped."""
        newest = 0
        async for part in self._in_parts(page):
            for raw in part:
                identity = identify(raw)
                if (version := as_number(identity.resource_version)) > since:
                    newest = max(newest, version)
                elif identity.uid not in listed:
                    listed.add(identity.uid)
                    if not self._known.has(identity):
                        self._known.put(raw)
        return newest

    async def _in_parts(self, page: Page) -> AsyncIterator[list[msgspec.Raw]]:
        items = page.items or []
        for start in range(0, len(items), _AT_ONCE):
            await self._yield_to_loop()
            yield items[start : start + _AT_ONCE]

    async def _watch_beside_list(self) -> None:
        """Resumes a watch that ends or is cut, for as long as the list goes on."""
        while True:
            try:
                await self._watch_until_cut()
            except ApiError as error:
                if self._listed is None or not is_transient(error) or self._was_unreachable(error):
                    raise
            if self._listed is None:
                return
            self._was_watching = False
            await self._backoff.wait()

    async def _wait_for_watch(self, newest_object: int, last_page: int) -> None:
        """Returns when the watch has delivered the changes that the later pages reflect.

        A page's version counts writes of every kind, so the watch may never reach it. It is enough
        that the watch has passed the newest object and has nothing more to deliver.
        """
        while (seen := as_number(self._version)) < last_page:
            await self._sink.wait_for_room()
            was_open = self._was_watching
            await asyncio.sleep(STEADY_AFTER)
            if (
                was_open
                and self._was_watching
                and newest_object <= seen == as_number(self._version)
            ):
                return

    async def _delete_all_but(self, listed: set[str]) -> None:
        for part in self._known.missing_from(listed):
            for gone in part:
                self._known.delete(gone)
            await self._yield_to_loop()

    async def _yield_to_loop(self) -> None:
        await asyncio.sleep(0)
        await self._sink.wait_for_room()

    async def _server_went_back(self) -> bool:
        """Whether etcd was restored to before `_version`, so that a watch would stay silent."""
        # A selector makes the server scan, so one is sent only if RBAC may require the name.
        by_name = self.kind.field_selector.startswith("metadata.name=")
        path = self._path({"limit": 1}) if by_name else f"{self.kind.path(self._namespace)}?limit=1"
        page = decode_page(await self._client.list_page(path))
        return as_number(page.metadata.resource_version) < as_number(self._version)

    async def _watch_until_cut(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as self._cut:
                try:
                    await self._watch()
                finally:
                    self._cut = None

    async def _watch(self) -> None:
        seconds = random.randint(*WATCH_SECONDS)
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": seconds,
        }
        async with self._client.watch(self._path(query), seconds + WATCH_GRACE) as chunks:
            if self._listed is None:
                self.synced.set()
            self._opened.set()
            self._was_watching = True
            steady = asyncio.get_running_loop().call_later(STEADY_AFTER, self._recovered)
            try:
                async for chunk in chunks:
                    for change in _decode_changes(chunk):
                        self._apply(change)
                    self._worked_at = time.monotonic()
                    await self._sink.wait_for_room()
            finally:
                steady.cancel()
                if self._is_current:
                    self._current_at = time.monotonic()
                self._is_steady = False

    def _apply(self, change: _Change) -> None:
        match change.type:
            case "ADDED" | "MODIFIED":
                identity = self._known.put(change.object)
            case "DELETED":
                self._known.delete(identity := identify(change.object))
            case "BOOKMARK":
                identity = identify(change.object)
            case _:
                status = msgspec.json.decode(change.object, type=Status)
                raise ApiError(f"the watch ended: {one_line(status.message)}", status.code)
        self._version = identity.resource_version
        if self._listed is not None:
            self._listed.add(identity.uid)

    def _recovered(self) -> None:
        self._worked_at = time.monotonic()
        self._is_steady, self.problem = True, ""
        self._backoff.reset()
        self._outage.over()

    def _path(self, query: dict[str, Any]) -> str:
        return query_path(self.kind, self._namespace, query)


def log_absent_kinds(informers: Iterable[Informer]) -> None:
    """Logs one line for all the kinds that are not installed. The informers must be synced."""
    absent = (each.kind for each in informers if not each.is_installed)
    if names := ", ".join(sorted({f"{kind.plural} in {kind.api_version}" for kind in absent})):
        log.info("these optional kinds will be watched once they are installed: %s", names)

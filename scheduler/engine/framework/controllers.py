"""Calls a plugin's controller, sends its patch and retries it, both under kopf and offline."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from datetime import timedelta
from http import HTTPStatus
from typing import Any, Final

import msgspec

from scheduler.engine.framework.attachments import Controller
from scheduler.sdk import ApiError, PluginError, exponential_backoff

log = logging.getLogger(__name__)

FIRST_RETRY: Final = 0.1
LONGEST_RETRY: Final = 30
RETRIES_OF_A_DELETION: Final = 20
"""A deleted object gets no newer event to end its retries, so they need a limit."""
CONCURRENT_PATCHES: Final = 8

Arguments = dict[str, Any]
"""kopf's keyword arguments for one event."""


class ControllerRunner:
    """Handles each object's events in order, in a separate task for each object."""

    def __init__(
        self,
        controller: Controller,
        loop: asyncio.AbstractEventLoop,
        new_patch: Callable[[], Any],
        send_patch: Callable[[str, dict[str, Any]], Awaitable[bytes]],
    ) -> None:
        """`new_patch` returns an empty `kopf.Patch`. `send_patch` merge-patches an API path."""
        self._controller = controller
        self._loop = loop
        self._new_patch = new_patch
        self._send_patch = send_patch
        self._takes_patch = "patch" in inspect.signature(controller.function).parameters
        self._patch_slots = asyncio.Semaphore(CONCURRENT_PATCHES)
        self._workers: dict[str, tuple[asyncio.Task[None], asyncio.Queue[Arguments]]] = {}
        self._logged: set[object] = set()
        self._is_closed = False

    def submit(self, arguments: Arguments) -> None:
        if self._is_closed:
            return
        uid = arguments["uid"]
        if uid not in self._workers:
            events = asyncio.Queue[Arguments]()
            self._workers[uid] = self._loop.create_task(self._work(uid, events)), events
        self._workers[uid][1].put_nowait(arguments)

    def close(self) -> None:
        """Cancels all calls and retries. The next run starts again from a list of all objects."""
        self._is_closed = True
        for task, _ in self._workers.values():
            task.cancel()

    async def _work(self, uid: str, events: asyncio.Queue[Arguments]) -> None:
        try:
            arguments: Arguments | None = events.get_nowait()
            while arguments:
                arguments = await self._handle(arguments, events)
        finally:
            del self._workers[uid]

    async def _handle(
        self, arguments: Arguments, events: asyncio.Queue[Arguments]
    ) -> Arguments | None:
        """Retries one event until it succeeds or a newer one comes. Returns the next event."""
        started, retry = self._loop.time(), 0
        while not await self._attempt(arguments, retry, self._loop.time() - started):
            if arguments["type"] == "DELETED" and retry == RETRIES_OF_A_DELETION:
                where = self._where(arguments)
                log.warning("the controller of %s gave up on the deletion of %s %s", *where)
                break
            try:
                async with asyncio.timeout(exponential_backoff(retry, FIRST_RETRY, LONGEST_RETRY)):
                    return await events.get()
            except TimeoutError:
                retry += 1
        return None if events.empty() else events.get_nowait()

    async def _attempt(self, arguments: Arguments, retry: int, seconds: float) -> bool:
        """Returns whether the call and its patch succeeded."""
        own: Arguments = {"retry": retry, "runtime": timedelta(seconds=seconds)}
        if self._takes_patch:
            own["patch"] = self._new_patch()
        try:
            if inspect.isawaitable(result := self._controller.function(**arguments | own)):
                await result
            if own.get("patch") and arguments["type"] != "DELETED":
                await self._apply(own["patch"], arguments)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            cause = error.status if isinstance(error, ApiError) else type(error)
            level = logging.DEBUG if cause in self._logged else logging.ERROR
            self._logged.add(cause)
            where = self._where(arguments)
            log.log(level, "the controller of %s failed on %s %s", *where, exc_info=error)
            return False
        return True

    async def _apply(self, patch: Any, arguments: Arguments) -> None:
        if patch.fns:
            raise PluginError("`patch.fns` is not supported: set the fields of `patch` itself")
        try:
            async with self._patch_slots:
                await self._send(dict(patch), arguments)
        except ApiError as error:
            # After a 404 or a 409 a newer event follows, which runs the controller again.
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise

    async def _send(self, changes: dict[str, Any], arguments: Arguments) -> None:
        """Sends the patch with preconditions, so that a new object of that name is left alone."""
        path = self._controller.kind.path(arguments["namespace"] or "", arguments["name"])
        is_split = "status" in changes and "status" in arguments["resource"].subresources
        status = changes.pop("status") if is_split else None
        latest = arguments["body"]
        if changes:
            metadata = {**changes.get("metadata", {}), "uid": arguments["uid"]}
            latest = msgspec.json.decode(
                await self._send_patch(path, changes | {"metadata": metadata})
            )
        if is_split:  # a custom resource's status subresource does not check the UID
            metadata = {"resourceVersion": latest["metadata"]["resourceVersion"]}
            await self._send_patch(f"{path}/status", {"metadata": metadata, "status": status})

    def _where(self, arguments: Arguments) -> tuple[str, str, str]:
        return self._controller.plugin, self._controller.kind.name, arguments["name"]

"""Runs kopf once, in a separate thread, because kopf takes over its loop's signals and tasks."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any, Final, Self

import aiohttp
import kopf
import uvloop

from scheduler.engine.framework.attachments import Controller
from scheduler.engine.framework.controllers import ControllerRunner
from scheduler.kube.client.client import Client
from scheduler.model.errors import ApiError, BerthError
from scheduler.model.formats import MERGE_PATCH

START_TIMEOUT: Final = 30
_CHECK_PERIOD: Final = 0.2
_STOP_TIMEOUT: Final = 5
_WATCH_SECONDS: Final = 90
# kopf's default identity needs a user name, which a container may lack. Only peering uses it.
_IDENTITY: Final[Any] = "berth"


class Operator:
    def __init__(self, client: Client, controllers: Sequence[Controller]) -> None:
        self._client = client
        self._controllers = controllers
        self._scheduler_loop = asyncio.get_running_loop()
        self._stopping = threading.Event()
        self._ended = Future[None]()

    async def __aenter__(self) -> Self:
        # kopf would log each event that it handles, and each retried request with a traceback.
        logging.getLogger("kopf").setLevel(logging.CRITICAL)
        self._ended.set_running_or_notify_cancel()
        threading.Thread(target=self._in_thread, name="kopf", daemon=True).start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stopping.set()
        with suppress(TimeoutError):  # a handler that blocks must not hold up a shutdown
            await asyncio.to_thread(self._ended.exception, _STOP_TIMEOUT)

    def check(self) -> None:
        """Raises if kopf has exited or lost a watch. The error is a 404 if a CRD was deleted."""
        if self._ended.done():
            raise self._ended.exception() or BerthError("kopf exited")

    def _in_thread(self) -> None:
        watchers = _Watchers(each.kind.path() for each in self._controllers)
        try:
            uvloop.run(self._run(watchers))
        except BaseException as error:
            cause = f"{type(error).__name__}: {error}"
            is_gone = watchers.got_not_found
            failure = ApiError(cause, HTTPStatus.NOT_FOUND) if is_gone else BerthError(cause)
            self._ended.set_exception(failure)
        else:
            self._ended.set_result(None)

    async def _run(self, watchers: "_Watchers") -> None:
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(self._scheduler_loop.get_exception_handler())
        runners = [
            ControllerRunner(each, loop, kopf.Patch, partial(self._send_patch, each))
            for each in self._controllers
        ]
        stop = asyncio.Event()
        operator = kopf.operator(
            registry=self._registry(runners, watchers),
            settings=_settings(),
            identity=_IDENTITY,
            standalone=True,
            clusterwide=True,
            stop_flag=stop,
        )
        task = asyncio.create_task(operator)
        try:
            while not (self._stopping.is_set() or task.done()):
                watchers.check()
                await asyncio.sleep(_CHECK_PERIOD)
        finally:
            stop.set()
            for runner in runners:
                runner.close()
            await watchers.end(task)
            await task

    async def _send_patch(self, controller: Controller, path: str, changes: object) -> bytes:
        """Writes through the scheduler's client, which checks the Lease just before it sends."""
        request = controller.handle.request("PATCH", path, changes, content_type=MERGE_PATCH)
        reply = asyncio.run_coroutine_threadsafe(request, self._scheduler_loop)
        return await asyncio.wrap_future(reply)

    def _registry(
        self, runners: Sequence[ControllerRunner], watchers: "_Watchers"
    ) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            session = self._client.read_only_session()
            watchers.observe(session)
            return kopf.AiohttpSession(aiohttp_session=session, server=self._client.server)

        # kopf writes a finalizer or an annotation for every other type of handler.
        for number, (each, runner) in enumerate(zip(self._controllers, runners, strict=True)):
            group, _, version = each.kind.api_version.rpartition("/")
            name = f"{each.plugin}-{number}"
            on_event = kopf.on.event(group, version, each.kind.plural, id=name, registry=registry)
            on_event(_handler(runner))
        return registry


class _Watchers:
    """Tracks kopf's watch tasks, one for each kind, and recognizes them by their requests."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.got_not_found = False
        self._paths = set(paths)
        self._tasks: dict[str, asyncio.Task[Any]] = {}
        self._start_deadline = time.monotonic() + START_TIMEOUT

    def observe(self, session: aiohttp.ClientSession) -> None:
        tracing = aiohttp.TraceConfig()
        tracing.on_request_start.append(self._on_request)
        tracing.on_request_end.append(self._on_reply)
        tracing.freeze()
        session.trace_configs.append(tracing)

    def check(self) -> None:
        """Raises if a watcher has ended or never began. kopf itself notices late, or not at all."""
        for path, task in self._tasks.items():
            if task.done():
                cause = None if task.cancelled() else task.exception()
                raise cause or BerthError(f"kopf's watch of {path} ended")
        missing = self._paths - self._tasks.keys()
        if missing and time.monotonic() > self._start_deadline:
            raise BerthError(f"kopf does not watch {', '.join(sorted(missing))}")

    async def end(self, operator: asyncio.Task[None]) -> None:
        """Cancels the watchers until the operator has ended, and collects their errors.

        When one watcher fails, kopf abandons the others. It later cancels them together with their
        helper tasks, upon which they may log tracebacks and never end.
        """
        while not operator.done():
            await asyncio.wait([operator], timeout=_CHECK_PERIOD)
            for watcher in self._tasks.values():
                watcher.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _on_request(
        self, _session: object, _context: object, request: aiohttp.TraceRequestStartParams
    ) -> None:
        if (path := self._kind_path(request.url.path)) and (task := asyncio.current_task()):
            self._tasks[path] = task

    async def _on_reply(
        self, _session: object, _context: object, reply: aiohttp.TraceRequestEndParams
    ) -> None:
        if reply.response.status == HTTPStatus.NOT_FOUND and self._kind_path(reply.url.path):
            self.got_not_found = True

    def _kind_path(self, url_path: str) -> str | None:
        """Returns the kind's path that the URL ends with. The server's URL may add a prefix."""
        return next(filter(url_path.endswith, self._paths), None)


def _handler(runner: ControllerRunner) -> Callable[..., Awaitable[None]]:
    """Returns a kopf handler that defers to the runner, since kopf does not retry events."""

    async def handler(*, patch: object, **arguments: Any) -> None:
        runner.submit(arguments)

    return handler


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # scanning needs permission to watch CRDs
    # Under the default name kopf would remove the finalizers of other operators built on kopf.
    settings.persistence.finalizer = "scheduler.berth/never-set"
    settings.process.ultimate_exiting_timeout = None  # or kopf would kill the process later
    settings.networking.error_backoffs = (0.5, 1, 2)
    settings.networking.request_timeout = 60
    settings.watching.server_timeout = _WATCH_SECONDS
    settings.watching.client_timeout = _WATCH_SECONDS + 15
    return settings

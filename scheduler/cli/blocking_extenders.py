"""Lets an engine that runs on virtual time call real extenders."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from scheduler.engine.ports import ExtenderTransport
from scheduler.engine.settings import ExtenderSettings
from scheduler.kube.extenders import extender_client

T = TypeVar("T")


@dataclass
class _Blocking:
    """A transport that blocks the loop, so that virtual time stands still during a real call."""

    client: ExtenderTransport
    wait_for: Callable[[Coroutine[Any, Any, bytes]], bytes]

    async def post(self, extender: ExtenderSettings, verb: str, body: bytes) -> bytes:
        return self.wait_for(self.client.post(extender, verb, body))


@contextmanager
def blocking_extenders(extenders: Sequence[ExtenderSettings]) -> Iterator[ExtenderTransport]:
    runner, stack = asyncio.Runner(), AsyncExitStack()
    with ThreadPoolExecutor(1) as thread:

        def wait_for(job: Coroutine[Any, Any, T]) -> T:
            return thread.submit(runner.run, job).result()

        try:
            opening = stack.enter_async_context(extender_client(extenders))
            yield _Blocking(wait_for(opening), wait_for)
        finally:
            wait_for(stack.aclose())
            thread.submit(runner.close).result()

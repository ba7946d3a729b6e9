"""Plugins' controllers, called as kopf calls them in the daemon."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from scheduler.engine.attachments import Controller, contained
from scheduler.offline.store import Key, Manifest


class Controllers:
    """One object's changes are handled in turn, and different objects' side by side."""

    def __init__(self, controllers: Iterable[Controller], loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._calls = defaultdict[tuple[str, str], list[Callable[..., Awaitable[None]]]](list)
        for each in controllers:
            self._calls[each.kind.api_version, each.kind.name].append(contained(each))
        self._backlogs: dict[Key, deque[dict[str, Any]]] = {}
        self._workers: dict[Key, asyncio.Task[None]] = {}

    def tell(self, key: Key, manifest: Manifest, change: str | None) -> None:
        if key[:2] not in self._calls:
            return
        self._backlogs.setdefault(key, deque()).append(_as_kopf_would(manifest, change))
        if key not in self._workers:
            self._workers[key] = self._loop.create_task(self._work_off(key))

    async def _work_off(self, key: Key) -> None:
        backlog = self._backlogs[key]
        try:
            while backlog:
                arguments = backlog.popleft()
                for call in self._calls[key[:2]]:
                    await call(**arguments)
        finally:
            del self._backlogs[key], self._workers[key]


def _as_kopf_would(body: Manifest, change: str | None) -> dict[str, Any]:
    meta = body["metadata"]
    return {
        "type": change,
        "event": {"type": change, "object": body},
        "body": body,
        "meta": meta,
        **{part: body.get(part, {}) for part in ("spec", "status")},
        **{part: meta.get(part, {}) for part in ("labels", "annotations")},
        **{part: meta.get(part) for part in ("name", "namespace", "uid")},
    }

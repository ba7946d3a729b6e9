"""Plugins' controllers, called as kopf calls them in the daemon."""

import asyncio
import inspect
import logging
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from scheduler.engine.framework.attachments import Controller, contained
from scheduler.offline.store import Key, Manifest
from scheduler.sdk import Kind

log = logging.getLogger(__name__)


class Controllers:
    """One object's changes are handled in turn, and different objects' side by side."""

    def __init__(
        self,
        controllers: Iterable[Controller],
        loop: asyncio.AbstractEventLoop,
        now: Callable[[], float],
    ) -> None:
        self._loop = loop
        self._now = now
        self._calls = defaultdict[tuple[str, str], list[Callable[..., Awaitable[None]]]](list)
        self._needing_kopf: dict[tuple[str, str], Kind[Any]] = {}
        """The kinds whose controllers take objects of kopf's own, which is slow to load."""
        for each in controllers:
            self._calls[each.kind.api_version, each.kind.name].append(contained(each))
            if inspect.signature(each.function).parameters.keys() & {"memo", "resource"}:
                self._needing_kopf[each.kind.api_version, each.kind.name] = each.kind
        self._memos: dict[Key, object] = {}
        self._backlogs: dict[Key, deque[dict[str, Any]]] = {}
        self._workers: dict[Key, asyncio.Task[None]] = {}

    def tell(self, key: Key, manifest: Manifest, change: str | None) -> None:
        if key[:2] not in self._calls:
            return
        arguments = _as_kopf_would(manifest, change, self._now())
        if kind := self._needing_kopf.get(key[:2]):
            arguments |= self._kopfs_own(kind, key)
        if change == "DELETED":
            self._memos.pop(key, None)
        self._backlogs.setdefault(key, deque()).append(arguments)
        if key not in self._workers:
            self._workers[key] = self._loop.create_task(self._work_off(key))

    def _kopfs_own(self, kind: Kind[Any], key: Key) -> dict[str, object]:
        import kopf

        group, _, version = kind.api_version.rpartition("/")
        resource = kopf.Resource(group, version, kind.plural, kind=kind.name)
        return {"memo": self._memos.setdefault(key, kopf.Memo()), "resource": resource}

    async def _work_off(self, key: Key) -> None:
        backlog = self._backlogs[key]
        try:
            while backlog:
                arguments = backlog.popleft()
                for call in self._calls[key[:2]]:
                    await call(**arguments)
        finally:
            del self._backlogs[key], self._workers[key]


def _as_kopf_would(body: Manifest, change: str | None, now: float) -> dict[str, Any]:
    meta = body["metadata"]
    return {
        "type": change,
        "event": {"type": change, "object": body},
        "body": body,
        "meta": meta,
        **{part: body.get(part, {}) for part in ("spec", "status")},
        **{part: meta.get(part, {}) for part in ("labels", "annotations")},
        **{part: meta.get(part) for part in ("name", "namespace", "uid")},
        "logger": log,
        "param": None,
        "retry": 0,
        "started": datetime.fromtimestamp(now, UTC),
        "runtime": timedelta(0),
    }

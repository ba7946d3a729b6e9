"""Runs plugins' controllers offline: passes them the store's events, with kopf's arguments."""

import asyncio
import inspect
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec

from scheduler.engine.framework.attachments import Controller
from scheduler.engine.framework.controllers import Arguments, ControllerRunner
from scheduler.offline.store import Key, Manifest, merged
from scheduler.sdk import MERGE_PATCH, Handle, Kind

log = logging.getLogger(__name__)


class Controllers:
    def __init__(
        self,
        controllers: Iterable[Controller],
        loop: asyncio.AbstractEventLoop,
        now: Callable[[], float],
    ) -> None:
        self._now = now
        self._runners = defaultdict[tuple[str, str], list[ControllerRunner]](list)
        self._needing_kopf: dict[tuple[str, str], Kind[Any]] = {}
        """The kinds whose controllers take kopf's objects. Others skip kopf's slow import."""
        for each in controllers:
            key = each.kind.api_version, each.kind.name
            send_patch = partial(_send_patch, each.handle)
            self._runners[key].append(ControllerRunner(each, loop, _new_patch, send_patch))
            if inspect.signature(each.function).parameters.keys() & {"memo", "resource", "patch"}:
                self._needing_kopf[key] = each.kind
        self._memos: dict[Key, object] = {}

    def tell(self, key: Key, manifest: Manifest, change: str | None) -> None:
        if key[:2] not in self._runners:
            return
        arguments = _plain_arguments(manifest, change, self._now())
        if kind := self._needing_kopf.get(key[:2]):
            arguments |= self._kopf_arguments(kind, key)
        if change == "DELETED":
            self._memos.pop(key, None)
        for runner in self._runners[key[:2]]:
            runner.submit(arguments)

    def _kopf_arguments(self, kind: Kind[Any], key: Key) -> Arguments:
        import kopf

        group, _, version = kind.api_version.rpartition("/")
        resource = kopf.Resource(group, version, kind.plural, kind=kind.name)
        return {"memo": self._memos.setdefault(key, kopf.Memo()), "resource": resource}


def _new_patch() -> object:
    import kopf

    return kopf.Patch()


async def _send_patch(handle: Handle, path: str, changes: dict[str, Any]) -> bytes:
    """Skips a patch that changes nothing, since the API server would send no event for it."""
    stored = msgspec.json.decode(reply := await handle.request("GET", path))
    if merged(stored, msgspec.json.decode(msgspec.json.encode(changes))) == stored:
        return reply
    return await handle.request("PATCH", path, changes, content_type=MERGE_PATCH)


def _plain_arguments(body: Manifest, change: str | None, now: float) -> Arguments:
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
        "started": datetime.fromtimestamp(now, UTC),
    }

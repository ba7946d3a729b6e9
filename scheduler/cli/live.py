"""Reading a live cluster into a snapshot, with no other right than to list."""

import time
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any, Final

import msgspec

from scheduler import config
from scheduler.engine.settings import Settings
from scheduler.kube import Client
from scheduler.kube.listing import is_installed, pages
from scheduler.model.errors import ApiError
from scheduler.model.kind import Kind
from scheduler.offline.inputs.scrub import scrubbed
from scheduler.offline.inputs.snapshot import Snapshot
from scheduler.offline.kinds import FOR_DEFAULTS, watched_by
from scheduler.offline.store import Key, Manifest
from scheduler.plugins import BUILT_IN

_WIDEST_PROFILE: Final = {
    "plugins": {"multiPoint": {"enabled": [{"name": name} for name in BUILT_IN]}},
    "pluginConfig": [{"name": "LoadAwareScheduling", "args": {"source": "NodeMetric"}}],
}


async def read_cluster(client: Client, settings: Settings) -> Snapshot:
    """What these settings watch; and if it may be read, what other settings or new pods need."""
    needed = watched_by(settings)
    useful = (*FOR_DEFAULTS, *watched_by(config.parse({"profiles": [_WIDEST_PROFILE]}).settings))
    kinds = {(kind.path(), kind.field_selector): kind for kind in (*useful, *needed)}
    taken_at, notes = time.time(), []
    items: dict[Key, Manifest] = {}
    for kind in kinds.values():
        if (kind.api_version, kind.name) == ("v1", "Secret"):
            notes.append("A plugin watches Secrets, which a snapshot never holds.")
            continue
        try:
            items |= {Key.of(each): scrubbed(each) async for each in _manifests(client, kind)}
        except ApiError as error:
            if kind in needed or error.status != HTTPStatus.FORBIDDEN:
                raise
            notes.append(f"The snapshot lacks {kind.plural}: listing them was forbidden.")
    return Snapshot(taken_at, list(items.values()), notes)


async def _manifests(client: Client, kind: Kind[Any]) -> AsyncIterator[Manifest]:
    if kind.optional and not await is_installed(client, kind):
        return
    try:
        async for page in pages(client, kind):
            for item in page.items or ():
                fields = msgspec.json.decode(item, type=dict[str, Any])
                yield {"apiVersion": kind.api_version, "kind": kind.name, **fields}
    except msgspec.DecodeError as error:
        raise ApiError(f"{client.server} does not answer like an API server: {error}") from None

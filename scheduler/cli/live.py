"""Reads a live cluster into a snapshot, and needs only permission to list."""

import asyncio
import time
from collections import Counter
from http import HTTPStatus
from typing import Any, Final

import msgspec

from scheduler import config
from scheduler.engine.settings import Settings
from scheduler.kube import Client
from scheduler.kube.informer.listing import is_installed, pages
from scheduler.model.errors import ApiError
from scheduler.model.kind import Json, Kind
from scheduler.model.nesting import at_any_depth
from scheduler.offline.field_selectors import names_an_object
from scheduler.offline.inputs.scrub import scrubbed, without_data
from scheduler.offline.inputs.snapshot import Listed, Snapshot
from scheduler.offline.kinds import FOR_DEFAULTS, watched_by
from scheduler.offline.store import Key, Manifest
from scheduler.plugins import BUILT_IN
from scheduler.plugins.reservation.model.admission import POLICIES

_decode_manifest: Final = at_any_depth(msgspec.json.Decoder(Manifest).decode)
_WIDEST_PROFILE: Final = {
    "plugins": {"multiPoint": {"enabled": [{"name": name} for name in BUILT_IN]}},
    "pluginConfig": [{"name": "LoadAwareScheduling", "args": {"source": "NodeMetric"}}],
}


def manifest_of(kind: Kind[Any], item: Json) -> Manifest:
    """Decodes an item of a list, and adds the `apiVersion` and `kind` that such items lack."""
    return {"apiVersion": kind.api_version, "kind": kind.name, **_decode_manifest(item)}


async def read_cluster(client: Client, settings: Settings, *, all_data: bool = False) -> Snapshot:
    """Lists the watched kinds and, where permitted, those that other settings or new pods need.

    An object keeps its data only with `all_data`, or if a plugin watches it by name.
    """
    needed = watched_by(settings)
    useful = (*FOR_DEFAULTS, *watched_by(config.parse({"profiles": [_WIDEST_PROFILE]}).settings))
    kinds = {(kind.path(), kind.field_selector): kind for kind in (*useful, *needed)}
    taken_at, notes = time.time(), []
    saved = [kind for kind in kinds.values() if (kind.api_version, kind.name) != ("v1", "Secret")]
    if len(saved) < len(kinds):
        notes.append("A plugin watches Secrets, which a snapshot never holds.")
    # The lists run concurrently, so that claims, volumes and pods are nearly consistent.
    parts = await asyncio.gather(*(_read(client, kind) for kind in saved), return_exceptions=True)
    items: dict[Key, Manifest] = {}
    named: set[Key] = set()
    listed = []
    for kind, part in zip(saved, parts, strict=True):
        is_forbidden = isinstance(part, ApiError) and part.status == HTTPStatus.FORBIDDEN
        is_seldom_needed = kind.dispensable or kind in POLICIES
        if is_forbidden and (is_seldom_needed or kind not in needed):
            notes.append(f"The snapshot lacks {kind.plural}: listing them was forbidden.")
        elif isinstance(part, BaseException):
            raise part
        else:
            items |= part
            listed.append(Listed(kind.api_version, kind.name, kind.field_selector))
            named.update(part if names_an_object(kind.field_selector) else ())
    if not all_data:
        # The built-in plugins' kinds hold no data, and pods are too many to search for it.
        own = {(kind.api_version, kind.name) for kind in needed}
        own -= {(kind.api_version, kind.name) for kind in useful}
        notes += _drop_data(items, [key for key in items if key[:2] in own and key not in named])
    return Snapshot(taken_at, list(items.values()), list(dict.fromkeys(notes)), listed)


def _drop_data(items: dict[Key, Manifest], keys: list[Key]) -> list[str]:
    """Removes these objects' data, and returns a note for each kind that lost some."""
    counts = Counter[str]()
    for key in keys:
        if (bare := without_data(items[key])) != items[key]:
            items[key] = bare
            counts[key.kind] += 1
    return [
        f"The snapshot lacks the data of {count:,} {kind}(s), so a plugin that reads it may decide "
        "otherwise. Have the plugin watch an object by name, or use `berth snapshot --all-data`."
        for kind, count in counts.items()
    ]


async def _read(client: Client, kind: Kind[Any]) -> dict[Key, Manifest]:
    found: dict[Key, Manifest] = {}
    try:
        if kind.optional and not await is_installed(client, kind):
            return found
        async for page in pages(client, kind):
            for item in page.items or ():
                manifest = manifest_of(kind, item)
                found[Key.of(manifest)] = scrubbed(manifest)
    except msgspec.DecodeError as error:
        raise ApiError(f"{client} does not answer like an API server: {error}") from None
    return found

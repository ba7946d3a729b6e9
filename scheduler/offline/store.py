"""Stores manifests in memory, and delivers the watch events that informers and kopf would."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from scheduler.engine.ports import Sink
from scheduler.model.formats import format_time
from scheduler.model.kind import Kind, Object
from scheduler.offline.decoding import decoded
from scheduler.offline.field_selectors import selects

Manifest = dict[str, Any]


class Key(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> "Key":
        meta = manifest["metadata"]
        return cls(
            manifest["apiVersion"], manifest["kind"], meta.get("namespace", ""), meta["name"]
        )

    @property
    def title(self) -> str:
        return f"{self.kind} {self.namespace}{'/' if self.namespace else ''}{self.name}"


Listener = Callable[[Key, Manifest, str | None], None]
"""Called with an object's latest state and the watch event's type, or None in the first list."""

_formatted = lru_cache(maxsize=1)(format_time)  # most calls have the same virtual time


class Store:
    """Stands in for the API server's storage. A stored manifest is never changed in place."""

    def __init__(self, now: Callable[[], float]) -> None:
        self.objects: dict[Key, Manifest] = {}
        self.kinds: Sequence[Kind[Any]] = ()
        self._now = now
        self._versions = itertools.count(1)
        self._sink: Sink | None = None
        self._listener: Listener = lambda key, manifest, change: None
        self._watched: dict[tuple[str, str], list[Kind[Any]]] = {}

    def connect(self, sink: Sink, kinds: Sequence[Kind[Any]], listener: Listener) -> None:
        """Sends a new scheduler every stored object, and from then on each change."""
        self._sink, self.kinds, self._listener = sink, kinds, listener
        self._watched = {}
        for kind in kinds:
            self._watched.setdefault((kind.api_version, kind.name), []).append(kind)
        for key, manifest in list(self.objects.items()):
            self._announce(key, None, manifest, None)

    def timestamp(self) -> str:
        return _formatted(self._now())

    def put(self, manifest: Mapping[str, Any]) -> Manifest:
        """Creates or replaces an object, and fills in the metadata that a server would."""
        key = Key.of(manifest)
        old, version = self.objects.get(key), next(self._versions)
        uid = manifest["metadata"].get("uid")
        if old and uid not in (None, old["metadata"]["uid"]):  # a new object with the same name
            self.delete(key)
            old = None
        metadata = {
            "uid": old["metadata"]["uid"] if old else f"uid-{version}",
            "creationTimestamp": old["metadata"]["creationTimestamp"] if old else self.timestamp(),
            **manifest["metadata"],
            "resourceVersion": str(version),
        }
        new = self.objects[key] = {**manifest, "metadata": metadata}
        self._announce(key, old, new, "MODIFIED" if old else "ADDED")
        return new

    def patch(self, key: Key, changes: Mapping[str, Any]) -> Manifest:
        """Applies a JSON merge patch."""
        return self.put(merged(self.objects[key], changes))

    def delete(self, key: Key) -> Manifest:
        old = self.objects.pop(key)
        self._announce(key, old, None, "DELETED")
        return old

    def _announce(
        self, key: Key, old: Manifest | None, new: Manifest | None, change: str | None
    ) -> None:
        if self._sink is None:
            return
        for kind in self._watched.get(key[:2], ()):
            if new and selects(kind.field_selector, new):
                self._sink.put(kind, decoded(kind, new))
            elif old and selects(kind.field_selector, old):
                uid = old["metadata"]["uid"]
                self._sink.delete(kind, Object(name=key.name, namespace=key.namespace, uid=uid))
        if latest := new or old:
            self._listener(key, latest, change)


def merged(target: Any, patch: Any) -> Any:
    if not isinstance(patch, Mapping):
        return patch
    base = target if isinstance(target, Mapping) else {}
    changed = {name: merged(base.get(name), value) for name, value in patch.items()}
    return {name: value for name, value in {**base, **changed}.items() if value is not None}

"""Remembers what an informer has delivered, so that a relist delivers only the changes."""

import logging
from collections.abc import Iterator, Set
from itertools import chain
from typing import Any, Final

import msgspec

from scheduler.engine.ports import Sink
from scheduler.kube.client.retry import one_line
from scheduler.model.change_digest import digest_of
from scheduler.model.kind import Json, Kind, Object
from scheduler.model.nesting import at_any_depth, pruned

log = logging.getLogger(__name__)

_SEARCHED_AT_ONCE: Final = 500


class _Metadata(Object, frozen=True, kw_only=True, gc=False, rename="camel"):
    name: str = ""  # a bookmark has no name
    resource_version: str = ""


class _Envelope(msgspec.Struct, gc=False):
    metadata: _Metadata


_decode_envelope = at_any_depth(msgspec.json.Decoder(_Envelope).decode)


class _Known(Object, frozen=True, kw_only=True):
    digest: int | None


def identify(raw: Json) -> Object:
    return _decode_envelope(raw).metadata


def _known(obj: Object, digest: int | None) -> _Known:
    """Returns the object's identity. It shares the object's strings, to save memory."""
    return _Known(
        name=obj.name,
        namespace=obj.namespace,
        uid=obj.uid,
        resource_version=obj.resource_version,
        digest=digest,
    )


class KnownObjects:
    def __init__(self, kind: Kind[Any], sink: Sink) -> None:
        self._kind = kind
        self._sink = sink
        self._namespaces: dict[str, dict[str, _Known]] = {}
        self._unreadable: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._namespaces)

    def has(self, identity: Object) -> bool:
        """Whether this version of the object has been delivered."""
        known = self._find(identity)
        return known is not None and known == _known(identity, known.digest)

    def put(self, raw: Json) -> Object:
        """Delivers an object unless only ignored fields changed. Returns its identity."""
        try:
            update = digest_of(self._kind, raw)
            digest = update.digest if update else None
            if update and digest and (known := self._find(update)) and known.digest == digest:
                known = msgspec.structs.replace(known, resource_version=update.resource_version)
                self._namespaces[known.namespace][known.name] = known
                return known
            obj = update.decode() if update else self._kind.decode(raw)
        except Exception as error:  # a kind's decoder may be a plugin's
            if isinstance(error, RecursionError) and len(shallow := pruned(raw)) < len(raw):
                return self.put(shallow)
            return self._skip(identify(raw), error)
        identity = _known(obj if obj.uid and obj.resource_version else identify(raw), digest)
        self._unreadable.discard(identity.uid)
        known = self._find(identity)
        if known is not None and known.uid != identity.uid:
            self.delete(known)
        self._namespaces.setdefault(identity.namespace, {})[identity.name] = identity
        self._sink.put(self._kind, obj)
        return identity

    def delete(self, identity: Object) -> None:
        self._unreadable.discard(identity.uid)
        known = self._find(identity)
        if known is None or known.uid != identity.uid:
            return
        names = self._namespaces[known.namespace]
        del names[known.name]
        if not names:
            del self._namespaces[known.namespace]
        version = identity.resource_version  # the deletion's version, if it came from a watch
        self._sink.delete(self._kind, msgspec.structs.replace(known, resource_version=version))

    def missing_from(self, listed: Set[str]) -> Iterator[list[Object]]:
        """Yields, in batches, the delivered objects whose UIDs a complete list lacks."""
        self._unreadable &= listed
        held = list(chain.from_iterable(names.values() for names in self._namespaces.values()))
        for start in range(0, len(held), _SEARCHED_AT_ONCE):
            yield [
                each for each in held[start : start + _SEARCHED_AT_ONCE] if each.uid not in listed
            ]

    def _find(self, identity: Object) -> _Known | None:
        names = self._namespaces.get(identity.namespace)
        return names.get(identity.name) if names else None

    def _skip(self, identity: Object, error: Exception) -> Object:
        if identity.uid not in self._unreadable:
            self._unreadable.add(identity.uid)
            cause = one_line(str(error) or type(error).__name__)
            log.warning("%s %s cannot be read and is skipped: %s", self._kind.name, identity, cause)
        return identity

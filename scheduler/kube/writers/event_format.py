"""Formats Events for events.k8s.io/v1, with the same fields as kube-scheduler's."""

import functools
import socket
import sys
from typing import Any

import msgspec

from scheduler.engine.ports import Event
from scheduler.model.formats import format_micro_time
from scheduler.model.kind import Kind, Object
from scheduler.model.names import is_subdomain

NOTE_LIMIT = 1024
NAME_LIMIT = 253
INSTANCE_LIMIT = 128
REASON_LIMIT = 128
CONTROLLER_LIMIT = 63
"""A scheduler name may have 253 characters, but `reportingController` must be a label key."""


def occurrence_of(event: Event) -> Event:
    """Returns the Event with only the identities of its objects, so that its repeats are equal."""
    return msgspec.structs.replace(
        event,
        regarding=_identity(event.regarding),
        reason=cut(event.reason, REASON_LIMIT),
        note=cut(event.note, NOTE_LIMIT),
        related=event.related and _identity(event.related),
    )


def _identity(obj: Object) -> Object:
    return Object(name=obj.name, namespace=sys.intern(obj.namespace), uid=obj.uid)


class Series(msgspec.Struct, gc=False):
    """One Event object: an occurrence and its repeats. Times are nanoseconds of the wall clock."""

    occurrence: Event
    resource_version: str
    first: int
    """When the Event first occurred. The value is unique, so a retried create has the same name."""
    last: int
    count: int = 1
    written: int = 0
    """The count that the server has; 0 before the Event exists."""
    queued_at: float = 0.0
    """The monotonic time at which the series was queued, or 0 if no write is pending."""
    written_at: float = 0.0

    @property
    def namespace(self) -> str:
        return self.occurrence.regarding.namespace or "default"

    @property
    def name(self) -> str:
        suffix = f".{self.first:x}"
        stem = self.occurrence.regarding.name[: NAME_LIMIT - len(suffix)].rstrip(".-")
        return (stem if is_subdomain(stem) else "event") + suffix

    def as_patch(self) -> dict[str, object]:
        return {
            "series": {"count": self.count, "lastObservedTime": format_micro_time(self.last / 1e9)}
        }

    def as_event(self) -> dict[str, object]:
        what = self.occurrence
        regarding = _reference(what.kind, what.regarding)
        regarding["resourceVersion"] = self.resource_version
        event: dict[str, object] = {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": self.name, "namespace": self.namespace},
            "eventTime": format_micro_time(self.first / 1e9),
            "reportingController": what.controller[:CONTROLLER_LIMIT].rstrip(".-"),
            "reportingInstance": _instance(what.controller),
            "type": what.type,
            "reason": what.reason,
            "action": what.action,
            "note": what.note,
            "regarding": regarding,
        }
        if what.related:
            event["related"] = _reference(what.kind, what.related)
        if self.count > 1:
            event.update(self.as_patch())
        return event


def cut(text: str, limit: int) -> str:
    """Shortens the text to `limit` bytes of UTF-8, which is how the server counts."""
    if text.isascii() and len(text) <= limit:
        return text
    encoded = text.encode(errors="replace")
    if len(encoded) <= limit:
        return encoded.decode()
    return encoded[: limit - 4].decode(errors="ignore") + " ..."


def _reference(kind: Kind[Any], obj: Object) -> dict[str, str]:
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "namespace": obj.namespace,
        "name": obj.name,
        "uid": obj.uid,
    }


@functools.lru_cache(maxsize=64)
def _instance(controller: str) -> str:
    return f"{controller}-{socket.gethostname()}"[:INSTANCE_LIMIT]

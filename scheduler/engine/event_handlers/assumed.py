"""Tracks objects that a plugin has written, so the cache shows them until the watch catches up."""

from typing import Any, NamedTuple

from scheduler.sdk import Kind, Object


class _Assumed(NamedTuple):
    written: Object
    watched: Object
    """The latest version from the watch."""
    predates_list: bool = False


class AssumedObjects:
    def __init__(self) -> None:
        self._assumed: dict[tuple[Kind[Any], str, str], _Assumed] = {}

    def add(self, kind: Kind[Any], written: Object, cached: Object | None) -> bool:
        """Returns False if the cache already has this version or a newer one, or no such object."""
        if cached is None or not _is_older(cached, written):
            return False
        earlier = self._assumed.get(key := _key(kind, written))
        self._assumed[key] = _Assumed(written, earlier.watched if earlier else cached)
        return True

    def admit(self, kind: Kind[Any], watched: Object) -> bool:
        """Returns whether to store a watched version: False if it is older than the write."""
        assumed = self._assumed.pop(key := _key(kind, watched), None)
        if assumed and _is_older(watched, assumed.written):
            self._assumed[key] = assumed._replace(watched=watched)
            return False
        return True

    def forget(self, kind: Kind[Any], deleted: Object) -> None:
        self._assumed.pop(_key(kind, deleted), None)

    def list_began(self, kind: Kind[Any]) -> None:
        for key in [key for key in self._assumed if key[0] is kind]:
            self._assumed[key] = self._assumed[key]._replace(predates_list=True)

    def list_ended(self, kind: Kind[Any]) -> list[Object]:
        """Returns the watched versions of objects whose write was lost to an etcd restore."""
        lost = [key for key, each in self._assumed.items() if key[0] is kind and each.predates_list]
        return [self._assumed.pop(key).watched for key in lost]


def _key(kind: Kind[Any], obj: Object) -> tuple[Kind[Any], str, str]:
    return kind, obj.namespace, obj.name


def _is_older(one: Object, other: Object) -> bool:
    """Whether `one` is an earlier version of `other`. False for non-numeric resource versions."""
    first, second = one.resource_version, other.resource_version
    are_numbers = first.isdecimal() and second.isdecimal()
    return one.uid == other.uid and are_numbers and int(first) < int(second)

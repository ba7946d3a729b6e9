"""Shares one watch among plugins that declare the same kind with different decoders."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Final

from scheduler.model.decode import NODES, PODS
from scheduler.model.kind import Json, Kind, Object


class Readings(Object, frozen=True, kw_only=True):
    """One object as decoded by each part of a `SharedKind`. A string is that part's error."""

    by_part: tuple[Object | str, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class SharedKind(Kind[Readings]):
    parts: Sequence[Kind[Any]]


_SHARED: Final[dict[frozenset[Kind[Any]], SharedKind]] = {}
"""Kinds compare by identity, so the same parts must always give the same `SharedKind`."""


def watch_of(kind: Kind[Any], watched: Iterable[Kind[Any]]) -> Kind[Any]:
    """Returns `kind`, or a `SharedKind` if other `watched` kinds list the same objects."""
    alike = dict.fromkeys(each for each in watched if _list_the_same(each, kind))
    parts = [each for each in alike if each not in (NODES, PODS)]
    if kind not in parts or len(parts) == 1:
        return kind
    shared = SharedKind(
        kind.api_version,
        kind.name,
        kind.plural,
        partial(_decode, parts),
        field_selector=kind.field_selector,
        optional=all(each.optional for each in parts),
        dispensable=all(each.dispensable for each in parts),
        parts=parts,
    )
    return _SHARED.setdefault(frozenset(parts), shared)


def parts_of(kind: Kind[Any]) -> Sequence[Kind[Any]]:
    return kind.parts if isinstance(kind, SharedKind) else (kind,)


def _list_the_same(one: Kind[Any], other: Kind[Any]) -> bool:
    return (
        one.plural == other.plural
        and one.api_version == other.api_version
        and one.field_selector == other.field_selector
    )


def _decode(parts: Sequence[Kind[Any]], data: Json) -> Readings:
    """Raises only if no part can read the object, so one plugin cannot hide it from others."""
    by_part: list[Object | str] = []
    for part in parts:
        try:
            by_part.append(part.decode(data))
        except RecursionError:
            raise  # the caller prunes the object and tries again
        except Exception as error:
            if part is parts[-1] and all(isinstance(each, str) for each in by_part):
                raise
            by_part.append(str(error) or type(error).__name__)
    one = next(each for each in by_part if isinstance(each, Object))
    return Readings(
        name=one.name,
        namespace=one.namespace,
        uid=one.uid,
        resource_version=one.resource_version,
        by_part=tuple(by_part),
    )

"""Which schedulers a PodGroup is meant for while it has no pods, as its owner's templates say."""

import logging
import re
from collections.abc import Iterator
from functools import lru_cache
from http import HTTPStatus
from typing import Final

import msgspec

from scheduler.plugins.coscheduling.dialects.pod_group import PodGroup
from scheduler.sdk import ApiError, Frozen, Handle, Owner

log = logging.getLogger(__name__)

_SEGMENT: Final = r"[a-z0-9][a-z0-9.-]*"
_PATH: Final = re.compile(f"/apis(/{_SEGMENT}){{6}}")
"""A tenant writes the reference, so it must not lead to any other path."""


class _Metadata(Frozen, frozen=True):
    uid: str = ""


class _Workload(Frozen, frozen=True):
    metadata: _Metadata = _Metadata()
    spec: object = None


async def schedulers_named_by_owner(handle: Handle, group: PodGroup) -> set[str]:
    """Empty if the group has no controller, or it cannot be read."""
    owner = next((each for each in group.owner_references if each.controller), None)
    if owner is None or not _PATH.fullmatch(path := _path(owner, group.namespace)):
        return set()
    try:
        workload = msgspec.json.decode(await handle.request("GET", path), type=_Workload)
    except ApiError as error:
        if error.status == HTTPStatus.FORBIDDEN:
            _warn_once(owner.kind, owner.api_version)
        elif error.status != HTTPStatus.NOT_FOUND:
            raise
        return set()
    except (msgspec.DecodeError, RecursionError):
        return set()
    names = _scheduler_names(workload.spec) if workload.metadata.uid == owner.uid else ()
    return {name if isinstance(name, str) else "" for name in names}


def _path(owner: Owner, namespace: str) -> str:
    plural = f"{owner.kind.lower()}s"  # as for every operator's kind of job
    return f"/apis/{owner.api_version}/namespaces/{namespace}/{plural}/{owner.name}"


def _scheduler_names(spec: object) -> Iterator[object]:
    """Yields that of each pod template. Operators keep them anywhere, so it searches the spec."""
    values = [spec]
    default = spec.get("schedulerName") if isinstance(spec, dict) else None  # in a Volcano Job
    while values:
        match values.pop():
            case dict() as pod_spec if "containers" in pod_spec:
                yield pod_spec.get("schedulerName") or default
            case dict() as fields:
                values += fields.values()
            case list() as items:
                values += items


@lru_cache(maxsize=64)
def _warn_once(kind: str, api_version: str) -> None:
    log.warning(
        "a PodGroup without pods gets no status, as Berth may not get its owner, a %s in %s; "
        "if that waits for the status, grant the right in rbac.extraRules",
        kind,
        api_version,
    )

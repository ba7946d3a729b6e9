"""Finds the schedulers that a PodGroup without pods is meant for, from its owner's templates."""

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
"""Tenants write owner references, so the path is checked before it is requested."""


class _Metadata(Frozen, frozen=True):
    uid: str = ""


class _Workload(Frozen, frozen=True):
    metadata: _Metadata = _Metadata()
    spec: object = None


async def schedulers_named_by_owner(handle: Handle, group: PodGroup) -> set[str]:
    """Returns an empty set if the PodGroup has no controller, or the controller cannot be read."""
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
    plural = f"{owner.kind.lower()}s"  # true of the job kinds of all known operators
    return f"/apis/{owner.api_version}/namespaces/{namespace}/{plural}/{owner.name}"


def _scheduler_names(spec: object) -> Iterator[object]:
    """Yields each pod template's scheduler name. Operators keep templates anywhere in the spec."""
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
        "Berth lacks the RBAC right to get a %s in %s, so it writes no status to a PodGroup of "
        "that owner until pods exist; if the operator waits for one, add `get` to rbac.extraRules",
        kind,
        api_version,
    )

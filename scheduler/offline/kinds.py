"""Lists the kinds of objects that `explain`, `simulate` and `snapshot` read."""

from typing import Any, Final

from scheduler.engine.settings import Settings
from scheduler.model.admission import LIMIT_RANGES, PRIORITY_CLASSES, RUNTIME_CLASSES
from scheduler.model.kind import Kind, Object, decoder_for
from scheduler.model.resource_claim import ResourceClaim

_STORAGE_CLASSES: Final = Kind(
    "storage.k8s.io/v1", "StorageClass", "storageclasses", decoder_for(Object)
)


class _Claim(ResourceClaim, frozen=True, kw_only=True):
    name: str = ""
    metadata: dict[str, Any] | None = None


class _ClaimTemplate(Object, frozen=True, kw_only=True):
    spec: _Claim


CLAIM_TEMPLATES: Final = Kind(
    "resource.k8s.io/v1",
    "ResourceClaimTemplate",
    "resourceclaimtemplates",
    decoder_for(_ClaimTemplate),
    optional=True,
)
FOR_DEFAULTS: Final = (
    PRIORITY_CLASSES,
    RUNTIME_CLASSES,
    LIMIT_RANGES,
    _STORAGE_CLASSES,
    CLAIM_TEMPLATES,
)
"""The kinds that the API server and the controllers consult when a pod or a claim is created."""


def watched_by(*settings: Settings) -> tuple[Kind[Any], ...]:
    return tuple(dict.fromkeys(kind for each in settings for kind in each.kinds))

"""The kinds of objects that `explain`, `simulate` and `snapshot` read."""

from typing import Any, Final

from scheduler.engine.settings import Settings
from scheduler.model.admission import LIMIT_RANGES, PRIORITY_CLASSES, RUNTIME_CLASSES
from scheduler.model.kind import Kind, Object, decoder_for

_STORAGE_CLASSES: Final = Kind(
    "storage.k8s.io/v1", "StorageClass", "storageclasses", decoder_for(Object)
)
FOR_DEFAULTS: Final = (PRIORITY_CLASSES, RUNTIME_CLASSES, LIMIT_RANGES, _STORAGE_CLASSES)
"""What the API server consults when a pod or a claim is created."""


def watched_by(*settings: Settings) -> tuple[Kind[Any], ...]:
    return tuple(dict.fromkeys(kind for each in settings for kind in each.kinds))

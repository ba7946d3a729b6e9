"""The kinds of objects that `explain`, `simulate` and `snapshot` read."""

from typing import Any, Final

from scheduler.engine.settings import Settings
from scheduler.model.kind import Kind, Object, decoder_for

FOR_DEFAULTS: Final = tuple(
    Kind(api_version, name, plural, decoder_for(Object))
    for api_version, name, plural in (
        ("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"),
        ("node.k8s.io/v1", "RuntimeClass", "runtimeclasses"),
        ("v1", "LimitRange", "limitranges"),
        ("storage.k8s.io/v1", "StorageClass", "storageclasses"),
    )
)
"""What the API server consults when a pod or a claim is created."""


def watched_by(*settings: Settings) -> tuple[Kind[Any], ...]:
    return tuple(dict.fromkeys(kind for each in settings for kind in each.kinds))

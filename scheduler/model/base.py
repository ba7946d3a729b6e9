"""The base class of `Pod` and `Node`."""

from collections.abc import Mapping
from typing import Any, ClassVar, Final, Self

import msgspec

from scheduler.model.frozen import FrozenMap, empty, freeze
from scheduler.model.kind import Object

MOST_ANNOTATION_BYTES: Final = 256 * 1024
"""The API server's limit for all of an object's annotations together."""


class PodOrNode(Object, frozen=True, kw_only=True):
    labels: Mapping[str, str] = msgspec.field(default_factory=empty)
    annotations: Mapping[str, str] = msgspec.field(default_factory=empty)
    json: bytes = b""
    """The object's JSON, which a bound pod does not keep.

    It lacks `managedFields`.
    """
    problem: str = ""
    """Why the object is unreadable or too large.

    Such a pod is not scheduled, and such a node takes no pods.
    """

    _MAPPINGS: ClassVar[tuple[str, ...]] = ("labels", "annotations")

    def __post_init__(self) -> None:
        """Freezes the mappings, which the cache hashes. A plugin may have passed plain dicts."""
        for name in self._MAPPINGS:
            if type(value := getattr(self, name)) is not FrozenMap:
                msgspec.structs.force_setattr(self, name, freeze(value))

    def manifest(self) -> dict[str, Any]:
        """Decodes every field of a node or a pending pod.

        It returns a new dict, and is too slow for hot loops.
        """
        if not self.json:
            raise LookupError(f"{self} has no manifest: only nodes and pending pods keep theirs")
        return msgspec.json.decode(self.json, type=dict[str, Any])

    def replace(self, **changes: Any) -> Self:
        """Returns a changed copy."""
        lists = {name: tuple(value) for name, value in changes.items() if isinstance(value, list)}
        return msgspec.structs.replace(self, **changes | lists)

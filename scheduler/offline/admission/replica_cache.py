"""Checks and defaults new pods only once if they differ only in name.

The input is what users wrote, which may not even be valid JSON. `offline.decoding` has a
similar cache for the next step, the decoding of stored pods.
"""

import msgspec

from scheduler.offline.admission import objects
from scheduler.offline.admission.pods import admitted
from scheduler.offline.admission.policies import Policies
from scheduler.offline.store import Manifest

_encode = msgspec.msgpack.Encoder().encode  # unlike JSON, MessagePack tells the key 1 from "1"


class ReplicaCache:
    """The returned manifests share parts, so none may be changed in place."""

    def __init__(self, policies: Policies, namespace: str) -> None:
        self._namespace = namespace
        self._policies = policies
        self._normalized: dict[bytes, Manifest] = {}
        self._specs: dict[bytes, Manifest] = {}

    def normalized(self, manifest: Manifest, serial: int) -> Manifest:
        """Returns the same as `objects.normalized`, for any kind."""
        if not (template := _template(manifest)):
            return objects.normalized(manifest, serial, self._namespace)
        if (model := self._normalized.get(template)) is None:
            model = self._normalized[template] = objects.normalized(
                manifest, serial, self._namespace
            )
        return {**model, "metadata": {**model["metadata"], "name": manifest["metadata"]["name"]}}

    def admitted(self, pod: Manifest) -> Manifest:
        """Returns the same as `pods.admitted`. All the policies must be known by now."""
        if not (template := _template(pod)):
            return admitted(pod, self._policies)
        if (spec := self._specs.get(template)) is None:
            spec = self._specs[template] = admitted(pod, self._policies)["spec"]
        return {**pod, "spec": spec}


def _template(manifest: Manifest) -> bytes | None:
    """Returns a new pod's cache key: all but its name. None for other objects and unusual names."""
    metadata = manifest.get("metadata")
    if manifest["kind"] != "Pod" or not isinstance(metadata, dict) or metadata.get("uid"):
        return None
    name = metadata.get("name")
    if not (isinstance(name, str) and name.isascii() and 0 < len(name) <= objects.LONGEST_NAME):
        return None
    try:
        return _encode({**manifest, "metadata": {**metadata, "name": ""}})
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None

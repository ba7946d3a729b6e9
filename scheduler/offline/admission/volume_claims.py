"""Creates the PersistentVolumeClaims that controllers would create for pods."""

from collections.abc import Iterator
from typing import Any

import msgspec

from scheduler.model.frozen import Frozen
from scheduler.offline.admission.objects import owned_by
from scheduler.offline.store import Manifest


class _Template(Frozen, frozen=True):
    spec: dict[str, Any]


def volume_claim(pod: Manifest, name: str, spec: Manifest, **metadata: Any) -> Manifest:
    metadata = {"name": name, "namespace": pod["metadata"]["namespace"], **metadata}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def ephemeral_claims(pod: Manifest) -> Iterator[Manifest]:
    for volume in pod["spec"].get("volumes", ()):
        if "ephemeral" in volume:
            template = msgspec.convert(volume["ephemeral"].get("volumeClaimTemplate"), _Template)
            name = f"{pod['metadata']['name']}-{volume['name']}"
            yield volume_claim(pod, name, template.spec, ownerReferences=owned_by(pod))

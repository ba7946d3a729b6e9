"""Claims, persistent volumes and storage classes, cut down to what scheduling reads."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Final

from msgspec import field

from scheduler.sdk import (
    ClusterEvent,
    Frozen,
    Kind,
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    Object,
    Owner,
    Pod,
    Quantity,
    Requirement,
    Volume,
    decoder_for,
    parse_resources,
)

SELECTED_NODE: Final = "volume.kubernetes.io/selected-node"
ZONE: Final = "topology.kubernetes.io/zone"
REGION: Final = "topology.kubernetes.io/region"
BETA_ZONE: Final = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION: Final = "failure-domain.beta.kubernetes.io/region"
ZONE_SEPARATOR: Final = "__"


def to_bytes(quantity: Quantity | None) -> int:
    return parse_resources({"storage": quantity or 0})["storage"]


class _Annotations(Frozen, frozen=True):
    storage_class: str | None = field(default=None, name="volume.beta.kubernetes.io/storage-class")
    bind_completed: str | None = field(default=None, name="pv.kubernetes.io/bind-completed")
    selected_node: str | None = field(default=None, name=SELECTED_NODE)

    def class_or(self, from_spec: str) -> str:
        """Returns the storage class. The beta annotation overrides the field."""
        return from_spec if self.storage_class is None else self.storage_class


class _Amount(Frozen, frozen=True):
    storage: Quantity | None = None


class _Status(Frozen, frozen=True):
    phase: str = ""


class _ClaimResources(Frozen, frozen=True):
    requests: _Amount = _Amount()


class ClaimSpec(Frozen, frozen=True):
    access_modes: frozenset[str] = frozenset()
    resources: _ClaimResources = _ClaimResources()
    selector: LabelSelector | None = None
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_name: str = ""


class Claim(Object, frozen=True, kw_only=True):
    annotations: _Annotations = _Annotations()
    owner_references: tuple[Owner, ...] = ()
    deletion_timestamp: str | None = None
    spec: ClaimSpec = ClaimSpec()
    status: _Status = _Status()

    @property
    def class_name(self) -> str:
        return self.annotations.class_or(self.spec.storage_class_name)

    @property
    def size(self) -> int:
        return to_bytes(self.spec.resources.requests.storage)

    @property
    def is_bound(self) -> bool:
        return bool(self.spec.volume_name) and self.annotations.bind_completed is not None

    @property
    def is_for_many_nodes(self) -> bool:
        return not self.spec.access_modes.isdisjoint(("ReadWriteMany", "ReadOnlyMany"))

    def ownership_fault(self, pod: Pod) -> str | None:
        """Returns an error unless the pod owns this claim, as an ephemeral volume requires."""
        if any(owner.controller and owner.uid == pod.uid for owner in self.owner_references):
            return None
        return f"PVC {self} was not created for pod {pod} (pod is not owner)"


class _ClaimRef(Frozen, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _CsiSource(Frozen, frozen=True):
    driver: str = ""
    volume_handle: str = ""


class _NodeAffinity(Frozen, frozen=True):
    required: NodeSelector | None = None


class _VolumeSpec(Volume, frozen=True, kw_only=True):
    """Extends `Volume`, since a PersistentVolume names in-tree disks by the same fields."""

    name: str = ""
    access_modes: frozenset[str] = frozenset()
    capacity: _Amount = _Amount()
    claim_ref: _ClaimRef | None = None
    csi: _CsiSource | None = None
    node_affinity: _NodeAffinity = _NodeAffinity()
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"


class PersistentVolume(Object, frozen=True, kw_only=True):
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: _Annotations = _Annotations()
    deletion_timestamp: str | None = None
    spec: _VolumeSpec = _VolumeSpec()
    status: _Status = _Status()

    @property
    def class_name(self) -> str:
        return self.annotations.class_or(self.spec.storage_class_name)

    @property
    def size(self) -> int:
        return to_bytes(self.spec.capacity.storage)

    @property
    def is_available(self) -> bool:
        unclaimed = self.spec.claim_ref is None and self.status.phase == "Available"
        return unclaimed and not self.deletion_timestamp

    def is_reserved_for(self, claim: Claim) -> bool:
        ref = self.spec.claim_ref
        return (
            ref is not None
            and (ref.namespace, ref.name) == (claim.namespace, claim.name)
            and ref.uid in ("", claim.uid)
        )


class _TopologyLabel(Frozen, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class _TopologyTerm(Frozen, frozen=True):
    match_label_expressions: tuple[_TopologyLabel, ...] = ()

    def as_node_term(self) -> NodeSelectorTerm:
        labels = self.match_label_expressions
        return NodeSelectorTerm(tuple(Requirement(each.key, "In", each.values) for each in labels))


class StorageClass(Object, frozen=True, kw_only=True):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[_TopologyTerm, ...] = ()

    @property
    def waits_for_consumer(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", "kubernetes.io/no-provisioner")


def _by_claim(volume: PersistentVolume) -> list[Hashable]:
    ref = volume.spec.claim_ref
    return [(ref.namespace, ref.name)] if ref else []


CLAIMS: Final = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", decoder_for(Claim))
VOLUMES: Final = Kind(
    "v1", "PersistentVolume", "persistentvolumes", decoder_for(PersistentVolume), index=_by_claim
)
CLASSES: Final = Kind(
    "storage.k8s.io/v1", "StorageClass", "storageclasses", decoder_for(StorageClass)
)


def claims_of(pod: Pod) -> Iterator[tuple[str, bool]]:
    """The name of each claim that the pod mounts, and whether it is an ephemeral volume's."""
    for volume in pod.volumes:
        if volume.persistent_volume_claim:
            yield volume.persistent_volume_claim.claim_name, False
        elif volume.ephemeral:
            yield f"{pod.name}-{volume.name}", True


def named_claims_of(pod: Pod) -> list[str]:
    """The pod's claims without the ephemeral ones, which some of kube-scheduler's checks skip."""
    return [name for name, ephemeral in claims_of(pod) if not ephemeral]


def is_its_claim(pod: Pod, event: ClusterEvent[Claim]) -> bool:
    claim = event.latest
    return claim.namespace == pod.namespace and any(claim.name == n for n, _ in claims_of(pod))


def claim_not_found(name: str) -> str:
    return f'persistentvolumeclaim "{name}" not found'

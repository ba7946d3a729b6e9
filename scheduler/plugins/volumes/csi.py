"""The objects through which CSI drivers tell the scheduler what they can do."""

from typing import Final

from msgspec import field

from scheduler.plugins.volumes.objects import to_bytes
from scheduler.sdk import Frozen, Kind, LabelSelector, Object, Quantity, decoder_for

_STORAGE: Final = "storage.k8s.io/v1"


class _Allocatable(Frozen, frozen=True):
    count: int | None = None


class _NodeDriver(Frozen, frozen=True):
    name: str
    allocatable: _Allocatable = _Allocatable()


class _NodeSpec(Frozen, frozen=True):
    drivers: tuple[_NodeDriver, ...] | None = None


class _NodeAnnotations(Frozen, frozen=True):
    migrated: str = field(default="", name="storage.alpha.kubernetes.io/migrated-plugins")


class CsiNode(Object, frozen=True, kw_only=True):
    annotations: _NodeAnnotations = _NodeAnnotations()
    spec: _NodeSpec = _NodeSpec()

    @property
    def drivers(self) -> set[str]:
        return {each.name for each in self.spec.drivers or ()}

    @property
    def limits(self) -> dict[str, int]:
        """The most volumes that the node can attach, for each driver that has a limit."""
        counts = {each.name: each.allocatable.count for each in self.spec.drivers or ()}
        return {driver: count for driver, count in counts.items() if count is not None}

    @property
    def migrated_plugins(self) -> list[str]:
        return self.annotations.migrated.split(",")


class _DriverSpec(Frozen, frozen=True):
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class CsiDriver(Object, frozen=True, kw_only=True):
    spec: _DriverSpec = _DriverSpec()


class Capacity(Object, frozen=True, kw_only=True):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    """If None, no node can use this capacity."""
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None

    @property
    def largest_volume(self) -> int:
        exact = self.maximum_volume_size
        return to_bytes(self.capacity if exact is None else exact)


class _AttachmentSource(Frozen, frozen=True):
    persistent_volume_name: str = ""


class _AttachmentSpec(Frozen, frozen=True):
    attacher: str = ""
    node_name: str = ""
    source: _AttachmentSource = _AttachmentSource()


class Attachment(Object, frozen=True, kw_only=True):
    spec: _AttachmentSpec = _AttachmentSpec()


def _by_node(attachment: Attachment) -> list[str]:
    return [attachment.spec.node_name]


CSI_NODES: Final = Kind(_STORAGE, "CSINode", "csinodes", decoder_for(CsiNode))
CSI_DRIVERS: Final = Kind(_STORAGE, "CSIDriver", "csidrivers", decoder_for(CsiDriver))
CAPACITIES: Final = Kind(
    _STORAGE, "CSIStorageCapacity", "csistoragecapacities", decoder_for(Capacity)
)
ATTACHMENTS: Final = Kind(
    _STORAGE, "VolumeAttachment", "volumeattachments", decoder_for(Attachment), index=_by_node
)

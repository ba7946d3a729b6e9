"""The volumes of a pod that affect where it can run."""

from msgspec import field

from scheduler.model.frozen import Frozen


class ClaimSource(Frozen, frozen=True):
    claim_name: str


class EphemeralSource(Frozen, frozen=True):
    """A generic ephemeral volume. Its PersistentVolumeClaim is named `<pod>-<volume>`."""


class DiskSource(Frozen, frozen=True):
    volume_id: str = field(default="", name="volumeID")


class AzureDiskSource(Frozen, frozen=True):
    disk_uri: str = field(default="", name="diskURI")


class GceDiskSource(Frozen, frozen=True):
    pd_name: str = ""
    read_only: bool = False


class IscsiSource(Frozen, frozen=True):
    iqn: str = ""
    read_only: bool = False


class RbdSource(Frozen, frozen=True):
    monitors: tuple[str, ...] = ()
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class Volume(Frozen, frozen=True):
    """One of a pod's `volumes`. At most one source is set."""

    name: str
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    aws_elastic_block_store: DiskSource | None = None
    azure_disk: AzureDiskSource | None = None
    cinder: DiskSource | None = None
    gce_persistent_disk: GceDiskSource | None = None
    iscsi: IscsiSource | None = None
    portworx_volume: DiskSource | None = None
    rbd: RbdSource | None = None


def affects_placement(volume: Volume) -> bool:
    """False for ConfigMaps, Secrets, emptyDir volumes and the like."""
    return volume != Volume(volume.name)

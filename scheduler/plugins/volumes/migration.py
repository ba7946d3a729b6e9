"""CSI migration: translates in-tree disks to the CSI drivers that replace them."""

from collections.abc import Mapping
from typing import Final, NamedTuple

from msgspec.structs import replace

from scheduler.plugins.volumes.objects import (
    BETA_REGION,
    BETA_ZONE,
    REGION,
    ZONE,
    ZONE_SEPARATOR,
    PersistentVolume,
)
from scheduler.sdk import NodeSelector, NodeSelectorTerm, Requirement, Volume


class InTreePlugin(NamedTuple):
    name: str
    driver: str
    zone_key: str = ""
    """The driver's own label for zones, if volumes' zones are carried over to it."""


_AWS: Final = InTreePlugin(
    "kubernetes.io/aws-ebs", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone"
)
_GCE: Final = InTreePlugin("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "topology.gke.io/zone")
_CINDER: Final = InTreePlugin(
    "kubernetes.io/cinder", "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone"
)
_AZURE: Final = InTreePlugin("kubernetes.io/azure-disk", "disk.csi.azure.com")
_PORTWORX: Final = InTreePlugin("kubernetes.io/portworx-volume", "pxd.portworx.com")
_DRIVERS: Final = {each.name: each.driver for each in (_AWS, _GCE, _CINDER, _AZURE, _PORTWORX)}


class InTreeDisk(NamedTuple):
    plugin: InTreePlugin
    handle: str


def driver_for(provisioner: str) -> str:
    return _DRIVERS.get(provisioner, provisioner)


def in_tree_disk(source: Volume, labels: Mapping[str, str] | None = None) -> InTreeDisk | None:
    """Returns the in-tree disk that `source` names, if any. `labels` are its PersistentVolume's."""
    if aws := source.aws_elastic_block_store:
        is_url = aws.volume_id.startswith("aws://")
        handle = aws.volume_id.rstrip("/").rpartition("/")[2] if is_url else aws.volume_id
        return InTreeDisk(_AWS, handle)
    if gce := source.gce_persistent_disk:
        place = _gce_place(labels or {})
        return InTreeDisk(_GCE, f"projects/UNSPECIFIED/{place}/disks/{gce.pd_name}")
    if source.azure_disk:
        return InTreeDisk(_AZURE, source.azure_disk.disk_uri)
    if source.cinder:
        return InTreeDisk(_CINDER, source.cinder.volume_id)
    if source.portworx_volume:
        return InTreeDisk(_PORTWORX, source.portworx_volume.volume_id)
    return None


def _gce_place(labels: Mapping[str, str]) -> str:
    zone, *others = (labels.get(BETA_ZONE) or labels.get(ZONE, "")).split(ZONE_SEPARATOR)
    return f"regions/{zone.rpartition('-')[0]}" if others else f"zones/{zone or 'UNSPECIFIED'}"


def migrated_affinity(volume: PersistentVolume, zone_key: str) -> NodeSelector | None:
    """The volume's node affinity, with its zones under the driver's label."""
    required = volume.spec.node_affinity.required
    terms = required.terms if required else ()
    tests = [each for term in terms for each in term.match_expressions]
    places = {each.key for each in tests}, volume.labels
    zone = next((key for keys in places for key in (ZONE, BETA_ZONE) if key in keys), ZONE)

    renamed = {BETA_REGION: REGION} if zone == BETA_ZONE else {}
    added: tuple[Requirement, ...] = ()
    if any(each.key == zone and each.values for each in tests):
        renamed[zone] = zone_key
    elif zones := tuple(filter(None, volume.labels.get(zone, "").split(ZONE_SEPARATOR))):
        added = (Requirement(zone_key, "In", zones),)
    elif required is None:
        return None

    def translate(term: NodeSelectorTerm) -> NodeSelectorTerm:
        kept = [replace(r, key=renamed.get(r.key, r.key)) for r in term.match_expressions]
        return replace(term, match_expressions=(*kept, *added))

    return NodeSelector(tuple(map(translate, terms or (NodeSelectorTerm(),))))

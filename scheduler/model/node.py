"""A node, cut down to what scheduling reads."""

from collections.abc import Mapping
from typing import ClassVar

from msgspec import field

from scheduler.model.base import PodOrNode
from scheduler.model.frozen import empty
from scheduler.model.quantity import Resources
from scheduler.model.taints import Taint


class Node(PodOrNode, frozen=True, kw_only=True):
    """A node, with the fields that scheduling reads.

    It is frozen, and its mappings are read-only. `manifest()` has all fields.
    """

    allocatable: Resources = field(default_factory=empty)
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    images: Mapping[str, int] = field(default_factory=empty)
    """Sizes in bytes, by image name."""
    conditions: Mapping[str, str] = field(default_factory=empty)
    """Each condition's status, by type."""
    addresses: tuple[str, ...] = ()
    """The node's IP addresses and host names."""
    declared_features: frozenset[str] = frozenset()
    """What the node's kubelet supports, from Kubernetes 1.35 on."""

    _MAPPINGS: ClassVar[tuple[str, ...]] = (
        *PodOrNode._MAPPINGS,
        "allocatable",
        "images",
        "conditions",
    )

"""A node, cut down to what scheduling reads."""

from collections.abc import Mapping
from typing import ClassVar

from msgspec import field

from scheduler.model.base import PodOrNode
from scheduler.model.frozen import empty
from scheduler.model.quantity import Resources
from scheduler.model.taints import Taint


class Node(PodOrNode, frozen=True, kw_only=True):
    """A node, with the fields that scheduling reads. `manifest()` has the others."""

    allocatable: Resources = field(default_factory=empty)
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    images: Mapping[str, int] = field(default_factory=empty)
    """Sizes in bytes, under each of an image's names."""
    conditions: Mapping[str, str] = field(default_factory=empty)
    """The status of each condition, by type."""
    addresses: tuple[str, ...] = ()
    """Its IP addresses and host names."""
    declared_features: frozenset[str] = frozenset()
    """What its kubelet says that it supports. Empty before Kubernetes 1.35."""

    _MAPPINGS: ClassVar[tuple[str, ...]] = (
        *PodOrNode._MAPPINGS,
        "allocatable",
        "images",
        "conditions",
    )

"""The topology that a gang asks for, read from annotations."""

from collections.abc import Collection, Mapping
from typing import Final, NamedTuple

from scheduler.plugins.coscheduling.agreement import agreed
from scheduler.sdk import check_qualified_name

_REQUIRED: Final = "scheduler.berth/gang-topology-required"
_PREFERRED: Final = "scheduler.berth/gang-topology-preferred"


class TopologyRequest(NamedTuple):
    """The topology settings on one member or PodGroup, still unparsed."""

    required: str
    preferred: str

    @classmethod
    def of(cls, annotations: Mapping[str, str]) -> "TopologyRequest":
        return cls(annotations.get(_REQUIRED, ""), annotations.get(_PREFERRED, ""))


class Topology(NamedTuple):
    """Keys of node labels. Either may be empty."""

    required: str
    preferred: str


def read_topology(requests: Collection[TopologyRequest]) -> Topology:
    """Raises `ValueError` with a message for the members' PodScheduled condition."""
    required = agreed(_REQUIRED, (each.required for each in requests))
    preferred = agreed(_PREFERRED, (each.preferred for each in requests))
    for key, annotation in (required, _REQUIRED), (preferred, _PREFERRED):
        if key:
            check_qualified_name(key, annotation)
    return Topology(required or "", preferred or "")

"""A pod, cut down to what scheduling reads."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any, ClassVar, Final, Self

from msgspec import field, structs

from scheduler.model.affinity import Affinity, SpreadConstraint
from scheduler.model.base import PodOrNode
from scheduler.model.frozen import Frozen, FrozenMap, UntrackedMap, empty, freeze_untracked
from scheduler.model.quantity import Resources
from scheduler.model.taints import Toleration
from scheduler.model.volume import Volume

OVERDUE_AFTER: Final = 30
"""Seconds past its grace period, after which a terminating pod is no longer expected to go."""


class Owner(Frozen, frozen=True):
    """One of an object's `ownerReferences`."""

    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Condition(Frozen, frozen=True):
    type: str
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None
    observed_generation: int = 0


class HostPort(Frozen, frozen=True):
    """A port of the node on which a pod listens."""

    port: int = field(default=0, name="hostPort")
    protocol: str = "TCP"
    ip: str = field(default="0.0.0.0", name="hostIP")

    def overlaps(self, other: "HostPort") -> bool:
        """Whether two pods on one node cannot listen on both."""
        is_same_port = (self.protocol, self.port) == (other.protocol, other.port)
        return is_same_port and (self.ip == other.ip or "0.0.0.0" in (self.ip, other.ip))


class ClaimRef(Frozen, frozen=True):
    """A ResourceClaim that a pod uses, in the pod's namespace."""

    name: str
    """Empty until the claim has been made from its template."""
    is_generated: bool = False
    is_extended: bool = False
    """Whether a scheduler made the claim for the pod's extended resources."""


class Pod(PodOrNode, frozen=True, kw_only=True):
    """A pod, with the fields that scheduling reads.

    It is frozen, and its mappings are read-only. While it is pending, `manifest()` has all fields.
    """

    generation: int = 0
    owners: tuple[Owner, ...] = ()
    deletion_time: float | None = None
    """When the grace period ends."""

    scheduler_name: str = "default-scheduler"
    node_name: str = ""
    priority: int = 0
    preemption_policy: str = "PreemptLowerPriority"
    scheduling_gates: tuple[str, ...] = ()
    scheduling_group: str = ""
    """The name of the pod's Kubernetes PodGroup."""
    active_deadline: int | None = None
    """`activeDeadlineSeconds`."""

    requests: Resources = field(default_factory=empty)
    """What the pod takes from a node.

    It accounts for init containers, overhead and resizes, and has no zeros.
    """
    non_zero_requests: Resources = field(default_factory=empty)
    """A placed pod's requests, for scoring.

    A container without requests counts as 100m and 200Mi.
    """
    incoming_requests: Resources = field(default_factory=empty)
    """The incoming pod's requests, for scoring.

    They are like `non_zero_requests`, but without pod-level requests.
    """
    limits: Resources = field(default_factory=empty)
    """The limits, summed like `requests`."""

    node_selector: Mapping[str, str] = field(default_factory=empty)
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    spread_constraints: tuple[SpreadConstraint, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    images: tuple[str, ...] = ()
    """One for each container, init containers included."""
    volumes: tuple[Volume, ...] = ()
    """Only those that affect placement."""
    resource_claims: tuple[str, ...] = ()
    """The names by which containers refer to claims."""
    claim_refs: tuple[ClaimRef, ...] = ()

    phase: str = "Pending"
    start_time: float | None = None
    scheduled_time: float | None = None
    """When the pod was bound.

    For a pod that was created on its node, this is the time of creation. It is None until the pod
    is seen to be bound.
    """
    initialized_time: float | None = None
    """When the pod's init containers ended."""
    nominated_node: str = ""
    scheduled_condition: Condition | None = None
    disruption: Condition | None = None
    """The pod's `DisruptionTarget` condition."""
    preempted: bool = False
    """Whether a scheduler has preempted the pod."""

    stand_in_of: str = ""
    """The plugin that owns this stand-in.

    A stand-in is a pod that exists only inside the scheduler.
    """

    _MAPPINGS: ClassVar[tuple[str, ...]] = (
        *PodOrNode._MAPPINGS,
        "requests",
        "non_zero_requests",
        "incoming_requests",
        "limits",
        "node_selector",
    )

    def __post_init__(self) -> None:
        """Skips the loop over the mappings if all are frozen, as they are in nearly every pod."""
        if not (
            FrozenMap is type(self.labels) is type(self.node_selector)
            and type(self.annotations) in (FrozenMap, UntrackedMap)
            and FrozenMap is type(self.requests) is type(self.limits)
            and FrozenMap is type(self.non_zero_requests) is type(self.incoming_requests)
        ):
            if self.node_name:
                structs.force_setattr(self, "annotations", freeze_untracked(self.annotations))
            super().__post_init__()

    @property
    def terminating(self) -> bool:
        """Whether the pod is being deleted."""
        return self.deletion_time is not None

    def is_overdue(self, now: float) -> bool:
        """Whether the pod's grace period ended at least 30 s ago."""
        return self.deletion_time is not None and now >= self.deletion_time + OVERDUE_AFTER

    @property
    def finished(self) -> bool:
        """Whether the pod has succeeded or failed."""
        return self.phase in ("Succeeded", "Failed")

    @property
    def controller(self) -> Owner | None:
        """The pod's controlling owner."""
        return next((owner for owner in self.owners if owner.controller), None)

    def replace(self, **changes: Any) -> Self:
        """Returns a changed copy.

        New `requests` are used for scores too.
        """
        if "requests" in changes:
            changes["requests"] = {k: v for k, v in changes["requests"].items() if v > 0}
            changes.setdefault("non_zero_requests", changes["requests"])
            changes.setdefault("incoming_requests", changes["requests"])
        return super().replace(**changes)


_UNVERSIONED: Final = attrgetter(*(f for f in Pod.__struct_fields__ if f != "resource_version"))


def differ_only_in_version(one: Pod, other: Pod) -> bool:
    return _UNVERSIONED(one) == _UNVERSIONED(other)

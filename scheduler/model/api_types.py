"""Declares the fields of pods and nodes that Berth reads, in the shape of the API server's JSON."""

from collections.abc import Mapping
from datetime import datetime

from msgspec import Raw, field

from scheduler.model.affinity import Affinity, SpreadConstraint
from scheduler.model.frozen import Frozen, empty
from scheduler.model.pod import Condition, HostPort, Owner
from scheduler.model.quantity import Quantity
from scheduler.model.taints import Taint, Toleration
from scheduler.model.volume import Volume

Quantities = Mapping[str, Quantity]


class Sections(Frozen, frozen=True):
    """An object's top-level fields, left undecoded, so that `managedFields` is cheap to drop."""

    metadata: dict[str, Raw] = field(default_factory=dict)
    spec: Raw = Raw(b"{}")
    status: Raw = Raw(b"{}")


class Metadata(Frozen, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: Mapping[str, str] = field(default_factory=empty)
    annotations: Mapping[str, str] = field(default_factory=empty)
    owner_references: tuple[Owner, ...] = ()
    creation_timestamp: str | None = None
    deletion_timestamp: datetime | None = None


class Named(Frozen, frozen=True):
    name: str = ""


class Requirements(Frozen, frozen=True):
    requests: Quantities = field(default_factory=empty)
    limits: Quantities = field(default_factory=empty)


class Container(Frozen, frozen=True):
    name: str = ""
    image: str = ""
    resources: Requirements = Requirements()
    ports: tuple[HostPort, ...] = ()
    restart_policy: str = ""


class ContainerStatus(Frozen, frozen=True):
    name: str = ""
    resources: Requirements | None = None
    allocated_resources: Quantities = field(default_factory=empty)


class MappedAmount(Frozen, frozen=True):
    name: str = ""
    quantity: Quantity = 0


class ClaimOverhead(Frozen, frozen=True):
    name: str = ""
    per_pod: Quantity = 0
    per_container: Quantity = 0


class ClaimStatus(Frozen, frozen=True):
    """What a resource claim takes of its node's CPU, memory and huge pages."""

    containers: tuple[str, ...] = ()
    resources: Quantities = field(default_factory=empty)
    """Kubernetes 1.36 writes this field. 1.37 writes `mapping` and `overhead` instead."""
    mapping: tuple[MappedAmount, ...] = ()
    overhead: tuple[ClaimOverhead, ...] = ()


class ClaimSource(Frozen, frozen=True):
    """An entry of `spec.resourceClaims`, or the status that names a generated claim."""

    name: str = ""
    resource_claim_name: str = ""


class SchedulingGroup(Frozen, frozen=True):
    pod_group_name: str = ""


class PodSpec(Frozen, frozen=True):
    scheduler_name: str = "default-scheduler"
    node_name: str = ""
    priority: int = 0
    preemption_policy: str = "PreemptLowerPriority"
    scheduling_gates: tuple[Named, ...] = ()
    scheduling_group: SchedulingGroup | None = None
    active_deadline_seconds: int | None = None
    init_containers: tuple[Container, ...] = ()
    containers: tuple[Container, ...] = ()
    resources: Requirements = Requirements()
    overhead: Quantities = field(default_factory=empty)
    node_selector: Mapping[str, str] = field(default_factory=empty)
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[ClaimSource, ...] = ()


class PodStatus(Frozen, frozen=True):
    phase: str = "Pending"
    start_time: datetime | None = None
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Requirements | None = None
    allocated_resources: Quantities | None = None
    node_allocatable_resource_claim_statuses: tuple[ClaimStatus, ...] = ()
    resource_claim_statuses: tuple[ClaimSource, ...] = ()
    extended_resource_claim_status: ClaimSource | None = None


class Pod(Frozen, frozen=True):
    metadata: Metadata = Metadata()
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()


class Image(Frozen, frozen=True):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class NodeSpec(Frozen, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Address(Frozen, frozen=True):
    address: str = ""


class NodeStatus(Frozen, frozen=True):
    addresses: tuple[Address, ...] = ()
    allocatable: Quantities = field(default_factory=empty)
    images: tuple[Image, ...] = ()
    conditions: tuple[Condition, ...] = ()
    declared_features: frozenset[str] = frozenset()


class Node(Frozen, frozen=True):
    metadata: Metadata = Metadata()
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

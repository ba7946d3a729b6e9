"""Holds what the PodGroups of scheduler-plugins, Koordinator and Volcano have in common."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import msgspec

from scheduler.plugins.coscheduling.dialects.dialect import Dialect, Terms, resources
from scheduler.sdk import Frozen, Kind, Object, Owner, Pod, Quantity


class NetworkTopology(Frozen, frozen=True):
    mode: str = "hard"


class PodGroupSpec(Frozen, frozen=True):
    """One struct reads all three, since they descend from kube-batch's and no fields conflict."""

    min_member: int = 0
    min_resources: Mapping[str, Quantity] = {}
    schedule_timeout_seconds: Annotated[int, msgspec.Meta(lt=2**31)] = 0

    # Only Volcano has these fields.
    min_task_member: Mapping[str, int] = {}
    network_topology: NetworkTopology | None = None
    sub_group_policy: tuple[object, ...] = ()


class PodGroup(Object, frozen=True, kw_only=True):
    annotations: Mapping[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    spec: PodGroupSpec = PodGroupSpec()
    status: Mapping[str, Any] = {}

    def terms(self) -> Terms:
        return Terms(
            self.spec.min_member,
            min_resources=resources(self.spec.min_resources, "its PodGroup's minResources"),
            uid=self.uid,
            annotations=self.annotations,
            timeout=max(self.spec.schedule_timeout_seconds, 0),
        )


class Progress(NamedTuple):
    """The number of a PodGroup's members in each state."""

    unfinished: int
    bound: int
    running: int
    succeeded: int
    failed: int
    owners: tuple[Owner, ...]
    """The owner references of any one member."""

    @property
    def ended(self) -> int:
        return self.succeeded + self.failed


class PodGroupDialect(Dialect[None]):
    kind: Kind[PodGroup]
    status_path = ""
    """`/status` if the PodGroup has a status subresource."""

    def settings(self, pod: Pod) -> None:
        return None

    @abstractmethod
    def status(self, group: PodGroup, progress: Progress, now: float) -> dict[str, Any]:
        """The fields of the status, besides the counts of running and finished members."""

"""The interfaces between the engine and the cluster. `scheduler.kube` implements or calls them."""

from collections.abc import Mapping
from typing import Any, Final, Literal, Protocol

import msgspec

from scheduler.engine.settings import ExtenderSettings
from scheduler.model.errors import ApiError
from scheduler.model.frozen import empty
from scheduler.model.kind import Kind, Object
from scheduler.model.pod import Pod

WAITING_ON_PERMIT: Final = "WaitingOnPermit"
"""The reason in the `PodScheduled` condition, and in the Event, of a pod that waits on Permit."""


class Sink(Protocol):
    """Receives the informers' events."""

    def put(self, kind: Kind[Any], obj: Object) -> None:
        """Adds or updates an object. If a name gets a new UID, `delete` is called first."""

    def delete(self, kind: Kind[Any], obj: Object) -> None:
        """An object is gone. Only its namespace, name and UID are read."""

    async def wait_for_room(self) -> None:
        """Returns once the backlog is small enough to add another page or chunk to it."""


class ListObserver(Protocol):
    """Receives the start and the end of each list, in order with the sink's events."""

    def list_began(self, kind: Kind[Any]) -> None:
        """The list is about to be requested. A retry of the list calls this again."""

    def list_ended(self, kind: Kind[Any]) -> None:
        """The sink now holds exactly what was listed."""

    def list_forbidden(self, kind: Kind[Any]) -> None:
        """Berth may not list this optional kind. That stays true until `list_ended`."""


class Event(msgspec.Struct, frozen=True, gc=False):
    """A Kubernetes Event to write."""

    controller: str
    """The name of the profile that reports the Event."""
    kind: Kind[Any]
    regarding: Object
    type: Literal["Normal", "Warning"]
    reason: str
    action: str
    note: str
    related: Object | None = None
    """Another object of the same kind."""


class FailureReport(msgspec.Struct, frozen=True, gc=False):
    """What a failed attempt writes to its pod."""

    reason: str
    """`Unschedulable`, `SchedulerError`, or a plugin's `Rejected.condition`."""
    message: str
    nominated_node: str
    """What `status.nominatedNodeName` should be; empty for none."""
    annotations: Mapping[str, str] = msgspec.field(default_factory=empty)


class DryRunError(ApiError):
    """A dry run refused a plugin's write. A retry cannot succeed."""


class Writer(Protocol):
    """Carries out the engine's writes. A refusal is a `scheduler.model.errors.ApiError`."""

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        """Returns once the pod is bound to the node. Raises only if it is known not to be."""

    def report_failure(self, pod: Pod, report: FailureReport) -> None:
        """Sets `PodScheduled` to false in the background, unless the pod is bound by then."""

    def report_wait(self, pod: Pod, node_name: str, on_permit: str = "") -> None:
        """Nominates a waiting pod to its node in the background, unless the pod is bound.

        An empty `node_name` clears the nomination. `on_permit` is the message of a
        `WAITING_ON_PERMIT` condition, and an empty message removes that condition. This call and
        `report_failure` overwrite each other.
        """

    def record(self, event: Event) -> None:
        """Writes an Event in the background."""

    async def request(
        self, method: str, path: str, body: object = None, *, content_type: str = ...
    ) -> bytes:
        """Sends any other API request, and returns the body of the reply."""


class ExtenderTransport(Protocol):
    async def post(self, extender: ExtenderSettings, verb: str, body: bytes) -> bytes:
        """Returns the body of a 200 reply, or raises a `BerthError` that gives the cause."""

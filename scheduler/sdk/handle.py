"""What a plugin can ask of the scheduler."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from scheduler.model.frozen import EMPTY
from scheduler.model.kind import Kind, Object
from scheduler.model.pod import Pod
from scheduler.sdk.cycle import Cycle
from scheduler.sdk.decision import Decision, Failure, Verdicts
from scheduler.sdk.preemption import Eviction, Preemption, VictimSearch
from scheduler.sdk.view import View

if TYPE_CHECKING:
    from prometheus_client.metrics import MetricWrapperBase

    from scheduler.sdk.plugin import Plugin

M = TypeVar("M", bound="MetricWrapperBase")


class WaitingPod(Protocol):
    """A pod that holds its room while Permit plugins make up their minds."""

    @property
    def pod(self) -> Pod:
        """Its `node_name` is the node that it holds."""

    @property
    def waiting_for(self) -> Collection[str]:
        """The names of the plugins that have yet to allow it."""

    def allow(self, plugin: "Plugin") -> None:
        """The pod goes on to be bound once every plugin that asked to wait has allowed it."""

    def reject(self, plugin: "Plugin", reason: str) -> None: ...


class Handle(Protocol):
    """One for each profile. Calls that change the queue or the cache act between cycles.

    Those calls, `record_event` and `metric` are all that a controller's thread may use.
    """

    @property
    def profile_name(self) -> str: ...

    @property
    def cluster(self) -> View:
        """The committed state, for use outside a cycle. Inside one, read `cycle.view`."""

    def now(self) -> float:
        """Seconds since the epoch."""

    def waiting_pods(self) -> Sequence[WaitingPod]:
        """This profile's pods that wait on Permit."""

    def schedules(self, pod: Pod) -> bool:
        """Whether the pod names one of this process's profiles."""

    def activate(self, pods: Iterable[Pod], *, after: float = 0) -> None:
        """Retries these queued pods without backoff, now or in so many seconds."""

    def wake(self, plugin: "Plugin", hint: Callable[[Pod], bool] | None = None) -> None:
        """Retries the pods that the plugin rejected, on news from outside the cluster."""

    def reconcile(self, plugin: "Plugin", key: Hashable, *, after: float = 0) -> None:
        """Has the plugin's `reconcile` run for this key. Requests that wait are merged."""

    def metric(
        self, kind: type[M], name: str, meaning: str, labels: Sequence[str] = (), **options: Any
    ) -> M:
        """A prometheus_client metric on `/metrics`. Profiles that ask for one name share it."""

    # Plans

    async def decide(self, pod: Pod, view: View) -> Decision:
        """Filters and scores a pod on a view, with this profile's plugins. It changes nothing.

        In a plan that is rejected, a pod that found no node also wakes as its filters say. Of a
        plan's decisions with a node, the first 64 and the latest keep their verdicts and scores.
        """

    def take(self, pod: Pod) -> Pod | None:
        """In `Plugin.plan`: takes a queued pod of this profile into the plan, if it is there."""

    async def commit(self, decisions: Sequence[Decision]) -> Failure | None:
        """In `Plugin.plan`: assumes, reserves and permits these placements, all or none."""

    # Preemption

    def nominated_node(self, pod: Pod) -> str:
        """The node that is being kept for a queued pod, or "". Its status may not say so yet."""

    def nominated_pods(self, node_name: str) -> Sequence[Pod]:
        """The pods for which this node is being kept."""

    def dry_run(self, cycle: Cycle, node_names: Iterable[str]) -> Verdicts:
        """Runs the filters again on some nodes, as in `cycle.seeing(overlay)`, after PreFilter."""

    async def find_victims(
        self,
        decision: Decision,
        *,
        enough: Callable[[int], int] | None = None,
        within_budgets: bool = False,
        besides: Sequence[Pod] = (),
    ) -> VictimSearch:
        """The ways to make room for a pod that fitted nowhere, ranked by kube-scheduler's rules.

        `enough` says how many are enough, given the number of nodes on which evictions might help;
        without it all are tried. `besides` are the victims chosen for other pods of a plan, which
        draw on the same budgets. The plugin must watch `DISRUPTION_BUDGETS`. A plan finds no way
        unless a PostFilter plugin does so too: to disable DefaultPreemption ends all preemption.
        """

    def evict(self, preemptor: Pod, preemption: Preemption) -> Eviction:
        """Evicts the victims in the background, and ends lesser pods' nominations to the node.

        If the preemptor is not queued, or a `judge_victim` hook or the profile's limits protect any
        victim, none is evicted and `Eviction.error` says why.
        """

    def limit_evictions(
        self, *, within_budgets: bool = False, spare_other_schedulers: bool = False
    ) -> None:
        """In a plugin's `__init__`: binds every eviction in the profile, whoever asks for it.

        No call lifts another's limit. For `within_budgets`, watch `DISRUPTION_BUDGETS`.
        """

    # Stand-ins

    def enqueue(self, plugin: "Plugin", pod: Pod) -> Pod:
        """Queues a stand-in, which has no Pod object, and returns it.

        It is scheduled like any pod, but only `plugin` binds it. Then it holds room until released.
        """

    def hold(self, plugin: "Plugin", pod: Pod, node_name: str) -> Pod:
        """Puts a stand-in straight on a node, whether or not it fits, and returns it."""

    def release(self, stand_in: Pod) -> None:
        """Removes a stand-in, queued or placed, and wakes the pods that wanted its room."""

    # The API server

    def record_event(
        self, kind: Kind[Any], about: Object, reason: str, note: str, *, warning: bool = False
    ) -> None:
        """Writes an Event in the background."""

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str] = EMPTY) -> None:
        """Creates the Binding. It raises only once the pod is known not to be on that node."""

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = "application/json",
    ) -> bytes:
        """Calls the API server and returns the reply's body. A refusal raises `ApiError`."""

"""What a plugin can ask of the scheduler."""

from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, TypeVarTuple

from scheduler.model.frozen import EMPTY
from scheduler.model.kind import Kind, Object
from scheduler.model.pod import Pod
from scheduler.sdk.cycle import Cycle
from scheduler.sdk.decision import Decision, Failure, Verdicts
from scheduler.sdk.hold import Hold
from scheduler.sdk.preemption import (
    Eviction,
    Preemption,
    PreemptionState,
    VictimRules,
    VictimSearch,
)
from scheduler.sdk.status import Nomination, Rejected
from scheduler.sdk.tally import Claims
from scheduler.sdk.view import Overlay, View

if TYPE_CHECKING:
    from prometheus_client.metrics import MetricWrapperBase

    from scheduler.sdk.plugin import Plugin

M = TypeVar("M", bound="MetricWrapperBase")
T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class WaitingPod(Protocol):
    """A pod that is assumed on a node and waits for Permit plugins to allow or reject it."""

    @property
    def pod(self) -> Pod:
        """The pod, with the node that it is assumed on as its `node_name`."""

    @property
    def waiting_for(self) -> Collection[str]:
        """The names of the plugins that have yet to allow it."""

    def allow(self, plugin: "Plugin") -> None:
        """Ends this plugin's wait. The pod is bound once no plugin makes it wait."""

    def reject(self, plugin: "Plugin", reason: str) -> None:
        """Fails the attempt with this reason: the pod is unreserved and returns to the queue."""


class Handle(Protocol):
    """A profile's access to the scheduler.

    Calls that change the queue or the cache take effect between cycles. A controller, which runs
    in another thread, may use only those calls, `record_event` and `metric`.
    """

    @property
    def profile_name(self) -> str:
        """The profile's `schedulerName`."""

    @property
    def cluster(self) -> View:
        """The live cache, assumed pods included. Inside a cycle, read `cycle.view` instead."""

    @property
    def is_dry_run(self) -> bool:
        """Whether the engine only decides: nothing is written, and no hook from Reserve on runs."""

    def now(self) -> float:
        """Returns seconds since the epoch. Unlike `time.time()`, tests and simulations move it."""

    def shared(self, cls: Callable[[*Ts], T], *args: *Ts) -> T:
        """Returns the class's one instance for all profiles. The first call's `args` build it."""

    def why_forbidden(self, *kinds: Kind[Any]) -> str:
        """Names the right that Berth lacks for one of these `dispensable` kinds, or returns "".

        Such a kind has no objects. All pending pods are retried when the answer changes.
        """

    def permit_plugins(self) -> Collection[str]:
        """Returns the names of this profile's Permit plugins. It does not work in `__init__`."""

    def waiting_pods(self) -> Sequence[WaitingPod]:
        """Returns this profile's pods that wait on Permit."""

    def cancel_binding(self, pod: Pod, reason: str) -> bool:
        """Fails an assumed pod's attempt, even in PreBind. False if its Binding has been sent."""

    def schedules(self, pod: Pod) -> bool:
        """Whether the pod names one of this process's profiles."""

    def activate(self, pods: Iterable[Pod], *, after: float = 0) -> None:
        """Retries these queued pods without backoff: now, or within `after` seconds."""

    def wake(self, plugin: "Plugin", hint: Callable[[Pod], bool] | None = None) -> None:
        """Retries the pods that the plugin rejected, or those of them that `hint` accepts.

        Use it for changes that no `WakeUp` can name, such as in a system outside the cluster.
        """

    def regroup_queue(self) -> None:
        """Has the queue ask `queue_parent` and `queue_rank` about every group again."""

    def reconcile(self, plugin: "Plugin", key: Hashable, *, after: float = 0) -> None:
        """Schedules the plugin's `reconcile` for this key. Requests that wait are merged."""

    def metric(
        self, kind: type[M], name: str, meaning: str, labels: Sequence[str] = (), **options: Any
    ) -> M:
        """Returns a prometheus_client metric, served on `/metrics`. Profiles share it by name."""

    # Plans

    async def decide(self, pod: Pod, view: View) -> Decision:
        """Filters and scores a pod on a view, with this profile's plugins. It changes nothing.

        If a plan is rejected, its pods also get the wake-ups of the filters that left any of them
        no node. Of its successful decisions, the first 64 and the latest keep verdicts and scores.
        """

    def take(self, pod: Pod) -> Pod | None:
        """In `Plugin.plan`: adds a queued pod of this profile to the plan, and returns it.

        Returns None if the pod is not queued, is gated or terminating, or is being bound.
        """

    async def commit(self, decisions: Sequence[Decision]) -> Failure | None:
        """In `Plugin.plan`: assumes, reserves and permits all these pods, or none and says why."""

    # Preemption

    def nominated_node(self, pod: Pod) -> str:
        """Returns a queued pod's nominated node, or "". The pod's status may not show it yet."""

    def nominated_pods(self, node_name: str) -> Sequence[Pod]:
        """Returns the queued pods that are nominated to this node.

        A pod that was nominated under `firm` rules is shown with the highest priority.
        """

    def with_nominees(self, subject: Cycle | Pod) -> View:
        """Returns a cycle's view, or the cluster, with all nominees that the pod must respect.

        A filter sees only each node's own, which is too few for a total over the cluster.
        """

    def dry_run(self, cycle: Cycle, node_names: Iterable[str]) -> Verdicts:
        """Runs the filters on these nodes. Give it a cycle past PreFilter, or its `seeing(...)`."""

    async def preempt(self, decision: Decision) -> Nomination | Rejected:
        """In `post_filter`: waits for earlier victims, or finds and evicts new ones.

        It returns the hook's answer. The plugin must watch `DISRUPTION_BUDGETS`.
        """

    def preemption_state(self, pod: Pod, *, also: Iterable[Pod] = ()) -> PreemptionState:
        """In a cycle: says whether to wait for the pod's victims or `also` these, or to pause.

        The pod is retried when that ends. In a plan, the pods taken are one preemptor.
        """

    def enough_candidates(self, nodes: int) -> int:
        """How many options this profile's preemption looks for, among so many nodes."""

    def judge_together(self, pods: Sequence[Pod]) -> Failure | None:
        """In `plan`: why these pods could not all start on any nodes, if a plugin knows."""

    def victim_rules(self, pods: Sequence[Pod]) -> Sequence[VictimRules] | Rejected:
        """In a cycle: the rules to try in turn for pods that preempt as one, or why none apply.

        They come from a `victim_rules` hook. Without one, the only rule is that of lower priority.
        """

    async def find_victims(
        self,
        decision: Decision,
        *,
        enough: Callable[[int], int] | None = None,
        within_budgets: bool = False,
        besides: Sequence[Pod] = (),
        rules: VictimRules | None = None,
    ) -> VictimSearch:
        """Returns the preemptions that would make a rejected pod fit, ranked as by kube-scheduler.

        `enough` is given the number of nodes on which evictions might help, and returns how many
        options to look for; without it all nodes are tried, while the hook has time. `besides` are
        the victims chosen for other pods of a plan, which use up the same budgets. Without `rules`,
        those of `victim_rules` are tried in turn.

        The plugin must watch `DISRUPTION_BUDGETS`. In a plan, nothing is found unless one of the
        profile's PostFilter plugins does too: disabling DefaultPreemption ends preemption.
        """

    async def trim_victims(
        self,
        pod: Pod,
        options: Sequence[Preemption],
        view: Overlay,
        fits: Callable[[Sequence[Pod]], Awaitable[bool]],
    ) -> Sequence[Preemption]:
        """In `Plugin.plan`: returns, by node, the fewest victims that the whole plan needs.

        `view` lacks the victims of `options`, which were found for `pod` and others. Victims are
        put back into it in turn, and stay if `fits`, which is given them, finds room for the plan.
        Nothing is returned if the rules, by default those of `options`, spare one that is needed.
        """

    def evict(self, preemptor: Pod, preemption: Preemption) -> Eviction:
        """Evicts the victims in the background, and ends lower-priority nominations to the node.

        If the preemptor is not queued or is paused, or a `judge_victim` hook or the profile's
        limits protect any victim, none is evicted and `Eviction.error` says why.
        """

    def protected(self, preemptor: Pod, victims: Sequence[Pod]) -> Mapping[str, Rejected]:
        """In a cycle or `on_change`: says, by UID, why any of these pods must not be evicted.

        It applies the vetoes, the profile's limits and the budgets, for a plugin that evicts pods
        by itself. The plugin must watch `DISRUPTION_BUDGETS`.
        """

    def limit_evictions(
        self,
        *,
        within_budgets: bool = False,
        spare_other_schedulers: bool = False,
        enough: Callable[[int], int] | None = None,
    ) -> None:
        """In a plugin's `__init__`: restricts every eviction in the profile, by any plugin.

        A limit cannot be lifted again. For `within_budgets`, watch `DISRUPTION_BUDGETS`. `enough`
        becomes the profile's `enough_candidates`.
        """

    # Held room

    def enqueue(self, plugin: "Plugin", pod: Pod) -> Pod:
        """Queues and returns a stand-in: a copy of `pod` that exists only in the scheduler.

        It is scheduled like any pod, but only `plugin` binds it. Then it holds room until released.
        """

    def hold(
        self,
        plugin: "Plugin",
        pod: Pod,
        node_name: str,
        claims: Claims | None = None,
        terms: Hold | None = None,
    ) -> Pod:
        """Holds room for the pod on a node, even if it does not fit, and returns the held pod.

        That is a stand-in, unless the terms have a priority. With one, the room is held for the pod
        itself until it is placed or deleted, and a call in a cycle takes effect at once. Without
        `claims`, the pod keeps those that it has on that node.
        """

    def claims_to_keep(self, pod: Pod) -> Claims:
        """Returns the `claims` with which a hold keeps what a bound pod has, such as devices."""

    def end_hold(self, terms: Hold, pods: Iterable[Pod] | None = None) -> None:
        """Ends a hold, or its part for these held pods, and wakes the pods that it kept out."""

    def holds(self) -> Mapping[Hold, Pod]:
        """Returns every plugin's holds that have a priority, each with one of its pods."""

    def with_holds(self, cycle: Cycle) -> View:
        """Returns the cycle's view with the pods of the holds that its pod must respect placed."""

    def release(self, stand_in: Pod) -> None:
        """Removes a stand-in, queued or placed, and wakes the pods that could use its room."""

    # The API server

    def record_event(
        self, kind: Kind[Any], about: Object, reason: str, note: str, *, warning: bool = False
    ) -> None:
        """Writes an Event in the background."""

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str] = EMPTY) -> None:
        """Creates the Binding. It raises only once the pod is known not to be on that node."""

    async def assume(self, kind: Kind[Any], written: Object) -> None:
        """Puts the reply to an update in the cache, until the watch has caught up with it.

        It returns once every view shows it, so it cannot be used in the scheduling cycle.
        """

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = "application/json",
    ) -> bytes:
        """Calls the API server and returns the reply's body. A refusal raises `ApiError`."""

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
    """A pod that waits on Permit."""

    @property
    def pod(self) -> Pod:
        """The pod, with its `node_name` set."""

    @property
    def waiting_for(self) -> Collection[str]:
        """The plugins that have yet to allow it."""

    def allow(self, plugin: "Plugin") -> None:
        """Ends this plugin's wait.

        The pod is bound once no plugin makes it wait.
        """

    def reject(self, plugin: "Plugin", reason: str) -> None:
        """Fails the attempt.

        The pod is unreserved and returns to the queue.
        """


class Handle(Protocol):
    """A plugin's access to the scheduler, as `self.handle`.

    Each profile has one. Calls that change the queue or the cache take effect between cycles. A
    controller, which runs in another thread, may use only those calls, `now`, `record_event` and
    `metric`.
    """

    @property
    def profile_name(self) -> str:
        """The profile's `schedulerName`."""

    @property
    def cluster(self) -> View:
        """The live cache, for use outside a cycle.

        It includes assumed pods. Do not keep one of its arrays across an `await`.
        """

    @property
    def is_dry_run(self) -> bool:
        """Whether Berth only decides, as in `berth explain`.

        Writes are then refused, and neither `on_failure` nor any hook from `reserve` on runs.
        `commit` and `evict` count only until the cycle ends, so a `plan` must undo any state that
        it leaves for later hooks.
        """

    def now(self) -> float:
        """Seconds since the epoch, virtual in tests and simulations."""

    def shared(self, cls: Callable[[*Ts], T], *args: *Ts) -> T:
        """Returns one instance of the class for all plugins.

        All profiles share it. It is built with the `args` of the first call.
        """

    def why_forbidden(self, *kinds: Kind[Any]) -> str:
        """Names the missing right to a `dispensable` kind, if any.

        Such a kind has no objects, so keep the pods that need it pending with this reason. All
        pending pods are retried when the answer changes.
        """

    def permit_plugins(self) -> Collection[str]:
        """The names of the profile's Permit plugins.

        It does not work in `__init__`.
        """

    def waiting_pods(self) -> Sequence[WaitingPod]:
        """The profile's pods that wait on Permit."""

    def cancel_binding(self, pod: Pod, reason: str) -> bool:
        """Fails an assumed pod's attempt, and returns False if too late.

        It works even during PreBind, until the Binding has been sent.
        """

    def schedules(self, pod: Pod) -> bool:
        """Whether the pod names one of Berth's profiles."""

    def activate(self, pods: Iterable[Pod], *, after: float = 0) -> None:
        """Retries queued pods without backoff.

        They are retried now, or within `after` seconds.
        """

    def wake(self, plugin: "Plugin", hint: Callable[[Pod], bool] | None = None) -> None:
        """Retries pods that the plugin rejected.

        With `hint`, only the pods that it accepts are retried. Use it for changes that no `WakeUp`
        can name, such as those in a system outside the cluster.
        """

    def regroup_queue(self) -> None:
        """Asks `queue_parent` and `queue_rank` again."""

    def reconcile(self, plugin: "Plugin", key: Hashable, *, after: float = 0) -> None:
        """Schedules the plugin's `reconcile` hook.

        Waiting requests for one key are merged, and the earliest counts.
        """

    def metric(
        self, kind: type[M], name: str, meaning: str, labels: Sequence[str] = (), **options: Any
    ) -> M:
        """Returns a prometheus_client metric for `/metrics`.

        Profiles that ask for the same name share the metric.
        """

    # Plans

    async def decide(self, pod: Pod, view: View) -> Decision:
        """Filters and scores a pod, changing nothing.

        If a plan is rejected, its pods also get the wake-ups of every filter that left one of them
        without a node. In a plan, only the first 64 successful decisions and the latest keep their
        verdicts and scores.
        """

    def take(self, pod: Pod) -> Pod | None:
        """In `plan`: adds a queued pod to the plan.

        It returns the pod, or None if the pod is not queued in this profile, is gated or
        terminating, or is being bound.
        """

    async def commit(self, decisions: Sequence[Decision]) -> Failure | None:
        """In `plan`: assumes, reserves and permits all pods or none."""

    # Preemption

    def nominated_node(self, pod: Pod) -> str:
        """A queued pod's nominated node, if any.

        The pod's status may not show it yet.
        """

    def nominated_pods(self, node_name: str) -> Sequence[Pod]:
        """The pods nominated to the node.

        A pod that was nominated under `firm` rules is shown with the highest priority.
        """

    def with_nominees(self, subject: Cycle | Pod) -> View:
        """Returns the view with nominated pods placed.

        It adds every nominee that the pod must respect to the cycle's view or, given a pod, to the
        cluster. Use it for a total over the cluster: a filter's own view has the nominees of only
        the node that is being filtered.
        """

    def dry_run(self, cycle: Cycle, node_names: Iterable[str]) -> Verdicts:
        """Runs the filters on these nodes.

        Give it a cycle that has passed PreFilter, or the result of that cycle's `seeing`.
        """

    async def preempt(self, decision: Decision) -> Nomination | Rejected:
        """In `post_filter`: preempts as DefaultPreemption does.

        It waits for the pod's earlier victims, or else finds and evicts new ones, and returns the
        hook's answer. The plugin must watch `DISRUPTION_BUDGETS`.
        """

    def preemption_state(self, pod: Pod, *, also: Iterable[Pod] = ()) -> PreemptionState:
        """Says whether the pod must wait before it evicts again.

        Call it in a cycle. `also` names further pods to wait for. The pod is retried when the wait
        ends. In a plan, all the taken pods count as one preemptor.
        """

    def enough_candidates(self, nodes: int) -> int:
        """The profile's value for `enough` in `find_victims`."""

    def judge_together(self, pods: Sequence[Pod]) -> Failure | None:
        """In `plan`: asks the `judge_together` hooks."""

    def victim_rules(self, pods: Sequence[Pod]) -> Sequence[VictimRules] | Rejected:
        """Asks the `victim_rules` hooks.

        Call it in a cycle. If no hook answers, the only rule is that of lower priority.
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
        """Ranks the preemptions that would make a rejected pod fit.

        The ranking is kube-scheduler's, and no option has a victim that could be put back. Once
        half of the hook's time has passed, the search returns the best that it has. If it finds
        nothing, the filters and vetoes that stopped it will wake the pod.

        - `enough` is given the number of nodes where evictions might help, and returns how many
          options to look for. Without it, all nodes are tried.
        - `besides` are the victims chosen for other pods of a plan, which use up the same budgets.
        - Without `rules`, those of `victim_rules` are tried in turn.

        The plugin must watch `DISRUPTION_BUDGETS`. In a plan, nothing is found unless one of the
        profile's PostFilter plugins watches them too, so disabling DefaultPreemption also stops
        gangs from preempting.
        """

    async def trim_victims(
        self,
        pod: Pod,
        options: Sequence[Preemption],
        view: Overlay,
        fits: Callable[[Sequence[Pod]], Awaitable[bool]],
    ) -> Sequence[Preemption]:
        """In `plan`: drops the victims that the plan does not need.

        `options` were found for `pod` and the plan's other pods, and `view` lacks their victims.
        The victims are put back in turn, and are spared if `fits`, which is given them, says that
        the plan still fits. The result has one preemption for each node. It is empty if the rules
        of the search forbid evicting a victim that is needed.
        """

    def evict(self, preemptor: Pod, preemption: Preemption) -> Eviction:
        """Evicts the victims in the background.

        Nominations of lower priority to the node end. No victim is evicted if the preemptor is not
        queued, if its preemption is paused, or if a `judge_victim` hook or the profile's limits
        protect any victim. `Eviction.error` then says why, and the preemptor loses its nomination.
        A stand-in is never a victim.
        """

    def protected(self, preemptor: Pod, victims: Sequence[Pod]) -> Mapping[str, Rejected]:
        """Says, by UID, why pods must not be evicted.

        A plugin that deletes pods through `request` bypasses the vetoes, the profile's limits and
        the budgets, so it should ask here first, in a cycle or in `on_change`. The plugin must
        watch `DISRUPTION_BUDGETS`.
        """

    def limit_evictions(
        self,
        *,
        within_budgets: bool = False,
        spare_other_schedulers: bool = False,
        enough: Callable[[int], int] | None = None,
    ) -> None:
        """In `__init__`: restricts all the profile's evictions.

        A limit binds every plugin and cannot be lifted. With `within_budgets`, victims go through
        the Eviction API, and the plugin must watch `DISRUPTION_BUDGETS`. `enough` becomes the
        profile's `enough_candidates`.
        """

    # Held room

    def enqueue(self, plugin: "Plugin", pod: Pod) -> Pod:
        """Queues and returns a stand-in for the pod.

        A stand-in is a copy that exists only in the scheduler. It is scheduled like any pod, but
        only `plugin` binds it. It then occupies its node until `release`.
        """

    def hold(
        self,
        plugin: "Plugin",
        pod: Pod,
        node_name: str,
        claims: Claims | None = None,
        terms: Hold | None = None,
    ) -> Pod:
        """Holds capacity for the pod, even if it does not fit.

        It returns the held pod. That is a stand-in, unless `terms` has a priority. With a priority,
        the hold lasts until a pod of that UID is placed or deleted, and a call in a cycle takes
        effect at once. Without `claims`, the pod keeps those that it has on that node.

        Holds are not stored, so the plugin must make them again after a restart.
        """

    def claims_to_keep(self, pod: Pod) -> Claims:
        """Asks the `claims_to_keep` hooks.

        To keep what a bound pod has, such as its devices, hold a copy with another UID and pass
        these claims.
        """

    def end_hold(self, terms: Hold, pods: Iterable[Pod] | None = None) -> None:
        """Ends a hold, wholly or for these pods.

        The pods that it kept out are woken.
        """

    def holds(self) -> Mapping[Hold, Pod]:
        """All holds with a priority, each with one of its pods."""

    def with_holds(self, cycle: Cycle) -> View:
        """Returns the view with held pods placed.

        It adds the pods of every hold that the cycle's pod must respect.
        """

    def release(self, stand_in: Pod) -> None:
        """Removes a stand-in.

        The stand-in may be queued or placed. The pods that could use its capacity are woken.
        """

    # The API server

    def record_event(
        self, kind: Kind[Any], about: Object, reason: str, note: str, *, warning: bool = False
    ) -> None:
        """Writes an Event.

        The write happens in the background.
        """

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str] = EMPTY) -> None:
        """Creates the Binding.

        It raises only once the pod is known not to be on that node.
        """

    async def assume(self, kind: Kind[Any], written: Object) -> None:
        """Caches an object that the plugin has just written.

        Give it the API server's reply, which stays in the cache until the watch has caught up. The
        call returns once every view shows the object, so it cannot be used in the scheduling cycle.
        """

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = "application/json",
    ) -> bytes:
        """Calls the API server, or raises `ApiError`.

        It uses Berth's own rights, and returns the body of the reply.
        """

"""The base class of plugins, with every hook that one can have.

Declare each new hook here with `@hook`, so that it runs only in plugins that mark it too.
"""

from collections.abc import (
    Awaitable,
    Collection,
    Hashable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
    Set,
)
from typing import Any, ClassVar, TypeAlias, TypeVar

import msgspec

from scheduler.model.frozen import EMPTY
from scheduler.model.kind import Kind
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.sdk.arrays import Rejections, Scores
from scheduler.sdk.attachments import hook
from scheduler.sdk.cycle import Cycle, Transformed
from scheduler.sdk.decision import Decision, Failure
from scheduler.sdk.explanation import Explanation, Question
from scheduler.sdk.handle import Handle
from scheduler.sdk.nodes import Nodes
from scheduler.sdk.preemption import Preemption, VictimRules
from scheduler.sdk.status import Nomination, Rejected, Skip, Wait
from scheduler.sdk.tally import Claims, Tally
from scheduler.sdk.wakeups import ClusterEvent, WakeUp

T = TypeVar("T")
MayAwait: TypeAlias = T | Awaitable[T]
"""The return type of a hook that can be a `def` or an `async def`."""


class Args(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The base class of a plugin's args.

    A configuration gives the fields in camel case. Raise `ValueError` in `__post_init__` to refuse
    a value.
    """


class Plugin:
    """The base class of plugins: override the hooks that you need.

    A hook that returns None lets the attempt go on. A hook that returns `MayAwait` can be an
    `async def`. No hook may block, because nothing is scheduled meanwhile.

    If a hook raises, times out or returns a wrong value, that one attempt fails and the pod is
    retried after backoff. A failure of a hook that only observes, such as `unreserve` or
    `on_change`, is logged.
    """

    name: ClassVar[str] = "Plugin"
    """The name in configurations, by default the class name."""
    tallies: ClassVar[tuple[Tally[Any], ...]] = ()
    """The tallies that the plugin reads."""
    watches: ClassVar[tuple[Kind[Any], ...]] = ()
    """The kinds to cache and to report to `on_change`.

    Pods and nodes are always cached. Berth's role needs `list` and `watch` for each kind. Plugins
    that name the same resource and field selector share one watch.
    """
    node_local: ClassVar[bool] = False
    """Declares that the filter ignores other nodes' pods.

    Preemption can then try many nodes in one dry run.
    """
    uses_baseline: ClassVar[bool] = False
    """Declares that `filter_nodes` counts other nodes' pods in `Nodes.baseline`.

    Preemption can then try many nodes in one dry run. With neither this nor `node_local`, a dry run
    calls the filter once for each node.
    """
    timeouts: Mapping[str, float] = EMPTY
    """Timeouts in seconds, by hook name."""
    prefetches_at_once: int = 64
    """The limit on concurrent `prefetch` calls.

    The limit is per profile. Waiting calls start by priority, and namespaces take turns.
    """

    args: Args
    """The configured args.

    Annotate this attribute with your subclass of `Args`.
    """

    def __init_subclass__(cls) -> None:
        cls.name = cls.__dict__.get("name", cls.__name__)

    def __init__(self, args: Args, handle: Handle) -> None:
        """Runs once per profile, and keeps both arguments as attributes."""
        self.args = args
        self.handle = handle

    @classmethod
    def kinds(cls, args: Any) -> tuple[Kind[Any], ...]:
        """A class method that replaces `watches` when the args matter."""
        return cls.watches

    # The queue

    def pre_enqueue(self, pod: Pod) -> Rejected | None:
        """Keeps a pod out of the queue until a wake-up."""
        raise NotImplementedError

    def queue_sort(self, pod: Pod, queued_at: float) -> tuple[Any, ...]:
        """Returns the sort key, lowest first.

        The key stays fixed while the pod waits. For an order that changes, use `queue_group`.
        """
        raise NotImplementedError

    @hook
    def queue_group(self, pod: Pod) -> Hashable:
        """Returns the pod's group, for fair queueing.

        The group must depend on the pod alone, whether it is pending or placed. The queue serves
        the top-level group with the lowest `queue_rank`, then the lowest of its children, and so
        on. `queue_sort` orders the pods of a group and breaks ties. After 128 failed attempts in a
        row, one turn goes to the groups in rotation.

        Only one plugin may group the queue, and its first instance answers for all profiles.
        """
        raise NotImplementedError

    @hook
    def queue_parent(self, group: Any) -> Hashable:
        """Returns the group's parent, or None."""
        raise NotImplementedError

    @hook
    def queue_rank(self, group: Any, pod: Pod) -> tuple[float, ...]:
        """Ranks a group among its siblings, lowest first.

        `pod` is the group's next pod. The hook runs again whenever a pod of the group or of a
        descendant is queued, placed, changed or removed. After any other change to ranks or
        parents, call `Handle.regroup_queue`. If the hook fails, the group goes last.
        """
        raise NotImplementedError

    def wake_ups(self) -> Iterable[WakeUp]:
        """Returns the events that retry pods this plugin rejected.

        Without this hook, any change to the pod, a node, a placed pod or a watched kind does.
        """
        raise NotImplementedError

    @hook
    def prefetch_key(self, pod: Pod) -> Hashable:
        """Returns what to fetch for the pod, or None.

        The key must depend on the pod alone. A pod whose key is None never waits for `prefetch`.
        For one call per pod, return `pod.uid`.
        """
        raise NotImplementedError

    @hook
    def prefetch(self, key: Any) -> MayAwait[Any]:
        """Fetches data for `Cycle.prefetched` while other pods are scheduled.

        - Pods that wait for equal keys share one call, so they must not change its answer.
        - Each attempt gets a new call, which starts once the pod has reached the head of the queue.
          The call is repeated if the key changes or the pod's turn takes over 30 s to come.
        - If the call fails or times out, the attempts of its pods fail. To schedule them anyway,
          catch the error and return a default.
        - Pods of equal priority overtake a waiting pod. A pod of lower priority waits for a running
          call for 0.25 s or twice the last call's duration, and for a backlog of calls while the
          service answers within a second. Longer waits get a fifth of the scheduler's time.
        - A plan starts over once all the pods that it has taken have their answers.
        - `berth explain`, the web page and a shadow call the hook too, and keep each answer for 30
          s. So it must have no side effect.
        """
        raise NotImplementedError

    def plan(self, cycle: Cycle) -> MayAwait[Rejected | None]:
        """Places several pods together, through `Handle.take`, `decide` and `commit`.

        `Rejected` fails every taken pod that was not committed. After None, those pods return to
        the queue, and `cycle.pod` gets an ordinary cycle unless it was committed. The plugin's
        `pre_bind` runs after every other plugin's.
        """
        raise NotImplementedError

    def signature(self, cycle: Cycle) -> object:
        """Returns what the plugin reads of the pod, so that results can be reused.

        Berth filters and scores only once for consecutive pods with equal requests and signatures.
        The decisions stay the same, and `claim` and all later hooks still run for each pod. A
        profile gets this only if every plugin that filters, scores or transforms has a signature or
        `@depends_on`, and if it has no extender. `berth check` names the plugins that prevent it.

        A signature is any comparable value. It must cover what the plugin, its tallies and its
        queries read of the pod, of watched kinds and of the plugin's own state. Return None unless
        all of these hold:

        - A node's verdict and raw score follow from the signature, that node, and
          `nodes.count_pods`, `tally`, `requested` and `free` for it. These include
          `nodes.imagined_pods`, and `cycle.view` does not.
        - `normalize_scores` reads nothing but the scores.
        - What the hooks store in the cycle follows from the signature and is never changed in
          place, since the next pods get it too.

        A subclass that overrides a filtering or scoring hook must override this hook as well.
        """
        raise NotImplementedError

    # Filtering

    def pre_filter(self, cycle: Cycle) -> MayAwait[Rejected | Skip | Set[str] | None]:
        """Rejects the pod, or names the only nodes to filter.

        `SKIP` leaves out this plugin's filter. The hook is then asked again if capacity is held
        against the pod, with the held pods in the view. No other pod is scheduled while the hook
        waits, so call services in `prefetch`.
        """
        raise NotImplementedError

    def filter(self, cycle: Cycle, node: Node) -> Rejected | None:
        """Filters one node.

        It runs after every `filter_nodes`. Without `@depends_on`, Berth tries only a sample of a
        large cluster.
        """
        raise NotImplementedError

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections | None:
        """Filters many nodes at once."""
        raise NotImplementedError

    def post_filter(
        self, cycle: Cycle, decision: Decision
    ) -> MayAwait[Nomination | Rejected | None]:
        """Runs when no node fits, usually to preempt."""
        raise NotImplementedError

    def beyond_eviction(self, cycle: Cycle, nodes: Nodes) -> Rejections | None:
        """Returns the rejections that preemption cannot cure.

        They are those of this plugin's filter that would remain if every pod of lower priority were
        evicted. The hook only saves time: preemption skips those nodes.
        """
        raise NotImplementedError

    @hook
    def judge_together(self, pods: Sequence[Pod]) -> Rejected | None:
        """Rejects a gang that no choice of nodes could admit.

        A quota is an example. The gang's plugin asks through `Handle.judge_together`.
        """
        raise NotImplementedError

    @hook
    def victim_rules(
        self, cycle: Cycle, pods: Sequence[Pod]
    ) -> Sequence[VictimRules] | Rejected | None:
        """Says which pods these preemptors may evict.

        The pods preempt as one, and the cycle is the first pod's. The rules replace the rule of
        lower priority for single pods, gangs and Reservations. They are tried in turn, and victims
        of two rules are never mixed. `Rejected` forbids preemption. The first plugin that does not
        return None decides.
        """
        raise NotImplementedError

    @hook
    def on_eviction(self, preemptor: Pod, preemption: Preemption) -> None:
        """Runs when any plugin's eviction starts."""
        raise NotImplementedError

    def judge_victim(self, cycle: Cycle, victim: Pod) -> Rejected | int | None:
        """Vetoes an eviction, or returns a cost that outweighs priorities.

        Every victim passes this hook, whichever plugin or extender chose it. Victims that were
        chosen earlier, also for other preemptors, are absent from `cycle.view` or shown as
        terminating. So a plugin that protects a team's last pod must not count terminating pods.
        After a veto, a node gets one more try with other victims.
        """
        raise NotImplementedError

    @hook
    def victim_groups(self, cycle: Cycle, victims: Sequence[Pod]) -> Iterable[Collection[str]]:
        """Returns the UIDs of each gang that these evictions would break.

        Such a group counts as one victim, and its other pods are evicted before any pod outside it.
        The hook is asked only about victims to which `judge_victim` gives a cost.
        """
        raise NotImplementedError

    @hook
    def still_holds(self, victim: Pod, preemptor: Pod) -> bool:
        """Whether a deleted victim still occupies something, such as a volume.

        The preemptor then waits for up to two minutes before it evicts again.
        """
        raise NotImplementedError

    # Scoring

    def pre_score(self, cycle: Cycle, nodes: Nodes) -> Skip | None:
        """Runs before scoring, with the feasible nodes.

        `SKIP` leaves out this plugin's score.
        """
        raise NotImplementedError

    def score(self, cycle: Cycle, node: Node) -> int:
        """Scores one node.

        After `normalize_scores`, a score must lie between 0 and 100.
        """
        raise NotImplementedError

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        """Scores all feasible nodes at once."""
        raise NotImplementedError

    def normalize_scores(self, cycle: Cycle, scores: Scores) -> Scores:
        """Brings the plugin's scores into 0 to 100.

        Without this hook, they must lie in that range already.
        """
        raise NotImplementedError

    def claim(self, cycle: Cycle, node: Node) -> Claims | None:
        """Returns what this placement adds to tallies.

        The amounts count until the watch shows the pod as bound. A stand-in keeps its claims, and a
        nominated pod gets those that it would make once its victims have left. The hook must have
        no side effect, since it also runs for plans that are never committed.
        """
        raise NotImplementedError

    @hook
    def claims_to_keep(self, pod: Pod) -> Claims | None:
        """Returns claims on what a bound pod uses, such as devices.

        A plugin that holds the pod's place asks through `Handle.claims_to_keep`.
        """
        raise NotImplementedError

    # Committing and binding

    def reserve(self, cycle: Cycle, node: Node) -> MayAwait[Rejected | None]:
        """Runs once the pod is assumed on the node.

        `Rejected` takes the pod off the node again.
        """
        raise NotImplementedError

    def unreserve(self, cycle: Cycle, node: Node) -> None:
        """Undoes `reserve` after a failure.

        Plugins are called in reverse order, even those whose `reserve` never ran.
        """
        raise NotImplementedError

    def permit(self, cycle: Cycle, node: Node) -> MayAwait[Rejected | Wait | None]:
        """Allows, rejects or delays the binding.

        After a second of `Wait`, the pod gets the condition and the Event `WaitingOnPermit`.
        """
        raise NotImplementedError

    def pre_bind(self, cycle: Cycle, node: Node) -> MayAwait[Rejected | None]:
        """Runs before binding, concurrently with later cycles.

        It is cancelled if the pod or the node is deleted. `unreserve` does not wait for it to end.
        """
        raise NotImplementedError

    def bind(self, cycle: Cycle, node: Node) -> MayAwait[Rejected | Skip | None]:
        """Binds the pod.

        Use `Handle.bind`, or return `SKIP` to ask the next plugin.
        """
        raise NotImplementedError

    def post_bind(self, cycle: Cycle, node: Node) -> MayAwait[None]:
        """Runs once the pod is bound."""
        raise NotImplementedError

    @hook
    def review_failure(self, pod: Pod, failure: Failure) -> Rejected | None:
        """Adds a reason to a rejected pod's message.

        If the rejection has a `condition`, that becomes the reason in the pod's condition.
        """
        raise NotImplementedError

    def on_failure(self, pod: Pod, failure: Failure) -> bool | None:
        """Runs after every failed attempt.

        Return True to suppress the pod's condition and Event. The pod is retried as usual. Nothing
        else reports the failure of a stand-in.
        """
        raise NotImplementedError

    # Outside the scheduling and binding cycles

    def on_change(self, event: ClusterEvent[Any]) -> Iterator[object] | None:
        """Runs on every replica when a watched object changes.

        It runs between cycles, after the cache has changed, and its calls to the handle take effect
        before the next cycle. For long work, return a generator: all its steps run before the next
        event and the next cycle, and other tasks can run between them.

        Name `NODES` or `PODS` in `watches` to receive their events too.

        - A pod that has finished counts as deleted.
        - An update that cannot matter to scheduling has an empty `change`. A node's heartbeat and a
          running pod's readiness may not arrive at all, so `resource_version` can be out of date.
        - Other schedulers' pending pods are not cached, so each version arrives as `ADDED`.
        """
        raise NotImplementedError

    def reconcile(self, key: Any) -> MayAwait[float | None]:
        """Does the work requested by `Handle.reconcile`, on the leader.

        It runs concurrently with cycles, and may return the seconds after which to run again. One
        key never runs twice at once. Eight keys of each type run at once, so give timers and slow
        writes keys of different types. A failure is retried with a backoff of 0.1 s to 30 s.
        """
        raise NotImplementedError

    def background(self) -> MayAwait[None]:
        """Runs on every replica once the cluster has been read.

        If it raises, it is started again.
        """
        raise NotImplementedError

    @hook
    def close(self) -> MayAwait[None]:
        """Closes clients when the scheduler stops.

        By then, `background` and all `prefetch` calls have been cancelled.
        """
        raise NotImplementedError

    @hook
    def explain(self, question: Question) -> MayAwait[Explanation | None]:
        """Answers a question of `berth explain`.

        Return None for a question that you do not know. If the hook fails, the output has a note in
        place of its answer. After three failures, it gets no more questions of that type.
        """
        raise NotImplementedError

    # Transformers: what they change lasts until scoring ends

    def before_pre_filter(self, cycle: Cycle) -> Transformed | Rejected | None:
        """Transforms the cycle before PreFilter."""
        raise NotImplementedError

    def after_pre_filter(self, cycle: Cycle) -> Transformed | Rejected | None:
        """Transforms the cycle after PreFilter."""
        raise NotImplementedError

    def before_filter(self, cycle: Cycle) -> Transformed | Rejected | None:
        """Transforms the cycle once, before the filters."""
        raise NotImplementedError

    def after_post_filter(self, cycle: Cycle, decision: Decision) -> None:
        """Observes the outcome of PostFilter."""
        raise NotImplementedError

    def before_score(self, cycle: Cycle, nodes: Nodes) -> Transformed | None:
        """Transforms the cycle before scoring.

        With only one feasible node, neither this hook nor any scoring runs.
        """
        raise NotImplementedError

    # Object transformers: every profile sees their changes, which never reach the API server

    def transform_pod(self, pod: Pod) -> Pod | None:
        """Changes every pod before it is cached.

        It runs on each stored version of a pod, whatever the pod's scheduler. It should depend only
        on the pod and the args, so that a node is charged the same after a restart. If it fails, a
        pending pod is not scheduled, and a placed pod counts without this change.
        """
        raise NotImplementedError

    def transform_node(self, node: Node) -> Node | None:
        """Changes every node before it is cached.

        It runs on each stored version. If it fails, the node takes no pods until it next changes.
        """
        raise NotImplementedError

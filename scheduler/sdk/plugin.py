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
    """The base of a plugin's args. Raise `ValueError` in `__post_init__` to refuse a value."""


class Plugin:
    """Override the hooks that you need: they decide the plugin's extension points.

    Each profile makes its own instance. Annotate `args` with a subclass of `Args` to take some.
    A hook that raises fails that one attempt.
    """

    name: ClassVar[str] = "Plugin"
    """The class name, unless set."""
    tallies: ClassVar[tuple[Tally[Any], ...]] = ()
    """The tallies that the cache is to keep for this plugin."""
    watches: ClassVar[tuple[Kind[Any], ...]] = ()
    """Kinds to cache besides pods and nodes, for `View.get`, `View.find` and events."""
    node_local: ClassVar[bool] = False
    """Set it if a node's filter result never depends on other nodes' pods. Dry runs get faster."""
    uses_baseline: ClassVar[bool] = False
    """Set it if `filter_nodes` reads other nodes' pods only in `Nodes.baseline`: the same gain."""
    timeouts: Mapping[str, float] = EMPTY
    """Timeouts in seconds by hook name, which replace the defaults of awaited hooks."""
    prefetches_at_once: int = 64
    """How many calls of `prefetch` may run at the same time."""

    args: Args
    """The args from the configuration. Annotate it with your subclass of `Args`."""

    def __init_subclass__(cls) -> None:
        cls.name = cls.__dict__.get("name", cls.__name__)

    def __init__(self, args: Args, handle: Handle) -> None:
        """Each profile makes its own instance. Both arguments are kept as attributes."""
        self.args = args
        self.handle = handle

    @classmethod
    def kinds(cls, args: Any) -> tuple[Kind[Any], ...]:
        """Returns the kinds to watch. Override it if they depend on the args."""
        return cls.watches

    # The queue

    def pre_enqueue(self, pod: Pod) -> Rejected | None:
        """Keeps a pod out of the queue, until one of this plugin's wake-ups."""
        raise NotImplementedError

    def queue_sort(self, pod: Pod, queued_at: float) -> tuple[Any, ...]:
        """Returns the pod's sort key. The pod with the lowest key is scheduled first."""
        raise NotImplementedError

    @hook
    def queue_group(self, pod: Pod) -> Hashable:
        """Returns the group of a pending or placed pod. It must depend on the pod alone.

        The queue then serves groups by `queue_rank`, and `queue_sort` orders the pods of each.
        """
        raise NotImplementedError

    @hook
    def queue_parent(self, group: Any) -> Hashable:
        """Returns the group above this one, or None. Groups compete with their siblings."""
        raise NotImplementedError

    @hook
    def queue_rank(self, group: Any, pod: Pod) -> tuple[float, ...]:
        """Ranks a group whose next pod is `pod`. The lowest rank is served first.

        It is asked again when a pod of the group or of one below it is queued, placed, changed or
        removed. After any other change to ranks or parents, call `Handle.regroup_queue`.
        """
        raise NotImplementedError

    def wake_ups(self) -> Iterable[WakeUp]:
        """Returns the events that requeue a pod which this plugin rejected. By default, any."""
        raise NotImplementedError

    @hook
    def prefetch_key(self, pod: Pod) -> Hashable:
        """Returns what `prefetch` is to fetch for the pod, or None if the pod needs nothing."""
        raise NotImplementedError

    @hook
    def prefetch(self, key: Any) -> MayAwait[Any]:
        """Fetches data before a pod's turn, while other pods are scheduled: see `Cycle.prefetched`.

        Pods that wait for the same key share a call. If it fails, so does their attempt.
        """
        raise NotImplementedError

    def plan(self, cycle: Cycle) -> MayAwait[Rejected | None]:
        """Places the next pod together with others, by the handle's `take`, `decide` and `commit`.

        `Rejected` fails every pod of the plan that was not committed. After None, taken pods return
        to the queue, and `cycle.pod` gets an ordinary cycle unless it was committed. The plugin's
        `pre_bind` runs after every other plugin's.
        """
        raise NotImplementedError

    def signature(self, cycle: Cycle) -> object:
        """Returns all that the plugin's results depend on, apart from nodes and placed pods.

        The engine reuses filter results and scores for pods with equal signatures. Return None if
        placing the pod could change another node's result, or any result except through tallies.
        """
        raise NotImplementedError

    # Filtering

    def pre_filter(self, cycle: Cycle) -> MayAwait[Rejected | Skip | Set[str] | None]:
        """Rejects the pod outright, or returns the names of the only nodes to filter.

        `SKIP` leaves out this plugin's filter.
        """
        raise NotImplementedError

    def filter(self, cycle: Cycle, node: Node) -> Rejected | None:
        """Filters one node that every `filter_nodes` has passed.

        Without `@depends_on`, only a sample of a large cluster is tried.
        """
        raise NotImplementedError

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections | None:
        """Filters all nodes at once: returns each reason, with a mask of the nodes it rejects."""
        raise NotImplementedError

    def post_filter(
        self, cycle: Cycle, decision: Decision
    ) -> MayAwait[Nomination | Rejected | None]:
        """Runs when no node fits, to make room for a later attempt."""
        raise NotImplementedError

    def beyond_eviction(self, cycle: Cycle, nodes: Nodes) -> Rejections | None:
        """Returns this filter's rejections that evicting all lower-priority pods would not lift.

        It is only an optimization: preemption skips the dry runs on those nodes.
        """
        raise NotImplementedError

    @hook
    def judge_together(self, pods: Sequence[Pod]) -> Rejected | None:
        """Rejects pods that must start together, such as a gang, if no nodes could let them."""
        raise NotImplementedError

    @hook
    def victim_rules(
        self, cycle: Cycle, pods: Sequence[Pod]
    ) -> Sequence[VictimRules] | Rejected | None:
        """Returns the rules to try in turn for these pods, which preempt as one, or why none apply.

        They replace the rule of lower priority in every search that is given no `rules`. The cycle
        is that of the first pod. Of several plugins, the first that does not return None counts.
        """
        raise NotImplementedError

    @hook
    def on_eviction(self, preemptor: Pod, preemption: Preemption) -> None:
        """Runs when the eviction of these victims starts, whichever plugin asked for it."""
        raise NotImplementedError

    def judge_victim(self, cycle: Cycle, victim: Pod) -> Rejected | int | None:
        """Forbids evicting `victim` for this pod, or returns a cost that outweighs priorities.

        Victims that were chosen earlier are absent from `cycle.view`, or shown as terminating.
        """
        raise NotImplementedError

    @hook
    def victim_groups(self, cycle: Cycle, victims: Sequence[Pod]) -> Iterable[Collection[str]]:
        """Returns each group of pods, as UIDs, that is of no more use once these victims are gone.

        Such a group counts as one victim, and its other pods go before any pod outside it. The
        hook is asked only about victims to which `judge_victim` gives a cost.
        """
        raise NotImplementedError

    @hook
    def still_holds(self, victim: Pod, preemptor: Pod) -> bool:
        """Whether a victim that is gone has yet to free something, such as an attachment.

        The preemptor then waits, for up to two minutes.
        """
        raise NotImplementedError

    # Scoring

    def pre_score(self, cycle: Cycle, nodes: Nodes) -> Skip | None:
        """Runs before any score, with the feasible nodes. `SKIP` leaves out this plugin's score."""
        raise NotImplementedError

    def score(self, cycle: Cycle, node: Node) -> int:
        """Scores one node. After `normalize_scores`, a score must lie between 0 and 100."""
        raise NotImplementedError

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        """Scores all feasible nodes at once, which is faster than `score`."""
        raise NotImplementedError

    def normalize_scores(self, cycle: Cycle, scores: Scores) -> Scores:
        """Brings this plugin's scores into 0 to 100. Without it they must lie there already."""
        raise NotImplementedError

    def claim(self, cycle: Cycle, node: Node) -> Claims | None:
        """Returns what the pod adds to tallies on this node, until the watch shows it bound.

        It must have no side effect: it also runs for the pods of a plan that is never committed.
        """
        raise NotImplementedError

    @hook
    def claims_to_keep(self, pod: Pod) -> Claims | None:
        """Returns what a bound pod has through other objects, as claims for a held copy of it."""
        raise NotImplementedError

    # Committing and binding

    def reserve(self, cycle: Cycle, node: Node) -> MayAwait[Rejected | None]:
        """Runs once the pod is assumed on the node. `Rejected` takes the pod off it again."""
        raise NotImplementedError

    def unreserve(self, cycle: Cycle, node: Node) -> None:
        """Runs on any later failure, in reverse order, even if this `reserve` never ran."""
        raise NotImplementedError

    def permit(self, cycle: Cycle, node: Node) -> MayAwait[Rejected | Wait | None]:
        """Lets the pod be bound, rejects it, or makes it wait for `WaitingPod.allow`."""
        raise NotImplementedError

    def pre_bind(self, cycle: Cycle, node: Node) -> MayAwait[Rejected | None]:
        """Runs concurrently with later cycles. It is cancelled if the pod or node is deleted.

        `unreserve` does not wait for it to end.
        """
        raise NotImplementedError

    def bind(self, cycle: Cycle, node: Node) -> MayAwait[Rejected | Skip | None]:
        """Binds the pod, as with `Handle.bind`, or returns `SKIP` to ask the next plugin."""
        raise NotImplementedError

    def post_bind(self, cycle: Cycle, node: Node) -> MayAwait[None]:
        """Runs once the pod is bound. A failure is only logged."""
        raise NotImplementedError

    @hook
    def review_failure(self, pod: Pod, failure: Failure) -> Rejected | None:
        """Names a further obstacle to a rejected pod, before the failure is reported.

        Its reason is added to the message, and its `condition`, if any, becomes the pod's.
        """
        raise NotImplementedError

    def on_failure(self, pod: Pod, failure: Failure) -> bool | None:
        """Runs after every failed attempt. Nothing else reports a stand-in's failure.

        Return True to suppress the pod's condition and Event. The pod is retried as usual.
        """
        raise NotImplementedError

    # Outside the scheduling and binding cycles

    def on_change(self, event: ClusterEvent[Any]) -> Iterator[object] | None:
        """Runs for each change to a kind in `watches`, between cycles and on every replica.

        `PODS` there means every unfinished pod, pending or placed. The hook's calls to the handle
        take effect before the next cycle. For long work it returns a generator, whose steps all
        run before the next event and the next cycle.
        """
        raise NotImplementedError

    def reconcile(self, key: Any) -> MayAwait[float | None]:
        """Runs for a key given to `Handle.reconcile`, on the leader, concurrently with cycles.

        It may return the seconds after which to run again. If it raises, it is retried.
        """
        raise NotImplementedError

    def background(self) -> MayAwait[None]:
        """Runs on every replica once the cluster has been read, and again if it raises."""
        raise NotImplementedError

    @hook
    def close(self) -> MayAwait[None]:
        """Closes the plugin's clients when the scheduler stops, after all its other hooks."""
        raise NotImplementedError

    @hook
    def explain(self, question: Question) -> MayAwait[Explanation | None]:
        """Answers a question of `berth explain`. Return None for one that you do not know."""
        raise NotImplementedError

    # Transformers: what they change lasts until scoring ends

    def before_pre_filter(self, cycle: Cycle) -> Transformed | Rejected | None:
        """Changes the pod or the view that PreFilter and all later hooks see."""
        raise NotImplementedError

    def after_pre_filter(self, cycle: Cycle) -> Transformed | Rejected | None:
        """Changes the pod or the view once every PreFilter has run."""
        raise NotImplementedError

    def before_filter(self, cycle: Cycle) -> Transformed | Rejected | None:
        """Changes the pod or the view that the filters see. It runs once, not for each node."""
        raise NotImplementedError

    def after_post_filter(self, cycle: Cycle, decision: Decision) -> None:
        """Hears of the outcome of PostFilter."""
        raise NotImplementedError

    def before_score(self, cycle: Cycle, nodes: Nodes) -> Transformed | None:
        """Changes the pod or the view for scoring. With one feasible node, no scoring runs."""
        raise NotImplementedError

    # Object transformers: every profile sees their changes, which never reach the API server

    def transform_pod(self, pod: Pod) -> Pod | None:
        """Runs on each version of every pod, pending or placed, whatever its scheduler."""
        raise NotImplementedError

    def transform_node(self, node: Node) -> Node | None:
        """Runs on each version of every node."""
        raise NotImplementedError

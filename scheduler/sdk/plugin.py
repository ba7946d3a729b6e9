"""The base class of plugins, with every hook that one can have."""

from collections.abc import Awaitable, Iterable, Mapping, Set
from typing import Any, ClassVar, TypeAlias, TypeVar

import msgspec

from scheduler.model.frozen import EMPTY
from scheduler.model.kind import Kind
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.sdk.arrays import Rejections, Scores
from scheduler.sdk.cycle import Cycle, Transformed
from scheduler.sdk.decision import Decision, Failure
from scheduler.sdk.handle import Handle
from scheduler.sdk.nodes import Nodes
from scheduler.sdk.status import Nomination, Rejected, Skip, Wait
from scheduler.sdk.tally import Claims, Tally
from scheduler.sdk.wakeups import ClusterEvent, WakeUp

T = TypeVar("T")
MayAwait: TypeAlias = T | Awaitable[T]
"""Such a hook can be a `def` or an `async def`."""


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
    watches: ClassVar[tuple[Kind[Any], ...]] = ()
    """Further kinds, for `View.get`, `View.find`, wake-ups and `on_change`."""
    node_local: ClassVar[bool] = False
    """Set it if pods on one node never sway this filter about another: dry runs are then faster."""
    timeouts: Mapping[str, float] = EMPTY
    """Seconds for awaited hooks, by name, in place of the defaults."""

    args: Args

    def __init_subclass__(cls) -> None:
        cls.name = cls.__dict__.get("name", cls.__name__)

    def __init__(self, args: Args, handle: Handle) -> None:
        self.args = args
        self.handle = handle

    @classmethod
    def kinds(cls, args: Any) -> tuple[Kind[Any], ...]:
        """What to watch, for a plugin whose args decide that. By default, `watches`."""
        return cls.watches

    # The queue

    def pre_enqueue(self, pod: Pod) -> Rejected | None:
        """Keeps a pod out of the queue, until one of this plugin's wake-ups."""
        raise NotImplementedError

    def queue_sort(self, pod: Pod, queued_at: float) -> tuple[Any, ...]:
        """A sort key: the lowest goes first."""
        raise NotImplementedError

    def wake_ups(self) -> Iterable[WakeUp]:
        """When to retry a pod that this plugin rejected. By default, on any change."""
        raise NotImplementedError

    def plan(self, cycle: Cycle) -> MayAwait[Rejected | None]:
        """Places the next pod together with others, by the handle's `take`, `decide` and `commit`.

        A rejection is for every pod of the plan that was not committed. Without one, pods that were
        taken go back to the queue, and the next pod gets an ordinary cycle unless it was committed.
        """
        raise NotImplementedError

    def signature(self, cycle: Cycle) -> object:
        """All that this plugin's verdicts and scores depend on, apart from nodes and placed pods.

        With it, the engine need not ask again for a pod whose signature is equal. Give None if
        placing the pod could change the answer for another node, or other than through tallies.
        """
        raise NotImplementedError

    # Filtering

    def pre_filter(self, cycle: Cycle) -> MayAwait[Rejected | Skip | Set[str] | None]:
        """Rejects the pod outright, or names the only nodes that are worth a look."""
        raise NotImplementedError

    def filter(self, cycle: Cycle, node: Node) -> Rejected | None:
        """The easy form: one node at a time, after the array filters, on a sample of nodes."""
        raise NotImplementedError

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections | None:
        """The fast form: all nodes at once."""
        raise NotImplementedError

    def post_filter(
        self, cycle: Cycle, decision: Decision
    ) -> MayAwait[Nomination | Rejected | None]:
        """Runs when no node fits, to make room for a later attempt."""
        raise NotImplementedError

    def beyond_eviction(self, cycle: Cycle, nodes: Nodes) -> Rejections | None:
        """This filter's rejections that would stand if a node lost all its lower-priority pods.

        It is only a shortcut: preemption spares itself the dry runs on those nodes.
        """
        raise NotImplementedError

    def judge_victim(self, cycle: Cycle, victim: Pod) -> Rejected | int | None:
        """Forbids evicting `victim` for this pod, or gives a cost that outweighs priorities.

        `cycle.view` lacks the victims chosen before it, but for those it shows as terminating.
        """
        raise NotImplementedError

    # Scoring

    def pre_score(self, cycle: Cycle, nodes: Nodes) -> Skip | None:
        raise NotImplementedError

    def score(self, cycle: Cycle, node: Node) -> int:
        """The easy form. After `normalize_scores`, a score lies between 0 and 100."""
        raise NotImplementedError

    def score_nodes(self, cycle: Cycle, nodes: Nodes) -> Scores:
        """The fast form: all feasible nodes at once."""
        raise NotImplementedError

    def normalize_scores(self, cycle: Cycle, scores: Scores) -> Scores:
        raise NotImplementedError

    def claim(self, cycle: Cycle, node: Node) -> Claims | None:
        """Chooses what the pod gets on its node. Claims count until the pod is seen to be bound.

        It has no side effect, so the pods of one plan see each other's claims before any commits.
        """
        raise NotImplementedError

    # Committing and binding

    def reserve(self, cycle: Cycle, node: Node) -> MayAwait[Rejected | None]:
        raise NotImplementedError

    def unreserve(self, cycle: Cycle, node: Node) -> None:
        """Runs on any later failure, in reverse order, even if this `reserve` never ran."""
        raise NotImplementedError

    def permit(self, cycle: Cycle, node: Node) -> MayAwait[Rejected | Wait | None]:
        raise NotImplementedError

    def pre_bind(self, cycle: Cycle, node: Node) -> MayAwait[Rejected | None]:
        """Runs beside later cycles, and is cancelled if the pod or its node goes."""
        raise NotImplementedError

    def bind(self, cycle: Cycle, node: Node) -> MayAwait[Rejected | Skip | None]:
        raise NotImplementedError

    def post_bind(self, cycle: Cycle, node: Node) -> MayAwait[None]:
        raise NotImplementedError

    def on_failure(self, pod: Pod, failure: Failure) -> bool | None:
        """Hears of every failed attempt. For a stand-in, nothing else reports it.

        True takes the report over: the pod gets no condition and no Event, and is retried as usual.
        """
        raise NotImplementedError

    # Beside the cycles

    def on_change(self, event: ClusterEvent[Any]) -> None:
        """Hears of each change to a kind in `watches`, between cycles and on every replica.

        `PODS` there means every unfinished pod, pending or placed. What it asks of the handle is
        done before the next cycle.
        """
        raise NotImplementedError

    def reconcile(self, key: Any) -> MayAwait[float | None]:
        """Does the work asked for with `Handle.reconcile`, on the leader, beside the cycles.

        It may return the seconds after which to run again. If it raises, it is retried.
        """
        raise NotImplementedError

    def background(self) -> MayAwait[None]:
        """Runs on every replica once the cluster has been read, and again if it raises."""
        raise NotImplementedError

    # Transformers: what they change lasts until scoring ends

    def before_pre_filter(self, cycle: Cycle) -> Transformed | Rejected | None:
        raise NotImplementedError

    def after_pre_filter(self, cycle: Cycle) -> Transformed | Rejected | None:
        raise NotImplementedError

    def before_filter(self, cycle: Cycle) -> Transformed | Rejected | None:
        raise NotImplementedError

    def after_post_filter(self, cycle: Cycle, decision: Decision) -> None:
        raise NotImplementedError

    def before_score(self, cycle: Cycle, nodes: Nodes) -> Transformed | None:
        raise NotImplementedError

    # Object transformers: what they change, every profile sees, and the API server never does

    def transform_pod(self, pod: Pod) -> Pod | None:
        """Runs on each version of every pod, pending or placed, whatever its scheduler."""
        raise NotImplementedError

    def transform_node(self, node: Node) -> Node | None:
        """Runs on each version of every node."""
        raise NotImplementedError

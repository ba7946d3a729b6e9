"""What the hooks of one scheduling attempt share."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Final, Generic, NamedTuple, TypeVar

from msgspec import Struct, field

from scheduler.model.pod import Pod
from scheduler.sdk.hold import Hold
from scheduler.sdk.status import PluginError
from scheduler.sdk.view import View

if TYPE_CHECKING:
    from scheduler.sdk.plugin import Plugin

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Slot(Generic[T]):
    """A typed key for passing state between hooks, like kube-scheduler's CycleState.

    Create it at module level, as in `ZONE = Slot[str]("the pod's zone")`, and set it with
    `cycle[ZONE] = value`.
    """

    name: str
    """A description for error messages."""


USABLE_HOLDS: Final = Slot[Mapping[Hold, bool]]("the holds whose room the pod may use")
"""Each hold that was given to `Cycle.may_use`, and whether it is only borrowed."""


class Prefetched(NamedTuple):
    answer: Any
    version: Hashable
    """Two answers have equal versions only if no rule could tell them apart."""


PREFETCHED: Final = Slot[Mapping[str, Prefetched]]("the answers of `prefetch` hooks, by plugin")

PRECEDENCE: Final = Slot[Sequence[Collection[str]]]("the order in which scores count")
"""Tiers of Score plugins, in which lower tiers only break ties.

Set it before scoring ends, with the names of the highest tier first. Plugins that it does not name
form the lowest tier.
"""


class Cycle(Struct, frozen=True, eq=False):
    """The state that the hooks of one attempt share.

    Until scoring ends, `pod` and `view` include transformers' changes. From Reserve on they do not.
    """

    pod: Pod
    view: View
    annotations: dict[str, str] = field(default_factory=dict)
    """Annotations to set with the Binding.

    They cost no extra write. An invalid annotation is logged and left out. If the valid ones exceed
    the pod's limit of 256 KiB, the attempt fails.
    """
    labels: dict[str, str] = field(default_factory=dict)
    """Labels to set after PreBind.

    All plugins share one write, and the last plugin to set a key wins.
    """
    results: dict[str, str] = field(default_factory=dict)
    """Text for the attempt's record.

    With full records on, each item becomes an annotation.
    """
    _slots: dict[Slot[Any], Any] = field(default_factory=dict)

    def __getitem__(self, slot: Slot[T]) -> T:
        """Returns a stored value, or fails the attempt."""
        if slot not in self._slots:
            raise PluginError(f"{slot.name} is not set: is an earlier extension point disabled?")
        value: T = self._slots[slot]
        return value

    def __setitem__(self, slot: Slot[T], value: T) -> None:
        """Stores a value for later hooks."""
        self._slots[slot] = value

    def get(self, slot: Slot[T]) -> T | None:
        """Returns a stored value, or None."""
        return self._slots.get(slot)

    def prefetched(self, plugin: "Plugin") -> Any:
        """Returns the answer of the plugin's `prefetch`.

        That is None if the pod had no key. It raises if there is no answer, which can happen in
        `plan` after a failed call, and in `victim_rules` and `judge_victim` for a pod that was not
        filtered in this attempt.
        """
        answers = self._slots.get(PREFETCHED, ())
        if plugin.name not in answers:
            raise PluginError(
                f"this cycle has no answer from {plugin.name}'s `prefetch`: "
                "the hook lacks `@hook`, or its call failed or was not made"
            )
        return answers[plugin.name].answer

    def may_use(self, *holds: Hold, borrowed: bool = False) -> None:
        """In `pre_filter`: lets the pod use these holds' capacity.

        The pod then counts as one of the holds' own pods, so it may also use younger holds of the
        same priority. With `borrowed`, it may use only the given holds. The plugin's `signature`
        must cover these calls.
        """
        self[USABLE_HOLDS] = {**(self.get(USABLE_HOLDS) or {}), **dict.fromkeys(holds, borrowed)}

    def seeing(self, view: View, pod: Pod | None = None) -> "Cycle":
        """Returns this cycle with another view or pod.

        The two cycles share their slots, annotations, labels and results.
        """
        return Cycle(
            pod or self.pod, view, self.annotations, self.labels, self.results, self._slots
        )


def copy_for(pod: Pod, cycle: Cycle) -> Cycle:
    """Returns a cycle for another pod, with copies of this cycle's slots and outputs."""
    parts = cycle.annotations.copy(), cycle.labels.copy(), cycle.results.copy()
    return Cycle(pod, cycle.view, *parts, cycle._slots.copy())


@dataclass(frozen=True, slots=True, kw_only=True)
class Transformed:
    """The pod or the view that later hooks see, until scoring ends.

    A transformer cannot change a UID, a name, a namespace, `node_name` or `scheduler_name`. Nor can
    it invent capacity, since the kubelet checks the real figures: a placement that fits only
    because of the change is an error. Reserve and later hooks get the unchanged pod.
    """

    pod: Pod | None = None
    """A copy from `cycle.pod.replace`."""
    view: View | None = None
    """A changed `cycle.view.overlay()`."""
    try_first: Collection[str] = ()
    """Nodes that sampling must include."""

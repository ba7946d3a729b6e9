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
    """A typed key under which a hook stores state in the `Cycle` for later hooks: CycleState.

    Make it at module level, as in `ZONE = Slot[str]("the pod's zone")`, and set it with
    `cycle[ZONE] = value`.
    """

    name: str
    """What the slot holds, in words for error messages."""


USABLE_HOLDS: Final = Slot[Mapping[Hold, bool]]("the holds whose room the pod may use")
"""Each hold that was given to `Cycle.may_use`, with whether it is only borrowed."""


class Prefetched(NamedTuple):
    answer: Any
    version: Hashable
    """It is equal for two answers only if no rule could tell them apart."""


PREFETCHED: Final = Slot[Mapping[str, Prefetched]]("the answers of `prefetch` hooks, by plugin")

PRECEDENCE: Final = Slot[Sequence[Collection[str]]]("the order in which scores count")
"""Tiers of Score plugins by name, the highest first, for a plugin to set before scoring ends.

One point in a tier outweighs all lower tiers. The plugins that it does not name are the lowest.
"""


class Cycle(Struct, frozen=True, eq=False):
    """The state of one attempt to place one pod, which every hook of that attempt is given.

    Until scoring ends, `pod` and `view` include transformers' changes. From Reserve on they do not.
    """

    pod: Pod
    """The pod to place."""
    view: View
    """The cluster, as this attempt sees it."""
    annotations: dict[str, str] = field(default_factory=dict)
    """Annotations to set on the pod. They are sent with its Binding, so they cost no write."""
    labels: dict[str, str] = field(default_factory=dict)
    """Labels to set on the pod after PreBind, in one write for all plugins."""
    results: dict[str, str] = field(default_factory=dict)
    """Text for the attempt's record. With full annotations on, each item becomes an annotation."""
    _slots: dict[Slot[Any], Any] = field(default_factory=dict)

    def __getitem__(self, slot: Slot[T]) -> T:
        """Returns what an earlier hook stored, and fails the attempt if none did."""
        if slot not in self._slots:
            raise PluginError(f"{slot.name} is not set: is an earlier extension point disabled?")
        value: T = self._slots[slot]
        return value

    def __setitem__(self, slot: Slot[T], value: T) -> None:
        """Stores a value for the later hooks of this attempt."""
        self._slots[slot] = value

    def get(self, slot: Slot[T]) -> T | None:
        """Returns what an earlier hook stored, or None."""
        return self._slots.get(slot)

    def prefetched(self, plugin: "Plugin") -> Any:
        """Returns what the plugin's `prefetch` gave for this pod, or None if it had no key."""
        answers = self._slots.get(PREFETCHED, ())
        if plugin.name not in answers:
            raise PluginError(
                f"this cycle has no answer from {plugin.name}'s `prefetch`: "
                "the hook lacks `@hook`, or its call failed or was not made"
            )
        return answers[plugin.name].answer

    def may_use(self, *holds: Hold, borrowed: bool = False) -> None:
        """In `pre_filter`: lets the pod take these holds' room, as their own pods may.

        Unless they are `borrowed`, it also goes before the younger holds of its priority.
        """
        self[USABLE_HOLDS] = {**(self.get(USABLE_HOLDS) or {}), **dict.fromkeys(holds, borrowed)}

    def seeing(self, view: View, pod: Pod | None = None) -> "Cycle":
        """Returns a cycle with another view, or pod, that shares this one's slots and outputs."""
        return Cycle(
            pod or self.pod, view, self.annotations, self.labels, self.results, self._slots
        )


def copy_for(pod: Pod, cycle: Cycle) -> Cycle:
    """Returns a cycle for another pod, with copies of this cycle's slots and outputs."""
    parts = cycle.annotations.copy(), cycle.labels.copy(), cycle.results.copy()
    return Cycle(pod, cycle.view, *parts, cycle._slots.copy())


@dataclass(frozen=True, slots=True, kw_only=True)
class Transformed:
    """A transformer's result: the pod or the view that later hooks of this cycle see."""

    pod: Pod | None = None
    """A changed copy of the pod, made with `cycle.pod.replace(...)`."""
    view: View | None = None
    """A changed view, made with `cycle.view.overlay()`."""
    try_first: Collection[str] = ()
    """The names of nodes to filter first, so that they are in the sample if nodes are sampled."""

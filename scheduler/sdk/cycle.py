"""One attempt to place one pod."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from msgspec import Struct, field

from scheduler.model.pod import Pod
from scheduler.sdk.status import PluginError
from scheduler.sdk.view import View

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Slot(Generic[T]):
    """A typed place in a cycle, where one hook leaves something for a later one."""

    name: str


class Cycle(Struct, frozen=True, eq=False):
    """Until scoring ends, `pod` and `view` are as transformers left them; then the real ones."""

    pod: Pod
    view: View
    annotations: dict[str, str] = field(default_factory=dict)
    """Put on the pod with its Binding, at no extra write."""
    labels: dict[str, str] = field(default_factory=dict)
    """Put on the pod after PreBind, in one write for all plugins."""
    results: dict[str, str] = field(default_factory=dict)
    """Text for the attempt's record. With full annotations, each becomes one under its key."""
    _slots: dict[Slot[Any], Any] = field(default_factory=dict)

    def __getitem__(self, slot: Slot[T]) -> T:
        if slot not in self._slots:
            raise PluginError(f"{slot.name} is not set: is an earlier extension point disabled?")
        value: T = self._slots[slot]
        return value

    def __setitem__(self, slot: Slot[T], value: T) -> None:
        self._slots[slot] = value

    def get(self, slot: Slot[T]) -> T | None:
        return self._slots.get(slot)

    def seeing(self, view: View, pod: Pod | None = None) -> "Cycle":
        """The same attempt, on another view."""
        return Cycle(
            pod or self.pod, view, self.annotations, self.labels, self.results, self._slots
        )


def copy_for(pod: Pod, cycle: Cycle) -> Cycle:
    """Another pod's attempt, which starts with all that hooks have left in this one."""
    parts = cycle.annotations.copy(), cycle.labels.copy(), cycle.results.copy()
    return Cycle(pod, cycle.view, *parts, cycle._slots.copy())


@dataclass(frozen=True, slots=True, kw_only=True)
class Transformed:
    """From a transformer: what the rest of this cycle sees."""

    pod: Pod | None = None
    """From `cycle.pod.replace(...)`."""
    view: View | None = None
    """From `cycle.view.overlay()`."""
    try_first: Collection[str] = ()
    """The names of nodes that a search which stops at a sample must not pass over."""

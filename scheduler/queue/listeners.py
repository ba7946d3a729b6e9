"""Routes cluster events to the pods that wait for each plugin's wake-ups."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from scheduler.queue.entry import Entry
from scheduler.queue.listener import Listener
from scheduler.queue.share import Share
from scheduler.sdk import Change, ClusterEvent, Code, Kind, Pod, WakeUp

WakeUpsOf = Callable[[str, str], Sequence[WakeUp]]
"""Returns the wake-ups of a plugin, given the names of its profile and of the plugin."""


class Listeners:
    """Keeps a `Listener` for each plugin of each profile. The queue moves the woken pods."""

    def __init__(self, wake_ups_of: WakeUpsOf, clock: Callable[[], float], share: Share) -> None:
        self._wake_ups_of = wake_ups_of
        self._clock = clock
        self._share = share
        self._all: dict[tuple[str, str], Listener] = {}
        self._unindexed: dict[Entry, None] = {}
        self._changes_meanwhile: dict[Kind[Any], Change] = {}
        """The kinds of events that have come since the oldest unindexed pod was added."""
        self.with_woken: dict[Listener, None] = {}
        self.with_backlog: dict[Listener, None] = {}
        self.with_turns: dict[Listener, None] = {}

    @property
    def has_work(self) -> bool:
        return bool(self._unindexed or self.with_woken or self.with_backlog)

    def add(self, entry: Entry, plugins: Mapping[str, Code]) -> None:
        self.remove(entry)
        entry.listens_to = plugins
        for listener in self._of(entry):
            listener.add(entry)

    def add_later(self, entry: Entry, plugins: Mapping[str, Code]) -> None:
        """Defers `add` to `catch_up`, since most pods of a plan stop listening before then."""
        self.remove(entry)
        if not self._unindexed:
            self._changes_meanwhile.clear()
        entry.listens_to = plugins
        self._unindexed[entry] = None

    def remove(self, entry: Entry) -> None:
        """Stops listening for the pod, and records any undelivered wake-ups in `woken_by`."""
        if entry in self._unindexed:
            del self._unindexed[entry]
            if self._changes_meanwhile:
                entry.woken_by.update(each.plugin for each in self._of(entry) if self._heard(each))
        else:
            entry.woken_by.update([each.plugin for each in self._of(entry) if each.remove(entry)])
        entry.listens_to = {}

    def cancel(self, entry: Entry) -> None:
        """Removes a pod for which wake-ups no longer matter."""
        if entry in self._unindexed:
            del self._unindexed[entry]
            entry.listens_to = {}
        elif entry.listens_to:
            self.remove(entry)

    def helped_by_own_change(self, entry: Entry, event: ClusterEvent[Pod]) -> set[str]:
        """Returns the plugins for which this change to the pod is a wake-up."""
        return {each.plugin for each in self._of(entry) if each.is_helped(entry.pod, event)}

    def notify(self, event: ClusterEvent[Any], but_not: Entry | None) -> None:
        if self._unindexed:
            earlier = self._changes_meanwhile.get(event.kind, event.change)
            self._changes_meanwhile[event.kind] = earlier | event.change
        for listener in self._all.values():
            if listener.entries:
                listener.notify(event, but_not)
                self._track(listener)

    def wake(self, profile: str, plugin: str, hint: Callable[[Pod], bool] | None) -> None:
        for entry in self._unindexed:
            entry.woken_by.add(plugin)
        if (listener := self._all.get((profile, plugin))) and listener.entries:
            listener.wake(hint)
            self._track(listener)

    def pass_on(self, tried: Sequence[Entry]) -> None:
        """Wakes the pods whose turn comes after these, which have been tried or deleted."""
        listeners, self.with_turns = self.with_turns, {}
        for listener in listeners:
            listener.pass_on(tried)
            self._track(listener)

    def catch_up(self) -> Iterator[None]:
        """Indexes pods, and asks postponed hints as far as their plugins' shares allow."""
        for entry in list(self._unindexed):
            self.add(entry, entry.listens_to)
            yield
        for listener in list(self.with_backlog):
            while listener.may_ask:
                listener.ask()
                yield
            self._track(listener)

    def ask_for_free(self) -> None:
        """Gives the next listener with a backlog a slice of idle time, which is not charged."""
        listener = next(iter(self.with_backlog))
        del self.with_backlog[listener]
        listener.ask(is_free=True)
        self._track(listener)

    def take_woken(self) -> Iterator[tuple[Entry, set[str], str]]:
        """Yields each woken pod once, with the plugins that woke it and the cause."""
        listeners, self.with_woken = self.with_woken, {}
        for listener in listeners:
            woken, listener.woken = listener.woken, {}
            for entry, cause in woken.items():
                others = {each.plugin for each in listeners if each.woken.pop(entry, None)}
                yield entry, {listener.plugin, *others}, cause

    def seconds_by_plugin(self) -> Mapping[str, float]:
        seconds: dict[str, float] = {}
        for each in list(self._all.values()):
            seconds[each.plugin] = seconds.get(each.plugin, 0) + each.seconds
        return seconds

    def _of(self, entry: Entry) -> Iterator[Listener]:
        for plugin in entry.listens_to:
            key = entry.pod.scheduler_name, plugin
            if key not in self._all:
                self._all[key] = Listener(plugin, self._wake_ups_of(*key), self._clock, self._share)
            yield self._all[key]

    def _heard(self, listener: Listener) -> bool:
        changes = self._changes_meanwhile
        return any(w.kind in changes and w.change & changes[w.kind] for w in listener.wake_ups)

    def _track(self, listener: Listener) -> None:
        if listener.woken:
            self.with_woken[listener] = None
        if listener.turns:
            self.with_turns[listener] = None
        if listener.backlog:
            self.with_backlog[listener] = None
        else:
            self.with_backlog.pop(listener, None)

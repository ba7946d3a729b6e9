"""Finding the pods that an event could help."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from scheduler.queue.entry import Entry
from scheduler.sdk import ClusterEvent, Code, Pod, WakeUp

log = logging.getLogger(__name__)

WakeUpsOf = Callable[[str, str], Sequence[WakeUp]]
"""Returns the wake-ups of a plugin, given the names of its profile and of the plugin."""


class Listeners:
    """Indexes pods by the plugins that rejected them, so an event visits only relevant pods."""

    def __init__(self, wake_ups_of: WakeUpsOf) -> None:
        self._wake_ups_of = wake_ups_of
        self._only_for_some = cache(
            lambda *names: [(each, each.only_for) for each in wake_ups_of(*names) if each.only_for]
        )
        self._entries: dict[tuple[str, str], dict[Entry, None]] = {}
        self._concerned: dict[tuple[str, WakeUp], dict[Entry, None]] = {}
        """For each profile and wake-up with an `only_for`, the pods that it accepts."""
        self._broken_hints: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._entries)

    def add(self, entry: Entry, plugins: Mapping[str, Code]) -> None:
        self.remove(entry)
        entry.listens_to = plugins
        profile = entry.pod.scheduler_name
        for plugin in plugins:
            self._entries.setdefault((profile, plugin), {})[entry] = None
            for wake_up, only_for in self._only_for_some(profile, plugin):
                if self._ask(plugin, only_for, entry.pod):
                    self._concerned.setdefault((profile, wake_up), {})[entry] = None

    def remove(self, entry: Entry) -> None:
        for plugin in entry.listens_to:
            key = entry.pod.scheduler_name, plugin
            del self._entries[key][entry]
            if not self._entries[key]:
                del self._entries[key]
        for entries in self._concerned.values() if entry.listens_to else ():
            entries.pop(entry, None)
        entry.listens_to = {}

    def waiting_on(
        self, profile: str, plugin: str, hint: Callable[[Pod], bool] | None
    ) -> list[Entry]:
        entries = self._entries.get((profile, plugin), ())
        return [entry for entry in entries if not hint or self._ask(plugin, hint, entry.pod)]

    def helped_by(
        self, event: ClusterEvent[Any], only: Entry | None = None
    ) -> dict[Entry, set[str]]:
        """Returns each pod that the event could help, with the plugins whose wake-ups match."""
        helped: dict[Entry, set[str]] = {}
        for (profile, plugin), entries in self._entries.items():
            if only and only not in entries:
                continue
            for wake_up in self._wake_ups_of(profile, plugin):
                if wake_up.kind is event.kind and wake_up.change & event.change:
                    among = (
                        self._concerned.get((profile, wake_up), {}) if wake_up.only_for else entries
                    )
                    for entry in among.keys() & {only} if only else among:
                        if not wake_up.hint or self._ask(plugin, wake_up.hint, entry.pod, event):
                            helped.setdefault(entry, set()).add(plugin)
        return helped

    def _ask(self, plugin: str, hint: Callable[..., bool], pod: Pod, *more: object) -> bool:
        try:
            return bool(hint(pod, *more))
        except (Exception, SystemExit):
            if plugin not in self._broken_hints:
                self._broken_hints.add(plugin)
                log.exception("a wake-up hint of %s failed, so it wakes pod %s", plugin, pod)
            return True

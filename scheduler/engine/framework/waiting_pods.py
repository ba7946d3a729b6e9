"""Implements `WaitingPod`, for pods that wait on Permit."""

import asyncio
from collections.abc import Callable, Collection
from typing import Final

from scheduler.explain import messages
from scheduler.sdk import Code, Failure, Plugin, Pod, Rejected, WaitingPod

LONGEST_WAIT: Final = 15 * 60


def rejected_on_its_node(plugin: str, rejected: Rejected) -> Failure:
    """Returns a Reserve or Permit failure. As in kube-scheduler, its message says "0/1 nodes"."""
    message = messages.no_node_fits(1, {rejected.reason: 1})
    return Failure(message, {plugin: rejected.code}, rejected.condition)


class Waiting(WaitingPod):
    """A pod's wait on Permit. The binding cycle awaits `outcome`."""

    def __init__(self, pod: Pod, seconds_by_plugin: dict[str, float]) -> None:
        loop = asyncio.get_running_loop()
        self._pod = pod
        self.outcome: asyncio.Future[Failure | None] = loop.create_future()
        self.on_allowed: Callable[[], None] | None = None
        """Called whenever a plugin allows the pod."""
        self._timers: dict[str, asyncio.TimerHandle] = {}
        for plugin, wanted in seconds_by_plugin.items():
            seconds = min(wanted, LONGEST_WAIT)
            reason = messages.permit_timed_out(plugin, seconds)
            self._timers[plugin] = loop.call_later(seconds, self._reject, plugin, reason)

    @property
    def pod(self) -> Pod:
        return self._pod

    @property
    def waiting_for(self) -> Collection[str]:
        return tuple(self._timers)

    def allow(self, plugin: Plugin) -> None:
        if timer := self._timers.pop(plugin.name, None):
            timer.cancel()
            if not self._timers:
                self.settle(None)
            if self.on_allowed:
                self.on_allowed()

    def reject(self, plugin: Plugin, reason: str) -> None:
        self._reject(plugin.name, reason)

    def _reject(self, plugin: str, reason: str) -> None:
        self.settle(rejected_on_its_node(plugin, Rejected(reason, Code.UNSCHEDULABLE)))

    def settle(self, failure: Failure | None) -> None:
        """Ends the wait: None allows the pod. Only the first call counts."""
        while self._timers:
            self._timers.popitem()[1].cancel()
        if not self.outcome.done():
            self.outcome.set_result(failure)

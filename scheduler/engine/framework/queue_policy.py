"""Runs the QueueSort and PreEnqueue plugins for the queue."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Final

from scheduler.engine.framework.hooks import HookError
from scheduler.engine.framework.profile import ANY_CHANGE, Profile
from scheduler.queue.queue import Policy
from scheduler.sdk import Failure, Pod, WakeUp

log = logging.getLogger(__name__)

_SORTABLE: Final = (int, float, str)
_END: Final = -1
"""The marker that ends a key. It is the lowest, so a key sorts before its extensions."""
_BROKEN: Final = 2
"""The highest marker, for a pod whose QueueSort hook failed."""


class PluginPolicy(Policy):
    def __init__(
        self, profiles: Mapping[str, Profile], report: Callable[[Profile, Pod, Failure], None]
    ) -> None:
        self._profiles = profiles
        self._report = report

    def sort_key(self, pod: Pod, queued_at: float) -> tuple[object, ...]:
        """Returns a key that is comparable with all others, so a bad key cannot break the heap.

        Each part is preceded by a marker, True for text and False for a number, so that text is
        never compared with a number. The key is flat because nested tuples compare slowly.
        """
        hook = self._profiles[pod.scheduler_name].queue_sort
        try:
            key = hook(pod, queued_at)
            marked: list[object] = []
            for part in key:
                if not isinstance(part, _SORTABLE):
                    raise hook.error(f"it returned {key!r:.80}, not only numbers and text")
                marked += isinstance(part, str), part
        except HookError as error:
            log.error("pod %s goes to the back of the queue: %s", pod, error)
            return _BROKEN, queued_at, _END
        return *marked, _END

    def gate(self, pod: Pod) -> Failure | None:
        profile = self._profiles[pod.scheduler_name]
        for hook in profile.pre_enqueue:
            try:
                if rejected := hook(pod):
                    return Failure(rejected.reason, {hook.plugin: rejected.code})
            except HookError as error:
                failure = Failure(str(error))
                self._report(profile, pod, failure)
                return failure
        return None

    def wake_ups(self, profile: str, plugin: str) -> Sequence[WakeUp]:
        return self._profiles[profile].wake_ups.get(plugin, ANY_CHANGE)

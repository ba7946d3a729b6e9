"""Orders the queue by priority, and then by the time of queueing."""

from scheduler.sdk import Plugin, Pod


class PrioritySort(Plugin):
    def queue_sort(self, pod: Pod, queued_at: float) -> tuple[int, float]:
        return -pod.priority, queued_at

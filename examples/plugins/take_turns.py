"""Serves the namespace with the fewest placed pods first."""

from scheduler.sdk import Plugin, Pod, Tally, hook

PLACED = Tally(lambda pod: {pod.namespace: 1})


class TakeTurns(Plugin):
    tallies = (PLACED,)

    @hook
    def queue_group(self, pod: Pod) -> str:
        return pod.namespace

    @hook
    def queue_parent(self, group: str) -> None:
        return None

    @hook
    def queue_rank(self, group: str, pod: Pod) -> tuple[int]:
        return (self.handle.cluster.total(PLACED, group),)

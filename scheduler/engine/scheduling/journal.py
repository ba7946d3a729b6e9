"""Records a dry run's commits, failures and evictions instead of carrying them out."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from scheduler.cache.cache import Cache
from scheduler.engine.attempts.attempt import Attempt
from scheduler.engine.preemption.history import History
from scheduler.model.nomination import node_kept_for
from scheduler.queue.entry import Entry, State
from scheduler.queue.queue import Queue
from scheduler.sdk import Claims, Decision, Eviction, Failure, Pod, Preemption


@dataclass
class Outcome:
    """What one scheduling cycle would have carried out. Pods are keyed by UID."""

    decisions: dict[str, Decision] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)
    preemptions: list[Preemption] = field(default_factory=list)


class Journal:
    """Applies a cycle's changes in memory, where the rest of the cycle sees them, until `close`."""

    def __init__(self, cache: Cache, queue: Queue, history: History) -> None:
        self._cache = cache
        self._queue = queue
        self._history = history
        self._outcome = Outcome()
        self._entries: list[Entry] = []
        self._claims: dict[str, Claims] = {}
        """By UID, what the nominees among the entries claim on their nominated nodes."""
        self._assumed: list[str] = []
        self._evictions: list[Eviction] = []

    def assume(self, pod: Pod, decision: Decision) -> None:
        self._involve(pod)
        if nominated := self._queue.nominations.node_of(pod):
            held = (each for each in self._cache.holds_on(nominated) if each.pod.uid == pod.uid)
            self._claims.update((pod.uid, each.claims) for each in held)
        self._queue.nominations.set(pod, "")
        self._cache.holds.planned.remove(pod.uid)  # a held pod must not count twice
        self._cache.assume(pod, decision.node_name or "", decision.claims)
        self._assumed.append(pod.uid)

    async def commit(self, attempts: Mapping[Attempt, Decision], planner: str = "") -> None:
        for attempt, decision in attempts.items():
            self.assume(attempt.entry.pod, decision)
            self._outcome.decisions[decision.pod.uid] = decision

    async def start_large_commits(self) -> None:
        """A dry run has no binding cycles."""

    def failed(self, attempt: Attempt, failure: Failure, nominated: str | None = "") -> None:
        self._involve(attempt.entry.pod)
        pod = attempt.entry.pod
        self._outcome.failures[pod.uid] = attempt.reviewed(failure)
        if attempt.claims and nominated in (None, node_kept_for(pod)):
            self._claims[pod.uid] = attempt.claims

    def dropped(self, pod: Pod) -> None:
        self._involve(pod)
        self._outcome.failures[pod.uid] = Failure(f"pod {pod} is being deleted", {})

    def evicted(self, preemptor: Pod, eviction: Eviction) -> None:
        self._involve(preemptor)
        self._evictions.append(eviction)
        self._outcome.preemptions.append(eviction.preemption)

    def close(self) -> Outcome:
        """Restores the cache, the queue and the history of evictions, and returns the outcome."""
        for uid in self._assumed:
            self._cache.remove_pod(uid)
            if held := self._cache.holds.pods.get(uid):
                self._cache.holds.put(held)
        for eviction in self._evictions:
            while eviction._own:
                self._cache.leaving.remove(eviction._own.pop())
            for victim in eviction.preemption.victims:
                self._history.victim_left(victim.uid)
        for entry in self._entries:
            self._history.pod_bound(entry.pod.uid)  # so that the round never counts as futile
            self._queue.nominations.set(entry.pod, node_kept_for(entry.pod))
            if entry.state is State.IN_FLIGHT:
                self._queue.put_back(entry)
        for uid, claims in self._claims.items():
            self._cache.holds.claim_for_nominee(uid, claims)
        self._queue.forget_taken()
        outcome, self._outcome = self._outcome, Outcome()
        self._entries, self._assumed, self._evictions, self._claims = [], [], [], {}
        return outcome

    def _involve(self, pod: Pod) -> None:
        if entry := self._queue.get(pod.uid):
            self._entries.append(entry)

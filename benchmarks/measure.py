"""One timed run of one scheduler.

The method, which is the same for both:

- **Equal state.** A workload's cluster is created once, pending pods included, so no load
  generator competes for the cores. After each run its writes are undone in etcd, and the next one
  starts only when the API server serves the same pods as at first, and no Events about them.
  ResourceClaims are made from their templates beforehand, by the real controller.
- **Best settings.** No client throttle and no leader election; Events are on. kube-scheduler keeps
  its default node sampling, and Berth its default of scoring every node.
- **No watch.** One would cost the API server an encoding per pod, which a scheduler that reads the
  same format gets for free. The store's revision is sampled instead. Afterwards the resourceVersion
  of each pod and Event, which is the revision that wrote it, says when that was.
- **The clock** starts when the scheduler reports ready or at its first write, whichever is earlier.
  It is read at the last bind and at the last Event.
- **CPU** is the scheduler's user and system time from the start of the clock to its last write.
  What it used before, to load and to list the cluster, is start-up and is shown apart.
  A shared machine's speed drifts by more than a feature costs. So it is also given as a share of
  the API server's and etcd's CPU, whose work is the same for every variant of Berth.
- **From launch** is the time and the CPU from the start of the process to the last bind. It
  includes start-up, so it does not depend on how much a scheduler does before it reports ready.
- **Pods that cannot fit** are tried first, on the clock, and must all be marked as unschedulable.
  Churn would have them retried for ever, so the last write is the last Event of a timed pod.
- **Memory** is the largest resident size among the samples, start-up included.
"""

import math
import time
from dataclasses import dataclass

from benchmarks import validity
from benchmarks.allocations import CLAIMS, claim_names, devices_in
from benchmarks.churn import churning
from benchmarks.contenders import Contender
from benchmarks.timeline import Recorder
from benchmarks.workloads import Cluster
from scheduler.model.errors import BerthError
from scheduler.sandbox import Api, Process, Sandbox
from scheduler.sandbox.api import Object

_PODS = "/api/v1/namespaces/default/pods"
_ALL_PODS = "/api/v1/pods"
_EVENTS = "/api/v1/namespaces/default/events"

# Seconds without a write after which the store is worth a look, missing Events count as dropped,
# and unbound pods as stuck. The last is well above the longest backoff.
_LULL, _EVENTS_DROPPED, _STUCK = 0.3, 5.0, 30.0


class InvalidRunError(BerthError):
    """A run gave no figures worth reporting."""


@dataclass(frozen=True)
class Result:
    pods_per_second: float
    pods_per_second_with_events: float
    seconds_to_last_bind: float
    cpu_ms_per_pod: float
    cpu_against_servers: float
    peak_memory_mib: float
    startup_seconds: float
    startup_cpu_seconds: float
    seconds_from_launch: float
    cpu_seconds_from_launch: float
    dropped_events: int


class Bench:
    """A workload's cluster in a sandbox, on which schedulers run one after another."""

    def __init__(self, sandbox: Sandbox, cluster: Cluster) -> None:
        self._sandbox = sandbox
        self._api = sandbox.api
        self._cluster = cluster
        self._api.create_all(cluster.definitions)
        self._api.create_all(cluster.others)
        self._api.create_all(cluster.nodes)
        pods = [*cluster.blocked, *cluster.gated, *cluster.running, *cluster.pending]
        created = self._api.create_all(pods)
        self._initial = _state(self._with_claims() if any(map(claim_names, pods)) else created)
        self._snapshot = sandbox.etcd.snapshot()

    def run(self, scheduler: str, contender: Contender) -> Result:
        self._wait_for_initial_state()
        with self._sandbox.scratch(self._snapshot):
            fields = contender.prepare(self._sandbox, self._cluster)
            with Recorder(self._api) as recorder, churning(self._api, self._cluster):
                process = contender.start(self._sandbox, fields or {})
                ready = time.monotonic()
                events = self._wait_for_the_end(process, recorder)
                pods, claims = self._api.list(_ALL_PODS), self._api.list(CLAIMS)
            if faults := validity.violations(self._cluster, pods, claims):
                raise InvalidRunError(
                    f"{scheduler} left {len(faults)} fault(s): {'; '.join(faults[:3])}"
                )
        names = {pod["metadata"]["name"] for pod in self._cluster.pending}
        announced = names & _announced(events)
        if not announced:
            raise InvalidRunError(f"{scheduler} wrote no Scheduled Event")

        timeline = recorder.timeline
        binds = [_revision(pod) for pod in pods if pod["metadata"]["name"] in names]
        first_bind = timeline.time_of(min(binds))
        blocked = {pod["metadata"]["name"] for pod in self._cluster.blocked}
        refusals = [_revision(pod) for pod in pods if pod["metadata"]["name"] in blocked]
        first_write = timeline.time_of(min(binds + refusals))
        start = first_bind if contender.settles else min(ready, first_write)
        last_bind = timeline.time_of(max(binds))
        last_write = max(last_bind, timeline.time_of(max(map(_revision, events))))
        startup_cpu = timeline.cpu_at(start)
        if last_bind <= start or timeline.cpu_at(last_write) <= startup_cpu:
            raise InvalidRunError(f"{scheduler} finished too soon to be timed: give more --pods")
        servers_cpu = timeline.cpu_at(last_write, "servers_cpu") - timeline.cpu_at(
            start, "servers_cpu"
        )
        return Result(
            pods_per_second=len(names) / (last_bind - start),
            pods_per_second_with_events=len(names) / (last_write - start),
            seconds_to_last_bind=last_bind - start,
            cpu_ms_per_pod=1000 * (timeline.cpu_at(last_write) - startup_cpu) / len(names),
            cpu_against_servers=(timeline.cpu_at(last_write) - startup_cpu) / servers_cpu,
            peak_memory_mib=max(sample.memory for sample in timeline.samples) / 2**20,
            startup_seconds=start - timeline.samples[0].time,
            startup_cpu_seconds=startup_cpu,
            seconds_from_launch=last_bind - timeline.samples[0].time,
            cpu_seconds_from_launch=timeline.cpu_at(last_bind),
            dropped_events=len(names) - len(announced),
        )

    def _with_claims(self) -> list[Object]:
        """Returns the pods, once the claim controller has made all their claims."""
        deadline = time.monotonic() + 60 + len(self._cluster.pending) / 10
        with self._sandbox.controller_manager(["resourceclaim-controller"]) as controller:
            while time.monotonic() < deadline:
                time.sleep(_LULL)
                if _count(self._api, CLAIMS) >= len(self._cluster.pending):
                    pods = self._api.list(_ALL_PODS)
                    if all(name for pod in pods for name in claim_names(pod)):
                        return pods
            raise controller.failure("did not make every pod's claim")

    def _is_as_at_first(self) -> bool:
        # Version 0 reads the watch cache, which lags behind etcd and which schedulers list from.
        return (
            _state(self._api.list(_ALL_PODS, resourceVersion=0)) == self._initial
            and not any(map(devices_in, self._api.list(CLAIMS, resourceVersion=0)))
            and not _events(self._api)
        )

    def _wait_for_initial_state(self) -> None:
        deadline = time.monotonic() + 60
        while not self._is_as_at_first():
            if time.monotonic() > deadline:
                raise InvalidRunError("the cluster did not return to its first state")
            time.sleep(_LULL)

    def _wait_for_the_end(self, process: Process, recorder: Recorder) -> list[Object]:
        """The Events, once all is written or no more will be. Objects are read only in a lull."""
        timeline, count = recorder.timeline, len(self._cluster.pending)
        first, began = timeline.samples[0], time.monotonic()

        written, grew_at = 0, math.inf

        def silent_for(seconds: float) -> bool:
            if self._cluster.churn:  # the store is never silent, but the timed pods' Events are
                return time.monotonic() - grew_at > seconds
            upkeep = seconds // 5 + seconds // 2  # the API server and Berth renew their Leases
            return time.monotonic() - began > seconds and timeline.writes_in_last(seconds) <= upkeep

        while not silent_for(_STUCK) and time.monotonic() - began < 2 * _STUCK + count + len(
            self._cluster.blocked
        ):
            time.sleep(_LULL / 2)
            recorder.check()
            if process.exit_code is not None:
                raise process.failure(f"exited with code {process.exit_code} during the run")
            may_be_done = timeline.samples[-1].revision - first.revision >= count
            if self._cluster.churn and (now := _count(self._api, _EVENTS)) > written:
                written, grew_at = now, time.monotonic()
            if self._cluster.churn and written < count and not silent_for(_EVENTS_DROPPED):
                continue
            if not (may_be_done and silent_for(_LULL) and _all_bound(self._api)):
                continue
            events = _events(self._api)
            if silent_for(_EVENTS_DROPPED) or len(_announced(events)) >= count:
                return events
        return _events(self._api)


def _count(api: Api, path: str) -> int:
    """Counts a collection's objects without reading more than one."""
    page = api.get(path, limit=1)
    return len(page["items"] or ()) + int(page["metadata"].get("remainingItemCount", 0))


def _events(api: Api) -> list[Object]:
    """Lists the Events about pods. The API server also writes Events about Services."""
    return api.list(_EVENTS, fieldSelector="involvedObject.kind=Pod")


def _all_bound(api: Api) -> bool:
    return not api.list(_PODS, fieldSelector="spec.nodeName=", resourceVersion=0)


def _announced(events: list[Object]) -> set[str]:
    return {event["involvedObject"]["name"] for event in events if event["reason"] == "Scheduled"}


def _revision(obj: Object) -> int:
    return int(obj["metadata"]["resourceVersion"])


def _state(pods: list[Object]) -> dict[str, tuple[Object, Object]]:
    return {pod["metadata"]["uid"]: (pod["spec"], pod["status"]) for pod in pods}

"""A cheap record of a run: the store's revision and the scheduler's use, ten times a second."""

import bisect
import threading
import time
from contextlib import suppress
from typing import Literal, NamedTuple, Self

import psutil

from scheduler.sandbox import Api

_INTERVAL = 0.1  # a sample costs up to 5 ms of CPU, with the servers' share


class Sample(NamedTuple):
    time: float
    revision: int
    cpu: float
    """Seconds, user and system, since the scheduler was started."""
    memory: int
    servers_cpu: float
    """CPU seconds of the API server, etcd and any other process started before the scheduler."""


class Timeline:
    """Samples of a run, oldest first."""

    def __init__(self, samples: list[Sample]) -> None:
        self.samples = samples

    def time_of(self, revision: int) -> float:
        """When the write with this resourceVersion was made."""
        index = bisect.bisect_left(self.samples, revision, key=lambda sample: sample.revision)
        before, after = self.samples[index - 1], self.samples[index]
        share = (revision - before.revision) / (after.revision - before.revision)
        return before.time + share * (after.time - before.time)

    def cpu_at(self, moment: float, of: Literal["cpu", "servers_cpu"] = "cpu") -> float:
        index = bisect.bisect_left(self.samples, moment, key=lambda sample: sample.time)
        before, after = self.samples[index - 1], self.samples[index]
        share = (moment - before.time) / (after.time - before.time)
        used: float = (1 - share) * getattr(before, of) + share * getattr(after, of)
        return used

    def writes_in_last(self, seconds: float) -> int:
        now = self.samples[-1]
        index = bisect.bisect_right(self.samples, now.time - seconds, key=lambda s: s.time)
        return now.revision - self.samples[max(index - 1, 0)].revision


class Recorder:
    """Fills a timeline from a thread, following the next child that this process starts.

    It finds the child by itself because a scheduler may begin to bind before it reports ready.
    """

    def __init__(self, api: Api) -> None:
        self._api = api
        self._earlier = set(psutil.Process().children())
        self._child: psutil.Process | None = None
        self._stopping = threading.Event()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self.timeline = Timeline([self._sample()])

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, failed: object, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        if not failed:
            self.check()
            self.timeline.samples.append(self._sample())

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def _run(self) -> None:
        try:
            while not self._stopping.wait(_INTERVAL):
                self.timeline.samples.append(self._sample())
        except Exception as error:
            self._failure = error

    def _sample(self) -> Sample:
        # Events have no watch cache, so an empty list of them is one small read of etcd's head.
        empty = self._api.get("/api/v1/namespaces/kube-public/events")
        revision = int(empty["metadata"]["resourceVersion"])
        servers = sum(sum(each.cpu_times()[:2]) for each in self._earlier)
        return Sample(time.monotonic(), revision, *self._use(), servers)

    def _use(self) -> tuple[float, int]:
        if self._child is None:
            self._child = next(iter(set(psutil.Process().children()) - self._earlier), None)
        if self._child is not None:
            with suppress(psutil.NoSuchProcess):
                cpu = self._child.cpu_times()
                return cpu.user + cpu.system, self._child.memory_info().rss
            self._child = None  # the scheduler lost its port and is being restarted
        return 0.0, 0

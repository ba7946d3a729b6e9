"""What is read from a running scheduler, and from the pods that it binds."""

import re
import threading
import time
from pathlib import Path
from typing import Final, Self

import click
import psutil

from benchmarks.contenders import BERTH, KUBE_SCHEDULER, Contender
from scheduler.sandbox import Api, Process

BOTH: Final = {KUBE_SCHEDULER: Contender(is_berth=False), BERTH: Contender(plugins={"Stalls": {}})}

_PATIENCE: Final = 300


def resident_mib(pid: int) -> float:
    return float(psutil.Process(pid).memory_info().rss) / 2**20


def peak_mib(pid: int) -> float:
    """Linux keeps the high-water mark, which sampling could miss."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def cpu_seconds(pid: int) -> float:
    used = psutil.Process(pid).cpu_times()
    return float(used.user + used.system)


class StallLog:
    """What the Stalls plugin prints from now on."""

    def __init__(self, berth: Process) -> None:
        self._berth = berth
        self._start = len(berth.output())

    def stalls(self) -> list[tuple[float, float]]:
        found = re.findall(r"^stall (\S+) (\S+)\n", self._berth.output()[self._start :], re.M)
        return [(float(seconds), float(cpu)) for seconds, cpu in found]

    def longest(self) -> str:
        """Other processes can keep a loop waiting too, so its CPU time is shown beside."""
        if not (stalls := self.stalls()):
            return "under 10 ms"
        seconds, cpu = map(max, zip(*stalls, strict=True))
        return f"{seconds * 1e3:.0f} ms ({cpu * 1e3:.0f} ms by CPU time; target 100)"


class Binds:
    """When each pod of the default namespace was first seen on a node."""

    def __init__(self, api: Api) -> None:
        self._times: dict[str, float] = {}
        self._news = threading.Condition()
        path = "/api/v1/namespaces/default/pods"
        self._watch = api.watch(path, None, fieldSelector="spec.nodeName!=", resourceVersion=0)
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._watch.interrupt()
        self._thread.join()

    def time_of(self, name: str) -> float:
        """Waits for the bind."""
        with self._news:
            if not self._news.wait_for(lambda: name in self._times, _PATIENCE):
                raise click.ClickException(f"pod {name} was not bound in {_PATIENCE} s")
            return self._times[name]

    def _follow(self) -> None:
        with self._watch:
            for event in self._watch:
                with self._news:
                    self._times.setdefault(event["object"]["metadata"]["name"], time.monotonic())
                    self._news.notify_all()

"""One run: each pod is offered once to the real engine in memory, and deleted if it fails."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Final, NamedTuple

import click

from benchmarks.packing import objects
from benchmarks.packing.results import POINT, Result
from benchmarks.packing.trace import WHOLE, Machine, Task, arrivals, read_machines, read_tasks
from scheduler import config
from scheduler.engine.settings import AnnotationSettings
from scheduler.offline.run import OfflineRun
from scheduler.offline.store import Key
from scheduler.plugins import BUILT_IN
from scheduler.sandbox.api import Object

LARGE: Final = 8


class Scenario(NamedTuple):
    pod_list: str
    with_claims: bool = True
    """If not, GPUs come from a device plugin, and shares are rounded up."""
    demand: int = 130
    """How much arrives in all, in percent of the GPUs."""
    has_departures: bool = False
    """If so, random pods leave so that the rest, placed or refused, ask for 100% at most."""


SCENARIOS: Final = {
    "default": Scenario("default"),
    "gpushare100": Scenario("gpushare100"),
    "gpuspec33": Scenario("gpuspec33"),
    "whole": Scenario("default", with_claims=False),
    "departures": Scenario("default", demand=200, has_departures=True),
}

_MOST_ALLOCATED: Final = {
    "type": "MostAllocated",
    "resources": [{"name": "cpu"}, {"name": "memory"}, {"name": objects.GPU, "weight": 10}],
}
PROFILES: Final[Mapping[str, Object]] = {
    "GpuPacking": {"plugins": {"multiPoint": {"enabled": [{"name": "GpuPacking"}]}}},
    "MostAllocated": {
        "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": _MOST_ALLOCATED}}]
    },
    "default": {},
}


class _Cluster:
    """Checks each placement against its own sums, which it keeps apart from the engine's."""

    def __init__(
        self, machines: Sequence[Machine], profile: Object, seed: int, *, with_claims: bool
    ) -> None:
        settings = config.parse({"profiles": [profile]}, BUILT_IN).settings
        unrecorded = AnnotationSettings(summary=False, records_all=False)
        self.run = OfflineRun(replace(settings, annotations=unrecorded), epoch=0, seed=seed)
        self._machines = {each.name: each for each in machines}
        self._with_claims = with_claims
        self._used = Counter[tuple[str, str]]()
        self._placed: dict[int, tuple[list[Key], Counter[tuple[str, str]]]] = {}
        self.run.store.put(objects.device_class())
        for machine in machines:
            for each in objects.machine_objects(machine, with_claims=with_claims):
                self.run.store.put(each)
        self.run.start()

    def offer(self, number: int, task: Task) -> bool:
        store = self.run.store
        made = objects.task_objects(f"pod-{number}", task, with_claims=self._with_claims)
        keys = [Key.of(store.put(each)) for each in made]
        self.run.run_for(0)
        self.run.writer.events.clear()
        *claims, pod = (store.objects[key] for key in keys)
        node_name = pod["spec"].get("nodeName")
        taken = self._charge(task, self._machines[node_name], claims) if node_name else Counter()
        self._placed[number] = keys, taken
        if not node_name:
            self.remove(number)
        return bool(node_name)

    def remove(self, number: int) -> bool:
        """Returns whether the pod was there."""
        keys, taken = self._placed.pop(number, ([], Counter()))
        for key in reversed(keys):
            self.run.store.delete(key)
        self._used.subtract(taken)
        return bool(keys)

    def _charge(
        self, task: Task, machine: Machine, claims: Sequence[Object]
    ) -> Counter[tuple[str, str]]:
        limits = {"cpu": machine.millicores, "memory": machine.mebibytes}
        limits["gpus"] = machine.cards * WHOLE
        amounts = {"cpu": task.millicores, "memory": task.mebibytes, "gpus": task.demand}
        for claim in claims:
            results = claim["status"]["allocation"]["devices"]["results"]
            cards = {each["device"] for each in results if each["pool"] == machine.name}
            if len(cards) != task.cards:
                raise click.ClickException(f"{task} got {results} on {machine.name}")
            amounts |= dict.fromkeys(cards, task.share)
        taken = Counter({(machine.name, name): amount for name, amount in amounts.items()})
        self._used.update(taken)
        is_over = any(self._used[machine.name, name] > limits.get(name, WHOLE) for name in amounts)
        if is_over or machine.model not in (task.models or [machine.model]):
            raise click.ClickException(f"{task} was placed on {machine.name}, where it cannot run")
        return taken


def measure(folder: Path, scenario_name: str, profile: str, seed: int) -> Result:
    scenario, random, started = SCENARIOS[scenario_name], Random(seed), time.process_time()
    machines, tasks = read_machines(folder), read_tasks(folder, scenario.pod_list)
    if not scenario.with_claims:
        tasks = [each._replace(share=WHOLE) for each in tasks]
    capacity = WHOLE * sum(each.cards for each in machines)
    drawn = arrivals(tasks, capacity * scenario.demand // 100, random)
    result = Result(scenario_name, profile, seed, pods=len(drawn))
    cluster = _Cluster(machines, PROFILES[profile], seed, with_claims=scenario.with_claims)
    present: list[int] = []
    arrived = departed = allocated = 0

    def note_up_to(demand: int) -> None:
        while len(result.allocated) * POINT * capacity < 100 * demand:
            result.allocated.append(round(100 * allocated / capacity, 3))

    try:
        for number, task in enumerate(drawn):
            note_up_to(arrived := arrived + task.demand)
            while scenario.has_departures and present and arrived - departed > capacity:
                leaving = present.pop(random.randrange(len(present)))
                departed += drawn[leaving].demand
                allocated -= drawn[leaving].demand * cluster.remove(leaving)
            present.append(number)
            is_placed = cluster.offer(number, task)
            allocated += task.demand * is_placed
            result.large_arrived += task.cards == LARGE
            result.large_placed += task.cards == LARGE and is_placed
    finally:
        cluster.run.close()
    note_up_to(capacity * scenario.demand // 100 + 1)
    result.seconds = round(time.process_time() - started, 1)
    return result

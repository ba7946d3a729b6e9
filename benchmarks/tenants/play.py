"""Plays a scene on the engine and checks its outcome. A quick wrong answer is no result."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Final

from benchmarks import validity
from benchmarks.tenants.metered_run import MeteredRun
from benchmarks.tenants.meters import Meter
from benchmarks.tenants.objects import name_of
from benchmarks.tenants.scene import Scene, Stage
from benchmarks.workloads import Cluster
from scheduler.model.errors import BerthError
from scheduler.offline.store import Key, Store
from scheduler.sandbox.api import Object

# In seconds on the virtual clock. The patience is less than the time after which a parked pod is
# retried anyway, so a missed wake-up is a wrong outcome.
_BETWEEN_DELETIONS: Final = 0.01
_BETWEEN_CHECKS: Final = 5
_PATIENCE: Final = 240

_IN_RESERVATION: Final = "scheduling.koordinator.sh/reservation-allocated"


class WrongOutcomeError(BerthError):
    """A scene did not end as it must."""


def play(scene: Scene, meter: Meter) -> None:
    with closing(MeteredRun(scene, meter)) as run:
        for each in scene.standing:
            run.store.put(each)
        run.start()
        run.run_for(0)
        background = run.loop.create_task(run.scheduler.run_background())
        run.run_for(1)
        with meter.measuring():
            for stage in scene.stages:
                _play_stage(run, stage)
        background.cancel()
        if (victims := len(run.writer.victims)) not in scene.evictions:
            least, most = scene.evictions[0], scene.evictions[-1]
            right = most if least == most else f"at most {most}"
            raise WrongOutcomeError(f"{victims} pods were evicted, and {right} should be")
        for fault in _invalid(run.store):
            raise WrongOutcomeError(fault)


def _play_stage(run: MeteredRun, stage: Stage) -> None:
    adding = run.loop.create_task(_add(run, stage.add))
    while not adding.done():
        run.run_metered(_BETWEEN_DELETIONS)
    adding.result()
    for each in stage.delete:
        run.store.delete(Key.of(each))
        run.run_metered(_BETWEEN_DELETIONS)
    run.run_metered(stage.seconds)
    waited = 0
    while fault := next(_unmet(stage, run.store), None):
        if waited >= _PATIENCE:
            raise WrongOutcomeError(fault)
        run.run_metered(_BETWEEN_CHECKS)
        waited += _BETWEEN_CHECKS


async def _add(run: MeteredRun, manifests: Sequence[Object]) -> None:
    for each in manifests:
        await run.scheduler.inbox.wait_for_room()  # as an informer does
        run.store.put(each)


def _unmet(stage: Stage, store: Store) -> Iterator[str]:
    def stored(pods: Sequence[Object]) -> Iterator[Object]:
        for pod in pods:
            if Key.of(pod) not in store.objects:
                raise WrongOutcomeError(f"pod {name_of(pod)} was evicted")
            yield store.objects[Key.of(pod)]

    for pod in stored(stage.bound):
        if not pod["spec"].get("nodeName"):
            yield f"pod {name_of(pod)} is not bound: {_condition(pod).get('message', 'not tried')}"
    for pod in stored(stage.pending):
        if _condition(pod).get("reason") != "Unschedulable":
            yield f"pod {name_of(pod)} is not marked as unschedulable: {_condition(pod)}"
    for pod in stored(stage.in_reservations):
        if not pod["metadata"].get("annotations", {}).get(_IN_RESERVATION):
            yield f"pod {name_of(pod)} is not in a Reservation"


def _condition(pod: Object) -> Object:
    conditions = pod.get("status", {}).get("conditions", [])
    return next((each for each in conditions if each["type"] == "PodScheduled"), {})


def _invalid(store: Store) -> list[str]:
    """Overcommitted nodes and devices, and broken hard constraints."""
    stored = list(store.objects.values())
    kinds = "Node", "Pod", "ResourceClaim"
    nodes, pods, claims = ([each for each in stored if each["kind"] == kind] for kind in kinds)
    return validity.violations(Cluster(nodes, pending=[], others=stored), pods, claims)

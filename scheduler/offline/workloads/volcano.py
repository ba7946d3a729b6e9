"""Creates the pods of Volcano's Jobs, and the PodGroup that Volcano's controller would create."""

from collections.abc import Iterator
from typing import Any

from scheduler.model.frozen import Frozen
from scheduler.offline.store import Manifest
from scheduler.offline.workloads.reader import ALL_AT_ONCE, Count, Part, PodSet, Source, Template
from scheduler.plugins.coscheduling.dialects import volcano


class _Task(Frozen, frozen=True):
    template: Template
    name: str = ""
    replicas: Count = 0
    min_available: Count | None = None
    depends_on: Any = None
    partition_policy: Any = None


class _Volume(Frozen, frozen=True):
    volume_claim_name: str = ""
    volume_claim: dict[str, Any] | None = None


class _Spec(Frozen, frozen=True):
    tasks: tuple[_Task, ...]
    min_available: Count = 0
    scheduler_name: str = "volcano"
    priority_class_name: str = ""
    volumes: tuple[_Volume, ...] = ()
    network_topology: Any = None


class _State(Frozen, frozen=True):
    phase: str = ""


class _Status(Frozen, frozen=True):
    state: _State = _State()


class _Fields(Frozen, frozen=True):
    spec: _Spec
    status: _Status = _Status()


def read(source: Source) -> Iterator[Part]:
    job = source.read(_Fields)
    spec, group = job.spec, f"{source.name}-{source.manifest['metadata']['uid']}"
    if job.status.state.phase in ("Completed", "Failed", "Terminated", "Aborted"):
        return
    if any(each.depends_on for each in spec.tasks):
        yield ALL_AT_ONCE
    tasks = [(each.name or f"default{place}", each) for place, each in enumerate(spec.tasks)]
    yield _pod_group(source, group, spec, dict(tasks))
    volumes = []
    for place, each in enumerate(spec.volumes):
        claim = each.volume_claim_name or f"{source.name}-pvc-{place}"
        volumes.append({"name": claim, "persistentVolumeClaim": {"claimName": claim}})
        if not each.volume_claim_name:
            yield source.child("v1", "PersistentVolumeClaim", claim, each.volume_claim or {})
    inherited = {
        "schedulerName": spec.scheduler_name,
        "priorityClassName": spec.priority_class_name,
    }
    for place, (name, task) in enumerate(tasks):
        yield PodSet(
            f"{source.name}-{name}",
            range(task.replicas),
            task.template.having(**inherited | task.template.spec).adding(volumes=volumes),
            f"spec.tasks[{place}].template",
            source.manifest,
            {"volcano.sh/job-name": source.name, volcano.TASK: name},
            {volcano.NAME: group, volcano.TASK: name},
            {volcano.TASK: name},
        )


def _pod_group(source: Source, name: str, job: _Spec, tasks: dict[str, _Task]) -> Manifest:
    minimums = {
        task: each.replicas if each.min_available is None else each.min_available
        for task, each in tasks.items()
    }
    spec = {"minMember": job.min_available or sum(minimums.values()), "minTaskMember": minimums}
    if job.network_topology:
        spec["networkTopology"] = job.network_topology
    if partitioned := [{"name": task} for task, each in tasks.items() if each.partition_policy]:
        spec["subGroupPolicy"] = partitioned
    version = "scheduling.volcano.sh/v1beta1"
    return source.child(version, "PodGroup", name, spec, annotations=source.annotations)

"""Creates the pods of LeaderWorkerSets. Only `scheduler.berth/gang` makes a group a gang."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Final

import msgspec

from scheduler.model.frozen import Frozen
from scheduler.offline.store import Manifest
from scheduler.offline.workloads.gangs import with_exclusive_topology
from scheduler.offline.workloads.reader import (
    Count,
    Part,
    PodSet,
    Source,
    Template,
    check_size,
    not_simulated,
)
from scheduler.offline.workloads.stateful_set import give_identity
from scheduler.plugins.coscheduling.dialects import operator_keys as keys

_SUBGROUP_EXCLUSIVE: Final = "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology"
_PATH: Final = "spec.leaderWorkerTemplate"


class _Group(Frozen, frozen=True):
    worker_template: Template
    leader_template: Template | None = None
    size: Annotated[int, msgspec.Meta(ge=1, lt=2**31)] = 1
    volume_claim_templates: tuple[Template, ...] = ()


class _Spec(Frozen, frozen=True):
    leader_worker_template: _Group
    replicas: Count = 1


class _Fields(Frozen, frozen=True):
    spec: _Spec


def read(source: Source) -> Iterator[Part]:
    """Creates one StatefulSet for all leaders, and one for the workers of each group."""
    spec = source.read(_Fields).spec
    group, name = spec.leader_worker_template, source.name
    check_size(spec.replicas * group.size, "spec.replicas")
    if _SUBGROUP_EXCLUSIVE in source.annotations:
        yield not_simulated(_SUBGROUP_EXCLUSIVE)
    running = {pod["metadata"]["name"]: pod["metadata"].get("labels", {}) for pod in source.running}
    latest: dict[str, str] = next(iter(running.values()), {})
    revision = latest.get(keys.LWS_REVISION, group.worker_template.revision)
    annotations = {keys.LWS_SIZE: str(group.size)}
    yield (leaders := _stateful_set(source, name, {keys.LWS_WORKER_INDEX: "0"}))
    for index in range(spec.replicas):
        own = f"{name}-{index}"
        new_key = f"{source.manifest['metadata']['uid']}.{index}"
        key = running.get(own, {}).get(keys.LWS_GROUP_KEY, new_key)
        labels = {
            keys.LWS_NAME: name,
            keys.LWS_GROUP_INDEX: str(index),
            keys.LWS_GROUP_KEY: key,
            keys.LWS_REVISION: revision,
        }
        yield (workers := _stateful_set(source, own, {keys.LWS_GROUP_INDEX: str(index)}))
        for owner, ordinals in (leaders, [index]), (workers, range(1, group.size)):
            template, field = group.worker_template, "workerTemplate"
            if owner is leaders and group.leader_template:
                template, field = group.leader_template, "leaderTemplate"
            if level := source.annotations.get(keys.LWS_EXCLUSIVE):
                template = with_exclusive_topology(template, level, keys.LWS_GROUP_KEY, key)
            prefix = owner["metadata"]["name"]
            yield PodSet(
                prefix,
                ordinals,
                template,
                f"{_PATH}.{field}",
                owner,
                labels,
                annotations,
                selector=None,
                finish=partial(_number, group, prefix, is_leader=owner is leaders),
            )


def _stateful_set(source: Source, name: str, labels: dict[str, str]) -> Manifest:
    selector = {"matchLabels": {keys.LWS_NAME: source.name, **labels}}
    return source.child("apps/v1", "StatefulSet", name, {"selector": selector})


def _number(
    group: _Group, set_name: str, pod: Manifest, ordinal: str, *, is_leader: bool
) -> list[Manifest]:
    pod["metadata"]["labels"][keys.LWS_WORKER_INDEX] = "0" if is_leader else ordinal
    return give_identity(set_name, group.volume_claim_templates, pod, ordinal)

"""Creates the pods of JobSets. As in a cluster, only `scheduler.berth/gang` makes them a gang."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Final

from msgspec import structs

from scheduler.model.frozen import Frozen
from scheduler.offline.store import merged
from scheduler.offline.workloads.gangs import with_exclusive_topology
from scheduler.offline.workloads.job import JobTemplate, pods_of
from scheduler.offline.workloads.reader import (
    ALL_AT_ONCE,
    SUSPENDED,
    Count,
    Part,
    Source,
    Status,
    Template,
    check_size,
    not_simulated,
)
from scheduler.plugins.coscheduling.dialects import operator_keys as keys

_PREFIX: Final = "jobset.sigs.k8s.io/"
_JOB_KEY: Final = f"{_PREFIX}job-key"
_PLACEMENT_KEYS: Final[tuple[str, ...]] = (keys.JOB_SET_EXCLUSIVE, keys.JOB_SET_BY_NODE_SELECTOR)


class _ReplicatedJob(Frozen, frozen=True):
    name: str
    template: JobTemplate
    replicas: Count = 1
    depends_on: tuple[Any, ...] = ()


class _StartupPolicy(Frozen, frozen=True):
    startup_policy_order: str = ""


class _Spec(Frozen, frozen=True):
    replicated_jobs: tuple[_ReplicatedJob, ...]
    startup_policy: _StartupPolicy = _StartupPolicy()
    volume_claim_policies: tuple[Any, ...] = ()
    suspend: bool = False


class _Status(Status, frozen=True):
    restarts: Count = 0


class _Fields(Frozen, frozen=True):
    spec: _Spec
    status: _Status = _Status()


def read(source: Source) -> Iterator[Part]:
    fields = source.read(_Fields)
    parts = fields.spec.replicated_jobs
    if fields.status.has_any("Completed", "Failed"):
        return
    check_size(sum(each.replicas for each in parts), "spec.replicatedJobs")
    if fields.spec.suspend:
        yield SUSPENDED
    is_in_order = fields.spec.startup_policy.startup_policy_order == "InOrder" and len(parts) > 1
    if is_in_order or any(each.depends_on for each in parts):
        yield ALL_AT_ONCE
    if fields.spec.volume_claim_policies:
        yield not_simulated("volumeClaimPolicies")
    for position, part in enumerate(parts):
        path = f"spec.replicatedJobs[{position}].template.spec"
        for index in range(part.replicas):
            yield from _job(source, part, index, fields.status.restarts, path)


def _job(
    source: Source, part: _ReplicatedJob, index: int, restarts: int, path: str
) -> Iterator[Part]:
    metadata, spec = source.manifest["metadata"], part.template.spec
    name = f"{source.name}-{part.name}-{index}"
    key = f"{metadata['namespace']}_{name}"
    selector = {keys.REPLICATED_JOB: part.name, f"{_PREFIX}job-index": str(index)}
    labels = selector | {
        keys.JOB_SET: source.name,
        _JOB_KEY: key,
        keys.JOB_SET_UID: metadata["uid"],
        keys.JOB_SET_RESTARTS: str(restarts),
    }
    given = {**source.annotations, **part.template.metadata.annotations}
    placement = {each: given[each] for each in _PLACEMENT_KEYS if each in given}
    template = _placed(spec.template, placement, key)
    spec = structs.replace(
        spec, template=template, completion_mode=spec.completion_mode or "Indexed"
    )
    sizes = merged({}, {"parallelism": spec.parallelism, "completions": spec.completions})
    yield (job := source.child("batch/v1", "Job", name, sizes, labels=labels))
    pods = pods_of(job, spec, path)
    yield replace(pods, labels={**pods.labels, **labels}, annotations=placement, selector=selector)


def _placed(template: Template, placement: dict[str, str], job_key: str) -> Template:
    if keys.JOB_SET_EXCLUSIVE not in placement:
        return template
    if keys.JOB_SET_BY_NODE_SELECTOR not in placement:
        return with_exclusive_topology(
            template, placement[keys.JOB_SET_EXCLUSIVE], _JOB_KEY, job_key
        )
    own = {"nodeSelector": {f"alpha.{_PREFIX}namespaced-job": job_key}}
    toleration = {"key": f"alpha.{_PREFIX}no-schedule", "operator": "Exists"}
    return template.having(**merged(template.spec, own)).adding(tolerations=[toleration])

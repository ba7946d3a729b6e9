"""Reads a gang from a Job whose pod template has the annotation `scheduler.berth/gang`."""

from collections.abc import Collection, Mapping
from typing import Final

import msgspec

from scheduler.plugins.coscheduling.dialects import operator_keys as keys
from scheduler.plugins.coscheduling.dialects.dialect import Dialect, Source, Terms
from scheduler.plugins.coscheduling.dialects.workload import (
    GANG,
    asks_for_a_gang,
    for_pods,
    terms_of_workload,
)
from scheduler.sdk import Frozen, Kind, Object, Owner, Pod, View

_ENDINGS: Final = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")


def attempt_of(labels: Mapping[str, str]) -> tuple[str, str]:
    """The JobSet's UID and restart count, which set its Jobs and pods apart from earlier ones."""
    return labels.get(keys.JOB_SET_UID, ""), labels.get(keys.JOB_SET_RESTARTS, "")


class JobSpec(Frozen, frozen=True):
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False

    def size(self, succeeded: int = 0, given_up: int = 0) -> int:
        """How many pods the Job runs at once, given its succeeded pods and its failed indexes."""
        if self.completions is None:  # a work queue, which replaces no pod after a success
            return 0 if succeeded else self.parallelism
        return max(min(self.parallelism, self.completions - succeeded - given_up), 0)


class JobSize(Object, frozen=True, kw_only=True):
    """The few fields that are kept of a Job, since every Job in the cluster is watched."""

    size: int
    shrunk_by: int
    """How many fewer pods the Job runs now than at its start."""
    is_active: bool
    """False if the Job is suspended, has ended or is being deleted."""
    annotations: Mapping[str, str] = {}
    """Only the gang annotations, which belong on the pod template and not on the Job."""
    job_set: str = ""
    replicated_job: str = ""
    attempt: tuple[str, str] = ("", "")


class _Metadata(Object, frozen=True, kw_only=True):
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    deletion_timestamp: str | None = None


class _Condition(Frozen, frozen=True):
    type: str = ""
    status: str = ""


class _Status(Frozen, frozen=True):
    conditions: tuple[_Condition, ...] = ()
    succeeded: int = 0
    failed_indexes: str = ""


class _Manifest(Frozen, frozen=True):
    metadata: _Metadata
    spec: JobSpec = JobSpec()
    status: _Status = _Status()


_DECODER: Final = msgspec.json.Decoder(_Manifest)


def _decode(data: bytes | msgspec.Raw) -> JobSize:
    job = _DECODER.decode(data)
    meta = job.metadata
    size = job.spec.size(job.status.succeeded, _count_indexes(job.status.failed_indexes))
    has_ended = any(c.type in _ENDINGS and c.status == "True" for c in job.status.conditions)
    alone = JobSize(
        name=meta.name,
        namespace=meta.namespace,
        uid=meta.uid,
        resource_version=meta.resource_version,
        size=size,
        shrunk_by=job.spec.size() - size,
        is_active=not (has_ended or job.spec.suspend or meta.deletion_timestamp),
        annotations=for_pods(meta.annotations),
    )
    if not (job_set := meta.labels.get(keys.JOB_SET)):
        return alone
    part, attempt = meta.labels.get(keys.REPLICATED_JOB, ""), attempt_of(meta.labels)
    return msgspec.structs.replace(alone, job_set=job_set, replicated_job=part, attempt=attempt)


def _count_indexes(indexes: str) -> int:
    """Counts the indexes in a list such as `1,3-5`."""
    spans = (each.split("-") for each in indexes.split(",") if each)
    return sum(int(span[-1]) - int(span[0]) + 1 for span in spans)


JOBS: Final = Kind("batch/v1", "Job", "jobs", _decode, dispensable=True)


def job_of(pod: Pod) -> Owner | None:
    """The pod's controller if that is a `batch/v1` Job. Volcano has a kind named Job too."""
    owner = pod.controller
    return owner if owner and (owner.api_version, owner.kind) == ("batch/v1", "Job") else None


def running_size(pod: Pod, cluster: View) -> int:
    """How many pods this pod's Job keeps running now."""
    owner = job_of(pod)
    job = cluster.get(JOBS, owner.name, pod.namespace) if owner else None
    return job.size if owner and job and job.uid == owner.uid and job.is_active else 0


class Job(Dialect[str]):
    """A member's settings are the UID of its Job."""

    title = "on a Job"
    prefix = "job:"
    annotations = (GANG,)
    kinds = (JOBS,)

    def gang_name(self, pod: Pod) -> str:
        job = job_of(pod) if asks_for_a_gang(pod.annotations) else None
        return job.name if job else ""

    def settings(self, pod: Pod) -> str:
        return pod.controller.uid if pod.controller else ""

    def read(self, source: Source, members: Collection[str]) -> Terms:
        job = source.get("Job", JOBS)
        if any(uid != job.uid for uid in members):
            raise ValueError("pods of another Job of this name have yet to leave")
        return terms_of_workload(job.size, job.uid)

    def workload_size(self, member: Pod, cluster: View) -> int:
        return running_size(member, cluster)

"""Reads a gang from a JobSet: the replicated jobs with the annotation `scheduler.berth/gang`."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from typing import Any, ClassVar, Final, NamedTuple

from scheduler.plugins.coscheduling.dialects import operator_keys as keys
from scheduler.plugins.coscheduling.dialects.dialect import Dialect, Source, Terms, foreign_kind
from scheduler.plugins.coscheduling.dialects.job import JOBS, JobSize, JobSpec, attempt_of
from scheduler.plugins.coscheduling.dialects.workload import (
    GANG,
    PodTemplate,
    asks_for_a_gang,
    terms_of_workload,
)
from scheduler.sdk import Frozen, Kind, Object, Pod, View

_MOST_REPLICATED_JOBS: Final = 128
"""Replicated jobs are limited because every change to a Job adds up all their sizes."""


class _JobSpec(JobSpec, frozen=True):
    template: PodTemplate = PodTemplate()


class _JobTemplate(Frozen, frozen=True):
    spec: _JobSpec = _JobSpec()


class _Dependency(Frozen, frozen=True):
    name: str
    status: str = ""


class _ReplicatedJob(Frozen, frozen=True):
    name: str
    replicas: int = 1
    template: _JobTemplate = _JobTemplate()
    depends_on: frozenset[_Dependency] = frozenset()


class _StartupPolicy(Frozen, frozen=True):
    startup_policy_order: str = ""


class _Spec(Frozen, frozen=True):
    replicated_jobs: tuple[_ReplicatedJob, ...] = ()
    startup_policy: _StartupPolicy = _StartupPolicy()
    suspend: bool = False

    def wave(self, job: _ReplicatedJob) -> Hashable:
        """Returns a value that is equal for replicated jobs whose pods are created together."""
        return job.name if self.startup_policy.startup_policy_order == "InOrder" else job.depends_on


class _Status(Frozen, frozen=True):
    terminal_state: str = ""


class _JobSet(Object, frozen=True, kw_only=True):
    annotations: Mapping[str, str] = {}
    deletion_timestamp: str | None = None
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def is_active(self) -> bool:
        return not (self.deletion_timestamp or self.spec.suspend or self.status.terminal_state)


JOB_SETS: Final = foreign_kind("jobset.x-k8s.io/v1alpha2", "JobSet", _JobSet)


class _Shrinkage:
    """A `Summary` of how many fewer pods each replicated job runs now than at its start."""

    kinds: ClassVar[tuple[Kind[Any], ...]] = (JOBS,)

    def __init__(self) -> None:
        self.pods = Counter[tuple[str, str, tuple[str, str], str]]()
        """The key is the namespace, JobSet, attempt and replicated job."""

    def update(self, old: JobSize | None, new: JobSize | None) -> None:
        for job, sign in (old, -1), (new, 1):
            if job and job.job_set and job.shrunk_by:
                key = job.namespace, job.job_set, job.attempt, job.replicated_job
                self.pods[key] += sign * job.shrunk_by
                if not self.pods[key]:
                    del self.pods[key]


class _Settings(NamedTuple):
    attempt: tuple[str, str]
    replicated_job: str
    waits_for_a_leader: bool


class JobSet(Dialect[_Settings]):
    title = "on a JobSet"
    prefix = "jobset:"
    annotations = (GANG,)
    kinds = (JOB_SETS,)

    def gang_name(self, pod: Pod) -> str:
        return pod.labels.get(keys.JOB_SET, "") if asks_for_a_gang(pod.annotations) else ""

    def role(self, pod: Pod) -> str:
        return pod.labels.get(keys.REPLICATED_JOB, "")

    def settings(self, pod: Pod) -> _Settings:
        waits = (
            keys.JOB_SET_EXCLUSIVE in pod.annotations
            and keys.JOB_SET_BY_NODE_SELECTOR not in pod.annotations
        )
        return _Settings(attempt_of(pod.labels), self.role(pod), waits)

    def read(self, source: Source, members: Collection[_Settings]) -> Terms:
        job_set = source.get("JobSet", JOB_SETS)
        if len(job_set.spec.replicated_jobs) > _MOST_REPLICATED_JOBS:
            raise ValueError(f"its JobSet has more than {_MOST_REPLICATED_JOBS} replicated jobs")
        attempt, *others = {each.attempt for each in members}
        if others or attempt[0] not in ("", job_set.uid):
            raise ValueError("pods from before its JobSet's restart have yet to leave")
        if any(each.waits_for_a_leader for each in members):
            raise ValueError(
                f"with {keys.JOB_SET_EXCLUSIVE}, JobSet creates a Job's other pods only once its "
                "first has a node; remove that annotation or scheduler.berth/gang"
            )
        spec, present = job_set.spec, {each.replicated_job for each in members}
        waves = {spec.wave(job) for job in spec.replicated_jobs if job.name in present}
        shrinkage = source.cluster.summary(_Shrinkage).pods
        size = sum(
            job.replicas * job.template.spec.size()
            - shrinkage[source.namespace, source.name, attempt, job.name]
            for job in spec.replicated_jobs
            if job.name in present
            or (job.template.spec.template.asks_for_a_gang and spec.wave(job) in waves)
        )
        return terms_of_workload(size, f"{job_set.uid}.{attempt[1]}")

    def workload_size(self, member: Pod, cluster: View) -> int:
        """Counts finished replicated jobs too, since a restart creates them all again."""
        job_set = cluster.get(JOB_SETS, self.gang_name(member), member.namespace)
        if not (
            job_set and job_set.is_active and attempt_of(member.labels)[0] in ("", job_set.uid)
        ):
            return 0
        return sum(
            job.replicas * job.template.spec.size()
            for job in job_set.spec.replicated_jobs[:_MOST_REPLICATED_JOBS]
            if job.template.spec.template.asks_for_a_gang
        )

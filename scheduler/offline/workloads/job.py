"""Creates the pods of Jobs and CronJobs."""

from collections.abc import Iterator
from typing import Final

from msgspec import field

from scheduler.model.frozen import Frozen
from scheduler.offline.admission.objects import Metadata
from scheduler.offline.store import Manifest
from scheduler.offline.workloads.reader import (
    SUSPENDED,
    Count,
    Part,
    PodSet,
    Source,
    Status,
    Template,
)

_INDEX: Final = "batch.kubernetes.io/job-completion-index"


class JobSpec(Frozen, frozen=True):
    template: Template
    parallelism: Count = 1
    completions: Count | None = None
    completion_mode: str = ""
    manual_selector: bool = False
    suspend: bool = False

    def size(self, succeeded: int = 0) -> int:
        """How many pods run at once."""
        if self.completions is None:
            return 0 if succeeded else self.parallelism
        return min(self.parallelism, self.completions - succeeded)


class JobTemplate(Frozen, frozen=True):
    spec: JobSpec
    metadata: Metadata = field(default_factory=Metadata)


class _Status(Status, frozen=True):
    succeeded: Count = 0


class _Job(Frozen, frozen=True):
    spec: JobSpec
    status: _Status = _Status()


class _CronJobSpec(Frozen, frozen=True):
    job_template: JobTemplate
    suspend: bool = False


class _CronJob(Frozen, frozen=True):
    spec: _CronJobSpec


def read(source: Source) -> Iterator[Part]:
    job = source.read(_Job)
    if job.status.has_any("Complete", "Failed"):
        return
    if job.spec.suspend:
        yield SUSPENDED
    yield pods_of(source.manifest, job.spec, "spec", job.status.succeeded)


def read_cron_job(source: Source) -> Iterator[Part]:
    """Creates the Job and the pods of a single run."""
    spec = source.read(_CronJob).spec
    if spec.suspend or spec.job_template.spec.suspend:
        yield SUSPENDED
    job_spec = source.manifest["spec"]["jobTemplate"]["spec"]
    yield (job := source.child("batch/v1", "Job", f"{source.name}-next", job_spec))
    yield pods_of(job, spec.job_template.spec, "spec.jobTemplate.spec")


def pods_of(job: Manifest, spec: JobSpec, path: str, succeeded: int = 0) -> PodSet:
    name, uid = job["metadata"]["name"], job["metadata"]["uid"]
    labels = {
        f"{prefix}{key}": spec.template.metadata.labels.get(f"{prefix}{key}", value)
        for prefix in (() if spec.manual_selector else ("", "batch.kubernetes.io/"))
        for key, value in (("job-name", name), ("controller-uid", uid))
    }

    def number(pod: Manifest, index: str) -> tuple[()]:
        if spec.completion_mode == "Indexed":
            pod["metadata"]["labels"][_INDEX] = pod["metadata"]["annotations"][_INDEX] = index
        return ()

    indexes = range(spec.size(succeeded))
    return PodSet(name, indexes, spec.template, f"{path}.template", job, labels, finish=number)

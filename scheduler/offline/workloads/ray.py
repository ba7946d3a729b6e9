"""Creates the pods of KubeRay's kinds, with the containers that the operator adds."""

from collections.abc import Iterator, Sequence
from typing import Any, Final

from scheduler.model.frozen import Frozen
from scheduler.offline.admission.objects import fault
from scheduler.offline.store import Manifest
from scheduler.offline.workloads.gangs import as_one_gang
from scheduler.offline.workloads.reader import SUSPENDED, Count, Part, PodSet, Source, Template

_SUBMITTER: Final = {
    "name": "ray-job-submitter",
    "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}},
}
_AUTOSCALER_RESOURCES: Final = {"requests": {"cpu": "500m", "memory": "512Mi"}}
_WAIT_FOR_HEAD: Final = {
    "name": "wait-gcs-ready",
    "resources": {"requests": {"cpu": "200m", "memory": "256Mi"}},
}


class _Head(Frozen, frozen=True):
    template: Template


class _Workers(Frozen, frozen=True):
    group_name: str
    template: Template
    replicas: Count = 0
    min_replicas: Count = 0
    max_replicas: Count = 2**31 - 1
    num_of_hosts: Count = 1
    suspend: bool = False

    @property
    def size(self) -> int:
        return max(min(self.replicas, self.max_replicas), self.min_replicas) * self.num_of_hosts


class _AutoscalerOptions(Frozen, frozen=True):
    resources: dict[str, Any] | None = None


class _ClusterSpec(Frozen, frozen=True):
    head_group_spec: _Head
    worker_group_specs: tuple[_Workers, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: _AutoscalerOptions = _AutoscalerOptions()
    suspend: bool = False


class _Cluster(Frozen, frozen=True):
    spec: _ClusterSpec


class _JobSpec(Frozen, frozen=True):
    ray_cluster_spec: _ClusterSpec | None = None
    cluster_selector: dict[str, str] | None = None
    submission_mode: str = "K8sJobMode"
    submitter_pod_template: Template | None = None
    suspend: bool = False


class _JobStatus(Frozen, frozen=True):
    job_deployment_status: str = ""


class _Job(Frozen, frozen=True):
    spec: _JobSpec
    status: _JobStatus = _JobStatus()


class _ServiceSpec(Frozen, frozen=True):
    ray_cluster_config: _ClusterSpec


class _Service(Frozen, frozen=True):
    spec: _ServiceSpec


def read_cluster(source: Source) -> Iterator[Part]:
    return _cluster(source, source.read(_Cluster).spec, "spec")


def read_service(source: Source) -> Iterator[Part]:
    return _cluster(source, source.read(_Service).spec.ray_cluster_config, "spec.rayClusterConfig")


def read_job(source: Source) -> Iterator[Part]:
    """The submitter pod starts only once the cluster runs, so it is not a member of the gang."""
    job = source.read(_Job)
    spec = job.spec
    if job.status.job_deployment_status in ("Complete", "Failed"):
        return
    if spec.suspend:
        yield SUSPENDED
    if not spec.cluster_selector:
        if not spec.ray_cluster_spec:
            raise fault("spec", "it needs a `rayClusterSpec` or a `clusterSelector`")
        sidecars = [_SUBMITTER] if spec.submission_mode == "SidecarMode" else []
        yield from _cluster(source, spec.ray_cluster_spec, "spec.rayClusterSpec", sidecars)
    if spec.submission_mode == "K8sJobMode":
        template = spec.submitter_pod_template or Template({"containers": [_SUBMITTER]})
        name, path = f"{source.name}-submitter", "spec.submitterPodTemplate"
        labels = {"job-name": source.name}
        yield PodSet(name, [0], template, path, source.manifest, labels, selector=labels)


def _cluster(
    source: Source, spec: _ClusterSpec, path: str, sidecars: Sequence[Manifest] = ()
) -> Iterator[Part]:
    if spec.suspend:
        yield SUSPENDED
    groups = {place: e for place, e in enumerate(spec.worker_group_specs) if not e.suspend}
    minimum = 1 + sum(each.size for each in groups.values())
    if spec.enable_in_tree_autoscaling:
        minimum = 1 + sum(each.min_replicas * each.num_of_hosts for each in groups.values())
        resources = spec.autoscaler_options.resources or _AUTOSCALER_RESOURCES
        sidecars = [*sidecars, {"name": "autoscaler", "resources": resources}]

    def pods(role: str, group: str, count: int, template: Template, field: str) -> PodSet:
        selector = {"ray.io/node-type": role, "ray.io/group": group}
        labels = {"ray.io/cluster": source.name, "ray.io/is-ray-node": "yes", **selector}
        name = f"{source.name}-head" if role == "head" else f"{source.name}-{group}-worker"
        where = f"{path}.{field}.template"
        return PodSet(name, range(count), template, where, source.manifest, labels, {}, selector)

    head = spec.head_group_spec.template.adding(containers=sidecars)
    pod_sets = [pods("head", "headgroup", 1, head, "headGroupSpec")]
    for place, each in groups.items():
        template = each.template.adding(initContainers=[_WAIT_FOR_HEAD])
        field = f"workerGroupSpecs[{place}]"
        pod_sets.append(pods("worker", each.group_name, each.size, template, field))
    yield from as_one_gang(source, pod_sets, minimum)

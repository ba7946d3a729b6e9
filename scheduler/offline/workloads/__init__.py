"""Imitates workloads' controllers. To add a kind, write a reader and list it in `WORKLOADS`."""

from collections.abc import Mapping
from typing import Final

from scheduler.offline.workloads import (
    daemon_set,
    job,
    job_set,
    kubeflow,
    leader_worker_set,
    ray,
    replicas,
    stateful_set,
    volcano,
)
from scheduler.offline.workloads.reader import Reader

WORKLOADS: Final[Mapping[tuple[str, str], Reader]] = {
    ("apps/v1", "Deployment"): replicas.read_deployment,
    ("apps/v1", "ReplicaSet"): replicas.read_replica_set,
    ("v1", "ReplicationController"): replicas.read_replication_controller,
    ("apps/v1", "StatefulSet"): stateful_set.read,
    ("apps/v1", "DaemonSet"): daemon_set.read,
    ("batch/v1", "Job"): job.read,
    ("batch/v1", "CronJob"): job.read_cron_job,
    ("jobset.x-k8s.io/v1alpha2", "JobSet"): job_set.read,
    ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"): leader_worker_set.read,
    **{("kubeflow.org/v1", kind): kubeflow.read for kind in kubeflow.REPLICA_FIELDS},
    ("kubeflow.org/v2beta1", "MPIJob"): kubeflow.read,
    ("ray.io/v1", "RayCluster"): ray.read_cluster,
    ("ray.io/v1", "RayJob"): ray.read_job,
    ("ray.io/v1", "RayService"): ray.read_service,
    ("batch.volcano.sh/v1alpha1", "Job"): volcano.read,
}
"""The readers, by API version and kind."""

"""Creates the pods of the jobs of Kubeflow's training operator and MPI operator."""

from collections.abc import Iterator
from functools import cache
from typing import Any, Final

import msgspec

from scheduler.model.frozen import Frozen
from scheduler.offline.store import Manifest
from scheduler.offline.workloads.gangs import as_one_gang
from scheduler.offline.workloads.reader import (
    SUSPENDED,
    Count,
    Part,
    PodSet,
    Source,
    Status,
    Template,
)

REPLICA_FIELDS: Final = {
    "PyTorchJob": "pytorchReplicaSpecs",
    "TFJob": "tfReplicaSpecs",
    "XGBoostJob": "xgbReplicaSpecs",
    "PaddleJob": "paddleReplicaSpecs",
    "JAXJob": "jaxReplicaSpecs",
    "MPIJob": "mpiReplicaSpecs",
}
_PREFIX: Final = "training.kubeflow.org/"


class _Role(Frozen, frozen=True):
    template: Template
    replicas: Count | None = None


class _SchedulingPolicy(Frozen, frozen=True):
    min_available: Count | None = None


class _RunPolicy(Frozen, frozen=True):
    scheduling_policy: _SchedulingPolicy = _SchedulingPolicy()
    suspend: bool = False


@cache
def _fields_with(replica_field: str) -> Any:
    """Builds the struct for one kind of job. The kinds differ only in the name of one field."""
    fields: Any = [("roles", dict[str, _Role]), ("run_policy", _RunPolicy, _RunPolicy())]
    names = {"roles": replica_field, "run_policy": "runPolicy"}
    spec = msgspec.defstruct("Spec", fields, rename=names)
    return msgspec.defstruct("Fields", [("spec", spec), ("status", Status, Status())])


def read(source: Source) -> Iterator[Part]:
    field = REPLICA_FIELDS[source.manifest["kind"]]
    job = source.read(_fields_with(field))
    if job.status.has_any("Succeeded", "Failed"):
        return
    if job.spec.run_policy.suspend:
        yield SUSPENDED
    roles = job.spec.roles.items()
    pod_sets = [_pods(source, name.lower(), role, f"spec.{field}.{name}") for name, role in roles]
    minimum = job.spec.run_policy.scheduling_policy.min_available
    yield from as_one_gang(source, pod_sets, minimum or sum(len(e.suffixes) for e in pod_sets))


def _pods(source: Source, name: str, role: _Role, path: str) -> PodSet:
    is_mpi = source.manifest["kind"] == "MPIJob"
    has_own_operator = source.manifest["apiVersion"].endswith("v2beta1")
    count = int(not (is_mpi and name == "worker")) if role.replicas is None else role.replicas
    selector = {_PREFIX + ("job-role" if has_own_operator else "replica-type"): name}
    return PodSet(
        f"{source.name}-{name}",
        range(count),
        role.template,
        f"{path}.template",
        source.manifest,
        {f"{_PREFIX}job-name": source.name, **selector},
        selector=selector,
        finish=_number,
    )


def _number(pod: Manifest, index: str) -> tuple[()]:
    pod["metadata"]["labels"][f"{_PREFIX}replica-index"] = index
    return ()

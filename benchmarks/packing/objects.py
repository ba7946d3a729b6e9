"""The trace's machines and tasks as Kubernetes objects."""

from typing import Final

from benchmarks.packing.trace import WHOLE, Machine, Task
from scheduler.sandbox import manifests
from scheduler.sandbox.api import Object

GPU: Final = "nvidia.com/gpu"
DRIVER: Final = "gpu.example.com"
SHARE: Final = "share"
"""The capacity of a card, of which it has `WHOLE`."""
_MODEL: Final = "nvidia.com/gpu.product"


def device_class() -> Object:
    return _resource("DeviceClass", DRIVER, {"selectors": [_cel(f"device.driver == '{DRIVER}'")]})


def machine_objects(machine: Machine, *, with_claims: bool) -> list[Object]:
    """Returns a node, and with claims its slice."""
    node = manifests.node(
        machine.name,
        cpu=f"{machine.millicores}m",
        memory=f"{machine.mebibytes}Mi",
        resources={} if with_claims else {GPU: machine.cards},
        labels={_MODEL: machine.model},
    )
    card = {
        "attributes": {"model": {"string": machine.model}},
        "capacity": {SHARE: {"value": str(WHOLE)}},
        "allowMultipleAllocations": True,
    }
    published = {
        "driver": DRIVER,
        "nodeName": machine.name,
        "pool": {"name": machine.name, "resourceSliceCount": 1},
        "devices": [{"name": f"gpu-{index}", **card} for index in range(machine.cards)],
    }
    return [node, _resource("ResourceSlice", machine.name, published)] if with_claims else [node]


def task_objects(name: str, task: Task, *, with_claims: bool) -> list[Object]:
    """Returns the claim, if there is one, and last the pod."""
    fields: Object = {"cpu": f"{task.millicores}m", "memory": f"{task.mebibytes}Mi"}
    fields["preemptionPolicy"] = "Never"
    if task.cards and with_claims:
        used = [{"name": "gpus", "resourceClaimName": name}]
        return [_claim(name, task), manifests.pod(name, resourceClaims=used, **fields)]
    if task.models:
        terms = [{"matchExpressions": [{"key": _MODEL, "operator": "In", "values": task.models}]}]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        fields["affinity"] = {"nodeAffinity": required}
    return [manifests.pod(name, resources={GPU: task.cards} if task.cards else {}, **fields)]


def _claim(name: str, task: Task) -> Object:
    exactly: Object = {"deviceClassName": DRIVER, "count": task.cards}
    exactly["capacity"] = {"requests": {SHARE: str(task.share)}}
    if task.models:
        exactly["selectors"] = [_cel(f"device.attributes['{DRIVER}'].model in {[*task.models]}")]
    spec = {"devices": {"requests": [{"name": "gpus", "exactly": exactly}]}}
    return _resource("ResourceClaim", name, spec, namespace="default")


def _cel(expression: str) -> Object:
    return {"cel": {"expression": expression}}


def _resource(kind: str, name: str, spec: Object, **metadata: str) -> Object:
    header = {"apiVersion": "resource.k8s.io/v1", "kind": kind}
    return {**header, "metadata": {"name": name, **metadata}, "spec": spec}

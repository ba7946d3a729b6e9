"""What the demo's cluster has before any pod: all that the manual's examples count on."""

from collections.abc import Iterator
from importlib.resources import files
from typing import Final

import yaml

from scheduler.sandbox.api import Api, Object
from scheduler.sandbox.manifests import definition, namespace, node

ZONE: Final = "topology.kubernetes.io/zone"
GPU: Final = "nvidia.com/gpu"
GUARANTEES: Final = {"vision": 2, "speech": 4}
"""In GPUs, by each team's namespace."""
CONTROLLERS: Final = [
    f"{name}-controller"
    for name in (
        "cronjob",
        "deployment",
        "disruption",
        "garbage-collector",
        "job",
        "namespace",
        "replicaset",
        "statefulset",
    )
]
_DRIVER: Final = "gpu.nvidia.com"
_DEVICES: Final = "resource.k8s.io/v1"


def furnish(api: Api) -> None:
    definitions = files(__package__).joinpath("definitions.yaml").read_text()
    volcanos = definition("scheduling.volcano.sh/v1beta1", "PodGroup")
    api.create_all([*yaml.safe_load_all(definitions), volcanos])
    api.create_all([*_nodes(), *map(namespace, GUARANTEES)])
    api.create_all([*map(quota, GUARANTEES), *(_devices() if _has_devices(api) else ())])


def controllers(api: Api) -> list[str]:
    return CONTROLLERS + ["resourceclaim-controller"] * _has_devices(api)


def quota(team: str) -> Object:
    return {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "ElasticQuota",
        "metadata": {"name": "quota", "namespace": team},
        "spec": {"min": {GPU: GUARANTEES[team]}},
    }


def _nodes() -> Iterator[Object]:
    for zone in "abc":
        yield node(f"worker-{zone}", cpu=8, labels={ZONE: zone})
    yield node("storage-a", cpu=4, labels={ZONE: "a", "disk": "ssd"})
    only_gpu_pods = {"key": GPU, "effect": "NoSchedule"}
    yield node("gpu-b", cpu=16, resources={GPU: 8}, labels={ZONE: "b"}, taints=[only_gpu_pods])


def _has_devices(api: Api) -> bool:
    groups = api.get("/apis")["groups"]
    return any(each["groupVersion"] == _DEVICES for group in groups for each in group["versions"])


def _devices() -> Iterator[Object]:
    """What a driver would publish for four GPUs that pods get through claims."""
    selector = {"cel": {"expression": f"device.driver == '{_DRIVER}'"}}
    gpus = [
        {
            "name": f"gpu-{index}",
            "attributes": {"resource.kubernetes.io/pcieRoot": {"string": f"pci0000:0{index // 2}"}},
            "capacity": {"memory": {"value": "80Gi"}},
        }
        for index in range(4)
    ]
    pool = {"name": "worker-c", "generation": 1, "resourceSliceCount": 1}
    specs = {
        "DeviceClass": {"selectors": [selector]},
        "ResourceSlice": {"driver": _DRIVER, "nodeName": "worker-c", "pool": pool, "devices": gpus},
    }
    for kind, spec in specs.items():
        yield {"apiVersion": _DEVICES, "kind": kind, "metadata": {"name": _DRIVER}, "spec": spec}

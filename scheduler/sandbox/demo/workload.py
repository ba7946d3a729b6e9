"""The pods of the demo."""

from collections.abc import Iterator
from typing import Final

from scheduler.sandbox.api import Object
from scheduler.sandbox.demo.cluster import GPU, ZONE
from scheduler.sandbox.manifests import pod

GANG: Final = "gang.scheduling.koordinator.sh"
WISH: Final = "example.com/wish"
_ON_GPU_NODES: Final = [{"key": GPU, "operator": "Exists"}]


def mixed() -> Iterator[Object]:
    web = {"app": "web"}
    one_per_zone = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": web},
    }
    beside_the_database = {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {
                "topologyKey": "kubernetes.io/hostname",
                "labelSelector": {"matchLabels": {"app": "db"}},
            }
        ]
    }
    yield pod(
        "db",
        cpu=2,
        labels={"app": "db"},
        nodeSelector={"disk": "ssd"},
        annotations={WISH: "2 cpus and an SSD"},
    )
    yield pod(
        "db-cache",
        cpu="500m",
        affinity={"podAffinity": beside_the_database},
        annotations={WISH: "the same node as db"},
    )
    yield pod(
        "trainer",
        cpu=8,
        resources={GPU: 2},
        tolerations=_ON_GPU_NODES,
        annotations={WISH: "8 cpus and 2 GPUs"},
    )
    together = {f"{GANG}/name": "render", f"{GANG}/min-available": "2"}
    for rank in range(2):
        yield pod(f"render-{rank}", cpu=1, annotations={WISH: "both or neither", **together})
    for replica in range(3):
        yield pod(
            f"web-{replica}",
            cpu=1,
            labels=web,
            topologySpreadConstraints=[one_per_zone],
            annotations={WISH: "a zone to itself"},
        )
    yield pod("whale", cpu=12, annotations={WISH: "12 cpus, and no GPU node"})


def team(name: str, pods: int, gpus: int) -> list[Object]:
    return [
        pod(f"job-{index}", namespace=name, resources={GPU: gpus}, tolerations=_ON_GPU_NODES)
        for index in range(pods)
    ]

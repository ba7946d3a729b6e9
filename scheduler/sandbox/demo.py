"""The demo: a few nodes, a mixed workload, and what Berth made of it."""

import shlex
import sysconfig
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Final

from rich.console import Console
from rich.table import Table

from scheduler.sandbox.api import Object
from scheduler.sandbox.control_plane import Sandbox
from scheduler.sandbox.manifests import node, pod
from scheduler.sandbox.ports import HOST, Ports
from scheduler.sandbox.processes import Process

_PODS: Final = "/api/v1/namespaces/default/pods"
_ZONE: Final = "topology.kubernetes.io/zone"
_GPU: Final = "nvidia.com/gpu"
_GANG: Final = "gang.scheduling.koordinator.sh"
_WISH: Final = "example.com/wish"
_TIMEOUT: Final = 60


def run_demo(*, keep: bool) -> None:
    console = Console(markup=False, highlight=False)
    console.print("Starting etcd and kube-apiserver (the first run downloads them) ...")
    with Sandbox() as sandbox, sandbox.kubelet():
        sandbox.api.create_all(_nodes())
        ports = Ports()
        page = f"{HOST}:{ports.claim()}"
        try:
            # A scheduler.py in the user's folder must not be taken for Berth.
            berth = sandbox.berth(None, "--debug-listen", page, env={"PYTHONSAFEPATH": "1"})
        finally:
            ports.release()
        workload = list(_workload())
        for manifest in workload:
            sandbox.api.create(manifest)
        _show(console, _outcomes(sandbox, berth, len(workload)))
        if not keep:
            console.print("\nWith --keep the cluster stays up, for kubectl and the web page.")
            return
        console.print(f"\nThe web page is at http://{page}/")
        console.print(f"Metrics are at {berth.url}/metrics. In another terminal, try:\n")
        for command in _things_to_try(sandbox):
            console.print(f"  {command}", soft_wrap=True)
        with suppress(KeyboardInterrupt):
            console.print("\nCtrl-C stops the cluster and deletes it.")
            berth.wait(timeout=None)
            raise berth.failure("stopped")


def _things_to_try(sandbox: Sandbox) -> Iterator[str]:
    programs = f"{sandbox.binary('kubectl').parent}:{sysconfig.get_path('scripts')}"
    yield f"export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))}"
    yield f'export PATH="$PATH":{shlex.quote(programs)}'
    yield "kubectl get pods -o wide"
    yield "berth explain whale"


def _nodes() -> Iterator[Object]:
    for zone in "abc":
        yield node(f"worker-{zone}", cpu=4, labels={_ZONE: zone})
    yield node("storage-a", cpu=4, labels={_ZONE: "a", "disk": "ssd"})
    only_gpu_pods = {"key": _GPU, "effect": "NoSchedule"}
    yield node("gpu-b", cpu=16, resources={_GPU: 4}, labels={_ZONE: "b"}, taints=[only_gpu_pods])


def _workload() -> Iterator[Object]:
    web = {"app": "web"}
    one_per_zone = {
        "maxSkew": 1,
        "topologyKey": _ZONE,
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
        annotations={_WISH: "2 cpus and an SSD"},
    )
    yield pod(
        "db-cache",
        cpu="500m",
        affinity={"podAffinity": beside_the_database},
        annotations={_WISH: "the same node as db"},
    )
    yield pod(
        "trainer",
        cpu=8,
        resources={_GPU: 2},
        tolerations=[{"key": _GPU, "operator": "Exists"}],
        annotations={_WISH: "8 cpus and 2 GPUs"},
    )
    together = {f"{_GANG}/name": "render", f"{_GANG}/min-available": "2"}
    for rank in range(2):
        yield pod(f"render-{rank}", cpu=1, annotations={_WISH: "both or neither", **together})
    for replica in range(3):
        yield pod(
            f"web-{replica}",
            cpu=1,
            labels=web,
            topologySpreadConstraints=[one_per_zone],
            annotations={_WISH: "a zone to itself"},
        )
    yield pod("whale", cpu=12, annotations={_WISH: "12 cpus, and no GPU node"})


def _outcomes(sandbox: Sandbox, berth: Process, count: int) -> list[Object]:
    deadline = time.monotonic() + _TIMEOUT
    while berth.exit_code is None and time.monotonic() < deadline:
        pods = sandbox.api.list(_PODS)
        if sum(map(_is_decided, pods)) == count:
            return pods
        time.sleep(0.05)
    raise berth.failure("did not decide on every pod")


def _is_decided(pod: Object) -> bool:
    """Whether the pod's outcome is final. A gang's first member fails until the second exists."""
    if f"{_GANG}/name" in pod["metadata"]["annotations"]:
        return "nodeName" in pod["spec"]
    return _scheduled_condition(pod) is not None


def _scheduled_condition(pod: Object) -> Object | None:
    conditions = pod["status"].get("conditions", ())
    return next((each for each in conditions if each["type"] == "PodScheduled"), None)


def _show(console: Console, pods: list[Object]) -> None:
    table = Table("Pod", "Asks for", "Node")
    for each in pods:
        meta, node_name = each["metadata"], each["spec"].get("nodeName")
        style = None if node_name else "yellow"
        table.add_row(meta["name"], meta["annotations"][_WISH], node_name or "-", style=style)
    console.print(table)
    for each in pods:
        if "nodeName" not in each["spec"] and (condition := _scheduled_condition(each)):
            console.print(f"Why {each['metadata']['name']} is pending:", style="bold")
            console.print(condition["message"])

"""Plays the demo, and prints what came of it."""

import shlex
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Final

from rich.console import Console
from rich.table import Table

from scheduler.sandbox import amounts
from scheduler.sandbox.api import Object
from scheduler.sandbox.control_plane import Sandbox
from scheduler.sandbox.demo import cluster, workload
from scheduler.sandbox.ports import HOST, Ports
from scheduler.sandbox.processes import Process

_CONFIG: Final = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      multiPoint:
        enabled:
          - name: ElasticQuota
"""
_TIMEOUT: Final = 60


def run_demo(*, keep: bool) -> None:
    console = Console(markup=False, highlight=False)
    console.print("Starting etcd and kube-apiserver (the first run downloads them) ...")
    with Sandbox() as sandbox, sandbox.kubelet():
        cluster.furnish(sandbox.api)
        config = sandbox.directory / "berth.yaml"
        config.write_text(_CONFIG)
        ports = Ports()
        page = f"{HOST}:{ports.claim()}"
        flags = "--config", str(config), "--debug-listen", page
        try:
            # A scheduler.py in the user's folder must not be taken for Berth.
            berth = sandbox.berth(None, *flags, env={"PYTHONSAFEPATH": "1"})
        finally:
            ports.release()
        pods = [sandbox.api.create(manifest) for manifest in workload.mixed()]
        _show(console, _wait_for(sandbox, berth, "default/pods", len(pods), _is_decided))
        _reclaim(console, sandbox, berth)
        if not keep:
            console.print("\nWith --keep the cluster stays up, for kubectl and the web page.")
            return
        sandbox.controller_manager(cluster.controllers(sandbox.api))
        console.print(f"\nThe web page is at http://{page}/")
        console.print(f"Metrics are at {berth.url}/metrics. In another terminal, try:\n")
        for command in _things_to_try(sandbox, config):
            console.print(f"  {command}", soft_wrap=True)
        with suppress(KeyboardInterrupt):
            console.print("\nCtrl-C stops the cluster and deletes it.")
            berth.wait(timeout=None)
            raise berth.failure("stopped")


def _things_to_try(sandbox: Sandbox, config: Path) -> Iterator[str]:
    programs = f"{sandbox.binary('kubectl').parent}:{sysconfig.get_path('scripts')}"
    yield f"export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))}"
    yield f'export PATH="$PATH":{shlex.quote(programs)}'
    yield "kubectl get pods -o wide"
    yield "kubectl get elasticquotas.scheduling.x-k8s.io --all-namespaces"
    yield f"berth explain whale --config {shlex.quote(str(config))}"


def _wait_for(
    sandbox: Sandbox, berth: Process, collection: str, count: int, is_done: Callable[[Object], bool]
) -> list[Object]:
    """Returns the objects of `collection`, such as "default/pods", once so many are done."""
    deadline = time.monotonic() + _TIMEOUT
    while berth.exit_code is None and time.monotonic() < deadline:
        objects = sandbox.api.list(f"/api/v1/namespaces/{collection}")
        if sum(map(is_done, objects)) >= count:
            return objects
        time.sleep(0.05)
    raise berth.failure(f"did not write the expected {collection}")


def _is_bound(pod: Object) -> bool:
    return "nodeName" in pod["spec"]


def _is_preemption(event: Object) -> bool:
    return bool(event["reason"] == "Preempted")


def _is_decided(pod: Object) -> bool:
    """Whether the pod's outcome is final. A gang's first member fails until the second exists."""
    if f"{workload.GANG}/name" in pod["metadata"]["annotations"]:
        return _is_bound(pod)
    return _scheduled_condition(pod) is not None


def _scheduled_condition(pod: Object) -> Object | None:
    conditions = pod["status"].get("conditions", ())
    return next((each for each in conditions if each["type"] == "PodScheduled"), None)


def _show(console: Console, pods: list[Object]) -> None:
    table = Table("Pod", "Asks for", "Node")
    for each in pods:
        meta, node_name = each["metadata"], each["spec"].get("nodeName")
        style = None if node_name else "yellow"
        table.add_row(
            meta["name"], meta["annotations"][workload.WISH], node_name or "-", style=style
        )
    console.print(table)
    for each in pods:
        if "nodeName" not in each["spec"] and (condition := _scheduled_condition(each)):
            console.print(f"Why {each['metadata']['name']} is pending:", style="bold")
            console.print(condition["message"])


def _reclaim(console: Console, sandbox: Sandbox, berth: Process) -> None:
    """One team borrows all the idle GPUs, and then the other asks for some of its own."""
    (borrower, lender), table = cluster.GUARANTEES, Table("Team", "Guaranteed", "Before", "After")
    borrowing, asking = workload.team(borrower, pods=6, gpus=1), workload.team(lender, 1, gpus=4)

    def gpus_in_use() -> list[int]:
        by_team = (sandbox.api.list(f"/api/v1/namespaces/{t}/pods") for t in cluster.GUARANTEES)
        return [sum(amounts.requests(p)[cluster.GPU] for p in pods) for pods in by_team]

    sandbox.api.create_all(borrowing)
    _wait_for(sandbox, berth, f"{borrower}/pods", len(borrowing), _is_bound)
    before = gpus_in_use()
    sandbox.api.create_all(asking)
    _wait_for(sandbox, berth, f"{lender}/pods", len(asking), _is_bound)
    for row in zip(
        cluster.GUARANTEES, cluster.GUARANTEES.values(), before, gpus_in_use(), strict=True
    ):
        table.add_row(*map(str, row))
    console.print(f"\nTeam {borrower} borrows every idle GPU. Then {lender} asks for its own:")
    console.print(table)
    # Events are written after binds, so they need a wait of their own.
    events = _wait_for(sandbox, berth, f"{borrower}/events", 1, _is_preemption)
    event = next(filter(_is_preemption, events))
    console.print(f"What {borrower}/{event['involvedObject']['name']} was told:", style="bold")
    console.print(event["message"])

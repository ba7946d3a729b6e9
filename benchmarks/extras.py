"""What a variant of Berth finds in the cluster, beside the pods that are timed."""

from concurrent.futures import ThreadPoolExecutor
from typing import Final

from benchmarks.objects import pod_group
from benchmarks.workloads import HOSTNAME, SCHEDULER_NAME, Cluster
from benchmarks.workloads.features import gang_member
from scheduler.sandbox import Sandbox, manifests
from scheduler.sandbox.api import Object

_NAMESPACE: Final = "blocked"
_BLOCKED_GANGS: Final = 100
_MEMBERS: Final = 8


def add_reservations(sandbox: Sandbox, cluster: Cluster) -> None:
    """Adds an Available Reservation on every fifth node, each for a different application."""

    def add(node: Object) -> None:
        name, amounts = node["metadata"]["name"], {"cpu": "2", "memory": "4Gi"}
        spec = manifests.pod("", scheduler_name=SCHEDULER_NAME, cpu="2", memory="4Gi")["spec"]
        owners = [{"labelSelector": {"matchLabels": {"app": f"owner-of-{name}"}}}]
        reservation = {
            "apiVersion": "scheduling.koordinator.sh/v1alpha1",
            "kind": "Reservation",
            "metadata": {"name": name},
            "spec": {"template": {"spec": spec}, "owners": owners},
        }
        sandbox.api.create(reservation)
        conditions = [
            {"type": "Scheduled", "status": "True", "reason": "Scheduled"},
            {"type": "Ready", "status": "True", "reason": "Available"},
        ]
        status = {"phase": "Available", "nodeName": name, "allocatable": amounts}
        path = f"{sandbox.api.path(reservation)}/status"
        sandbox.api.patch(path, {"status": {**status, "conditions": conditions}})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, cluster.nodes[::5]))


def add_blocked_gangs(sandbox: Sandbox, cluster: Cluster) -> None:
    """Adds gangs that each need eight nodes and may use only six, so that planning fails late."""
    sandbox.api.create(manifests.namespace(_NAMESPACE))
    objects = []
    for number in range(_BLOCKED_GANGS):
        gang = f"blocked-{number}"
        nodes = [cluster.nodes[(6 * number + step) % len(cluster.nodes)] for step in range(6)]
        names = [each["metadata"]["name"] for each in nodes]
        among = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": names}]}
        apart = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": gang}}}
        required = "requiredDuringSchedulingIgnoredDuringExecution"
        affinity = {
            "nodeAffinity": {required: {"nodeSelectorTerms": [among]}},
            "podAntiAffinity": {required: [apart]},
        }
        objects.append(pod_group(gang, _MEMBERS, _NAMESPACE))
        objects += [
            gang_member(index, gang, namespace=_NAMESPACE, affinity=affinity)
            for index in range(_MEMBERS)
        ]
    sandbox.api.create_all(objects)

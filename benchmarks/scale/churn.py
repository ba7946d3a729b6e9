"""Berth's memory while tenants come and go, none of which shares a name with another."""

import itertools
import statistics
import time
from collections import deque
from typing import Final

import click

from benchmarks.contenders import Contender
from benchmarks.options import COUNT
from benchmarks.scale.objects import plain_pod
from benchmarks.scale.observing import resident_mib
from benchmarks.scale.population import Population
from benchmarks.workloads import HOSTNAME, SCHEDULER_NAME
from scheduler.sandbox import Api, Sandbox, manifests
from scheduler.sandbox.api import Object

_TENANTS_AT_ONCE: Final = 20
_READINGS: Final = 20


@click.command()
@click.option("--nodes", type=COUNT, default=500, help="Nodes that stay.")
@click.option("--minutes", type=click.FloatRange(min=0.1), default=30.0, help="How long it lasts.")
@click.option("--rate", type=COUNT, default=10, help="Tenants a second, at most.")
def churn(nodes: int, minutes: float, rate: int) -> None:
    """Resident memory under ever new names, labels, selectors, namespaces and nodes."""
    with Sandbox() as sandbox:
        Population(sandbox, nodes, 0)
        berth = Contender().start(sandbox, {})
        present = deque[list[Object]]()
        readings: list[tuple[int, float]] = []
        began, bound = time.monotonic(), 0
        for number in itertools.count():
            time.sleep(max(0, began + number / rate - time.monotonic()))
            present.append([sandbox.api.create(each) for each in tenant(number)])
            if len(present) > _TENANTS_AT_ONCE:
                bound += _remove(sandbox.api, present.popleft())
            if (passed := (time.monotonic() - began) / 60) / minutes * _READINGS > len(readings):
                readings.append((number, memory := resident_mib(berth.pid)))
                click.echo(f"{passed:5.1f} min: {memory:.1f} MiB, {bound:,} pods bound and gone")
            if len(readings) > _READINGS:
                break
    if not bound:
        raise click.ClickException("no pod was bound: give more --minutes")
    slope, _ = statistics.linear_regression(*zip(*readings[_READINGS // 2 :], strict=True))
    click.echo(f"in the second half: {slope * 1000:+.2f} MiB for each 1,000 tenants")


def tenant(number: int, scheduler_name: str = SCHEDULER_NAME) -> list[Object]:
    """A namespace, a node, a Service, three pods that fit and one that does not."""
    name = f"tenant-{number}"
    labels = {f"example.com/{name}": name}
    selector = {"labelSelector": {"matchLabels": labels}}
    resource, image = f"example.com/device-{number}", f"images.example/{name}:1"
    apart = [{**selector, "topologyKey": HOSTNAME, "namespaceSelector": {"matchLabels": labels}}]
    spread = {"maxSkew": 1, "topologyKey": f"example.com/{name}", **selector}
    specs: dict[str, Object] = {
        "pinned": {
            "nodeSelector": labels,
            "tolerations": [{"key": name, "operator": "Exists"}],
            "resources": {resource: 1},
        },
        "apart": {
            "affinity": {
                "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}
            }
        },
        "spread": {
            "topologySpreadConstraints": [{**spread, "whenUnsatisfiable": "ScheduleAnyway"}]
        },
        "stuck": {"nodeSelector": {name: "nowhere"}},
    }
    shared = {"namespace": name, "labels": labels, "image": image, "memory": f"{1000 + number}Ki"}
    return [
        manifests.namespace(name, labels=labels),
        manifests.node(
            name,
            labels=labels,
            resources={resource: 1},
            taints=[{"key": name, "effect": "NoSchedule"}],
            images=[{"names": [image], "sizeBytes": 10**8 + number}],
        ),
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": name, "namespace": name},
            "spec": {"selector": labels, "clusterIP": "None"},
        },
        *(
            plain_pod(f"{name}-{role}", scheduler_name=scheduler_name, **shared, **spec)
            for role, spec in specs.items()
        ),
    ]


def _remove(api: Api, objects: list[Object]) -> int:
    """Returns how many of the pods were bound."""
    *contents, namespace = (api.delete(api.path(each)) for each in reversed(objects))
    # No controller runs here that would take the finalizer off.
    api.request("PUT", f"{api.path(namespace)}/finalize", {**namespace, "spec": {}})
    return sum("nodeName" in each.get("spec", {}) for each in contents)

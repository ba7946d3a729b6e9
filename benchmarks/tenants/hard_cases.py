"""Scenes that no pair of dimensions gives, each a known way to stall a scheduler."""

import asyncio

from benchmarks.tenants import objects
from benchmarks.tenants.objects import REGION, label, term
from benchmarks.tenants.scene import Scene, Size, Stage
from benchmarks.workloads import HOSTNAME, ZONE
from scheduler.sdk import Cycle, Node, Plugin, Rejected


def unrelated_deletions(size: Size) -> Scene:
    """Pods wait on anti-affinity, and an eighth as many others are deleted."""
    nodes = objects.nodes(size.nodes)
    blocker = objects.running("blocker", 1, nodes)
    others = objects.running("other", -(-size.pods // 8), nodes, namespace="other")
    waiters = objects.pods("waiter", size.pods)
    for pod in waiters:
        objects.avoid(pod, [term(REGION, app="blocker")])
    stages = [Stage(add=others + waiters, pending=waiters), Stage(delete=others, pending=waiters)]
    return Scene(nodes + blocker, stages)


def too_little_freed(size: Size) -> Scene:
    """Pods wait for a whole node, and as many small ones are deleted, which empties none."""
    nodes = objects.nodes(size.nodes)
    daemons = objects.running("daemon", size.nodes, nodes, cpu=1)
    small = objects.running("small", size.pods, nodes, cpu="10m")
    waiters = objects.pods("waiter", size.pods, cpu=4)
    stages = [Stage(add=small + waiters, pending=waiters), Stage(delete=small, pending=waiters)]
    return Scene(nodes + daemons, stages)


def running_pod_past_limits(size: Size) -> Scene:
    """Another scheduler's pod has ten topology keys for each plain pod, and each selects all."""
    nodes = objects.nodes(size.nodes)
    odd = objects.running("odd", 1, nodes, scheduler_name="default-scheduler", namespace="other")
    keys = [HOSTNAME, *(f"key-{index}" for index in range(1, 10 * size.pods))]
    objects.rather_avoid(odd[0], [term(key) | {"namespaceSelector": {}} for key in keys])
    plain = objects.pods("plain", size.pods, cpu="100m")
    return Scene(nodes, [Stage(add=odd), Stage(add=plain, bound=plain)])


def gang_in_no_rack(size: Size) -> Scene:
    """A launcher and 16 whole-node workers must share a rack of 16 nodes. The nodes grow."""
    nodes = objects.nodes(size.pods)
    for index, node in enumerate(nodes):
        label(node, "rack", index // 16)
    fillers = objects.running("filler", 4 * len(nodes), nodes, cpu="500m")
    members = objects.pods("launcher", 1, cpu=1, priority=10)
    members += objects.pods("worker", 16, cpu=4, priority=10)
    gang = objects.gang(members)
    gang["metadata"]["annotations"] = {"scheduler.berth/gang-topology-required": "rack"}
    stages = [
        Stage(add=[gang, *members], pending=members),
        Stage(delete=fillers[:4], seconds=60, pending=members),
    ]
    return Scene(nodes + fillers, stages)


def one_preemptor(size: Size) -> Scene:
    """One preemptor, among running pods of ever more distinct priorities."""
    nodes = objects.nodes(size.nodes)
    fillers = objects.running("filler", size.nodes, nodes, cpu=4)
    for index, pod in enumerate(fillers):
        pod["spec"]["priority"] = index % size.pods
    urgent = objects.pods("urgent", 1, cpu=4, priority=10**6)
    return Scene(nodes + fillers, [Stage(add=urgent, bound=urgent)], evictions=range(1, 2))


def spread_preemptor(size: Size) -> Scene:
    """One preemptor with zone spread, and 30 pods a node under one budget. The nodes grow."""
    nodes = objects.nodes(size.pods)
    fillers = objects.running("filler", 30 * len(nodes), nodes, cpu="130m")
    budget = objects.budget("fillers", {"app": "filler"}, allowed=1)
    urgent = objects.pods("urgent", 1, cpu=1, priority=10)
    objects.spread(urgent[0], [term(ZONE, app="urgent")], max_skew=1)
    stages = [Stage(add=urgent, bound=urgent)]
    return Scene([*nodes, *fillers, budget], stages, evictions=range(7, 8))


def preemptors_apart(size: Size) -> Scene:
    """Preemptors with anti-affinity to each other, all nominated at once."""
    nodes = objects.nodes(size.nodes)
    fillers = objects.running("filler", size.nodes, nodes, cpu=4)
    urgent = objects.pods("urgent", size.pods, cpu=2, priority=10)
    for pod in urgent:
        objects.avoid(pod, [term(HOSTNAME, app="urgent")])
    evictions = range(size.pods, size.pods + 1)
    return Scene(nodes + fillers, [Stage(add=urgent, bound=urgent)], evictions)


class RefuseMembers(Plugin):
    def permit(self, cycle: Cycle, node: Node) -> Rejected | None:
        return Rejected("over quota") if cycle.pod.name == "member-0" else None


def refused_gang(size: Size) -> Scene:
    """For an hour, Permit refuses a gang whose victims come back. It may evict twelve times."""
    nodes = objects.nodes(size.nodes)
    fillers = objects.running("filler", size.nodes, nodes, cpu=4)
    members = objects.pods("member", size.pods, cpu=4, priority=10)
    return Scene(
        nodes + fillers,
        [Stage(add=[objects.gang(members), *members], seconds=3600, pending=members)],
        evictions=range(12 * size.pods + 1),
        victims_return=True,
        plugins=[RefuseMembers],
    )


class Hang(Plugin):
    async def pre_filter(self, cycle: Cycle) -> None:
        if cycle.pod.priority:
            await asyncio.Event().wait()


def hung_hook(size: Size) -> Scene:
    """An async hook hangs for two pods, ahead of plain pods of lower priority."""
    plain = objects.pods("plain", size.pods, cpu="100m")
    stage = Stage(add=objects.pods("hung", 2, priority=1) + plain, bound=plain)
    return Scene(objects.nodes(size.nodes), [stage], plugins=[Hang])

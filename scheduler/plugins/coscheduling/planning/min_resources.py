"""Enforces a PodGroup's minResources: the total that must be free for the gang to start."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Final

from scheduler.plugins.coscheduling.filter import FilterState
from scheduler.plugins.coscheduling.holds import Assignment
from scheduler.plugins.coscheduling.planning.layout import Layout
from scheduler.plugins.coscheduling.planning.make_room import Evicting
from scheduler.plugins.coscheduling.planning.prober import Prober
from scheduler.plugins.coscheduling.planning.shapes import demand
from scheduler.plugins.coscheduling.quorum import Part
from scheduler.plugins.coscheduling.victims import MEMBERS
from scheduler.sdk import CPU, POD_SLOTS, Affinity, DeviceSupply, Pod, Preemption, Toleration, View

_PORTIONS: Final = 32
"""The missing amount is freed in about this many portions, each on the cheapest node for it."""


def demanding(parts: Sequence[Part], devices: DeviceSupply) -> list[Part]:
    """The gangs with minResources. Resources that devices supply are left out: nodes omit them."""
    result = []
    for part in parts:
        if wanted := {r: n for r, n in part.spec.min_resources.items() if not devices.total(r)}:
            result.append(part._replace(spec=replace(part.spec, min_resources=wanted)))
    return result


def lack(parts: Sequence[Part], view: View, layout: Layout | None) -> str:
    """A message if minResources is not met, or "". With no layout, all nodes count as empty."""
    for part in parts:
        lacking = [
            f"{short / 1000:g} {resource}" if resource == CPU else f"{short} {resource}"
            for resource, wanted in _min_resources(part).items()
            if (short := wanted - _total_room(part, view, resource, layout)) > 0
        ]
        if lacking:
            amounts = ", ".join(lacking)
            return f"gang {part.gang.id}: the cluster is {amounts} short of minResources."
    return ""


async def evict_for(
    parts: Sequence[Part], layout: Layout, evicting: Evicting, prober: Prober
) -> bool:
    """Adds victims to the layout until minResources is met. Returns False if it cannot be."""
    member, view = layout.assigned[0].pod, layout.view
    for part in parts:
        for resource, wanted in _min_resources(part).items():
            portion = None
            while (short := wanted - _total_room(part, view, resource, layout)) > 0:
                evictable = view.nodes.evictable(resource, evicting.below).tolist()
                if portion == 0 or sum(evictable) < short:
                    return False
                portion = min(portion or -(-short // _PORTIONS), short, max(evictable))
                full = view.overlay()  # with nothing free, the portion must come from victims
                full.withhold(resource, view.nodes.free(resource).clip(min=0))
                asking = _placeholder(member, "", {resource: portion})
                failed = await prober.decide(asking, full, FilterState({}))
                is_curable = failed.failure and failed.verdicts
                if options := await evicting.options(layout, failed) if is_curable else ():
                    layout.evictions.append((member, options[0]))
                    layout.removed += options[0].victims
                    for victim in options[0].victims:
                        view.remove_pod(victim)
                else:
                    portion //= 2
    return True


def freed_room(
    parts: Sequence[Part], member: Pod, options: Sequence[Preemption], view: View
) -> list[Assignment]:
    """The victims' room that no member takes. It must be held, or their replacements refill it."""
    resources, room = {resource for part in parts for resource in part.spec.min_resources}, []
    for option in options:
        name = option.node_name
        amounts = {
            r: min(view.free(name, r), sum(each.requests.get(r, 0) for each in option.victims))
            for r in resources
        }
        room.append(Assignment(_placeholder(member, name, amounts), name, {}))
    return room


def _placeholder(member: Pod, node_name: str, amounts: Mapping[str, int]) -> Pod:
    """A pod that asks for nothing but these amounts, on any node, as minResources does."""
    return member.replace(
        uid=f"{member.uid}/min-resources/{node_name}",
        name=f"{member.name}-min-resources-{node_name}".rstrip("-"),
        requests={resource: n for resource, n in amounts.items() if resource != POD_SLOTS},
        tolerations=(Toleration(operator="Exists"),),
        node_selector={},
        affinity=Affinity(),
        spread_constraints=(),
        host_ports=(),
        volumes=(),
        resource_claims=(),
        claim_refs=(),
    )


def _min_resources(part: Part) -> Mapping[str, int]:
    return {**part.spec.min_resources, POD_SLOTS: part.spec.minimum - part.gang.succeeded}


def _total_room(part: Part, view: View, resource: str, layout: Layout | None) -> int:
    """The cluster's free amount, counting the gang's own members and reserved room as free."""
    if layout is None:
        return sum(view.nodes.allocatable(resource).tolist())
    own = Counter[str]()
    for pod in _own_pods(part, view, layout.assigned):
        own[pod.node_name] += demand(pod).get(resource, 0)
    free: int = sum(view.nodes.free(resource).clip(min=0).tolist())
    overdrawn = (min(view.free(name, resource), 0) for name in own)
    return free + sum(max(n + debt, 0) for n, debt in zip(own.values(), overdrawn, strict=True))


def _own_pods(part: Part, view: View, assigned: Sequence[Assignment]) -> Collection[Pod]:
    hosted = (pod for name in view.tally(MEMBERS, part.gang.id) for pod in view.pods_on(name))
    own = {pod.uid: pod for pod in hosted if pod.uid in part.gang.members}
    for assignment in assigned:
        if assignment.pod.uid in part.gang.members:
            own.update((stand_in.uid, stand_in) for stand_in in assignment.stand_ins)
    return own.values()

"""The dimensions that a tenant controls. Each adds its part to one scene, so any two meet.

Every scene has workers, which take most of a node each and must be bound. A dimension adds pods
in another role, or changes the pods of every role that is there.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Final

from benchmarks.objects import csi_node, gpu_class, gpu_slice
from benchmarks.quotas import charge, quota
from benchmarks.tenants import objects
from benchmarks.tenants.objects import REGION, label, name_of, term
from benchmarks.tenants.scene import Scene, Size, Stage
from benchmarks.workloads import HOSTNAME, ZONE
from scheduler.plugins.elastic_quota import ElasticQuota
from scheduler.sandbox.api import Object

_URGENT: Final = 10**6
_GANG_MAKERS: Final = ("members", "groups", "gangs", "roles", "levels")


class _Draft:
    def __init__(self, size: Size, dimensions: Collection[str]) -> None:
        self.size = size
        self.dimensions = dimensions
        self.nodes = objects.nodes(size.nodes)
        *self.open_nodes, last = self.nodes
        [self.blocker] = objects.running("blocker", 1, [last], cpu=4, priority=2 * _URGENT)
        """It fills the last node, and no pod can evict it."""
        self.workers = objects.pods("worker", size.pods, cpu=3)
        self.waiters: list[Object] = []
        """Pods that must stay pending."""
        self.bystanders: list[Object] = []
        """Small running pods."""
        self.fillers: list[Object] = []
        """Running pods that leave no room for a worker."""
        self.lost: list[Object] = []
        """Members of a running gang, which are deleted before the workers come."""
        self.replacements: list[Object] = []
        self.standing: list[Object] = []
        self.others: list[Object] = []
        """What is created before the pods that need it."""
        self.gangs: dict[str, list[Object]] = {"worker": [], "waiter": []}
        """The PodGroups of each role."""

    def numbered(self, *roles: list[Object]) -> Iterator[tuple[int, Object]]:
        """Each pod with its index in its role."""
        return (each for role in roles for each in enumerate(role))

    def add_bystanders(self) -> None:
        self.bystanders = objects.running("bystander", self.size.pods, self.open_nodes, cpu="10m")

    def add_shards(self) -> range:
        """Divides the workers and waiters, so that each of many terms selects a part of them."""
        for index, pod in self.numbered(self.workers, self.waiters):
            label(pod, "shard", index % self.size.per_pod)
        return range(self.size.per_pod)

    def add_gangs(
        self,
        dimension: str,
        members: int,
        make: Callable[[Sequence[Object]], Object] = objects.gang,
    ) -> None:
        """Two dimensions that both make gangs each get half of the pods."""
        makers = [each for each in _GANG_MAKERS if each in self.dimensions]
        for role, pods in ("worker", self.workers), ("waiter", self.waiters):
            turn, turns = makers.index(dimension), len(makers)
            share = pods[len(pods) * turn // turns : len(pods) * (turn + 1) // turns]
            starts = range(0, len(share), members)
            self.gangs[role] += [make(share[at : at + members]) for at in starts]


def _pending(draft: _Draft) -> None:
    """Pods that wait for a deletion: half of them on anti-affinity, and half for a larger node."""
    count = draft.size.pods
    draft.waiters = objects.pods("waiter", count, cpu="10m")
    for pod in draft.waiters[: count // 2]:
        objects.avoid(pod, [term(REGION, app="blocker")])
    draft.waiters[count // 2 :] = objects.pods("waiter", count, cpu=5)[count // 2 :]


def _deletions(draft: _Draft) -> None:
    """Bystanders are deleted while the pods wait for nodes or victims. The workers go last."""
    draft.add_bystanders()


def _nominations(draft: _Draft) -> None:
    """Every node is full, so each worker evicts a pod and waits out its grace period."""
    draft.fillers = objects.running("filler", len(draft.open_nodes), draft.open_nodes, cpu=3)
    for pod in draft.workers + draft.waiters:
        pod["spec"]["priority"] = _URGENT


def _priorities(draft: _Draft) -> None:
    """As many priorities among the running pods, and as many higher ones among the new pods."""
    draft.add_bystanders()
    for index, pod in draft.numbered(draft.bystanders, draft.fillers):
        pod["spec"]["priority"] = index % draft.size.pods
    for index, pod in draft.numbered(draft.workers, draft.waiters):
        pod["spec"]["priority"] = _URGENT - index


def _terms(draft: _Draft) -> None:
    """A running pod, a worker and a waiter have many terms of required anti-affinity."""
    shards = draft.add_shards()
    wary = objects.running("wary", 1, draft.nodes[-1:], priority=2 * _URGENT)
    for pod in wary + draft.workers[:1]:
        objects.avoid(pod, [term(HOSTNAME, shard=shard) for shard in shards])
    for pod in draft.waiters[:1]:  # no deletion can help it, and each must be ruled out
        objects.avoid(pod, [term(HOSTNAME, rival=shard) for shard in shards])
    draft.others += wary


def _keys(draft: _Draft) -> None:
    """A running pod has anti-affinity over many keys, and a worker and a waiter have spread."""
    shards = draft.add_shards()
    for index, node in enumerate(draft.nodes):
        for shard in shards:
            label(node, f"key-{shard}", index % (2 + shard))
    terms = [term(f"key-{shard}", shard=shard) for shard in shards]
    shy = objects.running("shy", 1, draft.nodes[-1:], priority=2 * _URGENT)
    objects.rather_avoid(shy[0], terms)
    for pod in draft.workers[-1:]:
        objects.spread(pod, terms, max_skew=draft.size.nodes)
    for pod in draft.waiters[-1:]:
        objects.spread(pod, [term(f"key-{shard}", rival=shard) for shard in shards], max_skew=1)
    draft.others += shy


def _selectors(draft: _Draft) -> None:
    """Each worker has its own Service, disruption budget and anti-affinity."""
    for index, pod in draft.numbered(draft.workers, draft.waiters, draft.bystanders, draft.fillers):
        label(pod, "service", index % draft.size.pods)
    for index, pod in draft.numbered(draft.workers, draft.waiters):
        label(pod, "replica-of", index)
        objects.avoid(pod, [term(HOSTNAME, **{"replica-of": index})])
    for index in range(draft.size.pods):
        name, labels = f"service-{index}", {"service": str(index)}
        draft.others += [objects.service(name, labels), objects.budget(name, labels, allowed=1000)]


def _members(draft: _Draft) -> None:
    """The workers are one gang, and the waiters another."""
    draft.add_gangs("members", draft.size.pods)


def _groups(draft: _Draft) -> None:
    """The workers' gangs are one group, and the waiters' another. Each gang lists all its group."""
    draft.add_gangs("groups", 2)
    for gangs in draft.gangs.values():
        listed = json.dumps([f"default/{name_of(each)}" for each in gangs])
        for each in gangs:
            each["metadata"]["annotations"] = {"gang.scheduling.koordinator.sh/groups": listed}


def _gangs(draft: _Draft) -> None:
    """The workers and the waiters are in gangs of two."""
    draft.add_gangs("gangs", 2)


def _roles(draft: _Draft) -> None:
    """The workers are one gang and the waiters another, each with a minimum for many roles."""
    make = partial(objects.gang_with_roles, roles=draft.size.per_pod)
    draft.add_gangs("roles", draft.size.pods, make)


def _levels(draft: _Draft) -> None:
    """The workers are one gang and the waiters another, each on the fewest blocks and racks."""
    for index, node in enumerate(draft.nodes):
        label(node, "block", index // 32)
        label(node, "rack", index // 4)
    make = partial(objects.gang_in_levels, levels=("block", "rack", HOSTNAME))
    draft.add_gangs("levels", draft.size.pods, make)


def _repairs(draft: _Draft) -> None:
    """A running gang loses all members but one, and replaces them after the workers have come."""
    count, fields = draft.size.pods, {"cpu": "10m", "priority": 2 * _URGENT}
    running = objects.running("trainer", count + 1, draft.open_nodes, **fields)
    draft.lost, draft.replacements = running[1:], objects.pods("replacement", count, **fields)
    group = objects.gang(running + draft.replacements)
    group["spec"]["minMember"] = len(running)
    draft.others += [group, *running]


def _reservations(draft: _Draft) -> None:
    """One for each worker. Workers and waiters own them all, or one each if selectors differ."""
    for pod in draft.workers + draft.waiters:
        label(pod, "team", "owners")
    for index in range(draft.size.pods):
        is_private = "selectors" in draft.dimensions
        owners = {"replica-of": str(index)} if is_private else {"team": "owners"}
        # It fits beside a filler, in the zone of the worker's volume. Its memory draws the owner.
        template = {"cpu": "500m", "memory": "2Mi", "nodeSelector": {ZONE: objects.zone(index)}}
        draft.others.append(objects.reservation(f"room-{index}", owners, **template))


def _volumes(draft: _Draft) -> None:
    """Each pod has a CSI volume, and one has many. Half of the new pods' are yet to be chosen."""
    draft.standing += [csi_node(name_of(node), limit=100) for node in draft.nodes]
    draft.standing.append(objects.storage_class())
    for index, pod in draft.numbered(draft.workers, draft.waiters):
        draft.others += objects.mount(pod, objects.zone(index), is_bound=index % 2 == 0)
    for index, pod in draft.numbered(draft.bystanders):
        draft.others += objects.mount(pod, objects.zone(index), is_bound=True)
    for _ in range(1, draft.size.per_pod):
        draft.others += objects.mount(draft.workers[0], objects.zone(0), is_bound=True)


def _devices(draft: _Draft) -> None:
    """Each new pod has a claim, and half of them need a search. Selectors differ if pods' do."""
    draft.standing += [gpu_class(), *(gpu_slice(name_of(node), 2) for node in draft.nodes)]
    for index, pod in draft.numbered(draft.workers, draft.waiters):
        unwanted = index if "selectors" in draft.dimensions else 0
        draft.others.append(objects.claim_gpus(pod, 1 + index % 2, f"model-{unwanted}"))


def _quotas(draft: _Draft) -> None:
    """A flat tree. Each worker's team is guaranteed its room, and the others' teams borrow."""
    for index in range(draft.size.pods):
        draft.others += [quota(f"team-{index}", min={"cpu": 3}), quota(f"borrower-{index}")]
    for index, pod in draft.numbered(draft.workers, draft.waiters):
        charge(pod, f"team-{index}")
    for index, pod in draft.numbered(draft.bystanders, draft.fillers):
        charge(pod, f"borrower-{index % draft.size.pods}")


DIMENSIONS: Final[Mapping[str, Callable[[_Draft], None]]] = {
    "pending": _pending,
    "deletions": _deletions,
    "nominations": _nominations,
    "priorities": _priorities,
    "terms": _terms,
    "keys": _keys,
    "selectors": _selectors,
    "members": _members,
    "groups": _groups,
    "gangs": _gangs,
    "roles": _roles,
    "levels": _levels,
    "repairs": _repairs,
    "reservations": _reservations,
    "volumes": _volumes,
    "devices": _devices,
    "quotas": _quotas,
}
"""In the order in which they are applied: first those that add roles."""
PER_POD: Final = frozenset({"terms", "keys"})


def compose(dimensions: Collection[str], size: Size) -> Scene:
    draft = _Draft(size, dimensions)
    for name, add_to in DIMENSIONS.items():
        if name in dimensions:
            add_to(draft)
    workers, waiters = draft.workers, draft.waiters
    deletes = "deletions" in dimensions
    # A preemptor goes where its victim is, and a member near the others, whatever its Reservation.
    is_drawn_away = draft.fillers or "levels" in dimensions
    owners = workers if "reservations" in dimensions and not is_drawn_away else []
    stages = [
        Stage(add=[*draft.others, *draft.bystanders, *draft.gangs["waiter"]]),
        Stage(add=waiters, pending=waiters),
        *([Stage(delete=draft.lost)] if draft.lost else []),
        Stage(add=[*draft.gangs["worker"], *workers]),
        *([Stage(add=draft.replacements, bound=draft.replacements)] if draft.lost else []),
        Stage(delete=draft.bystanders if deletes else (), bound=workers, in_reservations=owners),
        Stage(delete=workers if deletes else (), pending=waiters),
    ]
    victims = len(workers) if draft.fillers else 0
    standing = [*draft.nodes, *draft.standing, draft.blocker, *draft.fillers]
    plugins = [ElasticQuota] * ("quotas" in dimensions)
    return Scene(standing, stages, evictions=range(victims, victims + 1), plugins=plugins)

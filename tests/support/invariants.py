"""What must hold once a fault is over. Each check yields its complaints."""

from collections import Counter

from benchmarks import allocations
from scheduler.model.errors import ApiError
from tests.support.history import name_of, uid_of
from tests.support.room import free_room, has_room

RESERVATIONS = "/apis/scheduling.koordinator.sh/v1alpha1/reservations"


def violations(api, state):
    """`state` is what the daemon's Probe plugin serves."""
    nodes, pods = api.list("/api/v1/nodes"), api.list("/api/v1/pods")
    ours = (pod for pod in pods if pod["spec"]["schedulerName"] in state["profiles"])
    pending = [pod for pod in ours if not pod["spec"].get("nodeName")]
    free = free_room(nodes, pods, _listed(api, RESERVATIONS))
    slices, claims = _listed(api, allocations.SLICES), _listed(api, allocations.CLAIMS)
    found = [
        *_unbound(nodes, pending, free, slices, claims),
        *allocations.faults(slices, claims, pods),
        *_kept_in_vain(claims, pending),
        *_unfinished(state),
        *_stale(state, nodes, pods, pending, free),
    ]
    return found or [*_stale_stores(api, state)]  # these take a list each


def _unbound(nodes, pending, free, slices, claims):
    taken = allocations.holders(claims)
    idle = Counter(node for each, node in allocations.nodes_of(slices).items() if each not in taken)
    for pod in pending:
        own = (each for each in claims if name_of(each) in allocations.claim_names(pod))
        wanted = sum(map(allocations.devices_wanted, own))
        for node in nodes:
            suits = (
                pod["spec"].get("nodeSelector", {}).items() <= node["metadata"]["labels"].items()
            )
            if suits and idle[name_of(node)] >= wanted and has_room(free[name_of(node)], pod):
                yield f"pod {name_of(pod)} is not bound, but fits {name_of(node)}"


def _kept_in_vain(claims, pending):
    uids = set(map(uid_of, pending))
    for claim in claims:
        for pod in claim.get("status", {}).get("reservedFor", []):
            if pod["uid"] in uids:
                yield f"pod {pod['name']} is not bound, but keeps the devices of {name_of(claim)}"


def _unfinished(state):
    for stage in ("assumed", "waiting", "in flight"):
        for name in state[stage]:
            yield f"pod {name} is still {stage}"
    if state["binding cycles"]:
        yield f"{state['binding cycles']} binding cycles still run"


def _stale(state, nodes, pods, pending, free):
    bound = [pod for pod in pods if pod["spec"].get("nodeName")]
    listed = {
        "nodes": _versions(nodes),
        "placed": _versions(bound),
        "queued": _versions(pending),
        "free": {name: [left["cpu"], left["pods"]] for name, left in free.items()},
    }
    for part, truth in listed.items():
        yield from _differences(part, state[part], truth)


def _stale_stores(api, state):
    for path, cached in state["stores"].items():
        yield from _differences(path, cached, _versions(_listed(api, path)))


def _listed(api, path):
    try:
        return api.list(path)
    except ApiError as error:
        if error.status != 404:
            raise
        return []


def _versions(objects):
    return {f"{name_of(obj)} {uid_of(obj)}": obj["metadata"]["resourceVersion"] for obj in objects}


def _differences(part, cached, listed):
    for key in sorted(cached.keys() | listed.keys()):
        if cached.get(key) != listed.get(key):
            yield f"{part}: {key} is {cached.get(key)} in the cache and {listed.get(key)} in a list"

"""Whether claims' allocations are valid, for whole devices that belong to one node each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from scheduler.sandbox.api import Object

SLICES = "/apis/resource.k8s.io/v1/resourceslices"
CLAIMS = "/apis/resource.k8s.io/v1/resourceclaims"


def faults(slices: Iterable[Object], claims: Sequence[Object], pods: list[Object]) -> Iterator[str]:
    for device, names in holders(claims).items():
        if len(names) > 1:
            yield f"device {device} is allocated to {' and '.join(sorted(names))}"
    homes, named = nodes_of(slices), {each["metadata"]["name"]: each for each in claims}
    for pod in pods:
        for name in claim_names(pod) if pod["spec"].get("nodeName") else ():
            if fault := _unusable(named.get(name), pod, homes):
                yield f"pod {pod['metadata']['name']} is bound, but its claim {name} {fault}"


def holders(claims: Iterable[Object]) -> dict[str, list[str]]:
    """The names of the claims that have each device."""
    found = defaultdict(list)
    for claim in claims:
        for device in devices_in(claim):
            found[device].append(claim["metadata"]["name"])
    return dict(found)


def nodes_of(slices: Iterable[Object]) -> dict[str, str]:
    """The node of each device."""
    return {
        f"{spec['pool']['name']}/{device['name']}": spec["nodeName"]
        for spec in (each["spec"] for each in slices)
        for device in spec["devices"]
    }


def devices_in(claim: Object) -> list[str]:
    """Each as `pool/device`."""
    results = claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])
    return [f"{each['pool']}/{each['device']}" for each in results]


def devices_wanted(claim: Object) -> int:
    return sum(each["exactly"].get("count", 1) for each in claim["spec"]["devices"]["requests"])


def claim_names(pod: Object) -> list[str]:
    """A claim that has yet to be made from its template has an empty name."""
    statuses = pod.get("status", {}).get("resourceClaimStatuses", [])
    made = {each["name"]: each["resourceClaimName"] for each in statuses}
    listed = pod["spec"].get("resourceClaims", [])
    return [each.get("resourceClaimName") or made.get(each["name"], "") for each in listed]


def _unusable(claim: Object | None, pod: Object, homes: Mapping[str, str]) -> str:
    if claim is None:
        return "does not exist"
    if len(devices := devices_in(claim)) != devices_wanted(claim):
        return f"has {len(devices)} of {devices_wanted(claim)} devices"
    if any(homes.get(each) != pod["spec"]["nodeName"] for each in devices):
        return "has a device that the node lacks"
    consumers = [each["uid"] for each in claim["status"].get("reservedFor", [])]
    return "" if pod["metadata"]["uid"] in consumers else "is not reserved for it"

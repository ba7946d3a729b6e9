"""What an attempt left in a pod's claims, without what differs from run to run."""

from tests.parity.devices.scenario import UNORDERED

EXTENDED = "for extended resources"


def claim_names(pod):
    """The names of the pod's claims, by their names in the pod."""
    status = pod.get("status", {})
    entries = [*pod["spec"].get("resourceClaims", ()), *status.get("resourceClaimStatuses", ())]
    if extended := status.get("extendedResourceClaimStatus"):
        entries.append({"name": EXTENDED, **extended})
    return {
        each["name"]: each["resourceClaimName"] for each in entries if "resourceClaimName" in each
    }


def outcome(pod, get_claim):
    is_ordered = UNORDERED not in pod["metadata"].get("labels", {})
    found = {key: _state(get_claim(name), is_ordered) for key, name in claim_names(pod).items()}
    if EXTENDED in found:
        found[EXTENDED]["mappings"] = pod["status"]["extendedResourceClaimStatus"][
            "requestMappings"
        ]
    return found


def _state(claim, is_ordered):
    status = claim.get("status") or {}
    allocation = status.get("allocation")
    state = {"allocated": allocation is not None, "reservedFor": status.get("reservedFor") or []}
    if allocation is None:
        return state
    state["finalizers"] = claim["metadata"].get("finalizers")
    if is_ordered:
        devices = allocation.get("devices", {})
        state["results"] = [_result(each) for each in devices.get("results") or ()]
        state["config"] = devices.get("config") or []
        state["nodeSelector"] = _as_stored(allocation.get("nodeSelector"))
    return state


def _result(result):
    """A share's ID is random. Kubernetes 1.34 forgets the tolerations, and later ones do not."""
    kept = {key: value for key, value in result.items() if value and key != "tolerations"}
    return kept | ({"shareID": "any"} if "shareID" in kept else {})


def _as_stored(value):
    """The API server drops a node selector's empty lists."""
    if isinstance(value, dict):
        return {key: _as_stored(each) for key, each in value.items() if each}
    return list(map(_as_stored, value)) if isinstance(value, list | tuple) else value

"""Faults of kube-scheduler 1.34.3 that Berth does not copy. The suite counts each case."""

from tests.parity.devices.claims import alternatives, requests_of
from tests.parity.devices.hardware import SHARES
from tests.parity.generator.vocabulary import GPU

LATER_ALL = "`All` in a later subrequest"
FULL_DEVICE = "a full device hides its neighbours"


def explanation(theirs, ours, pod, claims, cluster):
    """The name of a known difference that this pod can meet in this cluster, if there is one."""
    unallocated = [each for each in claims if not each.get("status", {}).get("allocation")]
    options = [alternatives(request) for claim in unallocated for request in requests_of(claim)]
    demands = [each for option in options for each in option]
    specs = [each["spec"] for each in cluster.all("ResourceSlice")]
    # It takes one device, and goes on with the first subrequest.
    if any(each["allocationMode"] == "All" for option in options for each in option[1:]):
        return LATER_ALL
    # It checks the capacity of the slice's first device, whichever one it is about to share.
    has_neighbours = any(spec["driver"] == SHARES and len(spec["devices"]) > 1 for spec in specs)
    if has_neighbours and any(each["deviceClassName"] == "share" for each in demands):
        return FULL_DEVICE
    # It takes two devices with the same value for distinct, in one request or in two.
    if any(map(_wants_several_distinct, unallocated)):
        return "`distinctAttribute` with equal values"
    # It draws on the counters again for a device that is in use already.
    has_counters = any("sharedCounters" in spec for spec in specs)
    if has_counters and any(each.get("adminAccess") for each in demands):
        return "counters drawn twice for admin access"
    # It keeps the counters of a device that a taint or a constraint has then ruled out.
    partitions = [each for spec in specs if "sharedCounters" in spec for each in spec["devices"]]
    may_rule_out = any("taints" in each for each in partitions) or any(
        "constraints" in each["spec"]["devices"] for each in unallocated
    )
    if has_counters and may_rule_out and _berth_finds_more(theirs, ours):
        return "counters kept for a refused device"
    if GPU in pod["spec"]["containers"][0]["resources"].get("requests", {}):
        return _about_extended_resources(cluster.all("Node"), bool(claims) and not unallocated)
    return None


def _berth_finds_more(theirs, ours):
    return not theirs.is_error and bool(ours.feasible) and theirs.feasible <= ours.feasible


def _about_extended_resources(nodes, is_all_allocated):
    offered = {node["status"]["allocatable"].get(GPU) for node in nodes} - {None}
    # A node whose device plugin has gone keeps the resource at zero, and no class serves it there.
    if "0" in offered:
        return "an extended resource at zero"
    # It takes having nothing to allocate on a node with a device plugin for a failure.
    if offered and is_all_allocated:
        return "nothing left to allocate"
    return None


def _wants_several_distinct(claim):
    constraints = claim["spec"]["devices"].get("constraints", ())
    counts = [{each.get("count") for each in alternatives(one)} for one in requests_of(claim)]
    return any("distinctAttribute" in each for each in constraints) and counts != [{1}]

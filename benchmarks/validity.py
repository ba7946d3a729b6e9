"""Whether a run's placements are valid. A fast wrong answer is not a result.

The checks cover what the workloads use: `matchLabels`, nodes by name, tolerations by key,
bound volumes of one CSI driver, and whole devices.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from benchmarks import allocations
from benchmarks.workloads import Cluster
from scheduler.sandbox import amounts
from scheduler.sandbox.api import Object

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def violations(cluster: Cluster, pods: list[Object], claims: Sequence[Object] = ()) -> list[str]:
    """What is wrong with `pods` and `claims`, the state in which a scheduler left the cluster."""
    nodes = {_name(node): node for node in cluster.nodes}
    bound = [pod for pod in pods if pod["spec"].get("nodeName") in nodes]
    placed = [(pod, nodes[pod["spec"]["nodeName"]]) for pod in bound]
    slices = (each for each in cluster.others if each["kind"] == "ResourceSlice")
    return [
        *_unbound(cluster, bound),
        *_overcommitted(nodes, bound),
        *(fault for pod, node in placed for fault in _unsuitable(pod, node)),
        *_broken_pod_rules(cluster, placed),
        *_broken_volume_rules(cluster.others, placed),
        *allocations.faults(slices, claims, bound),
        *_not_turned_down(cluster, pods),
        *_tried_while_gated(cluster, pods),
    ]


def _unbound(cluster: Cluster, bound: list[Object]) -> Iterator[str]:
    names = set(map(_name, bound))
    for pod in cluster.pending:
        if _name(pod) not in names:
            yield f"pod {_name(pod)} is not bound to any of the nodes"


def _overcommitted(nodes: dict[str, Object], bound: list[Object]) -> Iterator[str]:
    requested: defaultdict[str, amounts.Amounts] = defaultdict(Counter)
    for pod in bound:
        requested[pod["spec"]["nodeName"]] += amounts.requests(pod)
    for name, total in requested.items():
        for resource, excess in (total - amounts.allocatable(nodes[name])).items():
            yield f"node {name} is overcommitted: {resource}, by {excess}"


def _unsuitable(pod: Object, node: Object) -> Iterator[str]:
    if not pod["spec"].get("nodeSelector", {}).items() <= _labels(node).items():
        yield f"pod {_name(pod)} is on {_name(node)}, which its nodeSelector rules out"
    match pod["spec"].get("affinity", {}).get("nodeAffinity", {}).get(_REQUIRED):
        case {"nodeSelectorTerms": [{"matchFields": [{"operator": "In", "values": names}]}]} if (
            _name(node) not in names
        ):
            yield f"pod {_name(pod)} is on {_name(node)}, which its node affinity rules out"
    tolerated = {toleration["key"] for toleration in pod["spec"].get("tolerations", [])}
    for taint in node["spec"].get("taints", []):
        if taint["effect"] != "PreferNoSchedule" and taint["key"] not in tolerated:
            yield f"pod {_name(pod)} does not tolerate the taint {taint['key']} of {_name(node)}"


def _broken_pod_rules(cluster: Cluster, placed: list[tuple[Object, Object]]) -> Iterator[str]:
    """An application's pods share their rules and none leaves, so the end state must meet them."""
    namespaces = {_name(n): _labels(n) for n in cluster.others if n["kind"] == "Namespace"}
    selects = partial(_selects, namespaces)
    counts: dict[tuple[str, str], Counter[str]] = {}

    def per_domain(term: Object, owner: Object) -> Counter[str]:
        identity, key = (repr(term), _namespace(owner)), term["topologyKey"]
        if identity not in counts:
            found = Counter({_labels(node)[key]: 0 for node in cluster.nodes})
            found.update(_labels(node)[key] for pod, node in placed if selects(term, owner, pod))
            counts[identity] = found
        return counts[identity]

    for pod, node in placed:
        affinity = pod["spec"].get("affinity", {})
        for term in affinity.get("podAntiAffinity", {}).get(_REQUIRED, []):
            domain = _labels(node)[term["topologyKey"]]
            if per_domain(term, pod)[domain] > int(selects(term, pod, pod)):
                yield f"pod {_name(pod)} shares {domain} with a pod that it must avoid"
        for term in affinity.get("podAffinity", {}).get(_REQUIRED, []):
            if not per_domain(term, pod)[domain := _labels(node)[term["topologyKey"]]]:
                yield f"pod {_name(pod)} is in {domain}, which has no pod that it must be near"
        for rule in pod["spec"].get("topologySpreadConstraints", []):
            if rule["whenUnsatisfiable"] == "DoNotSchedule":
                domain, found = _labels(node)[rule["topologyKey"]], per_domain(rule, pod)
                if (skew := found[domain] - min(found.values())) > rule["maxSkew"]:
                    yield f"pod {_name(pod)} is in {domain}, where the skew is {skew}"


def _selects(
    namespaces: dict[str, dict[str, str]], term: Object, owner: Object, pod: Object
) -> bool:
    if not term["labelSelector"]["matchLabels"].items() <= _labels(pod).items():
        return False
    listed, selector = term.get("namespaces", []), term.get("namespaceSelector")
    if selector is None:
        return _namespace(pod) in (listed or [_namespace(owner)])
    labels = namespaces.get(_namespace(pod), {})
    return _namespace(pod) in listed or selector.get("matchLabels", {}).items() <= labels.items()


def _broken_volume_rules(
    others: list[Object], placed: list[tuple[Object, Object]]
) -> Iterator[str]:
    specs = {(each["kind"], _name(each)): each.get("spec", {}) for each in others}
    attached: defaultdict[str, set[str]] = defaultdict(set)
    for pod, node in placed:
        for mount in pod["spec"].get("volumes", []):
            claim = specs["PersistentVolumeClaim", mount["persistentVolumeClaim"]["claimName"]]
            volume = claim["volumeName"]
            attached[_name(node)].add(volume)
            [term] = specs["PersistentVolume", volume]["nodeAffinity"]["required"][
                "nodeSelectorTerms"
            ]
            if any(
                _labels(node).get(t["key"]) not in t["values"] for t in term["matchExpressions"]
            ):
                yield f"pod {_name(pod)} is on {_name(node)}, which cannot reach volume {volume}"
    for name, volumes in attached.items():
        [driver] = specs["CSINode", name]["drivers"]
        if len(volumes) > (limit := driver["allocatable"]["count"]):
            yield f"node {name} has {len(volumes)} volumes, and can attach {limit}"


def _not_turned_down(cluster: Cluster, pods: list[Object]) -> Iterator[str]:
    """Ignoring the pods that cannot fit would be a way to win."""
    told = {
        _name(pod)
        for pod in pods
        for condition in pod.get("status", {}).get("conditions", [])
        if condition.get("reason") == "Unschedulable"
    }
    for pod in cluster.blocked:
        if _name(pod) not in told:
            yield f"pod {_name(pod)} cannot fit, yet is not marked as unschedulable"


def _tried_while_gated(cluster: Cluster, pods: list[Object]) -> Iterator[str]:
    """The API server would refuse the bind, so an attempt shows only in the pod's condition."""
    gated = set(map(_name, cluster.gated))
    for pod in pods:
        reasons = [each.get("reason") for each in pod.get("status", {}).get("conditions", [])]
        if _name(pod) in gated and reasons != ["SchedulingGated"]:
            yield f"pod {_name(pod)} was tried, though it has a scheduling gate"


def _name(obj: Object) -> str:
    return str(obj["metadata"]["name"])


def _namespace(pod: Object) -> str:
    return str(pod["metadata"].get("namespace", "default"))


def _labels(obj: Object) -> dict[str, str]:
    labels: dict[str, str] = obj["metadata"].get("labels", {})
    return labels

"""Limits on the size of a pod, beyond which its rules would make scheduling cycles slow."""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Final, NamedTuple

from msgspec.structs import replace

from scheduler.model import api_types
from scheduler.model.affinity import Affinity, NodeAffinityRules, PodAffinityTerm
from scheduler.model.container_summary import ContainerSummary
from scheduler.model.selectors import LabelSelector
from scheduler.model.volume import Volume, affects_placement


class Limit(NamedTuple):
    field: str
    counted: str
    most: int


POD_TERMS: Final = Limit("spec.affinity", "pod affinity and anti-affinity terms", 100)
TOPOLOGY_KEYS: Final = Limit("spec.affinity", "different topology keys", 50)
POD_SELECTORS: Final = Limit("spec.affinity", "keys, values and namespaces in pod terms", 2000)
NODE_TERMS: Final = Limit("spec.affinity", "node affinity terms and expressions", 2000)
NODE_PREFERENCES: Final = Limit("spec.affinity", "preferred node affinity terms", 200)
NODE_KEYS: Final = Limit("spec.affinity", "different node label keys", 50)
NODE_COMPARISONS: Final = Limit("spec.affinity", "expressions with Gt or Lt", 20)
NODE_VALUES: Final = Limit("spec.affinity", "values in node affinity", 10_000)
NODE_SELECTOR: Final = Limit("spec.nodeSelector", "labels", 50)
SPREADS: Final = Limit("spec.topologySpreadConstraints", "constraints", 50)
SPREAD_SELECTORS: Final = Limit("spec.topologySpreadConstraints", "keys and values", 2000)
TOLERATIONS: Final = Limit("spec.tolerations", "tolerations", 200)
VOLUMES: Final = Limit("spec.volumes", "claims, disks and RBD monitors", 256)
HOST_PORTS: Final = Limit("spec.containers", "host ports", 1024)
CONTAINERS: Final = Limit("spec.containers", "containers", 256)
RESOURCES: Final = Limit("spec.containers", "different resources", 100)
LABELS: Final = Limit("metadata.labels", "labels", 500)

_EMPTY: Final = api_types.PodSpec()
_Sizes = Iterable[tuple[Limit, int]]


def within_limits(
    pod: api_types.Pod, summary: ContainerSummary
) -> tuple[api_types.PodSpec, ContainerSummary, str]:
    """Returns the spec and the summary, cut down to the limits, and a message about any excess.

    Anti-affinity, host ports and volumes keep other pods away, so they are kept as far as the
    limits allow.
    """
    spec = pod.spec
    if _is_small(pod, summary):
        return spec, summary, ""
    excess = {part: text for part, sizes in _parts(pod, summary) if (text := _excess(sizes))}
    if not excess:
        return spec, summary, ""
    if "pod_affinity" in excess:
        spec = replace(spec, affinity=_without_pod_terms(spec.affinity))
    if "node_affinity" in excess:
        spec = replace(spec, affinity=replace(spec.affinity, node_affinity=NodeAffinityRules()))
    if "host_ports" in excess:
        summary = summary._replace(host_ports=summary.host_ports[: HOST_PORTS.most])
    cut = {name: getattr(_EMPTY, name) for name in excess if name in spec.__struct_fields__}
    if "volumes" in excess:
        sizes = zip(spec.volumes, accumulate(map(_size_of_volume, spec.volumes)), strict=True)
        cut["volumes"] = tuple(volume for volume, total in sizes if total <= VOLUMES.most)
    fix = "some or all are ignored" if spec.node_name else "use fewer, or another scheduler"
    return replace(spec, **cut), summary, f"{'; '.join(excess.values())}: {fix}"


def _without_pod_terms(affinity: Affinity) -> Affinity:
    """Keeps the required anti-affinity, if that alone is within the limits."""
    bare = Affinity(affinity.node_affinity)
    kept = replace(bare, pod_anti_affinity=replace(affinity.pod_anti_affinity, preferred=()))
    return bare if _excess(_of_pod_affinity(kept)) else kept


def _is_small(pod: api_types.Pod, summary: ContainerSummary) -> bool:
    """A quick test that most pods pass: all their lists together are within the lowest limit."""
    spec = pod.spec
    if spec.affinity is not _EMPTY.affinity or spec.topology_spread_constraints:
        return False
    size = len(spec.node_selector) + len(spec.tolerations) + len(pod.metadata.labels)
    size += len(summary.host_ports) + len(summary.images) + len(summary.requests.real)
    for volume in spec.volumes:
        size += _size_of_volume(volume) if volume.rbd else 1
    return size <= NODE_SELECTOR.most


def _parts(pod: api_types.Pod, summary: ContainerSummary) -> Iterator[tuple[str, _Sizes]]:
    spec = pod.spec
    yield "pod_affinity", _of_pod_affinity(spec.affinity)
    yield "node_affinity", _of_node_affinity(spec.affinity)
    yield "topology_spread_constraints", _of_spreads(spec)
    yield "node_selector", [(NODE_SELECTOR, len(spec.node_selector))]
    yield "tolerations", [(TOLERATIONS, len(spec.tolerations))]
    yield "volumes", [(VOLUMES, sum(map(_size_of_volume, spec.volumes)))]
    yield "host_ports", [(HOST_PORTS, len(summary.host_ports))]
    if not spec.node_name:  # a running pod's requests and labels always count
        yield "images", [(CONTAINERS, len(summary.images))]
        yield "requests", [(RESOURCES, len(summary.requests.real))]
        yield "labels", [(LABELS, len(pod.metadata.labels))]


def _excess(sizes: _Sizes) -> str:
    for limit, size in sizes:
        if size > limit.most:
            return f"{limit.field} has {size} {limit.counted}, and Berth's limit is {limit.most}"
    return ""


def _of_pod_affinity(affinity: Affinity) -> _Sizes:
    terms: list[PodAffinityTerm] = []
    for rules in affinity.pod_affinity, affinity.pod_anti_affinity:
        terms += *rules.required, *(each.term for each in rules.preferred)
    yield POD_TERMS, len(terms)
    yield TOPOLOGY_KEYS, len({term.topology_key for term in terms})
    sizes = (
        _size(t.label_selector) + _size(t.namespace_selector) + len(t.namespaces) for t in terms
    )
    yield POD_SELECTORS, sum(sizes)


def _of_node_affinity(affinity: Affinity) -> _Sizes:
    required, preferred = affinity.node_affinity.required, affinity.node_affinity.preferred
    terms = [*(required.terms if required else ()), *(each.preference for each in preferred)]
    tests = [each for term in terms for each in term.match_expressions + term.match_fields]
    yield NODE_PREFERENCES, len(preferred)
    yield NODE_TERMS, len(terms) + len(tests)
    yield NODE_KEYS, len({each.key for each in tests})
    yield NODE_COMPARISONS, sum(each.operator in ("Gt", "Lt") for each in tests)
    yield NODE_VALUES, sum(len(each.values) for each in tests)


def _of_spreads(spec: api_types.PodSpec) -> _Sizes:
    spreads = spec.topology_spread_constraints
    yield SPREADS, len(spreads)
    yield SPREAD_SELECTORS, sum(_size(c.label_selector) + len(c.match_label_keys) for c in spreads)


def _size(selector: LabelSelector | None) -> int:
    """How many keys and values the selector has."""
    if selector is None:
        return 0
    expressions = sum(1 + len(each.values) for each in selector.match_expressions)
    return 2 * len(selector.match_labels) + expressions


def _size_of_volume(volume: Volume) -> int:
    return max(len(volume.rbd.monitors), 1) if volume.rbd else affects_placement(volume)

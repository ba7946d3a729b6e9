"""Tells whether a skipped kind is irrelevant to scheduling, may matter, or is misspelt."""

from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Final

from scheduler.model.files.documents import MAX_DEPTH
from scheduler.offline.admission.objects import CLUSTER_WIDE, NAMESPACED
from scheduler.offline.inputs.entry import Entry
from scheduler.offline.omissions import Omission
from scheduler.offline.text import printable

Kinds = frozenset[tuple[str, str]]

_ONLY_DESCRIBE_PODS: Final = (
    *("PodTemplate", "ControllerRevision", "CustomResourceDefinition", "Reservation"),
    *("TrainingRuntime", "ClusterTrainingRuntime", "ServingRuntime", "ClusterServingRuntime"),
)
_MAKE_PODS_WITHOUT_A_TEMPLATE: Final = (
    *("TrainJob", "SparkApplication", "ScheduledSparkApplication", "InferenceService"),
    *("Workflow", "CronWorkflow", "PipelineRun", "TaskRun", "VirtualMachine", "FlinkDeployment"),
)
_NOT_SIMULATED: Final = {
    "ResourceQuota": "refuse pods",
    "ClusterQueue": "hold workloads back",
    "MutatingWebhookConfiguration": "change pods",
    "MutatingAdmissionPolicy": "change pods",
    "VerticalPodAutoscaler": "change requests",
    "ScaledObject": "add replicas",
}
"""What each of these kinds may do in a cluster."""


@lru_cache(maxsize=256)
def name_of_skipped(api_version: str, kind: str, known: Kinds) -> str:
    """Returns the name under which an unknown kind is counted. Raises `ValueError` for a typo."""
    same_name = [each for each in known if each[1].lower() == kind.lower()]
    same_name.sort(key=lambda each: ("." in each[0], each))
    is_real = kind in NAMESPACED or kind in CLUSTER_WIDE  # even if no plugin watches the kind
    siblings = [] if is_real else sorted(name for version, name in known if version == api_version)
    alike = [(api_version, each) for each in get_close_matches(kind, siblings, cutoff=0.85)]
    may_be_custom = "." in api_version
    if (meant := same_name or alike) and not may_be_custom:
        raise ValueError("write `apiVersion: {}` and `kind: {}`".format(*meant[0]))
    return printable(f"{kind} ({api_version})" if same_name else kind)


def omission_of(entry: Entry, known: Kinds) -> Omission | None:
    """Says why a skipped object might have mattered, if it might."""
    manifest, title = entry.manifest, entry.title
    api_version, kind = manifest["apiVersion"], manifest["kind"]
    group = api_version.partition("/")[0]
    versions = sorted(v for v, name in known if name == kind and v.startswith(f"{group}/"))
    why = f"Berth reads this kind only as {' or '.join(versions)}" if versions else ""
    if effect := _NOT_SIMULATED.get(kind):
        return Omission("object", title, f"{title} was not simulated, and may {effect}.")
    if kind not in _ONLY_DESCRIBE_PODS and (
        kind in _MAKE_PODS_WITHOUT_A_TEMPLATE or _holds_a_pod(manifest)
    ):
        why = why or f"Berth does not know how {kind} of {api_version} makes them"
        return Omission("pods", title, f"The pods of {title} were left out: {why}.")
    return Omission("object", title, f"{title} was left out: {why}.") if why else None


def _holds_a_pod(value: Any, levels: int = MAX_DEPTH) -> bool:
    match value:
        case {"containers": [dict(), *_]} | {"spec": {"image": str()}}:
            return True
        case {"resources": {"requests": given} | {"limits": given}} if _has_compute(given):
            return True
        case dict() | list() if levels:
            parts = value.values() if isinstance(value, dict) else value
            return any(_holds_a_pod(each, levels - 1) for each in parts)
    return False


def _has_compute(amounts: Any) -> bool:
    """Many operators take only an image or `resources`, and write the template themselves."""
    return isinstance(amounts, dict) and ("cpu" in amounts or "memory" in amounts)

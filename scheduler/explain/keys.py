"""Names the annotations by which a pod asks for a record of its attempts, and receives it."""

from collections.abc import Mapping
from typing import Final, Literal, get_args

from scheduler.model.frozen import EMPTY
from scheduler.model.nomination import WAITS_ON

REQUEST: Final = "scheduler.berth/explain"
SUMMARY: Final = "scheduler.berth/decision"
OMITTED: Final = "scheduler.berth/explain-omitted"
TRANSFORMATIONS: Final = "scheduler.berth/transformations"
CUSTOM: Final = "scheduler.berth/custom-results"
"""Lists the annotations that plugins added, so that they can be told from the pod's own."""

Prefix = Literal["kube-scheduler-simulator.sigs.k8s.io/", "scheduler-simulator/"]
PREFIXES: Final[tuple[Prefix, ...]] = get_args(Prefix)


def asks_for_all(annotations: Mapping[str, str]) -> bool:
    return annotations.get(REQUEST) == "full"


def without_results(annotations: Mapping[str, str]) -> Mapping[str, str]:
    """Drops Berth's records of attempts, which must not requeue a pod and are not worth caching."""
    if WAITS_ON in annotations:
        annotations = {key: text for key, text in annotations.items() if key != WAITS_ON}
    if OMITTED not in annotations and TRANSFORMATIONS not in annotations:
        if SUMMARY not in annotations:
            return annotations
        rest = {**annotations}
        del rest[SUMMARY]
        return rest or EMPTY
    own = {SUMMARY, OMITTED, TRANSFORMATIONS, CUSTOM, *annotations.get(CUSTOM, "").split(",")}
    return {k: v for k, v in annotations.items() if k not in own and not k.startswith(PREFIXES)}


def size_of(annotations: Mapping[str, str]) -> int:
    return sum(len(f"{k}{v}".encode(errors="replace")) for k, v in annotations.items())

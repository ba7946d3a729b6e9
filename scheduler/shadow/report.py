"""Accumulates a shadow's results, in bounded memory."""

import enum
import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any, Final

import msgspec
import prometheus_client

from scheduler.sdk import Pod
from scheduler.shadow.comparison import Cause, Difference
from scheduler.shadow.logged_errors import LoggedErrors

log = logging.getLogger(__name__)

MOST_LISTED: Final = 10_000
MOST_GROUPS: Final = 1_000
"""The most groups for each cause. Further workloads share one group for each plugin."""
OTHERS: Final = "other workloads"
_LONGEST_MESSAGE: Final = 500


class Skip(enum.StrEnum):
    BEHIND = "behind"
    GAP = "gap"
    PINNED = "pinned"


class Group(msgspec.Struct):
    namespace: str
    workload: str
    cause: Cause
    plugin: str
    example: str
    """The name of its first pod."""
    message: str
    pods: int = 0


class Report:
    def __init__(
        self, scheduler_names: Sequence[str], registry: prometheus_client.CollectorRegistry
    ) -> None:
        self.scheduler_names = scheduler_names
        self.compared = 0
        self.causes = Counter[Cause]()
        self.skipped = Counter[Skip]()
        self.errors = LoggedErrors()
        self._listed: list[dict[str, Any]] = []
        self._groups: dict[Cause, dict[tuple[str, str, str], Group]] = {each: {} for each in Cause}

        def counter(name: str, meaning: str, *labels: str) -> prometheus_client.Counter:
            name = f"berth_shadow_{name}_total"
            return prometheus_client.Counter(name, meaning, labels, registry=registry)

        self._compared_total = counter("compared", "Pods that were compared.")
        self._sampled_total = counter(
            "sampled",
            "Pods that missed the best node because their scheduler scored only a sample.",
        )
        self._differences_total = counter(
            "differences", "Pods for which Berth decided differently.", "cause", "plugin"
        )
        self._skipped_total = counter("skipped", "Pods that could not be compared.", "reason")
        for reason in Skip:
            self._skipped_total.labels(reason)
        meaning = "Distinct errors that were logged, such as a plugin's exceptions."
        errors = prometheus_client.Gauge("berth_shadow_errors", meaning, registry=registry)
        errors.set_function(lambda: len(self.errors.messages))

    @property
    def agreed(self) -> int:
        return self.compared - self.causes.total()

    @property
    def differing(self) -> int:
        return self.causes.total() - self.causes[Cause.SAMPLED]

    def add(self, pod: Pod, node_name: str, difference: Difference | None, *, is_new: bool) -> None:
        """Records a comparison. Without `is_new`, the pod was already counted as agreeing."""
        self.compared += is_new
        self._compared_total.inc(is_new)
        if difference is None:
            return
        cause, message = difference.cause, difference.message[:_LONGEST_MESSAGE]
        self.causes[cause] += 1
        self._group(pod, difference, message).pods += 1
        if cause is Cause.SAMPLED:
            self._sampled_total.inc()
            return
        self._differences_total.labels(cause, difference.plugin).inc()
        if len(self._listed) < MOST_LISTED:
            names = {"namespace": pod.namespace, "name": pod.name, "workload": workload_of(pod)}
            details = msgspec.to_builtins(difference) | {"message": message}
            self._listed.append({**names, "node": node_name or None, **details})

    def skip(self, reason: Skip, *, is_new: bool = True) -> None:
        """Records a skipped pod. Without `is_new`, its earlier count as agreeing is withdrawn."""
        self.compared -= not is_new
        self.skipped[reason] += 1
        self._skipped_total.labels(reason).inc()

    def groups(self, cause: Cause) -> list[Group]:
        return sorted(self._groups[cause].values(), key=lambda group: -group.pods)

    def as_json(self) -> dict[str, Any]:
        return {
            "schedulers": self.scheduler_names,
            "compared": self.compared,
            "agreed": self.agreed,
            "sampled": self.causes[Cause.SAMPLED],
            "skipped": {reason.value: self.skipped[reason] for reason in Skip},
            "groups": msgspec.to_builtins([each for cause in Cause for each in self.groups(cause)]),
            "differences": self._listed,
            "omitted": self.differing - len(self._listed),
            "errors": self.errors.messages,
        }

    def _group(self, pod: Pod, difference: Difference, message: str) -> Group:
        cause, groups = difference.cause, self._groups[difference.cause]
        key = pod.namespace, workload_of(pod), difference.plugin
        if key not in groups and len(groups) >= MOST_GROUPS:
            key = "", OTHERS, difference.plugin
        if key not in groups:
            groups[key] = Group(key[0], key[1], cause, difference.plugin, pod.name, message)
            if cause is not Cause.SAMPLED:
                log.info("pod %s of %s differs (%s): %s", pod, key[1], cause, message)
        return groups[key]


def workload_of(pod: Pod) -> str:
    """Names the pod's controller, or the Deployment behind it, or else the pod."""
    if (owner := pod.controller) is None:
        return f"Pod/{pod.name}"
    suffix = f"-{pod.labels.get('pod-template-hash')}"
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
        return f"Deployment/{owner.name.removesuffix(suffix)}"
    return f"{owner.kind}/{owner.name}"[:_LONGEST_MESSAGE]

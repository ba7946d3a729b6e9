"""Reads Volcano's PodGroup, and computes its status."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, Final

from scheduler.plugins.coscheduling.dialects.dialect import Source, Terms, foreign_kind, unsupported
from scheduler.plugins.coscheduling.dialects.pod_group import PodGroup, PodGroupDialect, Progress
from scheduler.sdk import Pod

_GROUPS: Final = foreign_kind("scheduling.volcano.sh/v1beta1", "PodGroup", PodGroup)
NAME: Final = "scheduling.k8s.io/group-name"
_OTHER_NAME: Final = "scheduling.volcano.sh/group-name"
TASK: Final = "volcano.sh/task-spec"


class Volcano(PodGroupDialect):
    title = "PodGroup of scheduling.volcano.sh"
    prefix = "volcano:"
    annotations = (NAME, _OTHER_NAME)
    kind = _GROUPS
    kinds = (_GROUPS,)

    def gang_name(self, pod: Pod) -> str:
        return pod.annotations.get(NAME) or pod.annotations.get(_OTHER_NAME, "")

    def role(self, pod: Pod) -> str:
        return pod.annotations.get(TASK) or pod.labels.get(TASK, "")

    def read(self, source: Source, members: Collection[None]) -> Terms:
        group = source.get(self.title, _GROUPS)
        spec = group.spec
        if spec.sub_group_policy:
            raise unsupported("subGroupPolicy", "use minTaskMember")
        if spec.network_topology and spec.network_topology.mode != "soft":
            advice = "name a node label in the annotation scheduler.berth/gang-topology-required"
            raise unsupported("networkTopology", advice)
        # Volcano's job controller fills in each task's replicas, even if minAvailable is lower.
        # So Volcano drops the tasks' minimums if together they exceed minMember.
        roles = {task: count for task, count in spec.min_task_member.items() if count > 0}
        if sum(roles.values()) > spec.min_member:
            roles = {}
        return replace(group.terms(), minimum=max(spec.min_member, 1), roles=roles)

    def status(self, group: PodGroup, progress: Progress, now: float) -> dict[str, Any]:
        """Skips the phase `Pending`, in which operators create no pods for Berth to plan with."""
        if progress.bound + progress.ended < max(group.spec.min_member, 1):
            return {"phase": "Inqueue"}
        return {"phase": "Running" if progress.unfinished else "Completed"}

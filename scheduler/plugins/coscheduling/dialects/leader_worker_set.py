"""Reads a gang from each group of a LeaderWorkerSet with the annotation `scheduler.berth/gang`."""

from collections.abc import Collection, Mapping
from typing import Final, NamedTuple

from scheduler.plugins.coscheduling.agreement import agreed
from scheduler.plugins.coscheduling.dialects import operator_keys as keys
from scheduler.plugins.coscheduling.dialects.dialect import (
    Dialect,
    Source,
    Terms,
    foreign_kind,
    positive_number,
)
from scheduler.plugins.coscheduling.dialects.workload import (
    GANG,
    PodTemplate,
    asks_for_a_gang,
    terms_of_workload,
)
from scheduler.sdk import Frozen, Object, Pod, View


class _Templates(Frozen, frozen=True):
    size: int = 1
    leader_template: PodTemplate | None = None
    worker_template: PodTemplate = PodTemplate()


class _Spec(Frozen, frozen=True):
    leader_worker_template: _Templates = _Templates()
    replicas: int = 1
    startup_policy: str = ""


class _Set(Object, frozen=True, kw_only=True):
    annotations: Mapping[str, str] = {}
    deletion_timestamp: str | None = None
    spec: _Spec = _Spec()

    @property
    def starts_leader_first(self) -> bool:
        """Whether workers are created only once their leader has a node."""
        return self.spec.startup_policy == "LeaderReady" or keys.LWS_EXCLUSIVE in self.annotations


SETS: Final = foreign_kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", _Set)


class _Settings(NamedTuple):
    role: str
    revision: str
    size: str
    """In a rolling update, a group keeps the size that it was created with."""


class LeaderWorkerSet(Dialect[_Settings]):
    title = "on a LeaderWorkerSet"
    prefix = "lws:"
    annotations = (GANG,)
    kinds = (SETS,)

    def gang_name(self, pod: Pod) -> str:
        label = pod.labels.get
        name, group = label(keys.LWS_NAME), label(keys.LWS_GROUP_INDEX) or label(keys.LWS_GROUP_KEY)
        return f"{name}-{group}" if name and group and asks_for_a_gang(pod.annotations) else ""

    def source_name(self, pod: Pod) -> str:
        return pod.labels[keys.LWS_NAME]

    def role(self, pod: Pod) -> str:
        return "leader" if pod.labels.get(keys.LWS_WORKER_INDEX) == "0" else "worker"

    def settings(self, pod: Pod) -> _Settings:
        revision = pod.labels.get(keys.LWS_REVISION, "")
        return _Settings(self.role(pod), revision, pod.annotations.get(keys.LWS_SIZE, ""))

    def read(self, source: Source, members: Collection[_Settings]) -> Terms:
        workload = source.get("LeaderWorkerSet", SETS)
        if len({each.revision for each in members}) > 1:
            raise ValueError("pods of another revision of its group have yet to leave")
        size = agreed(
            keys.LWS_SIZE, (positive_number(each.size, keys.LWS_SIZE) for each in members)
        )
        if not size:
            raise ValueError(f"no member has the annotation {keys.LWS_SIZE}")
        templates, present = workload.spec.leader_worker_template, {each.role for each in members}
        leader, worker = templates.leader_template, templates.worker_template
        has_leader = "leader" in present or (leader or worker).asks_for_a_gang
        awaits_workers = worker.asks_for_a_gang and not workload.starts_leader_first
        workers = size - 1 if "worker" in present or awaits_workers else 0
        return terms_of_workload(has_leader + workers, workload.uid)

    def workload_size(self, member: Pod, cluster: View) -> int:
        workload = cluster.get(SETS, self.source_name(member), member.namespace)
        if workload is None or workload.deletion_timestamp:
            return 0
        index = member.labels.get(keys.LWS_GROUP_INDEX, "")
        templates = workload.spec.leader_worker_template
        if index.isdecimal() and int(index) >= workload.spec.replicas:
            return 0
        leader, worker = templates.leader_template, templates.worker_template
        return (leader or worker).asks_for_a_gang + worker.asks_for_a_gang * (templates.size - 1)

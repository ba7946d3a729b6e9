"""Keeps the gangs up to date from the events of pods, nodes, PodGroups and workloads."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from scheduler.plugins.coscheduling.dialects.job import JobSize
from scheduler.plugins.coscheduling.finished import FINISHED_PODS, FinishedPod
from scheduler.plugins.coscheduling.gang import Gang, Stage, WaitState
from scheduler.plugins.coscheduling.manager import GangManager
from scheduler.plugins.coscheduling.objects import gang_of, is_marked_alike
from scheduler.plugins.coscheduling.repair.vacancies import Repair
from scheduler.plugins.coscheduling.spec import GangSpec, read_spec
from scheduler.sdk import NODES, PODS, Change, ClusterEvent, Handle, Node, Pod

_AFFECTS_GANGS = Change.ADDED | Change.DELETED | Change.LABELS | Change.TAINTS | Change.RESOURCES


class Membership:
    def __init__(self, manager: GangManager, handle: Handle) -> None:
        self._manager = manager
        self._gangs = manager.gangs
        self._gang_by_uid: dict[str, Gang] = {}
        """Deletion events need this index, since another scheduler's pod may have no labels."""
        self._by_source: dict[tuple[str, str], dict[Gang, None]] = {}
        """The gangs by `Gang.source`. The key omits the kind, which only costs a needless read."""
        self._handle = handle

    def on_change(self, event: ClusterEvent[Any]) -> Iterator[None] | None:
        if event.kind is PODS:
            self._pod_changed(event)
        elif event.kind is NODES:
            self._node_changed(event)
        elif event.kind is FINISHED_PODS:
            self._finished_changed(event.old, event.new)
        else:
            self._manager.statuses.source_changed(event)
            return self._source_changed(event)
        return None

    def gang_with(self, pod: Pod) -> Gang | None:
        """The gang that counts the pod as a member. Every hook calls this, so it must be cheap."""
        if (gang := self._gang_by_uid.get(pod.uid)) is None:
            return None
        member = gang.members.get(pod.uid)
        is_same = member and (member.pod is pod or is_marked_alike(member.pod, pod))
        return gang if is_same or (member and gang_of(pod) == gang.id) else None

    def put_member(self, gang_id: str, pod: Pod) -> Gang:
        """Adds or updates a member. PreEnqueue calls this too, as it runs before `on_change`."""
        if (former := self._gang_by_uid.get(pod.uid)) and former.id != gang_id:
            self._remove_member(pod)
        gang = self._gang(gang_id)
        old = gang.members.get(pod.uid)
        if (old and old.pod is pod) or pod.uid in gang.finished:
            return gang
        before = len(gang.pending), len(gang.placed), gang.role_of(pod.uid)
        declarations = set(gang.declarations)
        gang.put(pod)
        self._gang_by_uid[pod.uid] = gang
        has_new_spec = declarations != gang.declarations.keys() and self._refresh_spec(gang)
        after = len(gang.pending), len(gang.placed), gang.role_of(pod.uid)
        if has_new_spec or not old or before != after:
            self._manager.reassess(gang)
        elif gang.missing:  # a bind changes what a gang needs only while it is below its minimum
            self._gangs.refresh(gang)
        if pod.node_name and not (old and old.pod.node_name):
            self._manager.bound(gang, pod)
        self._manager.statuses.request(gang_id)
        return gang

    def _pod_changed(self, event: ClusterEvent[Pod]) -> None:
        new = event.new
        if new and not new.terminating and (gang_id := gang_of(new)):
            self.put_member(gang_id, new)
        else:
            self._remove_member(event.latest, is_gone=new is None)
        if new is None and (repairing := self._manager.repairs.pod_left(event.latest.uid)):
            self._manager.retry(repairing)
        if self._manager.short_of_resources and event.change & (Change.DELETED | Change.RESOURCES):
            self._manager.retry_all(self._manager.short_of_resources)

    def _remove_member(self, pod: Pod, *, is_gone: bool = False) -> None:
        if (gang := self._gang_by_uid.pop(pod.uid, None)) and pod.uid in gang.members:
            if (is_gone or pod.terminating) and gang_of(pod) == gang.id:
                if pod.node_name:
                    self._lose(gang, pod)
                elif (cause := self._manager.remnants.cause_of(pod.uid)) and not gang.barrier:
                    self._lose(gang, pod.replace(node_name=cause.node_name))
            gang.remove(pod.uid)
            self._member_left(gang, pod.uid, pod.name)

    def _lose(self, gang: Gang, pod: Pod) -> None:
        """Removes a placed member that did not succeed, and starts a repair or evicts the rest."""
        repairs, remnants = self._manager.repairs, self._manager.remnants
        # A victim that is deleted just before its bind may count as missing already.
        missing = gang.missing - (pod.uid in gang.pending)
        was_alive = not gang.is_broken and (missing <= 0 or repairs.of(gang.id))
        gang.remove(pod.uid)
        if not ((cause := remnants.cause_of(pod.uid)) or pod.preempted):
            if not gang.is_broken:
                repairs.open(gang, pod, gone_since=None)
        elif gang.is_broken_by_a_loss:
            gang.mark_broken()
            gang.victim = None if cause else pod
            if cause and was_alive:
                remnants.evict_with(pod, gang, cause)
            for each in self._gangs.group_of[gang].gangs if was_alive else [gang]:
                if each.is_broken:
                    repairs.close(each.id)

    def _finished_changed(self, old: FinishedPod | None, new: FinishedPod | None) -> None:
        if new and new.gang:
            gang = self._gang(new.gang)
            if new.succeeded:
                self._manager.repairs.pod_succeeded(new.uid)
            elif (member := gang.members.get(new.uid)) and member.pod.node_name:
                self._lose(gang, member.pod)
            gang.put_finished(new)
            self._member_left(gang, new.uid, new.name)
        is_gone = old and not (new and (new.uid, new.gang) == (old.uid, old.gang))
        if old and is_gone and (former := self._gangs.get(old.gang)):
            former.remove_finished(old.uid)
            self._member_left(former, old.uid, old.name)

    def _member_left(self, gang: Gang, uid: str, name: str) -> None:
        manager = self._manager
        self._gangs.refresh(gang)
        manager.leave_barrier(gang, uid, f"its member {name} has gone")
        if (hold := manager.holds.of(gang.id)) and uid in hold.assigned:
            manager.holds.unassign(hold, uid)
            hold.is_stale = True
        self._refresh_spec(gang)
        manager.reassess(gang)
        manager.repairs.review(gang.id)
        self._manager.statuses.request(gang.id)
        if not gang.pending:
            manager.stop_waiting(gang)
        if not (gang.members or gang.finished):
            self._gangs.forget(gang)

    def _source_changed(self, event: ClusterEvent[Any]) -> Iterator[None] | None:
        """Updates the gangs and repairs that depend on a changed PodGroup or workload."""
        old, new, source = event.old, event.new, event.latest
        name = (source.job_set if isinstance(source, JobSize) else "") or source.name
        gangs = self._by_source.get((source.namespace, name), ())
        repairs = self._manager.repairs.depending_on(source.namespace, source.name)
        if not (gangs or repairs) or (
            old and new and replace(old, resource_version=new.resource_version) == new
        ):
            return None
        return self._read_again([*gangs], repairs)

    def _read_again(self, gangs: Sequence[Gang], repairs: Collection[Repair]) -> Iterator[None]:
        """Yields after each gang, since one LeaderWorkerSet may have thousands of gangs."""
        for gang in gangs:
            if self._refresh_spec(gang):
                self._manager.reassess(gang)
            yield
        for repair in repairs:
            self._manager.repairs.source_changed(repair)
            yield

    def _node_changed(self, event: ClusterEvent[Node]) -> None:
        """Retries gangs, as other plugins' wake-ups ignore domains, holds and minResources."""
        if not event.change & _AFFECTS_GANGS:
            return
        holds = self._manager.holds.all
        for held in self._handle.cluster.holds_on(event.latest.name) if holds else ():
            if held.hold in holds:
                holds[held.hold].is_stale = True
        self._manager.retry_all(self._manager.short_of_nodes)

    def _gang(self, gang_id: str) -> Gang:
        return self._gangs.get(gang_id) or self._gangs.setdefault(gang_id, Gang(gang_id))

    def _follow_source(self, gang: Gang) -> None:
        first = next(iter(gang.declarations), None)
        source = (gang.id.partition("/")[0], first.source_name) if first else None
        if source == gang.source:
            return
        if gang.source:
            del self._by_source[gang.source][gang]
            if not self._by_source[gang.source]:
                del self._by_source[gang.source]
        if source:
            self._by_source.setdefault(source, {})[gang] = None
        gang.source = source

    def _refresh_spec(self, gang: Gang) -> bool:
        """Returns whether the spec changed. If so, the gang loses its hold and reserved nodes."""
        self._follow_source(gang)
        spec: GangSpec | None = None
        problem = "no member exists"
        try:
            if gang.declarations:
                spec = read_spec(
                    gang.id, gang.declarations, self._handle.cluster, self._manager.args
                )
                problem = ""
        except ValueError as error:
            problem = str(error)
        if (spec, problem) == (gang.spec, gang.problem):
            return False
        gang.spec, gang.problem = spec, problem
        gang.stage, gang.wait = Stage.BLOCKED, WaitState()
        self._gangs.regroup(gang)
        self._manager.holds.release(self._manager.holds.of(gang.id))
        if gang.barrier:
            gang.barrier.abort(f"gang {gang.id} gave up its nodes, as its settings have changed")
        return True

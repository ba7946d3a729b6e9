"""Keeps the room of a running gang's lost members for their replacements."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Final

from scheduler.plugins.coscheduling.args import CoschedulingArgs
from scheduler.plugins.coscheduling.dialects.job import job_of
from scheduler.plugins.coscheduling.gang import Gang
from scheduler.plugins.coscheduling.groups import Gangs
from scheduler.plugins.coscheduling.repair.allowance import Allowances
from scheduler.plugins.coscheduling.repair.replacements import expected, is_given_up
from scheduler.plugins.coscheduling.repair.vacancies import Repair, Vacancy
from scheduler.plugins.coscheduling.spec import Declaration
from scheduler.sdk import Hold, Plugin, Pod

_TIDY_AFTER: Final = 1
"""Seconds. Holds of filled vacancies end in batches, since each call wakes the waiting pods."""


@dataclass(frozen=True, slots=True)
class RepairKey:
    """The `reconcile` key of a repair's timer."""

    gang_id: str


class Repairs:
    def __init__(
        self,
        plugins: Mapping[str, Plugin],
        args: Mapping[str, CoschedulingArgs],
        primary: Plugin,
        gangs: Gangs,
        on_release: Callable[[], None],
    ) -> None:
        """`plugins` and `args` are keyed by profile name."""
        self.all: dict[str, Repair] = {}
        self._plugins = plugins
        self._args = args
        self._primary = primary
        self._handle = primary.handle
        self._cluster = gangs.cluster
        self._gangs = gangs
        self._on_release = on_release
        self._allowances = Allowances()
        self._by_uid: dict[str, Repair] = {}
        self._by_source: dict[tuple[str, str], dict[Repair, None]] = {}
        """The repairs that depend on each PodGroup, workload or Job, by namespace and name."""

    def of(self, gang_id: str) -> Repair | None:
        """The gang's repair, unless it has expired. A standby runs no timers to remove those."""
        repair = self.all.get(gang_id)
        return None if repair and self._has_expired(repair) else repair

    def open(self, gang: Gang, lost: Pod, *, gone_since: float | None) -> None:
        """Adds a vacancy if the pod will be replaced. `gone_since` is None until it has left."""
        plugin = self._plugins.get(lost.scheduler_name)
        if not (plugin and self._args[lost.scheduler_name].repair_hold_seconds):
            return
        declaration = Declaration.of(lost)
        if (repair := self.of(gang.id)) is None:
            self.close(gang.id)
            repair = Repair(gang.id, lost, declaration)
        if lost.uid in self._by_uid or is_given_up(gang, lost, declaration, self._cluster):
            return
        if self._surplus(repair) >= 0:
            return
        vacancy = Vacancy(lost, declaration.dialect.role(lost), plugin.handle.claims_to_keep(lost))
        self.all[gang.id] = self._by_uid[lost.uid] = repair
        repair.add(vacancy)
        job = job_of(lost)
        for name in declaration.source_name, job.name if job else declaration.source_name:
            repair.sources.add(source := (lost.namespace, name))
            self._by_source.setdefault(source, {})[repair] = None
        if gone_since is None:
            repair.occupied.add(lost.uid)
        else:
            self._hold(repair, vacancy, gone_since)

    def close(self, gang_id: str) -> None:
        if (repair := self.all.pop(gang_id, None)) is None:
            return
        for uid in repair.vacancies:
            del self._by_uid[uid]
        for source in repair.sources:
            del self._by_source[source][repair]
            if not self._by_source[source]:
                del self._by_source[source]
        if terms := repair.terms:
            self._handle.end_hold(terms)
            ended = max(min(self._handle.now(), terms.until), repair.since)
            self._allowances.charge(gang_id, repair.first_lost, repair.since, ended)
        self._on_release()

    # Events

    def pod_left(self, uid: str) -> Gang | None:
        """If the pod has a vacancy, holds its room and returns its gang, which may use the room."""
        if not ((repair := self._by_uid.get(uid)) and uid in repair.occupied):
            return None
        repair.occupied.remove(uid)
        self._hold(repair, repair.vacancies[uid], self._handle.now())
        return self._gangs.get(repair.gang_id)

    def pod_succeeded(self, uid: str) -> None:
        """Drops the pod's vacancy, which was opened before the pod was known to have succeeded."""
        if repair := self._by_uid.get(uid):
            self._drop(repair, [uid])

    def member_bound(self, gang: Gang, pod: Pod) -> None:
        if (repair := self.all.get(gang.id)) is None:
            return
        if like := repair.vacancy_like(pod, gang.role_of(pod.uid)):
            self._drop(repair, [like.lost.uid], is_filled=like.lost.node_name == pod.node_name)
        self.review(gang.id)

    def review(self, gang_id: str) -> None:
        """Drops the vacancies, the latest first, for which no replacement is expected any more."""
        if (repair := self.all.get(gang_id)) and (surplus := self._surplus(repair)) > 0:
            self._drop(repair, [*repair.vacancies][-surplus:])

    def depending_on(self, namespace: str, name: str) -> Collection[Repair]:
        return [*self._by_source.get((namespace, name), ())]

    def source_changed(self, repair: Repair) -> None:
        gang, declaration = self._gang_of(repair), repair.declaration
        given_up = [
            uid
            for uid, each in repair.vacancies.items()
            if is_given_up(gang, each.lost, declaration, self._cluster)
        ]
        self._drop(repair, given_up)
        self.review(repair.gang_id)

    def on_timer(self, gang_id: str) -> float | None:
        """Returns the seconds until the repair runs out, or None."""
        if (repair := self.all.get(gang_id)) is None or repair.terms is None:
            return None
        if self._has_expired(repair):
            self.close(gang_id)
            return None
        self._tidy(repair)
        return repair.terms.until - self._handle.now()

    # For the planner

    def is_enough(self, gang: Gang) -> bool:
        """Whether the gang's vacancies have room for all its missing members, now or soon."""
        repair, now = self.of(gang.id), self._handle.now()
        return bool(repair and repair.count_usable(self._cluster.overlay(), now) >= gang.missing)

    def _hold(self, repair: Repair, vacancy: Vacancy, gone_since: float) -> None:
        lost, now = vacancy.lost, self._handle.now()
        if repair.terms is None:
            longest = self._args[lost.scheduler_name].repair_hold_seconds
            until = gone_since + self._allowances.left(
                repair.gang_id, repair.first_lost, longest, now
            )
            owner = f"gang {repair.gang_id} (repair)"
            repair.terms = Hold(owner, priority=lost.priority, until=until, urgent=True)
            repair.since = now
            self._set_timer(repair, until - now)
        if self._has_expired(repair):
            self.close(repair.gang_id)
            return
        self._tidy(repair)
        # A pod that set `nodeName` itself may never have fitted on that node.
        if vacancy.is_free(self._cluster.overlay(), beside_others=True):
            held = vacancy.held_pod
            self._handle.hold(self._primary, held, held.node_name, vacancy.claims, repair.terms)

    def _tidy(self, repair: Repair) -> None:
        if repair.terms and repair.filled:
            self._handle.end_hold(repair.terms, repair.filled)
        repair.filled = []

    def _drop(self, repair: Repair, uids: Collection[str], *, is_filled: bool = False) -> None:
        if not uids or self.all.get(repair.gang_id) is not repair:
            return
        held = [repair.pop(uid).held_pod for uid in uids]
        for uid in uids:
            del self._by_uid[uid]
        if not repair.vacancies:
            self.close(repair.gang_id)
        elif is_filled:
            repair.filled += held
            self._set_timer(repair, _TIDY_AFTER)
        elif repair.terms:
            self._handle.end_hold(repair.terms, held)

    def _surplus(self, repair: Repair) -> int:
        gang, lost = self._gang_of(repair), repair.first_lost
        awaited = expected(gang, lost, repair.declaration, self._cluster, self._args)
        return len(repair.vacancies) - max(awaited, 0)

    def _gang_of(self, repair: Repair) -> Gang:
        return self._gangs.get(repair.gang_id) or Gang(repair.gang_id)

    def _has_expired(self, repair: Repair) -> bool:
        """Allows a millisecond, since a timer may fire a little early."""
        return repair.terms is not None and repair.terms.until <= self._handle.now() + 0.001

    def _set_timer(self, repair: Repair, after: float) -> None:
        self._handle.reconcile(self._primary, RepairKey(repair.gang_id), after=max(after, 0))

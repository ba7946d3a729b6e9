"""Tracks one gang's members and counts. The cost of an update does not grow with the gang."""

import asyncio
import enum
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from scheduler.plugins.coscheduling.barrier import Barrier
from scheduler.plugins.coscheduling.dialects.dialect import Dialect
from scheduler.plugins.coscheduling.finished import FinishedPod
from scheduler.plugins.coscheduling.objects import RUN, controller_of, is_marked_alike
from scheduler.plugins.coscheduling.spec import Declaration, Disruption, GangSpec
from scheduler.sdk import Pod

K = TypeVar("K", bound=Hashable)


class Stage(enum.StrEnum):
    BLOCKED = "blocked"
    """The gang has too few members, or its settings are invalid."""
    WAITING = "waiting"
    """The gang's minimum exists, and must be placed together."""
    STARTED = "started"
    """Further members are scheduled one by one."""


@dataclass(slots=True)
class WaitState:
    """The retry and hold state of a waiting gang. Times are seconds since the epoch."""

    since: tuple[float, int] = (math.inf, 0)
    """When the gang first lacked room, and a sequence number that breaks ties."""
    not_before: float = 0
    due_since: float = 0
    """When the pending retry was requested, or 0 if there is none."""
    retry_time: float = math.inf
    hold_until: float = 0
    holds_expired: int = 0
    no_hold_before: float = 0
    stuck_nodes: Counter[str] = field(default_factory=Counter)
    """For each node, how many of the gang's holds expired before that node had enough room."""
    failed_starts: int = 0
    unbound_until: float = 0
    """When the hold for members whose binds failed ends."""

    def end(self) -> None:
        """Resets the wait once the minimum is bound. Retries go on, for the other members."""
        self.since, self.hold_until, self.holds_expired = (math.inf, 0), 0, 0
        self.unbound_until = 0


class _Member(NamedTuple):
    pod: Pod
    declaration: Declaration
    role: str
    node_name: str
    """The node on which the member is bound or reserved, or empty."""
    run: str


class Gang:
    """A gang's pods, without the terminating pods.

    A run is one start of the gang. A finished pod counts only in the run in which it was bound.
    """

    def __init__(self, gang_id: str) -> None:
        self.id = gang_id
        self.spec: GangSpec | None = None
        self.problem = ""
        """Why `spec` is None."""
        self.source: tuple[str, str] | None = None
        """The namespace and name of the object that describes the gang."""
        self.stage = Stage.BLOCKED
        self.message = ""
        self.reported: dict[str, str] = {}
        """The last failure message of each pending member, by UID."""
        self.wait = WaitState()
        self.barrier: Barrier | None = None
        self.is_broken = False
        """Whether preemption took the gang below its minimum, and no member has joined since."""
        self._binding_when_broken: set[str] = set()
        self.victim: Pod | None = None
        """The preempted member that broke the gang. None if this process did the eviction."""
        self.arrivals = self.checked_arrivals = 0
        """How many members have joined: in all, and before `source` was last read from the API."""
        self.checking = asyncio.Lock()

        self.members: dict[str, _Member] = {}
        self.pending: dict[str, Pod] = {}
        """The members that have neither a node nor a scheduling gate, by UID."""
        self.placed: dict[str, str] = {}
        self.bound = 0
        self.declarations = Counter[Declaration]()
        self.finished: dict[str, FinishedPod] = {}
        self._controllers = Counter[tuple[str, bool]]()  # members, by controller and whether bound
        self._runs = Counter[str]()
        self._last_run: str | None = None
        self._outcomes = Counter[tuple[str, bool]]()  # finished pods, by run and success
        self._ended_controllers = Counter[tuple[str, str]]()  # finished, by run and controller
        self._pending_roles = Counter[str]()
        self._placed_roles = Counter[str]()
        self._succeeded_roles = Counter[tuple[str, str]]()  # by run and role
        self._peak = 0  # the largest size that the last run has had

    @property
    def dialect(self) -> Dialect[Any] | None:
        return next((each.dialect for each in self.declarations), None)

    @property
    def gated(self) -> int:
        return len(self.members) - len(self.pending) - len(self.placed)

    @property
    def run(self) -> str | None:
        """The id of the current run, or None if a new run must begin."""
        if self._runs:
            return next(iter(self._runs))
        if self.spec and not self.spec.counts_succeeded:
            return None
        return next((run for run in self._earlier_runs() if self._outcomes[run, True]), None)

    @property
    def counted(self) -> int:
        """How many members of this run count towards the minimum, being placed or succeeded."""
        return len(self.placed) + (self.succeeded if self._outcomes else 0)

    @property
    def succeeded(self) -> int:
        """How many of the `counted` members have succeeded."""
        run = self._run_of_successes()
        return 0 if run is None else self.successes_in(run)

    def successes_in(self, run: str) -> int:
        return self._outcomes[run, True]

    @property
    def has_succeeded(self) -> bool:
        """Whether a member of any run has succeeded."""
        return any(succeeded for _, succeeded in self._outcomes)

    @property
    def need(self) -> int:
        """How many members must be placed together, or 0 if they are scheduled one at a time."""
        if (spec := self.spec) is None:
            return 0
        missing = self.missing
        if not (missing and self.counted):
            return missing
        match spec.policy:
            case "once-satisfied":
                return 0
            case "waiting-and-running":
                return missing
            case "only-waiting":  # an interrupted start by Berth needs only the missing members
                return missing if self.run and not self.reached(spec.minimum) else spec.minimum
        return 0 if self.reached(spec.minimum) else missing

    @property
    def missing(self) -> int:
        """How many members must still be placed to meet the gang's minimum and its roles'."""
        if (spec := self.spec) is None:
            return 0
        for_roles = sum(self.missing_roles.values()) if spec.roles else 0
        return max(spec.minimum - self.counted, for_roles)

    @property
    def is_broken_by_a_loss(self) -> bool:
        """Whether the remaining members cannot work, given that the gang has just lost one."""
        return bool(self.spec and (self.missing or self.spec.disruption is Disruption.AS_ONE))

    @property
    def missing_roles(self) -> Mapping[str, int]:
        """For each role that is below its minimum, how many of its members must still be placed."""
        return {
            role: missing
            for role, to_place in self.roles_to_place().items()
            if (missing := to_place - self._placed_roles[role]) > 0
        }

    @property
    def absent_roles(self) -> Mapping[str, int]:
        """For each role with too few pods to reach its minimum, how many more must be created."""
        if not (self.spec and self.spec.roles):
            return {}
        return {
            role: absent
            for role, missing in self.missing_roles.items()
            if (absent := missing - self._pending_roles[role]) > 0
        }

    def roles_to_place(self) -> Mapping[str, int]:
        """Each role's minimum, minus the members of that role that have succeeded."""
        roles = self.spec.roles if self.spec else {}
        if not (roles and self._succeeded_roles) or (run := self._run_of_successes()) is None:
            return roles
        return {role: count - self._succeeded_roles[run, role] for role, count in roles.items()}

    def role_of(self, uid: str) -> str:
        """A member's role, such as `worker`. It is empty if the gang's dialect gives it none."""
        member = self.members.get(uid)
        return member.role if member else ""

    def bound_of(self, controller: str) -> int:
        return self._controllers[controller, True]

    def reached(self, minimum: int) -> bool:
        return max(self._peak, self._size_of_run()) >= minimum

    def is_current_run(self, run: str) -> bool:
        """Whether the run belongs to the current PodGroup. Other schedulers' empty runs do."""
        return not (run and self.spec) or run.startswith(f"{self.spec.pod_group_uid}/")

    def put(self, pod: Pod) -> None:
        old = self._drop(pod.uid)
        self.arrivals += old is None
        if pod.node_name:
            node_name, run = pod.node_name, pod.annotations.get(RUN, "")
        else:
            node_name, run = (old.node_name, old.run) if old else ("", "")
        declaration = (
            old.declaration if old and is_marked_alike(old.pod, pod) else Declaration.of(pod)
        )
        self._add(_Member(pod, declaration, declaration.dialect.role(pod), node_name, run))

    def remove(self, uid: str) -> None:
        self._drop(uid)
        self.reported.pop(uid, None)
        if not self.members:
            self._last_run, self.wait = None, WaitState()

    def mark_broken(self) -> None:
        if not self.is_broken:
            self.is_broken = True
            self._binding_when_broken = {
                uid for uid in self.placed if not self.members[uid].pod.node_name
            }

    def note_bound(self, uid: str) -> None:
        """Clears `is_broken` after a bind, unless that member was placed before the loss."""
        if not (self.is_broken and uid in self._binding_when_broken):
            self.is_broken, self.victim = False, None

    def reserve(self, uid: str, node_name: str) -> str:
        """Returns the run that the member joins."""
        self._binding_when_broken.discard(uid)
        run = self.run
        if run is None:
            run = f"{self.spec.pod_group_uid if self.spec else ''}/{uid}"
        if old := self._drop(uid):
            self._add(_Member(old.pod, old.declaration, old.role, node_name, run))
        self.reported.pop(uid, None)
        return run

    def unreserve(self, uid: str) -> None:
        if (old := self.members.get(uid)) and not old.pod.node_name:
            self._drop(uid)
            self._add(old._replace(node_name="", run=""))

    def put_finished(self, pod: FinishedPod) -> None:
        self.remove_finished(pod.uid)
        self.remove(pod.uid)  # the watch of unfinished pods may lag
        self.finished[pod.uid] = pod
        self._count_finished(pod, 1)

    def remove_finished(self, uid: str) -> None:
        if old := self.finished.pop(uid, None):
            self._count_finished(old, -1)

    def _run_of_successes(self) -> str | None:
        """The run whose succeeded members count towards the minimums."""
        return None if self.spec and not self.spec.counts_succeeded else self.run

    def _earlier_runs(self) -> Iterator[str]:
        """The runs that have no placed member left, but that the pending members continue."""
        if self._last_run is not None and self.is_current_run(self._last_run):
            yield self._last_run
        minimum = self.spec.minimum if self.spec else 0
        for run, controller in self._ended_controllers:
            # Without a controller, a run is over once its minimum has succeeded.
            may_continue = controller or self._outcomes[run, True] < minimum
            has_members = self._controllers[controller, False] or self.bound_of(controller)
            if may_continue and has_members and self.is_current_run(run):
                yield run

    def _size_of_run(self) -> int:
        run = self.run
        ended = 0 if run is None else self._outcomes[run, True] + self._outcomes[run, False]
        return self.bound + ended

    def _add(self, member: _Member) -> None:
        pod = member.pod
        self.members[pod.uid] = member
        self._count(member, 1)
        if member.node_name:
            self.placed[pod.uid] = member.node_name
        elif not pod.scheduling_gates:
            self.pending[pod.uid] = pod
        if pod.node_name:
            if member.run != self._last_run and self._runs[member.run] == len(self.placed):
                self._last_run, self._peak = member.run, 0
            self._peak = max(self._peak, self._size_of_run())

    def _drop(self, uid: str) -> _Member | None:
        if member := self.members.pop(uid, None):
            self._count(member, -1)
            self.placed.pop(uid, None)
            self.pending.pop(uid, None)
        return member

    def _count(self, member: _Member, sign: int) -> None:
        _bump(self.declarations, member.declaration, sign)
        _bump(
            self._controllers, (controller_of(member.pod.owners), bool(member.pod.node_name)), sign
        )
        if member.node_name:
            _bump(self._runs, member.run, sign)
            _bump(self._placed_roles, member.role, sign)
        elif not member.pod.scheduling_gates:
            _bump(self._pending_roles, member.role, sign)
        self.bound += sign * bool(member.pod.node_name)

    def _count_finished(self, pod: FinishedPod, sign: int) -> None:
        _bump(self._outcomes, (pod.run, pod.succeeded), sign)
        _bump(self._ended_controllers, (pod.run, pod.controller), sign)
        if pod.succeeded:
            _bump(self._succeeded_roles, (pod.run, pod.role), sign)


def _bump(counter: Counter[K], key: K, sign: int) -> None:
    if total := counter.get(key, 0) + sign:
        counter[key] = total
    else:
        del counter[key]

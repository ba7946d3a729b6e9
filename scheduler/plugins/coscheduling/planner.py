"""A profile's `plan` hook: from the next pod of the queue to a commit or a reason."""

from collections.abc import Mapping, Sequence
from typing import Final

from scheduler.plugins.coscheduling.attempt import Attempt
from scheduler.plugins.coscheduling.draft import Draft, Drafter, Shortfall
from scheduler.plugins.coscheduling.fence import Fence
from scheduler.plugins.coscheduling.gang import Gang, Stage
from scheduler.plugins.coscheduling.keeper import Keeper
from scheduler.plugins.coscheduling.launch import Launch
from scheduler.plugins.coscheduling.quorum import Part, Quorum, assess
from scheduler.plugins.coscheduling.report import Metrics
from scheduler.plugins.coscheduling.topology import settled_domain
from scheduler.sdk import Code, Plugin, PluginError, Pod, Rejected

# In scheduling cycles, for each member.
_EFFORT_TO_TAKE: Final = 0.1
_EFFORT_TO_TELL: Final = 2


class Planner:
    def __init__(
        self, plugin: Plugin, keeper: Keeper, metrics: Metrics, peers: Mapping[str, "Planner"]
    ) -> None:
        """`peers` are those of all profiles, by name."""
        self._peers = peers
        self._plugin = plugin
        self._handle = plugin.handle
        self._keeper = keeper
        self._metrics = metrics
        self.fences: dict[str, Fence] = {}
        """For the member that is being decided, by its UID."""

    async def plan(self, pod: Pod, gang: Gang | None) -> Rejected | None:
        for other in list(self._keeper.half_bound):
            await self._complete_ahead_of(pod, gang, other)
        if gang is None:
            return None
        if gang.launch:
            self._keeper.retry(gang)
            return Rejected(f"gang {gang.id}: its first members are starting", Code.UNRESOLVABLE)
        quorum = assess(gang, self._keeper.gangs)
        gang.stage = quorum.stage
        if quorum.stage is Stage.STARTED:
            await self._near_the_others(gang, pod)
            return None
        if quorum.stage is Stage.WAITING:
            return await self._together(quorum)
        self._take([gang])
        gang.message = quorum.obstacle
        return Rejected(quorum.obstacle, Code.UNRESOLVABLE)

    async def _together(self, quorum: Quorum) -> Rejected | None:
        keeper, gangs = self._keeper, [part.gang for part in quorum.parts]
        members = self._take(gangs)
        for gang, terms, need in quorum.parts:
            if (missing := need - len(members[gang.id])) > 0:
                why = f"{missing} of {terms.minimum} members are kept out of the queue by a plugin"
                return self._reject(gangs, f"gang {gang.id}: {why}")
        attempt = Attempt(self._handle, keeper, self.fences, quorum, members)
        result = await attempt.place()
        if isinstance(result, Draft):
            await self._commit(quorum, result)
            return None
        if isinstance(result, Shortfall) and result.failure.is_error:
            raise PluginError(str(result))
        if any(part.terms.min_resources for part in quorum.parts):
            keeper.short_of_resources.update(gangs)
        message = f"{result} {await attempt.make_room()}".rstrip()
        each = _EFFORT_TO_TAKE + _EFFORT_TO_TELL * (message != gangs[0].message)
        effort = attempt.drafter.effort + each * sum(map(len, members.values()))
        at_least = keeper.args[self._handle.profile_name].pod_group_backoff_seconds
        keeper.pause(gangs, effort, at_least, alone=attempt.hold is not None)
        self._metrics.attempts.labels("unschedulable").inc()
        return self._reject(gangs, message)

    def _take(self, gangs: Sequence[Gang]) -> Mapping[str, list[Pod]]:
        for gang in gangs:
            gang.wait.not_before = gang.wait.due_since = 0
            self._keeper.short_of_resources.discard(gang)
        take = self._handle.take
        return {gang.id: list(filter(None, map(take, [*gang.pending.values()]))) for gang in gangs}

    def _reject(self, gangs: Sequence[Gang], message: str) -> Rejected:
        for gang in gangs:
            gang.message = message
        return Rejected(message)

    async def _commit(self, quorum: Quorum, draft: Draft) -> None:
        keeper, handle, lead = self._keeper, self._handle, quorum.parts[0].gang
        now, uids = handle.now(), [decision.pod.uid for decision in draft.decisions]
        deadline = now + min(part.terms.timeout for part in quorum.parts)
        launch = Launch(self._plugin, [part.gang.id for part in quorum.parts], uids, deadline)
        for part in quorum.parts:
            part.gang.launch = launch
        keeper.holds.release(keeper.holds.of(lead.id))
        is_committed = False
        try:
            is_committed = await handle.commit(draft.decisions) is None
        finally:
            if not is_committed:
                keeper.start_over(launch)
        self._metrics.attempts.labels("placed" if is_committed else "refused").inc()
        if is_committed:
            self._metrics.waited.observe(max(now - lead.wait.since[0], 0))
            launch.at_permit = [w for w in handle.waiting_pods() if w.pod.uid in launch.members]
            launch.permit_if_all_may()
            keeper.set_timer(lead, now if launch.at_permit else deadline)

    async def _near_the_others(self, gang: Gang, pod: Pod) -> bool:
        """If the preferred domain has no room, the member gets an ordinary cycle."""
        preferred = gang.terms.preferred if gang.terms else ""
        return bool(preferred) and await self._singly(gang, pod, preferred)

    async def _singly(self, gang: Gang, pod: Pod, preferred: str = "") -> bool:
        """Returns whether the member has had its attempt."""
        assert gang.terms is not None
        view, holds = self._handle.cluster, self._keeper.holds.against(pod.priority, gang.id)
        fence = Fence(settled_domain(gang, [gang.terms.required, preferred], view), holds)
        decision = await Drafter(self._handle, self.fences, holds).decide(pod, view, fence)
        if decision.failure or not self._handle.take(pod):
            return False
        await self._handle.commit([decision])
        return True

    async def _complete_ahead_of(self, head: Pod, heads_gang: Gang | None, gang: Gang) -> None:
        """Gives a gang that is bound in part a turn out of order. It reports nothing."""
        keeper, terms = self._keeper, gang.terms
        first = next(iter(gang.pending.values()), None)
        is_own_turn = terms and heads_gang and heads_gang.id in terms.partners
        if first and not (is_own_turn or first.priority >= head.priority):
            return
        del keeper.half_bound[gang]
        quorum = assess(gang, keeper.gangs)
        if terms is None or gang.launch or not quorum.is_half_bound:
            return
        if terms.scheduler_name != head.scheduler_name:
            if peer := self._peers.get(terms.scheduler_name):
                await peer._keep_room_for(gang, quorum)
        elif quorum.stage is Stage.STARTED:
            others = [pod for pod in gang.pending.values() if pod.uid != head.uid]
            for pod in others[: max(terms.minimum - gang.credit - bool(is_own_turn), 0)]:
                if not (await self._near_the_others(gang, pod) or await self._singly(gang, pod)):
                    return
        elif not is_own_turn:
            await self._together_if_it_fits(quorum)

    async def _keep_room_for(self, gang: Gang, quorum: Quorum) -> None:
        """In another profile's turn no member can be placed, but its room can be kept."""
        keeper, terms = self._keeper, gang.terms
        if terms is None or not gang.pending or keeper.holds.of(gang.id):
            return
        missing = min(terms.minimum - gang.credit, len(gang.pending))
        quorum = quorum._replace(parts=quorum.parts or (Part(gang, terms, missing),))
        members = {part.gang.id: [*part.gang.pending.values()] for part in quorum.parts}
        draft = await Attempt(self._handle, keeper, self.fences, quorum, members).place()
        if isinstance(draft, Draft):
            for seat in draft.seats:
                keeper.keep_seat(gang, seat)
            keeper.wake(gang)

    async def _together_if_it_fits(self, quorum: Quorum) -> None:
        """No member is taken before it fits, or it would share the fate of the pod at the head."""
        members = {part.gang.id: [*part.gang.pending.values()] for part in quorum.parts}
        draft = await Attempt(self._handle, self._keeper, self.fences, quorum, members).place()
        if not isinstance(draft, Draft):
            return
        for part in quorum.parts:
            part.gang.wait.not_before = 0
        if all(self._handle.take(decision.pod) for decision in draft.decisions):
            await self._commit(quorum, draft)
        else:
            for part in quorum.parts:
                self._keeper.wake(part.gang)

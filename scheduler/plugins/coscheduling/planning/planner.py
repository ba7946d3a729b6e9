"""Implements the `plan` hook: commits the popped pod's gang, or says why the gang cannot start."""

from collections.abc import Mapping, Sequence
from typing import Final

from scheduler.plugins.coscheduling.barrier import Barrier
from scheduler.plugins.coscheduling.gang import Gang, Stage
from scheduler.plugins.coscheduling.holds import Purpose
from scheduler.plugins.coscheduling.manager import GangManager
from scheduler.plugins.coscheduling.metrics import GangMetrics
from scheduler.plugins.coscheduling.planning.closeness import Route
from scheduler.plugins.coscheduling.planning.gang_attempt import GangAttempt
from scheduler.plugins.coscheduling.planning.layout import Layout, Shortfall
from scheduler.plugins.coscheduling.planning.pod_sets import surroundings
from scheduler.plugins.coscheduling.planning.prober import Prober
from scheduler.plugins.coscheduling.planning.roles import missing_members
from scheduler.plugins.coscheduling.planning.topology import state_alone
from scheduler.plugins.coscheduling.quorum import Part, Quorum, assess
from scheduler.plugins.coscheduling.repair.recovery import recover
from scheduler.plugins.coscheduling.repair.replacements import is_replacement
from scheduler.sdk import Code, Plugin, PluginError, Pod, Rejected, paced

# The cost for each member, in scheduling cycles, of dequeuing it and of reporting a new message.
_EFFORT_TO_TAKE: Final = 0.1
_EFFORT_TO_REPORT: Final = 2
_FIT: Final = "NodeResourcesFit"


class _Planners(dict[str, "Planner"]):
    """The planners of all profiles, by profile name."""


class Planner:
    def __init__(self, plugin: Plugin, manager: GangManager) -> None:
        self._peers = plugin.handle.shared(_Planners)
        self._peers[plugin.handle.profile_name] = self
        self._plugin = plugin
        self._handle = plugin.handle
        self._manager = manager
        self._metrics = GangMetrics(plugin.handle, manager)

    async def recover_once(self) -> None:
        if not self._manager.has_recovered:
            self._manager.has_recovered = True
            await recover(self._manager, self._handle.now())

    async def plan(self, pod: Pod, gang: Gang | None) -> Rejected | None:
        await self.recover_once()
        for other in list(self._manager.half_bound):
            if other in self._manager.half_bound:  # unless it was just tried with its group
                await self._complete_ahead_of(pod, gang, other)
        if gang is None:
            return None
        if gang.barrier:
            self._manager.retry(gang)
            return Rejected(f"gang {gang.id}: its first members are starting", Code.UNRESOLVABLE)
        quorum = assess(gang, self._manager.gangs)
        gang.stage = quorum.stage
        if quorum.stage is Stage.STARTED:
            await self._add_to_started(quorum, gang, pod)
            return None
        if quorum.stage is Stage.WAITING:
            return await self._place_together(quorum)
        if group := self._manager.gangs.group_of.get(gang):
            group.notified[gang] = None
        await self._take([gang])
        gang.message = quorum.obstacle
        return Rejected(quorum.obstacle, Code.UNRESOLVABLE)

    async def _add_to_started(self, quorum: Quorum, gang: Gang, pod: Pod) -> None:
        """Tries one member of a started gang. If that fails, the pod's ordinary cycle follows."""
        manager, spec, is_needed = self._manager, gang.spec, is_replacement(gang, pod)
        assert spec is not None
        if spec.topology.may_require:
            manager.short_of_nodes[gang] = None
        if not (is_needed or surroundings(gang, pod)[0].preferred):
            return
        if await self._place_alone(gang, pod) or not is_needed:
            return
        if manager.repairs.of(gang.id):
            manager.short_of_resources[gang] = None
        hold = manager.holds.of(gang.id)
        is_served = self._handle.nominated_node(pod) or (hold and hold.purpose is not Purpose.HEAD)
        if is_served or self._handle.now() < gang.wait.not_before:
            return
        quorum.parts = (Part(gang, spec, min(gang.missing, len(gang.pending))),)
        attempt = GangAttempt(self._handle, manager, quorum, {gang.id: [*gang.pending.values()]})
        await attempt.hold_at_the_head()
        manager.short_of_a_hold[gang] = manager.short_of_nodes[gang] = None
        effort = attempt.prober.effort + _EFFORT_TO_TAKE * len(gang.pending)
        manager.pause([gang], effort, 0, alone=attempt.hold is not None)

    async def _place_together(self, quorum: Quorum) -> Rejected | None:
        manager, gangs = self._manager, [part.gang for part in quorum.parts]
        members = await self._take(gangs)
        manager.short_of_nodes |= dict.fromkeys(gangs)
        for gang, spec, need in quorum.parts:
            if (missing := need - len(members[gang.id])) > 0:
                why = f"{missing} of {spec.minimum} members are kept out of the queue by a plugin"
                return self._reject(gangs, f"gang {gang.id}: {why}")
        attempt = GangAttempt(self._handle, manager, quorum, members)
        result = await attempt.place(is_reported=True)
        if isinstance(result, Layout):
            await self._commit(quorum, result)
            return None
        if isinstance(result, Shortfall) and result.failure.is_error:
            raise PluginError(str(result))
        if self._needs_waking_for_room(quorum, result):
            manager.short_of_resources |= dict.fromkeys(gangs)
        message = f"{result} {await attempt.make_room()}".rstrip()
        if not (attempt.hold and attempt.hold.purpose is Purpose.PREEMPTION):
            manager.short_of_a_hold |= dict.fromkeys(gangs)
        each = _EFFORT_TO_TAKE + _EFFORT_TO_REPORT * (message != gangs[0].message)
        effort = attempt.prober.effort + each * sum(map(len, members.values()))
        at_least = manager.args[self._handle.profile_name].pod_group_backoff_seconds
        manager.pause(gangs, effort, at_least, alone=attempt.hold is not None)
        self._metrics.attempts.labels("unschedulable").inc()
        return self._reject(gangs, message)

    async def _take(self, gangs: Sequence[Gang]) -> Mapping[str, list[Pod]]:
        for gang in gangs:
            gang.wait.not_before = gang.wait.due_since = 0
            self._manager.short_of_resources.pop(gang, None)
            self._manager.short_of_a_hold.pop(gang, None)
        taken: dict[str, list[Pod]] = {gang.id: [] for gang in gangs}
        async for gang, pod in paced((g, pod) for g in gangs for pod in [*g.pending.values()]):
            if member := self._handle.take(pod):
                taken[gang.id].append(member)
        return taken

    def _reject(self, gangs: Sequence[Gang], message: str) -> Rejected:
        for gang in gangs:
            gang.message = message
        return Rejected(message)

    async def _commit(self, quorum: Quorum, layout: Layout) -> None:
        manager, handle, lead = self._manager, self._handle, quorum.parts[0].gang
        await manager.holds.release_now(manager.holds.of(lead.id))
        now, pods = handle.now(), [decision.pod for decision in layout.decisions]
        deadline = now + min(part.spec.timeout for part in quorum.parts)
        barrier = Barrier(self._plugin, [part.gang.id for part in quorum.parts], pods, deadline)
        for part in quorum.parts:
            part.gang.barrier = barrier
        is_committed = False
        try:
            is_committed = await handle.commit(layout.decisions) is None
        finally:
            if not is_committed:
                manager.start_over(barrier)
        self._metrics.attempts.labels("placed" if is_committed else "refused").inc()
        if is_committed:
            self._metrics.waited.observe(max(now - lead.wait.since[0], 0))
            barrier.at_permit += (w for w in handle.waiting_pods() if w.pod.uid in barrier.members)
            barrier.allow_if_ready()
            manager.set_timer(lead, now if barrier.at_permit else deadline)

    async def _place_alone(self, gang: Gang, pod: Pod) -> bool:
        """Places one member of a started gang. Returns whether the member reached the commit."""
        view, prober = self._handle.cluster, Prober(self._handle, self._manager.states)
        state = state_alone(gang, pod, view)
        levels, anchors = surroundings(gang, pod)
        decision = None
        if repair := self._manager.repairs.of(gang.id):
            decision = await prober.decide(
                pod, view, state._replace(within=frozenset(repair.by_node))
            )
        if decision is None or decision.failure:
            if levels.preferred:
                route = Route(prober, state.domain, levels.preferred, anchors)
                decision = await route.decide([pod], 0, view, max(len(gang.pending), 1))
            else:
                decision = await prober.decide(pod, view, state)
        if decision.failure or not self._handle.take(pod):
            return False
        await self._handle.commit([decision])
        return True

    async def _complete_ahead_of(self, popped: Pod, popped_gang: Gang | None, gang: Gang) -> None:
        """Tries to complete a half-bound gang before the popped pod, and reports no failure."""
        manager, spec = self._manager, gang.spec
        first = next(iter(gang.pending.values()), None)
        is_own_turn = spec and popped_gang and popped_gang.id in spec.gang_group
        if first and not (is_own_turn or first.priority >= popped.priority):
            return
        del manager.half_bound[gang]
        quorum = assess(gang, manager.gangs)
        if spec is None or gang.barrier or not quorum.is_half_bound:
            return
        for part in quorum.parts:
            manager.half_bound.pop(part.gang, None)
        if spec.scheduler_name != popped.scheduler_name:
            if peer := self._peers.get(spec.scheduler_name):
                await peer._keep_room_for(gang, quorum)
        elif quorum.stage is Stage.STARTED:
            for pod in missing_members(gang, popped):
                if pod.uid != popped.uid and not await self._place_alone(gang, pod):
                    return
        elif not is_own_turn:
            await self._place_if_it_fits(quorum)

    async def _keep_room_for(self, gang: Gang, quorum: Quorum) -> None:
        """Holds room for the gang, as its members cannot be committed in another profile's turn."""
        manager, spec = self._manager, gang.spec
        if spec is None or not gang.pending or manager.holds.of(gang.id):
            return
        missing = min(gang.missing, len(gang.pending))
        quorum.parts = quorum.parts or (Part(gang, spec, missing),)
        members = {part.gang.id: [*part.gang.pending.values()] for part in quorum.parts}
        layout = await GangAttempt(self._handle, manager, quorum, members).place()
        if isinstance(layout, Layout):
            async for assignment in paced(layout.assigned):
                manager.hold_for_unbound(gang, assignment)
            manager.wake(gang)

    async def _place_if_it_fits(self, quorum: Quorum) -> None:
        """Dequeues the members only if they fit, or they would get the popped pod's failure."""
        members = {part.gang.id: [*part.gang.pending.values()] for part in quorum.parts}
        layout = await GangAttempt(self._handle, self._manager, quorum, members).place()
        if not isinstance(layout, Layout):
            return
        for part in quorum.parts:
            part.gang.wait.not_before = 0
        if all([self._handle.take(each.pod) async for each in paced(layout.decisions)]):
            await self._commit(quorum, layout)
        else:
            for part in quorum.parts:
                self._manager.wake(part.gang)

    def _needs_waking_for_room(self, quorum: Quorum, result: Shortfall | str) -> bool:
        """Whether freed resources could help the gang without NodeResourcesFit waking its members.

        That filter does not know about minResources, domains that were too small to try, or who may
        use the room that is held for a repair.
        """
        is_woken = isinstance(result, Shortfall) and _FIT in (result.failure.rejected_by or ())
        return any(
            spec.min_resources
            or (spec.topology.may_require and not is_woken)
            or self._manager.repairs.of(gang.id)
            for gang, spec, _ in quorum.parts
        )

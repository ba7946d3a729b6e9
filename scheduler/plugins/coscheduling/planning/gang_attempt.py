"""Makes one attempt for a gang or a gang group: place it, or else preempt, or else hold room."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Final

from scheduler.plugins.coscheduling.filter import FilterState
from scheduler.plugins.coscheduling.holds import GangHold, Purpose
from scheduler.plugins.coscheduling.manager import GangManager
from scheduler.plugins.coscheduling.planning import make_room, min_resources
from scheduler.plugins.coscheduling.planning.layout import Layout, Shortfall
from scheduler.plugins.coscheduling.planning.make_room import Evicting
from scheduler.plugins.coscheduling.planning.placement import Placer
from scheduler.plugins.coscheduling.planning.prober import Prober
from scheduler.plugins.coscheduling.planning.roles import assign_roles
from scheduler.plugins.coscheduling.planning.trimming import Rearrangement
from scheduler.plugins.coscheduling.quorum import Quorum
from scheduler.sdk import (
    POD_SLOTS,
    DeviceSupply,
    Eviction,
    Handle,
    Pod,
    Preemption,
    Rejected,
    VictimRules,
    exponential_backoff,
    paced,
)

_LOOK_AGAIN_AFTER: Final = 5
"""Seconds. A pod that seems to have gone may only be between its claim's write and its bind."""


class GangAttempt:
    def __init__(
        self,
        handle: Handle,
        manager: GangManager,
        quorum: Quorum,
        members: Mapping[str, Sequence[Pod]],
    ) -> None:
        self._handle = handle
        self._manager = manager
        self._holds = manager.holds
        self._quorum = quorum
        self._members = members
        self._view = handle.cluster
        self._now = handle.now()
        self._lead, self._spec, _ = quorum.parts[0]
        self._args = manager.args[handle.profile_name]
        self._pods = [pod for pods in members.values() for pod in pods]
        self._priority = min(pod.priority for pod in self._pods)
        self._devices = handle.shared(DeviceSupply)
        self._demanding = min_resources.demanding(quorum.parts, self._devices)
        self.prober = Prober(handle, manager.states)
        self._placer = Placer(self.prober)
        self._is_refused = False
        """Whether a member was rejected for a reason that room cannot cure, such as a quota."""

    @property
    def hold(self) -> GangHold | None:
        return self._holds.of(self._lead.id)

    async def place(self, *, is_reported: bool = False) -> Layout | Shortfall | str:
        """Returns a layout, or why there is none. A string says what minResources lacks."""
        parts = self._quorum.parts
        result = await self._in_vacancies() or await self._placer.place(
            parts, self._members, self._view
        )
        if isinstance(result, Shortfall):
            result = await self._on_held_room() or result
        if isinstance(result, Shortfall):
            if is_reported and not result.failure.is_error:
                refusal = self._handle.judge_together(self._minimum(largest=False))
                result = replace(result, failure=refusal or result.failure)
            self._is_refused = bool(result.failure.condition)
            return result
        return min_resources.lack(self._demanding, self._view.overlay(), result) or result

    async def make_room(self) -> str:
        """Preempts or holds room if it can. Returns a message for the members' condition."""
        self._note_wait()
        why_not = await self._preempt()
        if not (self.hold and self.hold.purpose is Purpose.PREEMPTION):
            await self.hold_at_the_head()
        sentences = [f"Preemption: {why_not.removesuffix('.')}."] if why_not else []
        if hold := self.hold:
            if hold.leaving:
                sentences.append(f"It waits for {len(hold.leaving)} pod(s) to leave.")
            sentences.append(str(hold))
        return " ".join(sentences)

    def _note_wait(self) -> None:
        wait = self._lead.wait
        wait.since = min(wait.since, (self._now, next(self._manager.sequence)))

    async def _in_vacancies(self) -> Layout | None:
        """Replacements first try the room that was kept for them, and leave the rest to others."""
        parts = self._quorum.parts
        repairs = [*filter(None, (self._manager.repairs.of(part.gang.id) for part in parts))]
        free = sum(len(each.vacancies) - len(each.occupied) for each in repairs)
        if not free or free < sum(part.need for part in parts):
            return None
        prober = Prober(self._handle, self._manager.states)
        prober.within = frozenset(name for each in repairs for name in each.by_node)
        result = await Placer(prober).place(parts, self._members, self._view)
        self.prober.effort += prober.effort
        return result if isinstance(result, Layout) else None

    async def _on_held_room(self) -> Layout | None:
        """Tries the layout that the hold was planned with, which a new search might miss."""
        hold = self.hold
        layout = Layout(self._view.overlay())
        if not (hold and self._is_current(hold)) or any(hold.nodes_without_room(layout.view)):
            return None
        current = {pod.uid: pod for pod in self._pods}
        for uid, assignment in hold.assigned.items():
            if pod := current.get(uid):
                state = FilterState({}, assignment.node_name)
                decision = await self.prober.decide(pod, layout.view, state)
                if decision.failure:
                    return None
                layout.assign(decision)
        return layout

    def _is_current(self, hold: GangHold) -> bool:
        """Whether the held members could start the gang. A new kind of member may have come."""
        for part in self._quorum.parts:
            seats, by_role = assign_roles(part, self._members[part.gang.id])
            held = {r: sum(pod.uid in hold.assigned for pod in of) for r, of in by_role.items()}
            if not seats.can_be_filled(held):
                return False
        return not hold.is_stale

    # Preemption

    async def _preempt(self) -> str:
        """Evicts pods and holds their room, if that helps. Returns why evictions are forbidden."""
        handle, hold = self._handle, self.hold
        may_not = any(pod.preemption_policy == "Never" for pod in self._pods)
        # The wait for a departed pod starts here, and must not follow that for the victims.
        departed = self._devices.departed(self._pods)
        if hold and hold.purpose is Purpose.PREEMPTION:
            if self._must_wait(hold):
                return ""
            await self._holds.release_now(hold)
        if may_not or not self._args.enable_preemption:
            return ""
        if pause := handle.preemption_state(self._pods[0]).pause:
            return pause
        to_try = handle.victim_rules(self._minimum(largest=True))
        if isinstance(to_try, Rejected):
            return to_try.reason
        self._devices.anticipated = frozenset(pod.node_name for pod in departed)
        try:
            return await self._evict_by(to_try, departed)
        finally:
            self._devices.anticipated = ()

    async def _evict_by(self, to_try: Sequence[VictimRules], departed: Sequence[Pod]) -> str:
        """The devices of `departed` pods count as free, so the gang may need no victim at all."""
        for rules in to_try:
            evicting = Evicting(self._handle, self.prober, self._priority, rules)
            may_help = departed or self._view.nodes.evictable(POD_SLOTS, evicting.below).any()
            if may_help and (outcome := await self._evict(evicting, departed)) is not None:
                return outcome
        return ""

    def _must_wait(self, hold: GangHold) -> bool:
        """A member with claims asks, since one without would not wait for victims' devices."""
        member = next((pod for pod in self._pods if pod.claim_refs), self._pods[0])
        return bool(self._handle.preemption_state(member, also=hold.leaving).leaving)

    def _minimum(self, *, largest: bool) -> list[Pod]:
        """The largest or smallest members that make up the minimum, before any are chosen."""
        needed: list[Pod] = []
        for part in self._quorum.parts:
            pods = self._members[part.gang.id]
            if len(pods) > part.need:
                pods = _largest_first(pods)[:: 1 if largest else -1][: part.need]
            needed += pods
        return needed or self._pods

    async def _evict(self, evicting: Evicting, departed: Sequence[Pod]) -> str | None:
        """Returns None if these rules make no room, and otherwise any error."""
        handle = self._handle
        terminating, afterwards = (
            list(make_room.leaving(self._view, self._now)),
            self._view.overlay(),
        )
        async for pod in paced(terminating):
            afterwards.remove_pod(pod)
        members = {  # no victim may outrank any member
            gang_id: [pod.replace(priority=self._priority) for pod in pods]
            for gang_id, pods in self._members.items()
        }
        place = partial(self._placer.place, self._quorum.parts, members)
        layout = await place(afterwards, evicting)
        if isinstance(layout, Shortfall):
            return None
        needs_more = not self._suffices(layout)
        parts, spare = self._demanding, []
        if needs_more and not await min_resources.evict_for(parts, layout, evicting, self.prober):
            return None
        evictions = layout.evictions
        if evictions:
            moves = Rearrangement(self.prober, afterwards, place, self._suffices)
            await moves.start_from(layout)
            first, options = evictions[0][0], [option for _, option in evictions]
            preemptors = {option.node_name: pod for pod, option in evictions}
            fewest = await handle.trim_victims(first, options, moves.view, moves.fits)
            if not fewest and evicting.rules.spares:
                return None
            evictions = [(preemptors.get(each.node_name, first), each) for each in fewest]
            layout.assigned = moves.assigned
            if needs_more:
                spare = min_resources.freed_room(parts, first, fewest, moves.view)
        layout.assigned += spare
        priority = math.inf if evicting.rules.firm else self._priority
        hold = self._new_hold(layout, Purpose.PREEMPTION, priority, self._now + self._spec.timeout)
        victims = [victim for _, option in evictions for victim in option.victims]
        names = hold.node_names()
        hold.leaving = [*victims, *(p for p in (*terminating, *departed) if p.node_name in names)]
        if error := await self._evict_all_or_none(evictions):
            return error
        if self._must_wait(hold):
            await self._add(hold)
            if departed:
                self._manager.retry_at(self._lead, self._now + _LOOK_AGAIN_AFTER)
        return ""

    async def _evict_all_or_none(self, options: Sequence[tuple[Pod, Preemption]]) -> str:
        """Returns why victims were refused. No eviction is sent before the attempt ends."""
        admitted: list[Eviction] = []
        async for pod, option in paced(options):
            admitted.append(self._handle.evict(pod, option))
            if error := admitted[-1].error:
                for each in admitted:
                    each.error = error
                return error
        return ""

    def _suffices(self, layout: Layout) -> bool:
        return not min_resources.lack(self._demanding, layout.view, layout)

    # The head of the queue

    async def hold_at_the_head(self) -> None:
        self._note_wait()
        wait, mine, head = self._lead.wait, self.hold, self._holds.head
        if self._is_refused:
            await self._holds.release_now(mine)
            return
        if mine and mine is head and self._is_current(mine):
            return
        rank = (-self._priority, not self._quorum.is_half_bound, *wait.since)
        is_outranked = head and head is not mine and head.rank <= rank
        has_own_room = all(self._manager.repairs.is_enough(p.gang) for p in self._quorum.parts)
        if self._now < wait.no_hold_before:
            self._manager.retry_at(self._lead, wait.no_hold_before)
        elif not (is_outranked or has_own_room) and (hold := await self._plan_hold(head)):
            hold.rank = rank
            await self._holds.release_now(head)
            await self._add(hold)
            return
        await self._holds.release_now(mine)

    async def _plan_hold(self, head: GangHold | None) -> GangHold | None:
        parts, wait = self._quorum.parts, self._lead.wait
        if not self._args.max_hold_seconds or min_resources.lack(self._demanding, self._view, None):
            return None
        self.prober.borrowed = head.terms if head and head is not self.hold else None
        draining = make_room.Draining(self.prober, self._spec.gang_group, wait.stuck_nodes)
        layout = await self._placer.place(parts, self._members, self._view, draining)
        if isinstance(layout, Shortfall):
            return None
        if wait.hold_until <= self._now:
            # Each hold is longer than the last, so in the end one outlasts the pods in its way.
            first, longest = self._spec.timeout, self._args.max_hold_seconds
            wait.hold_until = self._now + exponential_backoff(wait.holds_expired, first, longest)
        return self._new_hold(layout, Purpose.HEAD, self._priority, wait.hold_until)

    async def _add(self, hold: GangHold) -> None:
        await self._holds.add(hold)
        self._manager.set_timer(self._lead, hold.terms.until)

    def _new_hold(
        self, layout: Layout, purpose: Purpose, priority: float, until: float
    ) -> GangHold:
        hold = GangHold.new(self._lead.id, self._spec.gang_group, purpose, priority, until)
        hold.assigned = {each.pod.uid: each for each in layout.assigned}
        return hold


def _largest_first(pods: Sequence[Pod]) -> list[Pod]:
    """Sorts by size. Each request is divided by the largest request for the same resource."""
    shapes, most = {pod.requests for pod in pods}, Counter[str]()
    for requests in shapes:
        most |= Counter(requests)
    size = {each: sum(n / most[name] for name, n in each.items()) for each in shapes}
    return sorted(pods, key=lambda pod: size[pod.requests], reverse=True)

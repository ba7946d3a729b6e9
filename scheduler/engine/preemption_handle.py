"""Implements the preemption methods of `Handle`, for single pods, plans and plugins alike."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Final

from scheduler.cache.view import OverlayView
from scheduler.engine.components import Components
from scheduler.engine.framework.filtering import Filtering
from scheduler.engine.framework.profile import Profile
from scheduler.engine.framework.uncounted import why_uncountable
from scheduler.engine.preemption.budgets import Budgets
from scheduler.engine.preemption.dry_runs import DryRuns
from scheduler.engine.preemption.extenders import reviewer
from scheduler.engine.preemption.judge import Judge
from scheduler.engine.preemption.ranking import Ranking
from scheduler.engine.preemption.search import Search
from scheduler.engine.preemption.shortlist import Shortlist
from scheduler.engine.preemption.trimming import PlanTrial, trimmed
from scheduler.engine.preemption.waiting import Awaited, awaited, wait_deadline
from scheduler.engine.tasks import time_left
from scheduler.model.pod import OVERDUE_AFTER
from scheduler.sdk import (
    Code,
    Cycle,
    Decision,
    Eviction,
    Handle,
    Nomination,
    Overlay,
    PluginError,
    Pod,
    Preemption,
    PreemptionState,
    Rejected,
    Slot,
    VictimRules,
    VictimSearch,
)

_NEVER: Final = Rejected("preemption: not eligible due to preemptionPolicy=Never.")
_TERMINATING: Final = "preemption: not eligible due to a terminating pod on the nominated node."
_BEHIND_OTHERS: Final = Rejected("preemption: waiting for other nominated pods to be bound.")
_RETRY_AFTER: Final = 10
"""Seconds between retries of a pod that waits for other preemptors, which may give up silently."""
_BY_PRIORITY: Final = VictimRules()
_HAS_PREEMPTED: Final = Slot[bool]("whether the profile's own rules have been tried")
_ALREADY_TRIED: Final = Rejected("")


class PreemptionHandle(Handle):
    def __init__(self, profile_name: str, engine: Components) -> None:
        self._profile_name = profile_name
        self._engine = engine

    async def preempt(self, decision: Decision) -> Nomination | Rejected:
        engine, pod = self._engine, decision.pod
        engine.require_owner("preempt")
        if self._profile.victim_rules:
            if decision.cycle.get(_HAS_PREEMPTED):  # by another PostFilter plugin
                return _ALREADY_TRIED
            decision.cycle[_HAS_PREEMPTED] = True
        if decision.cycle.pod.preemption_policy == "Never":
            return _NEVER
        victims = self._awaited_by_nominee(decision)
        if victims.until is not None:
            engine.guard.retry_at(pod, victims.until)
            return _waiting_for(victims)
        if not (why := self._pause(pod)):
            search = await self.find_victims(decision, enough=self.enough_candidates)
            why = self.evict(pod, search.options[0]).error if search.options else search.why_none
            if not why:
                engine.guard.retry_at(pod, engine.clock.wall() + OVERDUE_AFTER)
                best = search.options[0]
                engine.queue.nominations.firm.pop(pod.uid, None)
                if best._rules.firm:
                    engine.queue.nominations.firm[pod.uid] = best.node_name
                return Nomination(best.node_name)
        # If there are no other victims, the pod keeps its nomination and waits for overdue ones.
        return _waiting_for(victims) if victims.overdue else Nomination(None, f"preemption: {why}")

    def preemption_state(self, pod: Pod, *, also: Iterable[Pod] = ()) -> PreemptionState:
        self._engine.require_owner("preemption_state")
        victims = self._awaited(pod, also)
        if victims.until is None:
            return PreemptionState(pause=self._pause(pod))
        self._engine.guard.retry_at(pod, victims.until)
        now = self._engine.clock.wall()
        expected = [each for each in victims.present if not each.is_overdue(now)]
        return PreemptionState([*expected, *victims.releasing])

    def enough_candidates(self, nodes: int) -> int:
        enough = self._engine.eviction_limits[self._profile_name].enough
        return enough(nodes) if enough else max(nodes // 10, 100)

    def victim_rules(self, pods: Sequence[Pod]) -> Sequence[VictimRules] | Rejected:
        self._engine.require_owner("victim_rules")
        cycle = self._engine.guard.cycle_of(pods[0])
        for hook in self._profile.victim_rules:
            answer: Sequence[VictimRules] | Rejected | None = hook(cycle, pods)
            if isinstance(answer, Sequence) and not (
                answer and all(isinstance(each, VictimRules) for each in answer)
            ):
                raise hook.error(f"it returned {answer!r:.80}, not one or more VictimRules")
            if answer:
                return answer
        return (_BY_PRIORITY,)

    async def find_victims(
        self,
        decision: Decision,
        *,
        enough: Callable[[int], int] | None = None,
        within_budgets: bool = False,
        besides: Sequence[Pod] = (),
        rules: VictimRules | None = None,
    ) -> VictimSearch:
        engine, plan = self._engine, self._engine.cycles.plan
        engine.require_owner("find_victims")
        if decision.verdicts is None or decision.failure is None:
            raise PluginError("`find_victims` needs a decision in which the filters left no node")
        if plan and not self._profile.preempts:
            return VictimSearch((), "this profile does not preempt")
        if not plan and (pause := self.preemption_state(decision.pod).pause):
            return VictimSearch((), pause)
        engine.metrics.preemption_attempts.inc()
        rule_sets = (rules,) if rules else self._rules_for(decision)
        if isinstance(rule_sets, Rejected):
            return VictimSearch((), rule_sets.reason)
        for each in rule_sets:
            found = await self._search(decision, each, enough, within_budgets, besides)
            if found.options:
                break
        return found

    def _rules_for(self, decision: Decision) -> Sequence[VictimRules] | Rejected:
        verdicts = decision.verdicts
        if not (self._profile.victim_rules and verdicts and verdicts.curable().any()):
            return (_BY_PRIORITY,)
        return self.victim_rules([decision.cycle.pod])

    async def _search(
        self,
        decision: Decision,
        rules: VictimRules,
        enough: Callable[[int], int] | None,
        within_budgets: bool,
        besides: Sequence[Pod],
    ) -> VictimSearch:
        assert decision.verdicts is not None
        assert decision.failure is not None
        engine, profile = self._engine, self._profile
        cycle, plan = decision.cycle, engine.cycles.plan
        filtering = Filtering(profile, cycle)
        ranking = self._ranking(cycle, rules, within_budgets, besides)
        shortlist = Shortlist(profile, filtering, cycle, decision.verdicts, ranking.rules)
        dry_runs = DryRuns(filtering, cycle, engine.clock)
        review = reviewer(profile.extenders, cycle, engine.writer)
        search = Search(ranking, dry_runs, engine.clock, review, len(self._together(decision.pod)))
        found = await search.run(shortlist, enough or (lambda all_: all_), engine.chance)
        if found.options:
            placed = decision.pod.replace(node_name=found.options[0].node_name)
            if why := why_uncountable(profile, placed):  # the commit would refuse the pod
                return VictimSearch((), why)
        elif decision.failure.rejected_by is not None:
            # The wake-ups of the plugins that blocked the search must retry the pod too.
            plugins = shortlist.rejecting | dry_runs.rejecting | ranking.judge.objectors
            rejected_by = dict.fromkeys(sorted(plugins), Code.UNSCHEDULABLE)
            rejected_by.update(decision.failure.rejected_by)
            decision.failure = replace(decision.failure, rejected_by=rejected_by)
            if plan:
                plan.note(decision)
        engine.guard.note(cycle, found.options)
        return found

    async def trim_victims(
        self,
        pod: Pod,
        options: Sequence[Preemption],
        view: Overlay,
        fits: Callable[[Sequence[Pod]], Awaitable[bool]],
    ) -> Sequence[Preemption]:
        engine = self._engine
        engine.require_owner("trim_victims")
        if not isinstance(view, OverlayView):
            raise PluginError("`trim_victims` needs an overlay of `cycle.view`")
        within_budgets = any(option.within_budgets for option in options)
        rules = options[0]._rules if options else _BY_PRIORITY
        ranking = self._ranking(engine.guard.cycle_of(pod), rules, within_budgets, ())
        stop_at = engine.clock.monotonic() + time_left() / 2

        def within_reach(group: Collection[str]) -> list[Pod]:
            return [each.pod for each in map(view.placed_pods.get, group) if each]

        victims = await trimmed(
            ranking,
            PlanTrial(view, fits, engine.clock),
            [victim for option in options for victim in option.victims],
            within_reach,
            lambda: engine.clock.monotonic() < stop_at,
        )
        if ranking.judge.spared(victims):
            return ()
        return ranking.by_node(victims, [option.node_name for option in options])

    def evict(self, preemptor: Pod, preemption: Preemption) -> Eviction:
        engine, eviction = self._engine, Eviction(preemption)
        engine.by_owner(self._admit, preemptor, eviction)
        engine.inbox.post(self._start_eviction, preemptor, eviction)
        return eviction

    def protected(self, preemptor: Pod, victims: Sequence[Pod]) -> Mapping[str, Rejected]:
        self._engine.require_owner("protected")
        return self._engine.guard.protected(self._profile, preemptor, victims)

    def limit_evictions(
        self,
        *,
        within_budgets: bool = False,
        spare_other_schedulers: bool = False,
        enough: Callable[[int], int] | None = None,
    ) -> None:
        if self._profile_name in self._engine.profiles:
            raise PluginError("`limit_evictions` works only in a plugin's `__init__`")
        limits = self._engine.eviction_limits[self._profile_name]
        limits.within_budgets |= within_budgets
        limits.spare_other_schedulers |= spare_other_schedulers
        limits.enough = enough or limits.enough

    @property
    def _profile(self) -> Profile:
        return self._engine.profiles[self._profile_name]

    def _ranking(
        self, cycle: Cycle, rules: VictimRules, within_budgets: bool, besides: Sequence[Pod]
    ) -> Ranking:
        engine, profile = self._engine, self._profile
        leaving, planned = engine.cache.leaving, engine.guard.indexed(besides)
        strict = within_budgets or profile.limits.within_budgets
        # If budgets only rank the options, running evictions do not count, as in kube-scheduler.
        evicted = [planned, leaving] if strict else [planned]
        return Ranking(
            cycle.pod,
            rules,
            Judge(profile, cycle, leaving, planned.pods, rules),
            Budgets(cycle.view, strict=strict, evicted=evicted),
            engine.clock.wall(),
            strict,
        )

    def _together(self, pod: Pod) -> Collection[str]:
        """Returns the UIDs of the pods that preempt together with this pod, including its own."""
        planned = self._engine.cycles.planned
        return planned if pod.uid in planned else (pod.uid,)

    def _pause(self, pod: Pod) -> str:
        if (pause := self._engine.history.pause(self._together(pod))) is None:
            return ""
        self._engine.guard.retry_at(pod, pause.until)
        return pause.reason

    def _awaited(self, pod: Pod, also: Iterable[Pod]) -> Awaited:
        engine = self._engine
        round_ = engine.history.round_of(pod.uid)
        return awaited(self._profile, engine.cache, pod, round_, also, engine.clock.wall())

    def _awaited_by_nominee(self, decision: Decision) -> Awaited:
        """Returns the pod's victims, if it will fit on its nominated node once they have gone."""
        pod, cycle = decision.pod, decision.cycle
        node_name = self.nominated_node(pod)
        if not (decision.verdicts and decision.verdicts.is_curable(node_name)):
            return Awaited()
        round_ = self._engine.history.round_of(pod.uid)
        # After a restart, victims can be recognized only by their DisruptionTarget condition.
        marked = [p for p in cycle.view.pods_on(node_name) if p.terminating and p.preempted]
        if round_ or not (marked and self._is_firm_again(decision, marked)):
            marked = [each for each in marked if each.priority < cycle.pod.priority]
        victims = self._awaited(pod, marked)
        if round_ is None or victims.releasing:
            return victims
        afterwards = cycle.view.overlay()  # another pod may have taken the victims' room
        for each in victims.present:
            afterwards.remove_pod(each)
        trial, filtering = cycle.seeing(afterwards), Filtering(self._profile, cycle)
        there = afterwards.nodes.named([node_name])
        verdicts = filtering.run(trial, there)
        if len(verdicts.feasible):
            return victims if victims.present else Awaited()
        # A filter such as topology spread may pass once other preemptors are bound.
        local = self._profile.node_local
        if any(each.rejections for each in verdicts.results if each.plugin in local):
            return Awaited()
        history = self._engine.history
        history.excuse(pod, round_)
        if not (history.is_in_a_burst(pod) or filtering.fits_after_nominees(trial, there)):
            return Awaited()
        now = self._engine.clock.wall()
        if not victims.present and (until := wait_deadline(round_, now)):
            victims.until = min(until, now + _RETRY_AFTER)
        return victims

    def _is_firm_again(self, decision: Decision, marked: Sequence[Pod]) -> bool:
        """After a restart, makes the nomination firm again if firm rules allow a marked victim."""
        rule_sets = self._rules_for(decision)
        for rules in () if isinstance(rule_sets, Rejected) else rule_sets:
            if rules.firm and rules.eligible and any(map(rules.eligible, marked)):
                self._engine.queue.nominations.firm[decision.pod.uid] = marked[0].node_name
                return True
        return False

    def _admit(self, preemptor: Pod, eviction: Eviction) -> None:
        profile = self._engine.profiles.get(preemptor.scheduler_name) or self._profile
        self._engine.guard.admit(profile, preemptor, self._together(preemptor), eviction)

    def _start_eviction(self, preemptor: Pod, eviction: Eviction) -> None:
        if self._engine.guard.confirm(preemptor, eviction):
            self._engine.metrics.preemption_victims.observe(len(eviction.preemption.victims))
            self._engine.evictor.start(preemptor, eviction)
            for hook in self._profile.on_eviction:
                hook.notify(preemptor, eviction.preemption)


def _waiting_for(victims: Awaited) -> Rejected:
    if not (victims.present or victims.releasing):
        return _BEHIND_OTHERS
    overdue = ", ".join(sorted(map(str, victims.overdue)))
    return Rejected(_TERMINATING + (overdue and f" Still there after the grace period: {overdue}."))

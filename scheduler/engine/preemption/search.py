"""Chooses a node and victims for a pod, by kube-scheduler's rules or a plugin's."""

import random
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from operator import itemgetter
from typing import Any, Final

import numpy as np

from scheduler.cache.removable import RemovablePods
from scheduler.engine.clock import Clock
from scheduler.engine.preemption.dry_runs import DryRuns, NodeTrial
from scheduler.engine.preemption.ranking import Candidates, Ranking
from scheduler.engine.preemption.shortlist import NO_VICTIMS, Shortlist
from scheduler.engine.preemption.trimming import needed, trimmed
from scheduler.engine.tasks import time_left
from scheduler.explain import messages
from scheduler.sdk import Pod, Preemption, VictimSearch

Review = Callable[[Sequence[Preemption]], Awaitable[Sequence[Preemption]]]
_Attempt = Callable[[Mapping[int, Candidates]], Awaitable[Mapping[int, list[Pod]]]]
"""Runs the dry runs for some rows, and returns the victims of those that could fit."""

_FIRST_BATCH: Final = 8
_LARGEST_BATCH: Final = 64
_OVER_BUDGET: Final = "Eviction would break a disruption budget"
_VETOED: Final = "A plugin forbids evicting all the victims needed"
_NO_TIME: Final = "Not tried before the search ran out of time"
_REFUSED_BY_EXTENDERS: Final = "the extenders accept no node on which evictions would make room"


class Search:
    """One search for victims. It returns its best options so far before the hook times out."""

    def __init__(
        self, ranking: Ranking, dry_runs: DryRuns, clock: Clock, review: Review | None, pods: int
    ) -> None:
        """`pods` says how many pods share the hook's time."""
        self._ranking = ranking
        self._dry_runs = dry_runs
        self._clock = clock
        self._review = review
        self._view = dry_runs.view
        self._names = self._view.table.rows.names
        self._found: list[tuple[tuple[Any, ...], Preemption]] = []
        """Pairs of harm and option, the best first."""
        seconds, now = time_left(), clock.monotonic()
        self._settle_at, self._give_up_at = now + seconds / (2 * pods), now + 0.8 * seconds

    async def run(
        self, shortlist: Shortlist, enough: Callable[[int], int], chance: random.Random
    ) -> VictimSearch:
        self._dry_runs.reasons += shortlist.reasons
        wanted = enough(int(shortlist.curable.sum()))
        rows, floor = shortlist.candidates.nonzero()[0], None
        # kube-scheduler tries a random sample. Berth tries the most promising nodes first.
        if is_sampled := len(rows) > wanted:
            rows, floor = shortlist.most_promising_first(chance.randrange(len(rows)))
        size = _FIRST_BATCH
        while len(rows) and self._has_time():
            if not self._dry_runs.filtering.isolates_nodes:
                size = 1
            await self._try(await self._on_nodes(rows[:size].tolist()), self._with_own_pods)
            rows, size = rows[size:], min(2 * size, _LARGEST_BATCH)
            if (is_sampled or self._ranking.rules.is_best) and self._can_stop(wanted, floor):
                break
        self._dry_runs.reasons[_NO_TIME] += len(rows)
        if self._ranking.rules.anywhere and not self._found:
            await self._try_with_any_pods(shortlist)
        options = [option for _, option in self._found]
        if options and self._review:
            self._found.clear()
            for option in await self._review(options[:wanted]):
                self._judge_again(option)
            options = [option for _, option in sorted(self._found, key=itemgetter(0))]
            return VictimSearch(options, "" if options else _REFUSED_BY_EXTENDERS)
        why_none = messages.no_node_fits(len(self._names), +self._dry_runs.reasons)
        return VictimSearch(options, "" if options else why_none)

    def _has_time(self) -> bool:
        return self._clock.monotonic() < (self._settle_at if self._found else self._give_up_at)

    def _can_stop(self, wanted: int, floor: int | None) -> bool:
        if not self._found or (best := self._found[0][1]).broken_budgets:
            return False
        if is_best := self._ranking.rules.is_best:
            is_unbeatable = is_best(best)
        else:
            is_unbeatable = floor is not None and best.victims[0].priority <= floor
        return len(self._found) >= wanted or (is_unbeatable and not (best.cost or self._review))

    def _judge_again(self, option: Preemption) -> None:
        """Keeps an extender's option with its new cost, unless a victim is protected."""
        ranking = self._ranking
        cost, vetoes = ranking.judge.together(option.victims)
        if not (vetoes or (ranking.within_budgets and ranking.budgets.violated_by(option.victims))):
            option = replace(option, cost=cost)
            self._found.append((ranking.harm(option, ()), option))

    # Victims on the preemptor's node

    async def _on_nodes(self, rows: Sequence[int]) -> dict[int, Candidates]:
        trials = {}
        for row in rows:
            await self._clock.yield_if_due()
            pods = self._view.pods_on(self._names[row])
            if costs := self._ranking.costs(pods):
                trials[row] = self._ranking.candidates(pods, costs)
        self._dry_runs.reasons[NO_VICTIMS] += len(rows) - len(trials)
        return trials

    async def _with_own_pods(self, trials: Mapping[int, Candidates]) -> Mapping[int, list[Pod]]:
        return await self._dry_runs.victims({row: each.pods for row, each in trials.items()})

    # Victims on any node

    async def _try_with_any_pods(self, shortlist: Shortlist) -> None:
        """Tries the emptiest few of the nodes that would fit if all eligible pods were gone."""
        pods: list[Pod] = []
        costs: dict[str, int] = {}
        hosts = self._ranking.rules.hosts
        for name in self._names if hosts is None else compress(self._names, hosts.tolist()):
            await self._clock.yield_if_due()
            pods += (there := self._view.pods_on(name))
            costs |= self._ranking.costs(there)
        if not costs:
            return
        everyone = self._ranking.candidates(pods, costs)
        removable = RemovablePods(self._view, everyone.pods)
        absent = np.ones(len(everyone.pods), dtype=np.bool_)
        verdicts = await self._dry_runs.filter(removable, absent, shortlist.curable.nonzero()[0])
        self._dry_runs.reasons = verdicts.reasons() + shortlist.incurable

        async def attempt(trials: Mapping[int, Candidates]) -> Mapping[int, list[Pod]]:
            [(row, candidates)] = trials.items()
            trial = NodeTrial(self._dry_runs, row, removable)
            trial.take_off(candidates.pods)
            # Pods that are leaving anyway are put back last, so that they are the first victims.
            in_order = sorted(candidates.pods, key=self._ranking.judge.leaving.goes_anyway)
            return {row: await needed(trial, in_order)} if await trial.put_back(()) else {}

        for row in shortlist.emptiest_first(verdicts.feasible)[:_FIRST_BATCH].tolist():
            if self._has_time():
                await self._try({row: everyone}, attempt)

    # From dry runs to options

    async def _try(self, trials: Mapping[int, Candidates], attempt: _Attempt) -> None:
        """Adds these nodes' options. After a veto, a node is tried again without vetoed pods."""
        if trials and (vetoed := await self._add_options(trials, attempt)):
            reasons, before = self._dry_runs.reasons.copy(), len(self._found)
            narrowed = {row: self._narrowed(trials[row], each) for row, each in vetoed.items()}
            await self._add_options(narrowed, attempt)
            failed = len(vetoed) - (len(self._found) - before)
            self._dry_runs.reasons = reasons + Counter({_VETOED: failed})
        self._found.sort(key=itemgetter(0))

    async def _add_options(
        self, trials: Mapping[int, Candidates], attempt: _Attempt
    ) -> dict[int, list[Pod]]:
        """Adds the nodes' options. Returns, by row, the sets of victims that a plugin vetoed."""
        ranking, vetoed = self._ranking, {}
        for row, victims in (await attempt(trials)).items():
            await self._clock.yield_if_due()
            _, protected, costs = trials[row]
            broken = sum([victim.uid in protected for victim in victims])
            if not victims or (broken and ranking.within_budgets):
                self._dry_runs.reasons[_OVER_BUDGET if broken else NO_VICTIMS] += 1
                continue
            victims = ranking.by_importance(victims)
            cost = costs[victims[0].uid]
            if len(victims) > 1:
                cost, vetoes = ranking.judge.together(victims)
                if vetoes:
                    vetoed[row] = victims
                    continue
            option = Preemption(
                self._names[row],
                victims,
                broken,
                cost,
                ranking.within_budgets,
                _rules=ranking.rules,
            )
            groups = ranking.judge.groups(victims) if cost and len(victims) > 1 else ()
            if groups:
                option = await self._within_groups(option, row, trials[row].pods)
            self._found.append((ranking.harm(option, groups), option))
        return vetoed

    async def _within_groups(self, option: Preemption, row: int, pods: list[Pod]) -> Preemption:
        """Replaces victims, where possible, with pods of groups that the option breaks anyway."""

        def within_reach(group: Collection[str]) -> list[Pod]:
            return [pod for pod in pods if pod.uid in group]

        ranking = self._ranking
        trial = NodeTrial(self._dry_runs, row, RemovablePods(self._view, pods))
        trial.take_off(option.victims)
        victims = await trimmed(ranking, trial, option.victims, within_reach, self._has_time)
        victims = ranking.by_importance(victims)
        cost, vetoes = ranking.judge.together(victims)
        broken = min(option.broken_budgets, len(ranking.budgets.violated_by(victims)))
        fewer = replace(option, victims=victims, broken_budgets=broken, cost=cost)
        return option if vetoes or not victims else fewer

    def _narrowed(self, candidates: Candidates, victims: Sequence[Pod]) -> Candidates:
        """Returns candidates that may be evicted together, preferring the least harmful victims."""
        chosen = {victim.uid for victim in victims}
        victims_last = sorted(candidates.pods, key=lambda pod: pod.uid in chosen)
        vetoes = self._ranking.judge.together(victims_last[::-1]).vetoes
        pods = [pod for pod in candidates.pods if pod.uid not in vetoes]
        protected = self._ranking.budgets.violated_by(self._ranking.by_importance(pods))
        return Candidates(pods, protected, candidates.costs)

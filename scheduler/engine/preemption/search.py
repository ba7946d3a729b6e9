"""Choosing victims and a node, by kube-scheduler's rules."""

import random
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Final

from scheduler.engine.clock import Clock
from scheduler.engine.framework.filtering import Filtering, mask_of, view_of
from scheduler.engine.framework.profile import Profile
from scheduler.engine.preemption.budgets import Budgets
from scheduler.engine.preemption.judge import Judge
from scheduler.engine.preemption.shortlist import NO_VICTIMS, most_promising_first, shortlist
from scheduler.explain import messages
from scheduler.sdk import Cycle, Overlay, Pod, Preemption, Rejected, VictimSearch
from scheduler.sdk.decision import Verdicts

_FIRST_BATCH: Final = 8
_LARGEST_BATCH: Final = 64
_OVER_BUDGET: Final = "Eviction would break a disruption budget"
_VETOED: Final = "A plugin forbids evicting all the victims needed"
_REFUSED_BY_EXTENDERS: Final = "the extenders accept no node on which evictions would make room"


@dataclass
class _Trial:
    """One node's dry run."""

    row: int
    node_name: str
    removable: list[Pod]
    """The potential victims, in the order in which the dry run tries to put them back."""
    protected: set[str]
    costs: dict[str, int]
    """What each potential victim would cost as the only victim, by UID."""
    victims: list[Pod] = field(default_factory=list)


class Search:
    def __init__(
        self,
        profile: Profile,
        filtering: Filtering,
        cycle: Cycle,
        clock: Clock,
        within_budgets: bool,
        review: Callable[[Sequence[Preemption]], Awaitable[Sequence[Preemption]]] | None,
        besides: Sequence[Pod],
        leaving: Mapping[str, Pod],
    ) -> None:
        """`besides` are the plan's earlier victims, and `leaving` those of earlier evictions."""
        self.gone = {**leaving, **{pod.uid: pod for pod in besides}}
        self._judge = Judge(profile, cycle, self.gone)
        # Where budgets only rank the options, they are read as upstream reads them.
        evicted = self.gone.values() if within_budgets else besides
        self._budgets = Budgets(cycle.view, strict=within_budgets, evicted=evicted)
        self._review = review
        self._profile = profile
        self._filtering = filtering
        self._cycle = cycle
        self._clock = clock
        self._now = clock.wall()
        self._within_budgets = within_budgets
        self._names = view_of(cycle).table.rows.names
        self._reasons = Counter[str]()

    async def run(
        self, verdicts: Verdicts, enough: Callable[[int], int], chance: random.Random
    ) -> VictimSearch:
        narrowed = shortlist(self._profile, self._filtering, self._cycle, verdicts)
        self._reasons += narrowed.reasons
        rows = narrowed.candidates.nonzero()[0]
        wanted = enough(narrowed.curable)
        # Where upstream would try a random sample, arrays pick out the nodes to try first.
        floor = None
        if len(rows) > wanted:
            start = chance.randrange(len(rows))
            rows, floor = most_promising_first(
                self._cycle, self._filtering, narrowed.candidates, start
            )
        options: list[Preemption] = []
        size = _FIRST_BATCH
        while len(rows):
            options.extend(self._try(rows[:size].tolist()))
            rows, size = rows[size:], min(2 * size, _LARGEST_BATCH)
            options.sort(key=self._harm)
            if floor is not None and options and self._can_stop(options, wanted, floor):
                break
            await self._clock.yield_if_due()
        if options and self._review:
            reviewed = await self._review(options[:wanted])
            options = sorted(filter(None, map(self._judged_again, reviewed)), key=self._harm)
            return VictimSearch(options, "" if options else _REFUSED_BY_EXTENDERS)
        why_none = "" if options else messages.no_node_fits(len(self._names), +self._reasons)
        return VictimSearch(options, why_none)

    def _judged_again(self, option: Preemption) -> Preemption | None:
        """Returns an extender's option with its new cost, or None if a victim is protected."""
        cost, vetoes = self._judge.together(option.victims)
        if vetoes or (self._within_budgets and self._budgets.violated_by(option.victims)):
            return None
        return replace(option, cost=cost)

    def _can_stop(self, options: Sequence[Preemption], wanted: int, floor: int) -> bool:
        broken_budgets, cost, top_priority, *_ = self._harm(options[0])
        return not broken_budgets and (
            len(options) >= wanted or (not cost and top_priority <= floor and not self._review)
        )

    def _harm(self, option: Preemption) -> tuple[int, int, int, int, int, float]:
        """Returns the option's sort key: the lowest is best, and each part breaks earlier ties."""
        negated_priority, started = min(map(self._importance, option.victims))
        # The offset makes every victim count, also one of negative priority.
        total = sum(victim.priority + 2**31 for victim in option.victims)
        count = len(option.victims)
        return option.broken_budgets, option.cost, -negated_priority, total, count, -started

    def _importance(self, pod: Pod) -> tuple[int, float]:
        """Returns a sort key that puts higher priorities first, and then older pods."""
        return -pod.priority, pod.start_time or self._now

    def _try(self, rows: Sequence[int]) -> Iterator[Preemption]:
        """Yields these nodes' options. After a veto, a node is tried again without vetoed pods."""
        vetoed: list[_Trial] = []
        yield from self._options([t for row in rows if (t := self._prepare(row))], vetoed)
        if vetoed:
            reasons = self._reasons.copy()
            options = list(self._options([self._narrowed(trial) for trial in vetoed], []))
            self._reasons = reasons + Counter({_VETOED: len(vetoed) - len(options)})
            yield from options

    def _options(self, trials: Sequence[_Trial], vetoed: list[_Trial]) -> Iterator[Preemption]:
        # With node-local filters, all nodes share one overlay and each pass of the filters.
        groups = [trials] if self._filtering.is_node_local else [[trial] for trial in trials]
        for trial in (trial for group in groups if group for trial in self._dry_run(group)):
            broken = sum(victim.uid in trial.protected for victim in trial.victims)
            if not trial.victims or (broken and self._within_budgets):
                self._reasons[_OVER_BUDGET if broken else NO_VICTIMS] += 1
                continue
            cost = trial.costs[trial.victims[0].uid]
            if len(trial.victims) > 1:
                cost, vetoes = self._judge.together(trial.victims)
                if vetoes:
                    vetoed.append(trial)
                    continue
            victims = sorted(trial.victims, key=self._importance)
            yield Preemption(trial.node_name, victims, broken, cost, self._within_budgets)

    def _prepare(self, row: int) -> _Trial | None:
        view, name = self._cycle.view, self._names[row]
        lower = [pod for pod in view.pods_on(name) if pod.priority < self._cycle.pod.priority]
        verdicts = {pod.uid: self._judge.alone(pod) for pod in lower}
        costs = {uid: cost for uid, cost in verdicts.items() if not isinstance(cost, Rejected)}
        removable = sorted((pod for pod in lower if pod.uid in costs), key=self._importance)
        if not removable:
            self._reasons[NO_VICTIMS] += 1
            return None
        protected = self._budgets.violated_by(removable)
        removable.sort(key=lambda pod: (pod.uid not in protected, -costs[pod.uid]))
        return _Trial(row, name, removable, protected, costs)

    def _narrowed(self, trial: _Trial) -> _Trial:
        """Returns the trial with only pods that may all go, preferring its cheapest victims."""
        needed = {victim.uid for victim in trial.victims}
        victims_last = sorted(trial.removable, key=lambda pod: pod.uid in needed)
        vetoes = self._judge.together(reversed(victims_last)).vetoes
        removable = [pod for pod in trial.removable if pod.uid not in vetoes]
        protected = self._budgets.violated_by(sorted(removable, key=self._importance))
        return replace(trial, removable=removable, protected=protected, victims=[])

    def _dry_run(self, trials: Sequence[_Trial]) -> Sequence[_Trial]:
        """Removes all potential victims, then puts back each one with which the pod still fits."""
        overlay = self._cycle.view.overlay()
        for pod in (pod for trial in trials for pod in trial.removable):
            overlay.remove_pod(pod)
        verdicts = self._filter(overlay, trials)
        if len(verdicts.feasible) < len(trials):
            self._reasons += verdicts.reasons()
            trials = [trial for trial in trials if trial.row in verdicts.feasible]
        for turn in range(max((len(trial.removable) for trial in trials), default=0)):
            going = [trial for trial in trials if turn < len(trial.removable)]
            for trial in going:
                overlay.add_pod(trial.removable[turn], trial.node_name)
            fitting = set(self._filter(overlay, going).feasible.tolist())
            for trial in going:
                if trial.row not in fitting:
                    trial.victims.append(trial.removable[turn])
                    if turn + 1 < len(trial.removable):  # no need after the node's last pod
                        overlay.remove_pod(trial.removable[turn])
        return trials

    def _filter(self, overlay: Overlay, trials: Sequence[_Trial]) -> Verdicts:
        among = mask_of([trial.row for trial in trials], len(self._names))
        return self._filtering.run(self._cycle.seeing(overlay), among)

"""The first half of the scheduling cycle: filters and scores the nodes, and chooses one."""

import random
from collections.abc import Sequence, Set
from typing import Final

import numpy as np

from scheduler.cache.holds import rank_of
from scheduler.cache.placed_pods import UNCOUNTED
from scheduler.cache.view import CacheView
from scheduler.engine.framework import scoring
from scheduler.engine.framework.cycle_transformers import transform
from scheduler.engine.framework.extenders.deciding import filter_with, prioritize_with
from scheduler.engine.framework.filtering import SKIPPED_FILTERS, Filtering, view_of
from scheduler.engine.framework.held_room import (
    BESIDE_HOLDS,
    KEPT_OUT_BY,
    BesideHolds,
    HeldRoom,
    note_kept_out,
)
from scheduler.engine.framework.hooks import Hook, HookError
from scheduler.engine.framework.object_transformers import ObjectTransformers
from scheduler.engine.framework.profile import Profile
from scheduler.engine.framework.sampling import Sampler
from scheduler.engine.framework.wrappers import OVERRIDES
from scheduler.engine.scheduling.batching import Batch
from scheduler.engine.scheduling.claims import claims_of_nominee, claims_on
from scheduler.engine.scheduling.exhaustive import FINDINGS, findings_of
from scheduler.explain import messages
from scheduler.explain.record import CALLS, EXTENDER_CALLS
from scheduler.queue.nominations import Nominations
from scheduler.sdk import (
    PRECEDENCE,
    SKIP,
    Amounts,
    Claims,
    Code,
    Cycle,
    Decision,
    Failure,
    Mask,
    Pod,
    Rejected,
)
from scheduler.sdk.cycle import PREFETCHED, copy_for
from scheduler.sdk.decision import FilterResult, Verdicts

NO_PLUGIN: Final = ""
"""The name in `rejected_by` when the engine rejects a pod. Any change then wakes the pod."""


class _RejectedOutrightError(Exception):
    def __init__(self, reason: Rejected, plugins: Sequence[str]) -> None:
        self.reason = reason
        self.plugins = plugins

    def on_all(self, nodes: int) -> FilterResult:
        return FilterResult(self.plugins[0], {self.reason: np.ones(nodes, dtype=np.bool_)})


class Decider:
    """Makes one profile's decisions. It changes neither view nor queue, so plans can use it."""

    def __init__(
        self,
        profile: Profile,
        nominations: Nominations,
        objects: ObjectTransformers,
        chance: random.Random,
    ) -> None:
        self._profile = profile
        self._nominations = nominations
        self._objects = objects
        self._chance = chance
        self._sampler = Sampler(profile.percentage_of_nodes_to_score)
        self._scores_node_by_node = any(scorer.per_node for scorer in profile.scorers)
        self._batch: Batch | None = None

    async def decide(self, pod: Pod, view: CacheView, *, exhaustive: bool = False) -> Decision:
        """Chooses a node.

        `exhaustive` also stores `FINDINGS` in the cycle, with the same choice.
        """
        cycle = Cycle(pod, view.unheld)
        if self._profile.prefetches and not pod.problem:
            try:
                cycle[PREFETCHED] = await self._profile.prefetcher.answers(self._profile.name, pod)
            except HookError as error:
                return Decision(pod, cycle, failure=Failure(str(error)))
        signature = None if exhaustive else self._signature(cycle)
        decision = self._from_batch(signature, cycle) or await self._from_plugins(signature, cycle)
        if exhaustive and decision.verdicts:
            await self._exhaust(decision, decision.verdicts)
        if self._objects.changed_any:
            involved = filter(None, (pod, view.node(decision.node_name or "")))
            earlier = [each for obj in involved for each in self._objects.transformations(obj)]
            decision.transformations[:0] = earlier
        return decision

    async def claims_as_nominee(self, pod: Pod, view: CacheView) -> Claims:
        """Returns what the pod would claim on its nominated node, once its victims have left."""
        if self._profile.prefetches:  # this runs in another pod's attempt, which must not wait
            profile = self._profile.without_prefetching()
            decider = Decider(profile, self._nominations, self._objects, self._chance)
            return await decider.claims_as_nominee(pod, view)
        decision = Decision(pod, Cycle(pod, view.unheld))
        try:
            await self._prepare(decision)
        except (HookError, _RejectedOutrightError):
            return {}  # the pod's own attempt reports the error
        return claims_of_nominee(self._profile, decision.cycle, self._nominations.node_of(pod))

    def _signature(self, cycle: Cycle) -> list[object] | None:
        """Returns a value that is equal for like pods, or None if this pod cannot be batched."""
        pod, hooks = cycle.pod, self._profile.signatures
        if hooks is None or pod.problem or self._profile.recorder.traces(pod):
            return None
        if cycle.view.keys(UNCOUNTED) or (parts := Hook.all_results(hooks, cycle)) is None:
            return None
        signature = [pod.requests, *parts]
        return signature if view_of(cycle).holds.is_idle else self._beside_holds(signature, cycle)

    def _beside_holds(self, signature: list[object], cycle: Cycle) -> list[object] | None:
        """Adds to the signature everything that determines how holds affect the pod."""
        pod, view, rank = cycle.pod, view_of(cycle), rank_of(cycle.pod)
        if view.holds.nominated.reaches(rank) or self._nominations.node_of(pod):
            return None
        planned, own = view.holds.planned, view.holds.pods.get(pod.uid)
        if not planned.reaches(rank):
            return signature
        beside = cycle.seeing(view.plus(planned.everything))
        parts = Hook.all_results(self._profile.signatures_across_nodes, beside)
        return (
            None if parts is None else [signature, planned.version, rank, own and own.hold, parts]
        )

    def _from_batch(self, signature: object, cycle: Cycle) -> Decision | None:
        batch, self._batch = self._batch, None
        if not (batch and (decision := batch.decide_next(signature, cycle, self._chance))):
            return None
        if self._profile.prefetches:  # the batch copied the first pod's answers
            decision.cycle[PREFETCHED] = cycle[PREFETCHED]
        try:
            self._claim_chosen(decision)
        except HookError as error:
            decision.failure = Failure(str(error))
        if not (decision.failure or decision.claims):
            self._batch = batch
        return decision

    async def _from_plugins(self, signature: object, cycle: Cycle) -> Decision:
        pod, view = cycle.pod, view_of(cycle)
        decision = Decision(pod, cycle)
        if self._profile.recorder.traces(pod):
            decision.cycle[CALLS] = []
        if self._profile.extenders:
            decision.cycle[EXTENDER_CALLS] = []
        if pod.problem:
            decision.failure = Failure(f"pod {pod} is refused: {pod.problem}")
        elif not view.table.nodes:
            decision.failure = Failure(messages.NO_NODES, {NO_PLUGIN: Code.UNRESOLVABLE})
        else:
            try:
                await self._choose_node(decision, signature)
            except HookError as error:
                decision.failure = Failure(str(error))
            except _RejectedOutrightError as rejection:
                _reject_everywhere(decision, rejection)
        decision.transformations.extend(decision.cycle.get(OVERRIDES) or ())
        return decision

    async def _prepare(self, decision: Decision) -> tuple[Set[str] | None, list[str]]:
        """Runs the hooks before Filter, and returns the result of `_pre_filter`."""
        profile = self._profile
        self._transform(profile.before_pre_filter, decision)
        with profile.timed("PreFilter") as timed:
            try:
                names, narrowed_by = await self._pre_filter(decision.cycle, profile.pre_filter)
            except _RejectedOutrightError as rejection:
                timed.status = rejection.reason.code
                raise
        self._transform(profile.after_pre_filter, decision)
        self._transform(profile.before_filter, decision)
        if not view_of(decision.cycle).holds.is_idle:
            await self._pre_filter_beside_holds(decision.cycle)
        return names, narrowed_by

    async def _choose_node(self, decision: Decision, signature: object) -> None:
        profile = self._profile
        names, narrowed_by = await self._prepare(decision)
        with profile.timed("Filter"):
            decision.verdicts = verdicts = await self._filter(decision.cycle, names, narrowed_by)
        if not len(verdicts.feasible):
            decision.failure = _no_node_fits(decision, verdicts, narrowed_by)
            return
        batch = None
        if len(verdicts.feasible) > 1:
            decision._chosen = await self._score(decision, verdicts.feasible)
            if signature and not (decision.transformations or narrowed_by):
                batch = Batch(profile, signature, decision)  # before `claim` writes to the cycle
        self._claim_chosen(decision)
        self._batch = None if decision.claims else batch

    async def _exhaust(self, decision: Decision, verdicts: Verdicts) -> None:
        """Runs the PreFilters and filters that the decision skipped after a rejection."""
        cycle, results = copy_for(decision.cycle.pod, decision.cycle), []
        if decision.pre_filter_rejection:
            skipped = {verdicts.results[0].plugin, *(cycle.get(SKIPPED_FILTERS) or ())}
            for hook in [each for each in self._profile.pre_filter if each.plugin not in skipped]:
                try:
                    await self._pre_filter(cycle, [hook])
                    skipped.update(cycle[SKIPPED_FILTERS])
                except HookError:
                    skipped.add(hook.plugin)
                except _RejectedOutrightError as rejection:
                    skipped.add(hook.plugin)
                    results.append(rejection.on_all(len(verdicts.node_names)))
            cycle[SKIPPED_FILTERS] = skipped
        decision.cycle[FINDINGS] = findings_of(self._profile, decision, cycle, results)

    async def _pre_filter(
        self, cycle: Cycle, hooks: Sequence[Hook]
    ) -> tuple[Set[str] | None, list[str]]:
        """Runs PreFilter. Returns the nodes to which plugins limit the pod, and those plugins."""
        cycle[SKIPPED_FILTERS] = skipped = set[str]()
        names: Set[str] | None = None
        narrowed_by: list[str] = []
        rejection: _RejectedOutrightError | None = None
        for hook in hooks:
            result = await hook.awaited(cycle)
            if result is SKIP:
                skipped.add(hook.plugin)
            elif isinstance(result, Rejected):
                if result.code is Code.PENDING:
                    raise hook.error(f"PreFilter cannot answer PENDING: {result.reason}")
                rejection = _RejectedOutrightError(result, [hook.plugin])
                if result.code is Code.UNRESOLVABLE:
                    break  # otherwise preemption may help, and it needs every plugin's state
            elif result is not None:
                names = result if names is None else names & result
                narrowed_by.append(hook.plugin)
                if not names:
                    reason = Rejected(messages.nothing_in_common(narrowed_by), Code.UNRESOLVABLE)
                    raise _RejectedOutrightError(reason, narrowed_by)
        if rejection:
            raise rejection
        return names, narrowed_by

    async def _pre_filter_beside_holds(self, cycle: Cycle) -> None:
        """Reruns the PreFilters that returned SKIP, since a planned pod may change their answer."""
        view = view_of(cycle)
        if (planned := HeldRoom(cycle, view).planned) is None:
            return
        beside, skipped = cycle.seeing(view.plus(planned)), set(cycle[SKIPPED_FILTERS])
        names: Set[str] | None = None
        for hook in [each for each in self._profile.pre_filter if each.plugin in skipped]:
            result = await hook.awaited(beside)
            if isinstance(result, Rejected | Set):
                note_kept_out(cycle, [hook.plugin])
            if isinstance(result, Rejected):
                names = frozenset()
            elif result is not SKIP:
                skipped.remove(hook.plugin)
                if result is not None:
                    names = result if names is None else names & result
        cycle[BESIDE_HOLDS] = BesideHolds(skipped, names)

    async def _filter(
        self, cycle: Cycle, names: Set[str] | None, narrowed_by: list[str]
    ) -> Verdicts:
        nodes, extenders = cycle.view.nodes, self._profile.extenders
        filtering = Filtering(self._profile, cycle)
        if self._profile.filter_rules:
            await self._profile.clock.pace(filtering.look_ahead(cycle))
        candidates: Mask = np.ones(len(nodes), dtype=np.bool_)
        earlier = []
        if names is not None:
            candidates = nodes.named(names)
            reason = Rejected(messages.left_out_by(narrowed_by), Code.UNRESOLVABLE)
            earlier.append(FilterResult(narrowed_by[0], {reason: ~candidates}))
        if nominated := self._nominations.node_of(cycle.pod):
            verdicts = filtering.run(cycle, candidates & nodes.named([nominated]))
            verdicts = await filter_with(extenders, cycle, verdicts)
            if len(verdicts.feasible):
                return verdicts
        asked = [
            e for e in extenders if e.wants("filter", cycle.pod) or e.wants("prioritize", cycle.pod)
        ]
        sample = filtering.needs_sampling or self._scores_node_by_node or asked
        verdicts = filtering.run(cycle, candidates, earlier, self._sampler if sample else None)
        return await filter_with(asked, cycle, verdicts) if asked else verdicts

    async def _score(self, decision: Decision, feasible: Amounts) -> int:
        cycle = decision.cycle
        if self._profile.before_score:
            with self._profile.timed("BeforeScore"):
                for hook in self._profile.before_score:
                    result = hook(cycle, view_of(cycle).select(feasible))
                    cycle = transform(hook, cycle, result, decision)
        decision.scores += await scoring.score(
            self._profile, cycle, view_of(cycle).select(feasible)
        )
        if self._profile.extenders:
            decision.scores += await prioritize_with(self._profile.extenders, cycle, feasible)
        if tiers := cycle.get(PRECEDENCE):
            decision.scores = scoring.in_tiers(decision.scores, tiers)
        decision.totals = scoring.total(decision.scores, len(feasible))
        best = scoring.best(decision.totals)
        return int(best[self._chance.randrange(len(best))])

    def _claim_chosen(self, decision: Decision) -> None:
        assert decision.verdicts
        row = decision.verdicts.feasible.item(decision._chosen)
        node = view_of(decision.cycle).table.nodes[row]
        decision.claims = claims_on(self._profile, decision.cycle, node)
        decision.node_name = node.name

    def _transform(self, hooks: Sequence[Hook], decision: Decision) -> None:
        if not hooks:
            return
        with self._profile.timed(hooks[0].point):
            for hook in hooks:
                result = hook(decision.cycle)
                if isinstance(result, Rejected):
                    raise _RejectedOutrightError(result, [hook.plugin])
                decision.cycle = transform(hook, decision.cycle, result, decision)


def _reject_everywhere(decision: Decision, rejection: _RejectedOutrightError) -> None:
    names = view_of(decision.cycle).table.rows.names
    results = [rejection.on_all(len(names))]
    decision.pre_filter_rejection = rejection.reason
    decision.verdicts = Verdicts(names, results, np.empty(0, dtype=np.int64))
    decision.failure = _no_node_fits(decision, decision.verdicts, rejection.plugins)


def _no_node_fits(decision: Decision, verdicts: Verdicts, also_by: Sequence[str]) -> Failure:
    # Transformers and wrappers affected the result, so their wake-ups count too.
    changes = (*decision.transformations, *(decision.cycle.get(OVERRIDES) or ()))
    kept_out_by = decision.cycle.get(KEPT_OUT_BY) or ()
    involved = [*also_by, *kept_out_by, *(each.plugin for each in changes)]
    rejected_by = dict.fromkeys(involved, Code.UNSCHEDULABLE)
    for plugin, rejections in verdicts.first_failures():
        for reason in rejections:
            rejected_by[plugin] = max(reason.code, rejected_by.get(plugin, reason.code))
    outright = decision.pre_filter_rejection
    reasons = outright.reason if outright else verdicts.reasons()
    condition = ""
    for plugin, rejections in verdicts.results:
        for reason in rejections:
            if reason.condition and rejections[reason].all():
                condition = reason.condition
                rejected_by.setdefault(plugin, reason.code)
    return Failure(messages.no_node_fits(len(verdicts.node_names), reasons), rejected_by, condition)

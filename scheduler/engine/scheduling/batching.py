"""Decides for consecutive like pods without calling the plugins for each pod.

Placing such a pod changes the results only for its own node. So the plugins evaluate all nodes with
one extra pod, then with two, and so on; each of these results is a step. The next decision is a
copy of the last one, in which the chosen node has the results of its next step.
"""

import random
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import starmap
from typing import Final, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.lookahead import Lookahead
from scheduler.cache.placed_pods import Placed
from scheduler.cache.rows import A
from scheduler.engine.framework import scoring
from scheduler.engine.framework.filtering import Filtering, checked_rejections, mask_of, view_of
from scheduler.engine.framework.hooks import HookError
from scheduler.engine.framework.profile import Profile, Scorer
from scheduler.explain.record import RUNNERS_UP, rank
from scheduler.sdk import Amounts, Cycle, Decision, Mask, Scores
from scheduler.sdk.cycle import copy_for
from scheduler.sdk.decision import FilterResult, Ranked, ScoreResult, Verdicts

_MOST_STEPS: Final = 256


class _Step(NamedTuple):
    """The plugins' results with some number of extra pods on each node, by row of the view."""

    rejections: Sequence[FilterResult]
    is_rejected: Mask
    raw: Sequence[NDArray[np.signedinteger]]
    """The raw scores of each scorer."""


class Batch:
    """Consecutive like pods. `first` is a full decision that scored an untransformed view."""

    def __init__(self, profile: Profile, signature: object, first: Decision) -> None:
        assert first.verdicts
        assert first.totals is not None
        self._profile = profile
        self._signature = signature
        self._cycle = copy_for(first.pod, first.cycle)
        self._view = view_of(first.cycle)
        self._verdicts, self._scores, self._totals = first.verdicts, [*first.scores], first.totals
        self._best: list[int] = []
        """The sorted positions of the highest totals. Empty if they must be recomputed."""
        self._tied: Mapping[int, Ranked] = {}
        """The first few of `_best`, cached for the records that list them as runners-up."""
        self._steps: list[_Step] = []
        self._copies: dict[int, int] = {}
        """How many pods of the batch each row got."""
        self._note(first)

    def _note(self, decision: Decision) -> None:
        self._pod, self._position = decision.pod, decision._chosen
        self._revision = self._view.revision
        self._was_placed = self._view.placed_pods.get(decision.pod.uid) is not None

    def decide_next(
        self, signature: object, cycle: Cycle, chance: random.Random
    ) -> Decision | None:
        """Returns a decision with a chosen node but no claims, or None if the batch has ended."""
        pod, view = cycle.pod, view_of(cycle)
        if view is not self._view or not _is_equal(signature, self._signature):
            return None
        of_nodes, of_pods = self._revision
        revision = view.revision
        if revision != self._revision and not (
            revision == (of_nodes, of_pods + 1) and self._advance()
        ):
            return None
        self._best = self._best or scoring.best(self._totals).tolist()
        decision = Decision(
            pod,
            copy_for(pod, self._cycle),
            verdicts=self._verdicts,
            scores=[*self._scores],
            totals=self._totals,
            _chosen=self._best[chance.randrange(len(self._best))],
        )
        if (first := self._best[: 1 + RUNNERS_UP]) != [*self._tied]:
            self._tied = {position: rank(decision, position) for position in first}
        decision._tied = self._tied
        self._note(decision)
        return decision

    def _advance(self) -> bool:
        """Applies the last pod's placement. Returns False if the batch cannot continue."""
        row = self._verdicts.feasible.item(self._position)
        placed = self._view.placed_pods.get(self._pod.uid)
        if self._was_placed or not (
            placed and placed.pod.node_name == self._verdicts.node_names[row]
        ):
            return False
        depth = self._copies[row] = self._copies.get(row, 0) + 1
        if placed.pod.requests != self._pod.requests or depth > _MOST_STEPS:
            return False
        try:
            if depth > len(self._steps):
                self._steps.append(self._look_ahead(placed, depth))
            step = self._steps[depth - 1]
            if step.is_rejected.item(row):
                return self._rule_out(row, step)
            self._rescore(row, step)
        except HookError:
            return False  # a full decision will report the error, if it recurs
        return True

    def _look_ahead(self, placed: Placed, depth: int) -> _Step:
        view, cycle = self._view, copy_for(self._pod, self._cycle)
        rows = self._verdicts.feasible
        copies = np.full(len(view.table.nodes), depth)
        copies[list(self._copies)] -= list(self._copies.values())

        nodes = Lookahead(view, rows, copies[rows], placed)
        took_part = {each.plugin for each in self._verdicts.results}
        rejections, is_rejected = [], np.zeros(len(copies), dtype=np.bool_)
        for hook in self._profile.array_filters:
            answer = hook(cycle, nodes) if hook.plugin in took_part else None
            for reason, mask in checked_rejections(hook, answer or {}, len(nodes)):
                everywhere = _scatter(mask, rows, len(copies))
                rejections.append(FilterResult(hook.plugin, {reason: everywhere}))
                is_rejected |= everywhere

        rows, filtering = rows[~is_rejected[rows]], Filtering(self._profile, cycle)
        if filtering.held.planned and len(rows):
            beside = view.plus(filtering.held.planned)
            nodes = Lookahead(beside, rows, copies[rows], placed)
            kept_out = _scatter(filtering.kept_out(cycle.seeing(beside), nodes), rows, len(copies))
            rejections.append(filtering.held.blame(view, kept_out))
            is_rejected |= kept_out

        rows, raw = rows[~is_rejected[rows]], []
        nodes = Lookahead(view, rows, copies[rows], placed)
        for scorer in self._scorers if len(rows) else ():
            scores = scoring.run(scorer, cycle, nodes).raw
            compact = scores if scorer.normalize else scores.astype(np.int8)
            raw.append(_scatter(compact, rows, len(copies)))
        return _Step(rejections, is_rejected, raw)

    def _rescore(self, row: int, step: _Step) -> None:
        """Updates one node's scores. Arrays are copied, as earlier decisions refer to them."""
        position, gain, affects_others = self._position, 0, False
        if position in self._tied:
            self._tied = {}
        for index, old in enumerate(self._scores):
            if change := step.raw[index].item(row) - old.raw.item(position):
                raw = _with_more(old.raw, position, change)
                if old.normalized is old.raw:
                    self._scores[index] = ScoreResult(old.plugin, old.weight, raw, raw)
                    gain += change * old.weight
                else:
                    self._scores[index] = self._normalized(self._scorers[index], raw)
                    affects_others = True
        if affects_others:
            self._add_up()
        elif gain:
            self._totals = _with_more(self._totals, position, gain)
            if gain > 0:
                self._best = [position]
            elif self._best:
                del self._best[bisect_left(self._best, position)]

    def _rule_out(self, row: int, step: _Step) -> bool:
        """Rejects a node that has filled up. Returns False if under two nodes are left to score."""
        names, results = self._verdicts.node_names, dict(self._verdicts.results)
        for plugin, rejections in step.rejections:
            for reason in (reason for reason, mask in rejections.items() if mask[row]):
                mask = mask_of([row], len(names)) | results[plugin].get(reason, False)
                results[plugin] = {**results[plugin], reason: mask}
        feasible = np.delete(self._verdicts.feasible, self._position)
        if len(feasible) < 2:
            return False
        self._verdicts = Verdicts(names, list(starmap(FilterResult, results.items())), feasible)
        self._scores = [
            self._normalized(scorer, np.delete(old.raw, self._position))
            for scorer, old in zip(self._scorers, self._scores, strict=True)
        ]
        self._add_up()
        return True

    def _normalized(self, scorer: Scorer, raw: Scores) -> ScoreResult:
        nodes = self._view.select(self._verdicts.feasible)
        return scoring.normalize(scorer, self._cycle, nodes, raw)

    def _add_up(self) -> None:
        self._totals = scoring.total(self._scores, len(self._verdicts.feasible))
        self._best, self._tied = [], {}

    @cached_property
    def _scorers(self) -> list[Scorer]:
        """The scorers that took part in the first decision, with their weights in it."""
        by_name = {each.hook.plugin: each for each in self._profile.scorers}
        return [by_name[each.plugin]._replace(weight=each.weight) for each in self._scores]


def _is_equal(signature: object, other: object) -> bool:
    try:
        return bool(signature == other)
    except Exception:  # such as when a signature holds an array
        return False


def _with_more(scores: Scores, position: int, change: int) -> Scores:
    changed = scores.copy()
    changed[position] += change
    changed.setflags(write=False)
    return changed


def _scatter(values: A, rows: Amounts, length: int) -> A:
    """Returns a column of this length with the values in these rows, and zero elsewhere."""
    column = np.zeros_like(values, shape=length)
    column[rows] = values
    return cast(A, column)

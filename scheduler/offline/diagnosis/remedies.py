"""Searches for the smallest changes that let a pod run, and tests each by a trial placement."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Final, NamedTuple

from scheduler.offline.amounts import step_of
from scheduler.offline.diagnosis.answer import Suggestion
from scheduler.offline.diagnosis.cluster import as_pod
from scheduler.offline.diagnosis.edits import DROP_GATES, Change, Lower, cost_of, json_patch
from scheduler.offline.diagnosis.gaps import Gap
from scheduler.offline.diagnosis.trials import Trials
from scheduler.offline.store import Manifest
from scheduler.sdk import Pod

MOST_SUGGESTIONS: Final = 3
_MOST_CANDIDATES: Final = 24
_TRIES_OF_A_SHAPE: Final = 3
_UNCORDON: Final = object()

Edits = Sequence[Change]


class Remedy(NamedTuple):
    edits: Edits
    node: str

    @property
    def uncordon(self) -> list[str]:
        return _uncordoned(self.edits)


class Search:
    def __init__(self, trials: Trials, pods: Sequence[Pod], stuck: Pod) -> None:
        """All `pods` must fit. Edits apply to `stuck`, and to the pods with the same requests."""
        self._trials = trials
        self._pods = pods
        self._stuck = stuck
        self._always = [DROP_GATES] if stuck.scheduling_gates else []
        self.was_cut_short = False

    async def remedies(self, gaps: Sequence[Gap]) -> list[Remedy]:
        """Returns the remedies that pass a trial, the cheapest first."""
        found: dict[frozenset[object], Remedy] = {}
        limit = self._trials.decision_count + self._trials.most_decisions
        for edits in _candidates(gaps):
            if any(shape == _shape(edits) or shape < set(edits) for shape in found):
                continue
            if self._trials.decision_count > limit:
                self.was_cut_short = True
                break
            if remedy := await self._verified(edits):
                found.setdefault(_shape(remedy.edits), remedy)
        return sorted(found.values(), key=lambda each: sum(map(cost_of, each.edits)))

    def edited(self, edits: Edits) -> list[Pod]:
        return [
            as_pod(self._manifest(pod, edits)) if pod.requests == self._stuck.requests else pod
            for pod in self._pods
        ]

    def suggestion(self, remedy: Remedy) -> Suggestion:
        patch = json_patch(self._stuck.manifest(), self._manifest(self._stuck, remedy.edits))
        changes = list(map(str, (*remedy.edits, *self._always)))
        return Suggestion(
            changes=changes, node=remedy.node, patch=list(patch), uncordon=remedy.uncordon
        )

    def _manifest(self, pod: Pod, edits: Edits) -> Manifest:
        manifest = pod.manifest()
        for edit in (*edits, *self._always):
            edit.apply(manifest)
        return manifest

    async def trial(self, edits: Edits) -> Remedy | None:
        try:
            pods = self.edited(edits)
            if list(map(_identity, pods)) != list(map(_identity, self._pods)):
                raise ValueError("the edit changes the pod's name, UID, scheduler or node")
        except Exception as error:  # an edit is a plugin's code
            advice = " and ".join(map(str, edits))
            self._trials.remarks.notes.append(f"It was not possible to {advice}: {error!r}")
            return None
        async with self._trials.turn(pods):
            decisions = await self._trials.place(pods, _uncordoned(edits))
        nodes = {each.pod.uid: each.node_name for each in decisions}
        node = nodes.get(self._stuck.uid)
        return Remedy(edits, node) if node and all(nodes.values()) else None

    async def _verified(self, edits: Edits) -> Remedy | None:
        is_sized = not any(isinstance(each, Lower) and each.to == each.was for each in edits)
        best = await (self.trial(edits) if is_sized else self._sized(edits))
        for edit in best.edits if best else ():
            assert best is not None
            if fewer := [each for each in best.edits if each is not edit]:
                best = await self.trial(fewer) or best
        return best

    async def _sized(self, edits: Edits) -> Remedy | None:
        """Bisects for the largest requests that fit. They all shrink by the same share."""
        steps = min(e.was // step_of(e.resource) for e in edits if isinstance(e, Lower))
        best = await self.trial(_scaled(edits, 1, steps)) if steps > 1 else None
        fits, fails = 1, steps
        while best and fails - fits > 1:
            middle = (fits + fails) // 2
            if remedy := await self.trial(_scaled(edits, middle, steps)):
                best, fits = remedy, middle
            else:
                fails = middle
        return best


async def without_gates(trials: Trials, pod: Pod) -> list[Suggestion]:
    """Returns the suggestion that only removes the pod's scheduling gates, if that is enough."""
    search = Search(trials, [pod], pod)
    return [search.suggestion(remedy)] if (remedy := await search.trial(())) else []


def _candidates(gaps: Sequence[Gap]) -> Iterator[Edits]:
    """Yields sets of edits to try. Each type of change is tried for the nearest few nodes only."""
    tries, seen = Counter[frozenset[object]](), set[frozenset[Change]]()
    for gap in gaps:
        shape, whole = _shape(gap.edits), frozenset(gap.edits)
        if gap.is_closable and whole not in seen and tries[shape] < _TRIES_OF_A_SHAPE:
            tries[shape] += 1
            seen.add(whole)
            yield gap.edits
            if len(seen) == _MOST_CANDIDATES:
                return


def _shape(edits: Edits) -> frozenset[object]:
    """Returns the type of change that the edits make, without amounts and node names."""
    return frozenset(
        each.resource if isinstance(each, Lower) else _UNCORDON if each._uncordon else each
        for each in edits
    )


def _scaled(edits: Edits, part: int, whole: int) -> Edits:
    def scale(edit: Lower) -> Lower:
        step = step_of(edit.resource)
        return replace(edit, to=edit.was * part // whole // step * step)

    return [scale(each) if isinstance(each, Lower) else each for each in edits]


def _uncordoned(edits: Edits) -> list[str]:
    return [each._uncordon for each in edits if not isinstance(each, Lower) and each._uncordon]


def _identity(pod: Pod) -> tuple[str, ...]:
    return pod.uid, str(pod), pod.scheduler_name, pod.node_name

"""Runs the filters with potential victims removed, and then with them put back one by one."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from scheduler.cache.removable import RemovablePods
from scheduler.engine.clock import Clock
from scheduler.engine.framework.filtering import Filtering, mask_of, view_of
from scheduler.sdk import Amounts, Cycle, Mask, Pod, Verdicts


class DryRuns:
    """The dry runs of one search."""

    def __init__(self, filtering: Filtering, cycle: Cycle, clock: Clock) -> None:
        self.filtering = filtering
        self.view = view_of(cycle).unheld
        self._cycle = cycle
        self._clock = clock
        self.reasons = Counter[str]()
        """The number of nodes that preemption cannot use, by reason."""
        self.rejecting: set[str] = set()
        """The plugins whose filter has rejected a node."""

    async def victims(self, removable: Mapping[int, Sequence[Pod]]) -> dict[int, list[Pod]]:
        """Removes each row's pods, then puts back every pod beside which the preemptor still fits.

        All rows are filtered together, so pass several rows only if `isolates_nodes` is true.
        Returns the victims by row, omitting nodes on which the preemptor never fits.
        """
        size = len(self.view.table.nodes)
        pods = RemovablePods(self.view, [pod for each in removable.values() for pod in each])
        turns = np.array([turn for each in removable.values() for turn in range(len(each))])
        absent = np.ones(len(turns), dtype=np.bool_)
        isolated = len(removable) > 1  # the other nodes' pods are absent in every turn
        verdicts = await self.filter(pods, absent, list(removable), isolated=isolated)
        if len(verdicts.feasible) < len(removable):
            self.reasons += verdicts.reasons()
        is_tried = mask_of(verdicts.feasible, size)[pods.rows]
        for turn in range(int(turns[is_tried].max(initial=-1)) + 1):
            back = is_tried & (turns == turn)
            fitting = await self.filter(pods, absent & ~back, pods.rows[back], isolated=isolated)
            absent &= ~(back & mask_of(fitting.feasible, size)[pods.rows])
        victims: dict[int, list[Pod]] = {row: [] for row in verdicts.feasible.tolist()}
        for position in (absent & is_tried).nonzero()[0].tolist():
            victims[pods.rows.item(position)].append(pods.placed[position].pod)
        return victims

    async def filter(
        self,
        pods: RemovablePods,
        absent: Mask,
        rows: Sequence[int] | Amounts,
        *,
        isolated: bool = False,
    ) -> Verdicts:
        """With `isolated`, each of the nodes is judged as if only its own pods were absent."""
        await self._clock.yield_if_due()
        among = mask_of(rows, len(self.view.table.nodes))
        baseline = self.view if isolated else None
        cycle = self._cycle.seeing(pods.without(absent))
        verdicts = self.filtering.run(cycle, among, baseline=baseline)
        self.rejecting.update([plugin for plugin, rejections in verdicts.results if rejections])
        return verdicts


class NodeTrial:
    """Implements `Trial` for a pod on one node. Its victims may be on any node."""

    def __init__(self, dry_runs: DryRuns, row: int, pods: RemovablePods) -> None:
        self._dry_runs = dry_runs
        self._row = row
        self._pods = pods
        self._absent = np.zeros(len(pods.placed), dtype=np.bool_)

    def take_off(self, pods: Sequence[Pod]) -> None:
        self._absent = self._absent | self._mask(pods)

    async def put_back(self, pods: Sequence[Pod]) -> bool:
        absent = self._absent & ~self._mask(pods)
        verdicts = await self._dry_runs.filter(self._pods, absent, [self._row])
        if fits := bool(len(verdicts.feasible)):
            self._absent = absent
        return fits

    def _mask(self, pods: Sequence[Pod]) -> Mask:
        position_of = self._pods.position_of
        return mask_of([position_of[pod.uid] for pod in pods], len(self._absent))

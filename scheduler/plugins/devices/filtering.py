"""Runs the Filter of DynamicResources, which turns each node's verdict into a rejection."""

from typing import Final

from scheduler.plugins.devices.fitting import Fitting, Verdict
from scheduler.plugins.devices.ledger import HOLDINGS, MARKS
from scheduler.plugins.devices.needs import NEEDS
from scheduler.sdk import Code, Cycle, Handle, Mask, Nodes, Pod, Rejected, Rejections, Slot

IN_USE: Final = Rejected("cannot allocate all claims")
LACKING: Final = Rejected(IN_USE.reason, Code.UNRESOLVABLE)
TIMED_OUT: Final = Rejected("timed out trying to allocate devices", Code.UNRESOLVABLE)
OUT_OF_REACH: Final = Rejected("resourceclaim not available on the node", Code.UNRESOLVABLE)

RESUME_AFTER: Final = 5
"""Seconds until a pod whose search timed out is retried. The search resumes where it stopped."""

_IS_PROBING: Final = Slot[bool]("whether DynamicResources is asking the other filters")


class DeviceFilter:
    def __init__(self, handle: Handle, seconds: float) -> None:
        self._handle = handle
        self._seconds = seconds

    def run(self, cycle: Cycle, nodes: Nodes) -> Rejections | None:
        if cycle.get(_IS_PROBING):
            return None
        rejections: dict[Rejected, Mask] = {}
        for need in cycle[NEEDS]:
            among = need.among(nodes)
            for reason, mask in self._reasons(cycle, nodes, among, need.fitting).items():
                rejections[reason] = (mask & among) | rejections.get(reason, False)
        return rejections

    def _reasons(self, cycle: Cycle, nodes: Nodes, among: Mask, fitting: Fitting) -> Rejections:
        verdicts = fitting.judge(cycle.view, nodes, among, self._seconds)
        fits, rejections = verdicts == Verdict.FITS.value, {}
        if not fits.all():
            self._raise_errors(cycle, nodes, among & (verdicts == Verdict.ERROR.value), fitting)
            unknown = verdicts == Verdict.UNKNOWN.value
            if unknown.any():
                self._handle.activate([cycle.pod], after=RESUME_AFTER)
            rejections[TIMED_OUT] = timed_out = unknown | (verdicts == Verdict.CUT_OFF.value)
            in_use = (verdicts == Verdict.FULL.value) & self._may_come_free(cycle.pod, nodes)
            if in_use.any():
                rejections[IN_USE] = in_use = in_use & fitting.could_ever_fit(nodes)
            rejections[LACKING] = ~(fits | timed_out | in_use)
        for grant in fitting.granted:
            if grant.node_selector:
                beyond = fits & ~nodes.matching(grant.node_selector)
                rejections[OUT_OF_REACH] = beyond | rejections.get(OUT_OF_REACH, False)
        return rejections

    def _may_come_free(self, pod: Pod, nodes: Nodes) -> Mask:
        """Returns the nodes on which some pod has claims, and the pod's nominated node."""
        has_holders: Mask = nodes.tally(HOLDINGS, MARKS) != 0
        nominated = self._handle.nominated_node(pod)
        return has_holders | nodes.named([nominated]) if nominated else has_holders

    def _raise_errors(self, cycle: Cycle, nodes: Nodes, failing: Mask, fitting: Fitting) -> None:
        """Raises a search error only for a node that passes all other filters, as upstream."""
        if not failing.any():
            return
        names = [nodes[position].name for position in failing.nonzero()[0].tolist()]
        cycle[_IS_PROBING] = True
        try:
            others = self._handle.dry_run(cycle, names)
        finally:
            cycle[_IS_PROBING] = False
        for row in others.feasible[:1].tolist():
            fitting.choose(cycle.view, cycle.view.nodes[row])

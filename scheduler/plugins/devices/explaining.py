"""Tells `berth explain` how many devices pass each condition of a request."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Final, NamedTuple

import numpy as np

from scheduler.plugins.devices.demand import Ask, Constraint
from scheduler.plugins.devices.fitting import Fitting
from scheduler.plugins.devices.inventory import Inventory
from scheduler.plugins.devices.ledger import claim_names
from scheduler.plugins.devices.needs import NEEDS
from scheduler.plugins.devices.offers import Offers
from scheduler.plugins.devices.pools import Device, reaches
from scheduler.plugins.devices.table import NO_SITE, DeviceTable
from scheduler.sdk import (
    RESOURCE_CLAIMS,
    AboutRejection,
    Amounts,
    Cycle,
    Explanation,
    Mask,
    Node,
    Nodes,
    Pod,
    Slot,
    paced,
)

_MOST_REQUESTS: Final = 8
"""How many of a pod's requests are counted. Each costs a pass over all devices."""
_LONGEST_QUOTE: Final = 120


class _Step(NamedTuple):
    condition: str
    rows: Mask
    """The devices that meet this condition and all earlier conditions."""


@dataclass
class _Funnel:
    """The conditions of one request, or of one of its alternatives, in order."""

    ask: Ask
    steps: Sequence[_Step]
    suitable: Mask
    """The devices that could serve the request if none were in use."""

    @property
    def wanted(self) -> int:
        return max(self.ask.request.count, 1)

    def counts(self, rows: Amounts) -> list[int]:
        return [int(np.count_nonzero(each.rows[rows])) for each in self.steps]

    def in_words(self, total: int, counts: Sequence[int]) -> str:
        """Names each condition that rules out devices, until too few devices are left."""
        parts, before = [f"of {total:,} device(s)"], total
        for step, count in zip(self.steps, counts, strict=True):
            if count < before:
                parts.append(f"{count:,} {step.condition}")
            if (before := count) < self.wanted:
                break
        needs = "all that match" if self.ask.takes_all else f"{self.wanted:,}"
        found = ", ".join(parts) if len(parts) > 1 else f"there are {total:,} device(s)"
        return f"request {self.ask.name} of claim {self.ask.claim} needs {needs}: {found}"


class _Survey(NamedTuple):
    requests: Sequence[Sequence[_Funnel]]
    causes: Sequence[str]


_SURVEYS: Final = Slot[dict[Fitting, _Survey]]("the counts of devices for the pod's requests")


async def explanation(question: AboutRejection, inventory: Inventory) -> Explanation | None:
    """Explains why a node cannot meet the pod's claims."""
    cycle, node = question.cycle, question.node
    fitting = next((each.fitting for each in cycle.get(NEEDS) or () if each.is_for(node)), None)
    if fitting is None:
        return None
    if pinned := list(_allocated_elsewhere(fitting, node)):
        return Explanation(details=pinned, distance=1)
    surveys = cycle[_SURVEYS] = cycle.get(_SURVEYS) or {}
    if fitting not in surveys:
        surveys[fitting] = await _survey(cycle, fitting, inventory.table)
    requests, causes = surveys[fitting]
    table, rows = inventory.table, _rows_of(inventory.table, node)
    details, unmet = [], list[_Funnel]()
    for funnels in requests:
        if all(shortfalls := [_shortfall(each, rows, table) for each in funnels]):
            details += shortfalls
            unmet += funnels
    if not unmet:
        return Explanation(details=[_together(fitting)], causes=causes)
    if not len(rows):
        return Explanation(details=["has no devices"], causes=causes, distance=1)
    met = [min(count / each.wanted, 1) for each in unmet for count in each.counts(rows)]
    suitable = [(each, rows[each.suitable[rows]].tolist()) for each in unmet]
    contested = [table.devices[r] for each, own in suitable if len(own) >= each.wanted for r in own]
    pods = _holders(cycle, node, contested)
    return Explanation(details=details, causes=causes, pods=pods, distance=(1 - fmean(met)) / 2)


def _allocated_elsewhere(fitting: Fitting, node: Node) -> Iterator[str]:
    for grant in fitting.granted:
        if not reaches(node, grant.node_selector):
            pools = ", ".join(sorted({each.pool for each in grant.devices}))
            yield f"cannot reach the devices that claim {'/'.join(grant.claim)} has in pool {pools}"


async def _survey(cycle: Cycle, fitting: Fitting, table: DeviceTable) -> _Survey:
    """Counts devices for the requests with the fewest free devices, which are likeliest to fail."""
    nodes = cycle.view.nodes
    usage = fitting.usage(cycle.view, nodes)
    free = {ask: offers.available(usage) for ask, offers in fitting.offers.items()}
    scarcest = sorted(
        fitting.demand.requests,
        key=lambda asks: max(int(free[ask].sum()) / max(ask.request.count, 1) for ask in asks),
    )
    requests, causes = [], []
    async for asks in paced(scarcest[:_MOST_REQUESTS]):
        funnels = [_funnel(fitting.offers[ask], free[ask]) for ask in asks]
        requests.append(funnels)
        if all(everywhere := [_on_no_node(each, table, nodes) for each in funnels]):
            causes += everywhere
    return _Survey(requests, causes)


def _on_no_node(funnel: _Funnel, table: DeviceTable, nodes: Nodes) -> str:
    """Says why no node has enough devices for the request, or returns "" if some node has."""
    most = int(table.count(funnel.steps[-1].rows, nodes).max())
    if most >= funnel.wanted:
        return ""
    rows = (table.site_of_row != NO_SITE).nonzero()[0]
    counts = funnel.counts(rows)
    sentence = f"In the whole cluster, {funnel.in_words(len(rows), counts)}."
    if counts[-1] < funnel.wanted:
        return sentence
    if table.count(funnel.suitable, nodes).max() < funnel.wanted:
        return f"{sentence} No node has that many."
    return f"{sentence} The cause is fragmentation: at most {most:,} are free on one node."


def _funnel(offers: Offers, free: Mask) -> _Funnel:
    ask = offers.ask
    of_class, own = ask.device_class.spec.selectors, ask.request.selectors
    passed = [each.passed for each in offers.verdicts.values]
    depth = np.array(passed, dtype=np.int64)[offers.verdicts.codes]
    steps = [_Step(f"are of the class {ask.device_class}", depth >= len(of_class))]
    for position, each in enumerate(own, len(of_class) + 1):
        steps.append(_Step(f"match `{_quoted(each.cel.expression)}`", depth >= position))
    steps.append(_Step("have no untolerated taint", offers.selected & offers.tolerated))
    amounts = ", ".join(f"{n} {name}" for name, n in ask.request.capacity.requests.items())
    steps.append(_Step(f"can give {amounts or 'a share'}", offers.suitable))
    if not ask.request.admin_access:
        steps.append(_Step(f"have {amounts} free" if amounts else "are free", free))
    return _Funnel(ask, steps, offers.suitable)


def _quoted(expression: str) -> str:
    text = " ".join(expression.split())
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def _rows_of(table: DeviceTable, node: Node) -> Amounts:
    site = table.site_named.get(node.name)
    rows = list(site.rows) if site else []
    for reach, theirs in table.network_rows.items():
        if reaches(node, reach):
            rows += theirs
    return np.array(rows, dtype=np.int64)


def _shortfall(funnel: _Funnel, rows: Amounts, table: DeviceTable) -> str:
    """Says why the devices cannot meet this request alone, or returns "" if they can."""
    counts = funnel.counts(rows)
    words = funnel.in_words(len(rows), counts)
    matching = counts[len(funnel.ask.request.selectors)]
    if counts[-1] < (max(matching, 1) if funnel.ask.takes_all else funnel.wanted):
        return words
    left = [table.devices[row] for row in rows[funnel.steps[-1].rows[rows]].tolist()]
    for each in funnel.ask.constraints:
        if (most := _most_that_agree(each, left)) < funnel.wanted:
            return f"{words}, and at most {most:,} have {_rule(each)}"
    return ""


def _most_that_agree(constraint: Constraint, devices: Sequence[Device]) -> int:
    values = Counter(filter(None, (each.attribute(constraint.attribute) for each in devices)))
    return len(values) if constraint.is_distinct else max(values.values(), default=0)


def _rule(constraint: Constraint) -> str:
    return f"{'a distinct' if constraint.is_distinct else 'the same'} {constraint.attribute}"


def _together(fitting: Fitting) -> str:
    rules = dict.fromkeys(_rule(each) for ask in fitting.demand.asks for each in ask.constraints)
    under = f" with {' and '.join(rules)}" if rules else ""
    return f"has devices for each request, but no set of them that serves all together{under}"


def _holders(cycle: Cycle, node: Node, devices: Sequence[Device]) -> list[Pod]:
    ids = {each.id for each in devices}

    def has_any(pod: Pod) -> bool:
        claims = (cycle.view.get(RESOURCE_CLAIMS, name, pod.namespace) for name in claim_names(pod))
        return any(each.id in ids for claim in claims if claim for each in claim.allocated)

    return list(filter(has_any, cycle.view.pods_on(node.name))) if ids else []

"""On which nodes a demand can be met: by counting where that settles it, and else by a search."""

import enum
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from time import monotonic
from typing import Final

import numpy as np

from scheduler.plugins.devices.allocator import (
    AllocationError,
    Candidate,
    Choice,
    OutOfStepsError,
    Search,
)
from scheduler.plugins.devices.demand import MOST_DEVICES, Ask, Demand
from scheduler.plugins.devices.inventory import Inventory, Usage
from scheduler.plugins.devices.ledger import Grant, Used
from scheduler.plugins.devices.offers import Offers, sharable_in
from scheduler.plugins.devices.table import NETWORK_SITE, NO_SITE, Site
from scheduler.sdk import Amounts, Mask, Node, Nodes, NodeSelector, Slot, View

STEPS_PER_NODE: Final = 20_000
STEPS_PER_RUN: Final = 300_000
"""A step is one look at one device. A run of the filter takes about a second for these."""
_STEPS_PER_TURN: Final = 1_000

Order = Callable[[Node, Ask, Sequence[int]], Sequence[int]]
"""Given the rows of the devices that could serve a request, returns the order to try them in."""
DEVICE_ORDER: Final = Slot[Order]("the order in which to try the chosen node's devices")


class Verdict(enum.IntEnum):
    UNKNOWN = 0
    """The run's steps or time were used up before the node's turn."""
    FITS = 1
    FULL = 2
    CUT_OFF = 3
    ERROR = 4


class Fitting:
    """One pod's demand, and the grants that it has already. It lasts for one scheduling cycle."""

    def __init__(self, inventory: Inventory, demand: Demand, granted: tuple[Grant, ...]) -> None:
        self.demand = demand
        self.granted = granted
        self._inventory = inventory
        self._table = inventory.table
        self._steps_per_run = STEPS_PER_RUN
        self._steps_taken = 0
        taints_of = inventory.catalog.taints_of
        self.offers = {ask: Offers(ask, self._table, taints_of) for ask in demand.asks}

    def usage(self, view: View, nodes: Nodes) -> Usage:
        return self._inventory.usage(view, nodes, self.granted)

    def search_ahead(self, view: View, deadline: float) -> Iterator[None]:
        """Runs the searches in short turns, so that the filter only recalls their verdicts."""
        has_faults = any(each.faulty.any() for each in self.offers.values())
        if (self._is_settled_by_counting() and not has_faults) or self._concerns_network():
            return
        everywhere = np.ones(len(view.nodes), dtype=np.bool_)
        self._steps_per_run = min(_STEPS_PER_TURN, STEPS_PER_RUN)
        while self._steps_taken < STEPS_PER_RUN and monotonic() < deadline:
            if (self.judge(view, view.nodes, everywhere) != Verdict.UNKNOWN.value).all():
                self._steps_per_run = STEPS_PER_RUN  # for views with victims or held pods
                return
            yield

    def judge(self, view: View, nodes: Nodes, among: Mask, seconds: float = math.inf) -> Amounts:
        """Returns a `Verdict` for each node. It means nothing for those not `among` these."""
        if not self.demand.requests:
            return np.full(len(nodes), Verdict.FITS)
        usage = self.usage(view, nodes)
        has_enough = self._has_enough(nodes, lambda offers: offers.available(usage))
        verdicts = np.where(has_enough, Verdict.FITS.value, Verdict.FULL.value)
        unsettled = self._may_raise(usage, nodes)
        if not self._is_settled_by_counting():
            unsettled |= has_enough
        if (unsettled := unsettled & among).any():
            found = self._search_nodes(usage, nodes, unsettled, monotonic() + seconds)
            verdicts = np.where(unsettled, found, verdicts)
        return verdicts

    def could_ever_fit(self, nodes: Nodes) -> Mask:
        """Returns the nodes that would have enough devices for each request if none were in use."""
        return self._has_enough(nodes, lambda offers: offers.suitable)

    def copies(self, ask: Ask, view: View, *, evicting: bool) -> Amounts | None:
        """Returns at most how many such requests each node can meet, unless they share devices."""
        offers, nodes = self.offers[ask], view.nodes
        may_share = ask.request.admin_access or (offers.suitable & sharable_in(self._table)).any()
        if may_share or ask.takes_all:
            return None
        rows = offers.suitable if evicting else offers.available(self.usage(view, nodes))
        return self._table.count(rows, nodes) // max(ask.request.count, 1)

    def choose(self, view: View, node: Node, order: Order | None = None) -> Sequence[Choice] | None:
        """Returns the devices for the demand on one node, or None. The search may raise."""
        table, inventory = self._table, self._inventory
        sites = [table.site_named.get(node.name)]
        sites.append(table.sites[NETWORK_SITE] if self._concerns_network() else None)
        used = [(site, inventory.used(view, site, self.granted)) for site in sites if site]
        if order:
            try:
                return self._search(node, used, order).run()
            except (AllocationError, OutOfStepsError):
                pass  # the filter got through in the usual order
        return self._search(node, used).run()

    # Counting

    def _has_enough(self, nodes: Nodes, devices: Callable[[Offers], Mask]) -> Mask:
        """Returns the nodes on which each request, taken by itself, has enough of these devices."""
        enough = np.ones(len(nodes), dtype=np.bool_)
        for asks in self.demand.requests:
            some = np.zeros(len(nodes), dtype=np.bool_)
            for ask in asks:
                offers = self.offers[ask]
                rows = offers.suitable if ask.request.admin_access else devices(offers)
                some |= self._table.count(rows, nodes) >= max(ask.request.count, 1)
            enough &= some
        return enough

    def _is_settled_by_counting(self) -> bool:
        """Whether any devices that could each serve a request can also serve all together."""
        if len(self.demand.requests) > 1:
            return False
        for ask, offers in self.offers.items():
            if ask.constraints or ask.takes_all or ask.request.admin_access:
                return False
            if ask.request.count > 1:
                draws = self._table.column("draws", lambda device: bool(device.draws))
                if (offers.suitable & draws.where(bool)).any():
                    return False
        return True

    def _may_raise(self, usage: Usage, nodes: Nodes) -> Mask:
        """Returns the nodes on which the search might meet an error."""
        most = Counter[str]()
        for asks in self.demand.requests:
            most[asks[0].claim.name] += max(ask.request.count for ask in asks)
        if NETWORK_SITE in self._table.flawed or max(most.values(), default=0) > MOST_DEVICES:
            return np.ones(len(nodes), dtype=np.bool_)
        may_raise = np.zeros(len(nodes), dtype=np.bool_)
        if self._table.flawed:
            may_raise |= np.isin(usage.sites, list(self._table.flawed))
        for ask, offers in self.offers.items():
            rows = offers.faulty | offers.selected if ask.takes_all else offers.faulty
            if rows.any():
                may_raise |= self._table.count(rows, nodes) > 0
        return may_raise

    # Searching

    def _concerns_network(self) -> bool:
        site = self._table.sites[NETWORK_SITE]
        return self._concerns(site) if site.parts else False

    def _concerns(self, site: Site) -> bool:
        rows = slice(site.rows.start, site.rows.stop)
        matches = (each.selected[rows] | each.faulty[rows] for each in self.offers.values())
        return bool(site.flaws) or any(each.any() for each in matches)

    def _search_nodes(self, usage: Usage, nodes: Nodes, among: Mask, deadline: float) -> Amounts:
        """A verdict is kept until the node's stamp changes, unless the network has a part in it."""
        table, network = self._table, self._table.sites[NETWORK_SITE]
        memo, reaches = None, []
        if self._concerns_network():
            selectors = {*table.network_rows, *(each.reach for each in network.flaws)}
            reaches = [nodes.matching(each) for each in selectors if each]
            verdicts = np.zeros(len(nodes), dtype=np.int64)
        else:
            memo = self._inventory.memo((self.demand.key, self._inventory.catalog.taints_of))
            verdicts = memo.recall(usage)
        alike: dict[Hashable, Verdict] = {}
        most = self._steps_taken + self._steps_per_run
        for position in (among & (verdicts == Verdict.UNKNOWN)).nonzero()[0].tolist():
            site = table.sites[usage.sites.item(position)]
            own = site.number if memo or self._concerns(site) else NO_SITE
            key = own, *(each.item(position) for each in reaches)
            if key not in alike:
                if self._steps_taken >= most or monotonic() > deadline:
                    continue
                used = [(site, usage.used(position))]
                used += [] if memo else [(network, usage.used_on_network)]
                alike[key], spent = self._verdict(nodes[position], used)
                self._steps_taken += spent + sum(len(each.rows) for each, _ in used) * len(
                    self.offers
                )
            verdicts[position] = alike[key]
            if memo:
                memo.keep(usage, position, alike[key])
        return verdicts

    def _verdict(self, node: Node, used: Iterable[tuple[Site, Used]]) -> tuple[Verdict, int]:
        """Also returns the steps that it took."""
        search = None
        try:
            search = self._search(node, used)
            verdict = Verdict.FULL if search.run() is None else Verdict.FITS
        except OutOfStepsError:
            verdict = Verdict.CUT_OFF
        except AllocationError:
            verdict = Verdict.ERROR
        return verdict, STEPS_PER_NODE - search.steps if search else 0

    def _search(
        self, node: Node, used: Iterable[tuple[Site, Used]], order: Order | None = None
    ) -> Search:
        def reaches(selector: NodeSelector | None) -> bool:
            return selector is None or selector.matches(node.name, node.labels)

        table, flaws = self._table, []
        by_row: dict[Ask, dict[int, Candidate]] = {ask: {} for ask in self.offers}
        for site, use in used:
            rows: Sequence[int] = site.rows
            if site.number == NETWORK_SITE:
                groups = table.network_rows.items()
                rows = [row for reach, group in groups if reaches(reach) for row in group]
            flaws += [each for each in site.flaws if reaches(each.reach)]
            for ask, offers in self.offers.items():
                by_row[ask].update(offers.candidates(rows, use))
        candidates = {}
        for ask, found in by_row.items():
            rows = sorted(found, key=lambda row: table.devices[row].rank)
            candidates[ask] = [found[row] for row in (order(node, ask, rows) if order else rows)]
        return Search(self.demand, candidates, flaws, STEPS_PER_NODE)

"""Finds the nodes that can meet a demand: by counting where possible, otherwise by a search."""

import enum
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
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
from scheduler.plugins.devices.inventory import MIXER, Inventory, Usage
from scheduler.plugins.devices.ledger import Grant, Used
from scheduler.plugins.devices.offers import Offers, sharable_in
from scheduler.plugins.devices.pools import reaches
from scheduler.plugins.devices.table import NETWORK_SITE, NO_SITE, Site
from scheduler.sdk import Amounts, Mask, Node, Nodes, Slot, View

STEPS_PER_NODE: Final = 20_000
STEPS_PER_RUN: Final = 300_000
"""A step is one look at one device. This many steps take about a second."""
_STEPS_PER_TURN: Final = 1_000
_MOST_CANDIDATES: Final = 50_000
"""The limit for one node. Each request may match thousands of network devices."""

Order = Callable[[Node, Ask, Sequence[int]], Sequence[int]]
"""Given the rows of the devices that could serve a request, returns the order to try them in."""
DEVICE_ORDER: Final = Slot[Order]("the order in which to try the chosen node's devices")
_Uses = Sequence[tuple[Site, Used]]


class Verdict(enum.IntEnum):
    UNKNOWN = 0
    """The steps or the time ran out before this node was searched."""
    FITS = 1
    FULL = 2
    CUT_OFF = 3
    ERROR = 4


class Fitting:
    """Fits one pod's demand beside its existing grants. An instance lasts one scheduling cycle."""

    def __init__(self, inventory: Inventory, demand: Demand, granted: tuple[Grant, ...]) -> None:
        self.demand = demand
        self.granted = granted
        self.anticipated: Collection[str] = ()
        """The nodes whose abandoned claims count as deallocated."""
        self._inventory = inventory
        self._table = inventory.table
        self._steps_per_run = STEPS_PER_RUN
        self._steps_taken = 0
        taints_of = inventory.catalog.taints_of
        self.offers = {ask: Offers(ask, self._table, taints_of) for ask in demand.asks}

    def usage(self, view: View, nodes: Nodes) -> Usage:
        return self._inventory.usage(view, nodes, self.granted, self.anticipated)

    def search_ahead(self, view: View, deadline: float) -> Iterator[None]:
        """Searches in short steps during PreFilter, so that Filter finds the verdicts cached."""
        has_faults = any(each.faulty.any() for each in self.offers.values())
        may_raise = has_faults or self._flawed or self._may_be_too_many
        if self._is_settled_by_counting and not may_raise:
            return
        everywhere = np.ones(len(view.nodes), dtype=np.bool_)
        self._steps_per_run = min(_STEPS_PER_TURN, STEPS_PER_RUN)
        while self._steps_taken < STEPS_PER_RUN and monotonic() < deadline:
            if (self.judge(view, view.nodes, everywhere) != Verdict.UNKNOWN.value).all():
                self._steps_per_run = STEPS_PER_RUN  # for views with victims or held pods
                return
            yield

    def judge(self, view: View, nodes: Nodes, among: Mask, seconds: float = math.inf) -> Amounts:
        """Returns a `Verdict` for each node. Only the verdicts in the mask `among` are valid."""
        if not self.demand.requests:
            return np.full(len(nodes), Verdict.FITS)
        usage = self.usage(view, nodes)
        has_enough = self._has_enough(nodes, lambda offers: offers.available(usage))
        verdicts = np.where(has_enough, Verdict.FITS.value, Verdict.FULL.value)
        unsettled = self._may_raise(usage, nodes, has_enough)
        if not self._is_settled_by_counting:
            unsettled |= has_enough
        if (unsettled := unsettled & among).any():
            found = self._search_nodes(usage, nodes, unsettled, monotonic() + seconds)
            verdicts = np.where(unsettled, found, verdicts)
        return verdicts

    def could_ever_fit(self, nodes: Nodes) -> Mask:
        """Returns the nodes that would have enough devices for each request if none were in use."""
        return self._has_enough(nodes, lambda offers: offers.suitable)

    def copies(self, ask: Ask, view: View, *, evicting: bool) -> Amounts | None:
        """Returns how many such requests each node can meet at most, or None if unknown."""
        offers, nodes = self.offers[ask], view.nodes
        may_share = ask.request.admin_access or (offers.suitable & sharable_in(self._table)).any()
        if may_share or ask.takes_all:
            return None
        rows = offers.suitable if evicting else offers.available(self.usage(view, nodes))
        return self._table.count(rows, nodes) // max(ask.request.count, 1)

    def choose(self, view: View, node: Node, order: Order | None = None) -> Sequence[Choice] | None:
        """Returns the devices for the demand on one node, or None. Raises the search's errors."""
        used = self._used(view, node)
        if order:
            try:
                return self._search(node, used, order).run()
            except (AllocationError, OutOfStepsError):
                pass  # Filter succeeded with the default order, so fall back to that
        return self._search(node, used).run()

    # Counting

    def _has_enough(self, nodes: Nodes, devices: Callable[[Offers], Mask]) -> Mask:
        """Returns the nodes that have enough of these devices for each request separately."""
        enough = np.ones(len(nodes), dtype=np.bool_)
        for asks in self.demand.requests:
            some = np.zeros(len(nodes), dtype=np.bool_)
            for ask in asks:
                offers = self.offers[ask]
                rows = offers.suitable if ask.request.admin_access else devices(offers)
                some |= self._table.count(rows, nodes) >= max(ask.request.count, 1)
            enough &= some
        return enough

    @cached_property
    def _is_settled_by_counting(self) -> bool:
        """Whether enough devices for each request implies enough for all requests together."""
        asks = self.demand.asks
        if any(ask.constraints or ask.takes_all or ask.request.admin_access for ask in asks):
            return False
        if len(self.demand.requests) == 1 and all(ask.request.count == 1 for ask in asks):
            return True
        draws = self._table.column("draws", lambda device: bool(device.draws)).where(bool)
        seen, partitions = np.zeros_like(draws), 0
        for asks in self.demand.requests:
            own = np.logical_or.reduce([self.offers[ask].suitable for ask in asks])
            if (seen & own).any():
                return False
            seen |= own
            partitions += max(ask.request.count for ask in asks) if (own & draws).any() else 0
        return partitions <= 1

    @cached_property
    def _may_be_too_many(self) -> bool:
        """Whether some alternatives would give a claim more devices than it can have."""
        most = Counter[str]()
        for asks in self.demand.requests:
            most[asks[0].claim.name] += max(ask.request.count for ask in asks)
        return max(most.values(), default=0) > MOST_DEVICES

    @cached_property
    def _flawed(self) -> list[int]:
        """The sites whose flaws can fail the demand. An incomplete pool fails only `All`."""
        takes_all, sites = any(ask.takes_all for ask in self.offers), self._table.sites
        return [
            number
            for number in self._table.flawed
            if takes_all or any(each.duplicate for each in sites[number].flaws)
        ]

    def _may_raise(self, usage: Usage, nodes: Nodes, has_enough: Mask) -> Mask:
        """Returns the nodes on which the search might meet an error."""
        may_raise = np.full(len(nodes), self._may_be_too_many)
        if flawed := self._flawed:
            may_raise |= ~has_enough & (np.isin(usage.sites, flawed) | (NETWORK_SITE in flawed))
        for ask, offers in self.offers.items():
            rows = offers.faulty | offers.selected if ask.takes_all else offers.faulty
            if rows.any():
                may_raise |= self._table.count(rows, nodes) > 0
        return may_raise

    # Searching

    @cached_property
    def _concerned(self) -> Mask:
        """For each site, whether its devices or flaws can affect a search."""
        concerned = np.zeros(len(self._table.sites), dtype=np.bool_)
        for each in self.offers.values():
            concerned[self._table.site_of_row[each.selected | each.faulty]] = True
        concerned[self._flawed] = True
        concerned[NO_SITE] = False
        return concerned

    def _concerns_network(self) -> bool:
        return bool(self._table.sites[NETWORK_SITE].parts and self._concerned[NETWORK_SITE])

    def _used(self, view: View, node: Node) -> _Uses:
        sites = [self._table.site_named.get(node.name)]
        sites.append(self._table.sites[NETWORK_SITE] if self._concerns_network() else None)
        freed = self._inventory.abandoned(node.name) if node.name in self.anticipated else ()
        return [(s, self._inventory.used(view, s, self.granted, freed)) for s in sites if s]

    def _stamps(self, usage: Usage, nodes: Nodes) -> Amounts:
        """Returns for each node a hash of everything that a search there would read."""
        stamps: Amounts = (usage.stamps * MIXER + usage.sites) * self._concerned[usage.sites]
        if self._concerns_network():
            flaws = self._table.sites[NETWORK_SITE].flaws
            stamps = stamps * MIXER + usage.network_stamp
            for reach in filter(None, {*self._table.network_rows, *(f.reach for f in flaws)}):
                stamps += nodes.matching(reach) * hash(reach)
        return stamps

    def _search_nodes(self, usage: Usage, nodes: Nodes, among: Mask, deadline: float) -> Amounts:
        """Searches the nodes whose stamp has no cached verdict, until the budget runs out."""
        table, stamps = self._table, self._stamps(usage, nodes)
        memo = self._inventory.memo((self.demand.key, self._inventory.catalog.taints_of))
        verdicts = memo.recall(usage, stamps)
        network = [(table.sites[NETWORK_SITE], usage.used_on_network)] * self._concerns_network()
        most = self._steps_taken + self._steps_per_run
        for position in (among & (verdicts == Verdict.UNKNOWN)).nonzero()[0].tolist():
            if self._steps_taken >= most or monotonic() > deadline:
                break
            if verdicts.item(position) == Verdict.UNKNOWN:
                site = table.sites[usage.sites.item(position)]
                verdict = self._verdict(nodes[position], [(site, usage.used(position)), *network])
                alike = position if self._concerned[site.number] else stamps == stamps[position]
                verdicts[alike] = verdict
        memo.keep(usage, stamps, verdicts)
        return verdicts

    def _verdict(self, node: Node, used: _Uses) -> Verdict:
        search = None
        try:
            search = self._search(node, used, most=_MOST_CANDIDATES)
            return Verdict.FULL if search.run() is None else Verdict.FITS
        except OutOfStepsError:
            return Verdict.CUT_OFF
        except AllocationError:
            return Verdict.ERROR
        finally:
            self._steps_taken += STEPS_PER_NODE - search.steps if search else 0

    def _search(
        self, node: Node, used: _Uses, order: Order | None = None, most: float = math.inf
    ) -> Search:
        """Prepares a search. Raises `OutOfStepsError` if it has more than `most` candidates."""
        table, flaws = self._table, []
        by_row: dict[Ask, dict[int, Candidate]] = {ask: {} for ask in self.offers}
        for site, use in used:
            rows: Sequence[int] = site.rows
            if site.number == NETWORK_SITE:
                groups = table.network_rows.items()
                rows = [row for reach, group in groups if reaches(node, reach) for row in group]
                self._steps_taken += len(groups)
            flaws += [each for each in site.flaws if reaches(node, each.reach)]
            for ask, offers in self.offers.items():
                by_row[ask].update(found := dict(offers.candidates(rows, use)))
                self._steps_taken += len(rows)
                if (most := most - len(found)) < 0:
                    raise OutOfStepsError
        candidates = {}
        for ask, found in by_row.items():
            rows = sorted(found, key=lambda row: table.devices[row].rank)
            candidates[ask] = [found[row] for row in (order(node, ask, rows) if order else rows)]
        return Search(self.demand, candidates, flaws, STEPS_PER_NODE)

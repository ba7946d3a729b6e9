"""Computes nodes' free GPUs without and with the pod, for a device plugin or a DRA driver."""

from collections.abc import Iterator
from typing import Final

import numpy as np

from scheduler.plugins.devices.demand import Ask
from scheduler.plugins.devices.fitting import Fitting
from scheduler.plugins.devices.inventory import Usage
from scheduler.plugins.devices.packing.cards import Cards
from scheduler.plugins.devices.packing.waste import STEPS, Floats, FreeGpus, Waste
from scheduler.sdk import Amounts

_MOST_ASKS: Final = 8
"""The most requests and subrequests of a pod that affect its score."""


def both_ways(free: Amounts, wanted: int) -> Floats:
    """Returns two rows: what is free without the pod, and with it."""
    left: Floats = np.maximum(free - np.array([[0.0], [float(wanted)]]), 0)
    return left


def from_device_plugin(allocatable: Amounts, free: Amounts, wanted: int) -> FreeGpus:
    whole = both_ways(free, wanted)
    return FreeGpus(whole, whole, np.zeros(whole.shape), allocatable)


class DriverSupply:
    """One driver's cards on the nodes at the given positions."""

    def __init__(self, cards: Cards, driver: str, usage: Usage, positions: Amounts) -> None:
        rows, owners = cards.read(usage, positions)
        is_theirs = cards.driver_of[rows] == cards.drivers[driver]
        self._cards, self._usage, self._nodes = cards, usage, len(positions)
        self._rows, self._owners = rows[is_theirs], owners[is_theirs]

    def free_gpus(self, fitting: Fitting | None, waste: Waste) -> FreeGpus:
        rows, owners, nodes = self._rows, self._owners, self._nodes
        left = self._cards.left[rows]
        after = self._after(left, fitting, waste) if fitting else left
        both, cells = np.concatenate([left, after]), np.concatenate([owners, owners + nodes])
        amount, whole, in_remainders = (
            np.bincount(cells, each, 2 * nodes).astype(np.float64).reshape(2, nodes)
            for each in (both / STEPS, both == STEPS, waste.of_card[both])
        )
        cards = np.bincount(owners[self._cards.card_of[rows] == rows], minlength=nodes)
        return FreeGpus(amount, whole, in_remainders, cards)

    def _after(self, left: Amounts, fitting: Fitting, waste: Waste) -> Amounts:
        """Estimates the free steps once each request has its best cards, ignoring constraints."""
        rows, owners, left = self._rows, self._owners, left.copy()
        card_of = np.arange(len(rows)) + self._cards.card_of[rows] - rows
        is_free, is_unmet = self._usage.free[rows], np.ones(self._nodes, dtype=np.bool_)
        for ask, is_first in _asks(fitting):
            offers, count = fitting.offers[ask], ask.request.count
            sizes, there = self._cards.sizes(offers, rows), left[card_of]
            fits = is_free & offers.suitable[rows] & (there >= sizes)
            found = np.bincount(owners[fits], minlength=self._nodes)
            is_unmet |= is_first
            is_met = is_unmet & (found >= count)
            is_unmet &= ~is_met
            chosen = (fits & is_met[owners]).nonzero()[0]
            if not ask.takes_all:
                # A rise lies between -2 and 2, so this sorts by node first.
                keys = 4 * owners[chosen] + waste.rise_on_cards(there[chosen], sizes[chosen])
                chosen = chosen[keys.argsort()]
                nodes = owners[chosen]
                chosen = chosen[np.arange(len(chosen)) - nodes.searchsorted(nodes) < count]
            np.subtract.at(left, card_of[chosen], sizes[chosen])
        return np.maximum(left, 0)


def _asks(fitting: Fitting) -> Iterator[tuple[Ask, bool]]:
    """Yields the asks that use devices, each with whether it is its request's first choice."""
    firsts = {asks[0] for asks in fitting.demand.requests[:_MOST_ASKS]}
    for ask in fitting.demand.asks[:_MOST_ASKS]:
        if not ask.request.admin_access:
            yield ask, ask in firsts

"""Orders the chosen node's devices for the search, which decides the pod's card."""

from collections.abc import Sequence

import numpy as np

from scheduler.plugins.devices.ledger import Used
from scheduler.plugins.devices.offers import Offers
from scheduler.plugins.devices.packing.cards import Cards
from scheduler.plugins.devices.packing.waste import Waste
from scheduler.plugins.devices.pools import Device
from scheduler.plugins.devices.table import Site


def best_first(
    rows: Sequence[int], offers: Offers, cards: Cards, site: Site, used: Used, waste: Waste
) -> list[int]:
    """Orders some of a site's rows by the rise in waste on their cards.

    On the best card, a partition goes first if it overlaps the fewest free partitions.
    """
    devices, array = cards.table.devices, np.array(rows)
    card_of = cards.card_of[array]
    left = np.array(cards.left_at(site, used))[card_of - site.rows.start]
    sizes = cards.sizes(offers, array)
    is_open = (left >= sizes) & [used.is_free(devices[row]) for row in rows]
    rises = np.where(is_open, waste.rise_on_cards(left, sizes), np.inf)
    best, overlaps = card_of[rises.argmin()], np.zeros(len(rows))
    if devices[best].draws:
        siblings = (devices[row] for row in site.rows if cards.card_of[row] == best)
        free = list(filter(used.is_free, siblings))
        for index in (is_open & (card_of == best)).nonzero()[0].tolist():
            overlaps[index] = _blocked(devices[rows[index]], free, used)
    ordered: list[int] = array[np.lexsort([overlaps, card_of, rises])].tolist()
    return ordered


def _blocked(partition: Device, others: Sequence[Device], used: Used) -> int:
    """Counts the partitions for which too little of some counter would be left."""
    drawn = {
        each.counter: each.amount + used.counters.get(each.counter, 0) for each in partition.draws
    }
    return sum(
        any(drawn.get(each.counter, 0) + each.amount > each.limit for each in other.draws)
        for other in others
    )

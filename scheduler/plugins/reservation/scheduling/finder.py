"""Finds an owner's `Offers`, and caches the costly ones for the next owner of the same kind."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Final

from scheduler.plugins.reservation.cache import Entry, ReservationCache
from scheduler.plugins.reservation.model.objects import RESERVATIONS
from scheduler.plugins.reservation.scheduling.affinity import OTHER_NAME, Constraints
from scheduler.plugins.reservation.scheduling.offers import Offers
from scheduler.plugins.reservation.use import Use
from scheduler.sdk import Pod, View

_FEW: Final = 16
"""Offers from fewer Reservations are cheap to find, so they are not cached."""
_MOST_KEPT: Final = 8


class OfferFinder:
    def __init__(self, cache: ReservationCache) -> None:
        self._cache = cache
        self._kept: dict[Hashable, Offers] = {}

    def find(
        self, constraints: Constraints, view: View, planned: Mapping[str, Mapping[Entry, Use]]
    ) -> Offers:
        cache, pod = self._cache, constraints.pod
        rules = cache.by_owner.rules_of(pod)
        owned: Sequence[Collection[Entry]] = [cache.by_owner.values_of(rule) for rule in rules]
        if constraints.affinity and (name := constraints.affinity.name):
            named = view.get(RESERVATIONS, name)
            entry = cache.entries.get(named.uid) if named else None
            owned = [[entry]] if entry and any(entry in each for each in owned) else []
        marked_uid = pod.uid if cache.is_kept_for(pod) else None
        key = rules, constraints.key, marked_uid
        offers = self._kept.pop(key, None) or Offers(cache, constraints, marked_uid)
        offers.refresh(view, owned, planned)
        if sum(map(len, owned)) >= _FEW:
            self._kept[key] = offers
            if len(self._kept) > _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
        return offers


def objections_to(pod: Pod, offers: Offers, cache: ReservationCache) -> str:
    """Says how many of the pod's Reservations are unusable for each reason."""
    counts, affinity = dict(offers.objections), offers.constraints.affinity
    total = len(cache.by_owner.find(pod))
    if affinity and affinity.name:
        counts[OTHER_NAME] = total - len(offers.uses) - sum(counts.values())
    parts = [f"{count} Reservation(s) {what}" for what, count in counts.items() if count]
    return ", ".join([*parts, f"{total} Reservation(s) matched owner total"])

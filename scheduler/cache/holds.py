"""Tracks the room that is held for nominated pods, for planned pods and by stand-ins.

A stand-in is a placed pod, so every view counts it. Nominated pods (nominees) and planned pods are
in no view: they are added to a view only to filter a pod that they outrank.

A planned pod belongs to a plugin's hold that has a priority. It affects the filtering of every
node, as a placed pod does. A nominee affects only its own node.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import count, islice
from typing import Any, Final

from scheduler.cache.placed_pods import PlacedPods
from scheduler.cache.ranked_pods import RANK_BITS, RankedPods
from scheduler.cache.rows import Rows
from scheduler.model.frozen import EMPTY
from scheduler.sdk import Claims, HeldPod, Hold, Pod, Tally

_ABOVE_ALL: Final = 2**31
"""Above the priority of any pod."""
_AGE_BITS: Final = RANK_BITS - 33
_URGENT: Final = 1 << (_AGE_BITS - 1)


def rank_of(pod: Pod) -> int:
    """Returns the lowest rank of the holds that the pod must respect."""
    return _first_rank(min(pod.priority, _ABOVE_ALL - 1))


def _first_rank(priority: float) -> int:
    return int(min(max(priority, -_ABOVE_ALL), _ABOVE_ALL) + _ABOVE_ALL) << _AGE_BITS


def _covers(held: HeldPod, nominee: Pod) -> bool:
    """Whether the hold already keeps the nominee's room from all the pods that it outranks."""
    outranks = held.hold.priority is None or held.hold.priority >= nominee.priority
    return outranks and held.pod.node_name == nominee.node_name


class Holds:
    """Ranks holds by priority, then urgency, then age. A hold exists while it has pods."""

    def __init__(self, rows: Rows, tallies: Sequence[Tally[Any]]) -> None:
        self.nominated = RankedPods(rows, tallies)
        self.planned = RankedPods(rows, tallies)
        self.pods: dict[str, HeldPod] = {}
        """The planned pods and the stand-ins, by UID."""
        self.members: dict[Hold, dict[str, None]] = {}
        """The UIDs of each hold's pods."""
        self.is_idle = True
        """Whether no pod is nominated or planned."""
        self.yet_to_claim: dict[str, None] = {}
        """The UIDs of nominees whose claims are unknown, such as those read from pods' status."""
        self._nominees: dict[str, HeldPod] = {}
        self._ranks: dict[Hold, int] = {}
        self._by_rank: dict[int, Hold] = {}
        self._ages = count(_URGENT - 1, -1)

    # Changing

    def put(self, held: HeldPod) -> HeldPod | None:
        """Adds a planned pod or a stand-in. Returns what was held for that UID before."""
        uid, hold = held.pod.uid, held.hold
        old = self.pods.get(uid)
        if old and old.hold is not hold:
            self.remove(uid)
        self.pods[uid] = held
        self.members.setdefault(hold, {})[uid] = None
        if hold.priority is not None:
            if hold not in self._ranks:
                age = next(self._ages) + _URGENT * hold.urgent
                rank = self._ranks[hold] = _first_rank(hold.priority) + age
                self._by_rank[rank] = hold
            self.planned.put(held.pod, held.claims, self._ranks[hold])
            self._recount_nominee(uid)
        return old

    def remove(self, uid: str) -> HeldPod:
        held = self.pods.pop(uid)
        del self.members[held.hold][uid]
        if not self.members[held.hold]:
            del self.members[held.hold]
            if held.hold in self._ranks:
                del self._by_rank[self._ranks.pop(held.hold)]
        self.planned.remove(uid)
        self._recount_nominee(uid)
        return held

    def nominate(self, old: Pod | None, new: Pod | None) -> None:
        """Updates a nomination. The pod's claims are kept unless its node changes.

        Both pods have their nominated node as their `node_name`.
        """
        before = self._nominees.pop(old.uid) if old else None
        if before and not (new and before.pod.node_name == new.node_name):
            self.yet_to_claim.pop(before.pod.uid, None)
            before = None
        if new:
            if before is None:
                self.yet_to_claim[new.uid] = None
            claims = before.claims if before else EMPTY
            hold = Hold(f"the nominated pod {new}", priority=new.priority)
            self._nominees[new.uid] = HeldPod(new, claims, hold)
        if pod := new or old:
            self._recount_nominee(pod.uid)

    def claim_for_nominee(self, uid: str, claims: Claims) -> None:
        self.yet_to_claim.pop(uid, None)
        if (nominee := self._nominees.get(uid)) and nominee.claims != claims:
            self._nominees[uid] = HeldPod(nominee.pod, claims, nominee.hold)
            self._recount_nominee(uid)

    def _recount_nominee(self, uid: str) -> None:
        """Counts the pod's nomination, unless a hold already covers it."""
        nominee, planned = self._nominees.get(uid), self.pods.get(uid)
        if nominee and not (planned and _covers(planned, nominee.pod)):
            self.nominated.put(nominee.pod, nominee.claims, rank_of(nominee.pod))
        else:
            self.nominated.remove(uid)
        self.is_idle = not (self._nominees or self._ranks)

    # Reading

    def on(self, node_name: str, placed: PlacedPods) -> list[HeldPod]:
        """Returns the node's stand-ins among the `placed` pods, its planned pods and nominees."""
        stand_ins = (pod for pod in placed.pods_on(node_name).values() if pod.stand_in_of)
        return [
            *(self._of_stand_in(pod) for pod in stand_ins),
            *map(self.pods.__getitem__, self.planned.everything.pods_on(node_name)),
            *map(self._nominees.__getitem__, self.nominated.everything.pods_on(node_name)),
        ]

    def planned_against(self, pod: Pod, usable: Mapping[Hold, bool]) -> PlacedPods | None:
        """Returns the planned pods whose room the pod must not take. See `Cycle` for `usable`."""
        return self.planned.at_or_above(*self._bounds(pod, usable))

    def only_one_against(self, pod: Pod, usable: Mapping[Hold, bool]) -> Hold | None:
        """Returns the hold of the pods in `planned_against`, if they all belong to one hold."""
        ranks = list(islice(self.planned.ranks(*self._bounds(pod, usable)), 2))
        return self._by_rank[ranks[0]] if len(ranks) == 1 else None

    def pods_of(self, hold: Hold) -> PlacedPods:
        return self.planned.at(self._ranks[hold])

    def _bounds(self, pod: Pod, usable: Mapping[Hold, bool]) -> tuple[int, Collection[int]]:
        """Returns the lowest rank that the pod must respect, and the exceptions above it."""
        if held := self.pods.get(pod.uid):
            usable = {**usable, held.hold: False}
        lowest, exempt = rank_of(pod), set()
        for hold, is_borrowed in usable.items():
            if (rank := self._ranks.get(hold)) is not None:
                exempt.add(rank)
                # At equal priority the older hold wins, so two holds cannot block each other.
                if not is_borrowed and hold.priority == pod.priority:
                    lowest = max(lowest, rank)
        return lowest, exempt

    def _of_stand_in(self, pod: Pod) -> HeldPod:
        # A stand-in is unknown while it is being bound, or exists only in an overlay.
        known = self.pods.get(pod.uid)
        if known is None:
            return HeldPod(pod, EMPTY, Hold(pod.stand_in_of))
        return HeldPod(pod, known.claims, known.hold)

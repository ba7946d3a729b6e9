"""Stores the placed pods, and keeps their tallies and query matches up to date."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Set
from functools import cached_property, lru_cache
from itertools import compress
from operator import attrgetter
from typing import Any, Final

from msgspec import Struct

from scheduler.cache.count_sums import ColumnCounts, CountsSum
from scheduler.cache.counts import Counts
from scheduler.cache.lru import Lru
from scheduler.cache.matches import Matches, PodClass
from scheduler.cache.rows import Rows
from scheduler.model.frozen import EMPTY, freeze
from scheduler.sdk import POD_SLOTS, Amounts, Claims, PluginError, Pod, Resources, Tally


@lru_cache(maxsize=4096)
def _with_slot(requests: Resources) -> Resources:
    return freeze({**requests, POD_SLOTS: requests.get(POD_SLOTS, 1)})


def charge(pod: Pod) -> Resources:
    """Returns the pod's requests plus one pod slot. Only a stand-in can request another number."""
    return _with_slot(pod.requests)


@lru_cache(maxsize=4096)
def _at_priority(requests: Resources, priority: int) -> Mapping[tuple[str, int], int]:
    charged = _with_slot(requests)
    return freeze({(resource, priority): amount for resource, amount in charged.items()})


REQUESTED: Final = Tally(charge)
EVICTABLE: Final[Tally[tuple[str, int]]] = Tally(
    lambda pod: None if pod.stand_in_of else _at_priority(pod.requests, pod.priority),
    index=lambda key: key[:1],
)
"""Requests by resource and priority, indexed by resource."""
STAND_INS: Final = Tally(lambda pod: charge(pod) if pod.stand_in_of else None)
"""The part of `REQUESTED` that comes from stand-ins."""
UNCOUNTED: Final = Tally[Tally[Any]]()
"""Counts the pods for which each tally raised. That tally is too low on those pods' nodes."""

Entries = tuple[Mapping[Any, int], ...]
_node_and_class: Final = attrgetter("node_name", *PodClass.__struct_fields__)


class Placed(Struct, frozen=True, gc=False):
    pod: Pod
    entries: Entries
    """What the pod added to each tally, so that its removal subtracts exactly that."""


class PlacedPods:
    """Pods on nodes, and their tallies. With a parent, only the differences are stored."""

    def __init__(
        self, rows: Rows, tallies: Iterable[Tally[Any]], parent: "PlacedPods | None" = None
    ) -> None:
        self._rows = rows
        self._parent = parent
        self._tallies = tuple(tallies)
        self._counts: dict[Tally[Any], Counts[Any]] = {}  # made, or forked, on first use
        self.own: dict[str, Placed | None] = {}
        """The pods by UID. None hides a pod of the parent."""
        self._on_node: dict[str, dict[str, Pod]] = {}
        self._latest: Entries = (EMPTY,) * len(self._tallies)
        """The last pod's entries, which the next one is likely to share."""
        self.changes = 0
        """How many times the counts have changed. Updates that leave them equal are not counted."""

    @cached_property
    def matches(self) -> Matches:
        return Matches(self._rows, self._parent.matches if self._parent else None)

    @property
    def root(self) -> "PlacedPods":
        return self._parent.root if self._parent else self

    def fork(self) -> "PlacedPods":
        return PlacedPods(self._rows, self._tallies, self)

    def of(self, members: Iterable[Placed]) -> "PlacedPods":
        """Returns a new set, with the same tallies and only these pods."""
        pods = PlacedPods(self._rows, self._tallies)
        for placed in members:
            pods.restore(placed)
        return pods

    def get(self, uid: str) -> Placed | None:
        if self._parent is None or uid in self.own:
            return self.own.get(uid)
        return self._parent.get(uid)

    def differing(self, uids: Set[str]) -> Set[str]:
        """Returns the UIDs among `uids` that some overlay has added, changed or removed."""
        if self._parent is None:
            return frozenset()
        return (self.own.keys() & uids) | self._parent.differing(uids)

    def pods_on(self, node_name: str) -> Mapping[str, Pod]:
        if self._parent is None or node_name in self._on_node:
            return self._on_node.get(node_name, EMPTY)
        return self._parent.pods_on(node_name)

    def counts(self, tally: Tally[Any]) -> Counts[Any]:
        if tally in self._counts:
            return self._counts[tally]
        if self._parent:
            return self._parent.counts(tally)
        if tally not in self._tallies:
            raise PluginError("a tally must be named in the plugin's `tallies` before it is used")
        return self._counts.setdefault(tally, Counts(self._rows, tally.index))

    def put(self, pod: Pod, claims: Claims = EMPTY) -> None:
        """Adds a pod to `pod.node_name`, in place of an earlier version of it."""
        old = self.get(pod.uid)
        self._latest = self._entries(pod, claims, old.entries if old else self._latest)
        self.restore(Placed(pod, self._latest))

    def as_held(self, pod: Pod, claims: Claims) -> Placed:
        """Returns a held pod's entries.

        The pod is not evictable, and failed tallies are ignored.
        """
        entries = zip(self._tallies, self._entries(pod, claims, self._latest), strict=True)
        return Placed(pod, tuple([EMPTY if t in (EVICTABLE, UNCOUNTED) else e for t, e in entries]))

    def refresh(self, pod: Pod) -> None:
        """Stores a newer version of a pod whose counts are known to be the same."""
        if old := self.get(pod.uid):
            self.own[pod.uid] = Placed(pod, old.entries)
            self._own_pods_on(pod.node_name)[pod.uid] = pod

    def by_tally(self, placed: Placed) -> Mapping[Tally[Any], Mapping[Any, int]]:
        return dict(zip(self._tallies, placed.entries, strict=True))

    def entries_of(self, pods: Iterable[Placed], tally: Tally[Any]) -> list[Mapping[Any, int]]:
        position = self._tallies.index(tally)
        return [each.entries[position] for each in pods]

    def failed_tallies(self, uid: str) -> Collection[Tally[Any]]:
        """The tallies that could not count this pod."""
        placed = self.get(uid)
        return placed.entries[self._tallies.index(UNCOUNTED)] if placed else ()

    def withhold(self, resource: str, amounts: Amounts) -> None:
        self.changes += 1
        withheld = ColumnCounts[str](self._rows, {resource: amounts}.get)
        self._counts[REQUESTED] = CountsSum([self.counts(REQUESTED), withheld]).fork()

    def restore(self, new: Placed) -> None:
        """Adds a pod whose entries are already known, in place of an earlier version."""
        pod = new.pod
        old = self.get(pod.uid)
        if old and old.entries == new.entries and _node_and_class(old.pod) == _node_and_class(pod):
            self._own_pods_on(pod.node_name)[pod.uid] = pod
        else:
            if old:
                self.remove(pod.uid)
            self._own_pods_on(pod.node_name)[pod.uid] = pod
            self._count(new, 1)
        self.own[pod.uid] = new

    def remove(self, uid: str) -> None:
        old = self.get(uid)
        if old is None:
            return
        self._count(old, -1)
        neighbours = self._own_pods_on(old.pod.node_name)
        del neighbours[uid]
        if self._parent:
            self.own[uid] = None
            return
        del self.own[uid]
        if not neighbours:
            del self._on_node[old.pod.node_name]

    def _own_pods_on(self, node_name: str) -> dict[str, Pod]:
        if node_name not in self._on_node:
            self._on_node[node_name] = dict(self.pods_on(node_name))
        return self._on_node[node_name]

    def _count(self, placed: Placed, sign: int) -> None:
        self.changes += 1
        node_name, entries = placed.pod.node_name, placed.entries
        for tally, amounts in compress(zip(self._tallies, entries, strict=True), entries):
            if tally not in self._counts:
                counts = self.counts(tally)
                self._counts[tally] = counts.fork() if self._parent else counts
            self._counts[tally].add(node_name, amounts, sign)
        self.matches.add(placed.pod, sign)

    def _entries(self, pod: Pod, claims: Claims, likely: Entries) -> Entries:
        """Returns what the pod adds to each tally. A tally that fails is marked in `UNCOUNTED`."""
        unlike: dict[Tally[Any], Mapping[Any, int]] = {}
        failed: tuple[Tally[Any], ...] = ()
        for tally, guess in zip(self._tallies, likely, strict=True):
            try:
                entry = (tally.count and tally.count(pod)) or EMPTY
                if claims and tally in claims:
                    entry = _with_claim(entry, claims[tally])
                if entry is not guess and entry != guess:
                    unlike[tally] = _checked(tally, freeze(entry))
            except Exception:
                failed += (tally,)
                unlike[tally] = EMPTY
        if failed:
            unlike[UNCOUNTED] = _checked(UNCOUNTED, freeze(dict.fromkeys(failed, 1)))
        return _shared(tuple(map(unlike.get, self._tallies, likely))) if unlike else likely


def fault_of(tally: Tally[Any], pod: Pod, claims: Claims = EMPTY) -> Exception | None:
    """Returns the exception that the tally raises for this pod, or None."""
    try:
        entry = (tally.count and tally.count(pod)) or EMPTY
        _checked(tally, freeze(_with_claim(entry, claims[tally]) if tally in claims else entry))
    except Exception as error:
        return error
    return None


def _with_claim(entry: Mapping[Any, int], claim: Mapping[Any, int]) -> Mapping[Any, int]:
    total = Counter(entry)
    total.update(claim)
    return total


_SHARED: Final = Lru[tuple[int, ...], Entries](4096)


def _shared(entries: Entries) -> Entries:
    """Interns the tuple, since a tuple for each pod would dominate garbage collection."""
    # `_checked` has made equal entries the same object, and the stored value keeps it alive.
    key = tuple(map(id, entries))
    if (known := _SHARED.recall(key)) is None:
        _SHARED.keep(key, known := entries)
    return known


@lru_cache(maxsize=4096)  # the cache also lets similar pods share their entries
def _checked(tally: Tally[Any], entry: Mapping[Any, int]) -> Mapping[Any, int]:
    for key, amount in entry.items():
        if not isinstance(amount, int):
            raise TypeError(f"the amount for {key!r} is {amount!r}, not an integer")
        if tally.index:
            frozenset(tally.index(key))
    return entry

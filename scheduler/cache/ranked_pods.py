"""Stores held pods by rank, so that all pods at or above a rank can be read as one set."""

from bisect import bisect_left, insort
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Final

from scheduler.cache.lru import Lru
from scheduler.cache.placed_pods import Placed, PlacedPods
from scheduler.cache.rows import Rows
from scheduler.cache.sums import PlacedPodsSum
from scheduler.sdk import Claims, Pod, Tally

RANK_BITS: Final = 80
"""A rank is an integer from 0 up that fits in this many bits."""
_BLOCKS_KEPT: Final = 256
_SELECTIONS_KEPT: Final = 16


class RankedPods:
    """Counts pods in blocks, as a segment tree does. A block's ranks share their high bits.

    Any range of n ranks is the sum of about log(n) blocks. A block is built when it is first
    needed, and kept up to date from then on.
    """

    def __init__(self, rows: Rows, tallies: Sequence[Tally[Any]]) -> None:
        self._rows = rows
        self.everything = PlacedPods(rows, tallies)
        self.version = 0
        self._ranks: list[int] = []  # sorted
        self._by_rank: dict[int, dict[str, Placed]] = {}
        self._rank_of: dict[str, int] = {}
        self._blocks = Lru[tuple[int, int], PlacedPods](_BLOCKS_KEPT)
        """The blocks, keyed by the number of low bits that they ignore and by their high bits."""
        self._widths: set[int] = set()
        self._selections = Lru[tuple[int, ...], PlacedPods](_SELECTIONS_KEPT)

    def put(self, pod: Pod, claims: Claims, rank: int) -> None:
        self.remove(pod.uid)
        placed = self.everything.as_held(pod, claims)
        if rank not in self._by_rank:
            insort(self._ranks, rank)
        self._by_rank.setdefault(rank, {})[pod.uid] = placed
        self._rank_of[pod.uid] = rank
        for block in self._changing(rank):
            block.restore(placed)

    def remove(self, uid: str) -> None:
        if (rank := self._rank_of.pop(uid, None)) is None:
            return
        for block in self._changing(rank):
            block.remove(uid)
        del self._by_rank[rank][uid]
        if not self._by_rank[rank]:
            del self._by_rank[rank], self._ranks[bisect_left(self._ranks, rank)]
        if not self._ranks:
            self._blocks.clear()
            self._widths.clear()

    def reaches(self, rank: int) -> bool:
        """Whether any pod has this rank or a higher one."""
        return bool(self._ranks) and self._ranks[-1] >= rank

    def at_or_above(self, rank: int, but: Collection[int] = ()) -> PlacedPods | None:
        """Returns the pods from this rank up, if any. Each rank in `but` must have pods."""
        if not self.reaches(rank):
            return None
        start = bisect_left(self._ranks, rank)
        gaps = sorted({bisect_left(self._ranks, each) for each in but if each >= rank})
        if not (start or gaps):
            return self.everything
        if len(gaps) == len(self._ranks) - start:
            return None
        key = self._rows.layout, start, *gaps
        if (selection := self._selections.recall(key)) is None:
            spans = zip([start, *(gap + 1 for gap in gaps)], [*gaps, len(self._ranks)], strict=True)
            parts = [block for span in spans for block in self._blocks_of(*span)]
            selection = PlacedPodsSum(parts) if len(parts) > 1 else parts[0]
            self._selections.keep(key, selection)
        return selection

    def at(self, rank: int) -> PlacedPods:
        position = bisect_left(self._ranks, rank)
        return self._block(0, position, position + 1)

    def ranks(self, lowest: int, but: Collection[int] = ()) -> Iterator[int]:
        """Yields the ranks of the pods of `at_or_above`, the highest first."""
        for rank in reversed(self._ranks):
            if rank < lowest:
                return
            if rank not in but:
                yield rank

    def _changing(self, rank: int) -> list[PlacedPods]:
        """Notes a change to a pod of this rank, and returns the sets that count such a pod."""
        self.version += 1
        self._selections.clear()
        blocks = (self._blocks.get((bits, rank >> bits)) for bits in self._widths)
        return [self.everything, *filter(None, blocks)]

    def _blocks_of(self, start: int, stop: int) -> Iterator[PlacedPods]:
        """Yields blocks that together hold exactly the ranks in `_ranks[start:stop]`."""
        ranks = self._ranks
        while start < stop:
            first = ranks[start]
            outside = [ranks[at] for at in (start - 1, stop) if 0 <= at < len(ranks)]
            widest = min(((first ^ each).bit_length() - 1 for each in outside), default=RANK_BITS)
            end = bisect_left(ranks, ((first >> widest) + 1) << widest)
            yield self._block((first ^ ranks[end - 1]).bit_length(), start, end)
            start = end

    def _block(self, bits: int, start: int, stop: int) -> PlacedPods:
        key = bits, self._ranks[start] >> bits
        if (block := self._blocks.recall(key)) is None:
            members = (p for rank in self._ranks[start:stop] for p in self._by_rank[rank].values())
            self._blocks.keep(key, block := self.everything.of(members))
            self._widths.add(bits)
        return block

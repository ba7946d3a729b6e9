"""What has been tried for each preemptor, so that it does not evict again and again in vain."""

from dataclasses import dataclass
from typing import Final

from scheduler.sdk import Eviction

_FORGET_AFTER: Final = 3600
_MOST_KEPT: Final = 10_000


@dataclass
class Past:
    last_seen: float
    eviction: Eviction | None = None
    """The latest, until it is known how it turned out."""
    neighbours: frozenset[str] = frozenset()
    """The UIDs of the pods that were on the node then."""
    times_robbed: int = 0
    paused_until: float = 0
    why_paused: str = ""


class History:
    """Nothing says when a pod is bound or deleted elsewhere, so entries simply age out."""

    def __init__(self) -> None:
        self._by_uid: dict[str, Past] = {}  # the least recently seen first

    def of(self, uid: str, now: float) -> Past:
        """A blank one, which is not kept, for a pod that has evicted nothing."""
        if (past := self._by_uid.get(uid)) is None:
            return Past(now)
        self.keep(uid, past, now)
        return past

    def keep(self, uid: str, past: Past, now: float) -> None:
        past.last_seen = now
        self._by_uid.pop(uid, None)
        self._by_uid[uid] = past
        while True:
            oldest, its_past = next(iter(self._by_uid.items()))
            if len(self._by_uid) <= _MOST_KEPT and now - its_past.last_seen <= _FORGET_AFTER:
                return
            del self._by_uid[oldest]

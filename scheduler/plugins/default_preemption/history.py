"""Each preemptor's earlier evictions, kept so that it does not evict repeatedly to no effect."""

from dataclasses import dataclass
from typing import Final

from scheduler.sdk import Eviction

_FORGET_AFTER: Final = 3600
_MOST_KEPT: Final = 10_000


@dataclass
class PreemptorState:
    last_seen: float
    eviction: Eviction | None = None
    """The latest eviction, until its outcome is known."""
    neighbours: frozenset[str] = frozenset()
    """The UIDs of the pods that were on the node at the time of that eviction."""
    times_room_taken: int = 0
    paused_until: float = 0
    why_paused: str = ""


class PreemptorHistory:
    """Entries expire by age and number, as the plugin does not watch for the pods' end."""

    def __init__(self) -> None:
        self._by_uid: dict[str, PreemptorState] = {}  # the least recently seen first

    def of(self, uid: str, now: float) -> PreemptorState:
        """The pod's state. A pod that has evicted nothing gets a new one, which is not stored."""
        if (state := self._by_uid.get(uid)) is None:
            return PreemptorState(now)
        self.keep(uid, state, now)
        return state

    def keep(self, uid: str, state: PreemptorState, now: float) -> None:
        state.last_seen = now
        self._by_uid.pop(uid, None)
        self._by_uid[uid] = state
        while True:
            oldest, oldest_state = next(iter(self._by_uid.items()))
            if len(self._by_uid) <= _MOST_KEPT and now - oldest_state.last_seen <= _FORGET_AFTER:
                return
            del self._by_uid[oldest]

"""An overlay that takes pods off only when it is read."""

from collections.abc import Iterable

from scheduler.cache.view import CacheView, OverlayView


class Deferred(OverlayView):
    """For hooks that seldom look at their view, such as `judge_victim`."""

    def __init__(self, parent: CacheView, absent: Iterable[str]) -> None:
        """Pods are named by UID."""
        super().__init__(parent)
        self.incremental = None
        self._to_remove = dict.fromkeys(absent)

    def take_off(self, uid: str) -> None:
        self._to_remove[uid] = None
        self.version += 1

    def put_back(self, uid: str) -> None:
        if uid in self._to_remove:
            del self._to_remove[uid]
        elif placed := self.parent.placed_pods.get(uid):
            self._placed_pods.restore(placed)
        self.version += 1

    def check_current(self) -> None:
        """Every read of the view comes through here."""
        super().check_current()
        while self._to_remove:
            self._placed_pods.remove(self._to_remove.popitem()[0])

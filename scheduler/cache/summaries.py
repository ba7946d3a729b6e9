"""The instances of plugins' `Summary` classes, and what becomes of one whose `update` raises."""

import logging
from typing import Generic

from scheduler.model.kind import Object
from scheduler.sdk.view import S

log = logging.getLogger(__name__)


class Subscription(Generic[S]):
    """One instance of a summary, which goes on hearing of changes after a fault."""

    def __init__(self, instance: S) -> None:
        self.instance = instance
        self.has_failed = False
        """If so, the instance may be half updated."""
        self._last_taken: dict[tuple[type, str, str], Object | None] = {}
        """For each object whose latest version made `update` raise, the version before."""

    def update(self, old: Object | None, new: Object | None) -> None:
        obj = new or old
        assert obj is not None
        key = type(obj), obj.namespace, obj.name
        is_repeat = key in self._last_taken
        old = self._last_taken.pop(key, old)
        try:
            if old or new:
                self.instance.update(old, new)
        except Exception as error:
            if new:
                self._last_taken[key] = old
            if not is_repeat:
                trace = None if self.has_failed else error
                name = type(self.instance).__name__
                log.error("summary %s missed a change to %s: %r", name, obj, error, exc_info=trace)
            self.has_failed = True

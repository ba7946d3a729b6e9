"""Logs the queries that leave some nodes out."""

import heapq
import logging
from collections.abc import Set

log = logging.getLogger(__name__)


class Shortfalls:
    def __init__(self, source: str) -> None:
        self._source = source
        self._answered: dict[str, Set[str]] = {}
        """For each query that is short, the nodes that its last reply had."""

    def check(self, query: str, expected: Set[str], missing: Set[str]) -> None:
        """Logs when a query becomes short, and again only if it loses a node that it had."""
        answered = self._answered.pop(query, None)
        if not missing:
            return
        self._answered[query] = expected - missing
        if news := missing if answered is None else missing & answered:
            text = "%s: the query for %s gives no series for %d of %d nodes, such as %s"
            some = ", ".join(heapq.nsmallest(3, news))
            log.warning(text, self._source, query, len(missing), len(expected), some)

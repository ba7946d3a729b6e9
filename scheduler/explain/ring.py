"""Keeps the latest records in memory, up to a limit in bytes."""

from collections import deque
from collections.abc import Iterator
from typing import Final

from scheduler.explain.record import Record

MOST_BYTES: Final = 8 * 2**20


class Ring:
    def __init__(self) -> None:
        self._records = deque[tuple[Record, int]]()
        self._room = MOST_BYTES

    def __iter__(self) -> Iterator[Record]:
        """Yields the records, the oldest first."""
        return (record for record, _ in self._records)

    def __reversed__(self) -> Iterator[Record]:
        return (record for record, _ in reversed(self._records))

    def add(self, record: Record) -> None:
        size = record.size()
        self._records.append((record, size))
        self._room -= size
        while self._room < 0 and len(self._records) > 1:
            self._room += self._records.popleft()[1]

    def of(self, pod: str) -> list[Record]:
        """Returns the records of all pods called `namespace/name`, the oldest first."""
        return [each for each, _ in self._records if each.pod == pod and not each.stand_in_of]

    def of_uid(self, uid: str) -> list[Record]:
        """Returns the records of one pod or stand-in, the oldest first."""
        return [each for each, _ in self._records if each.uid == uid]

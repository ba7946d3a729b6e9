"""Limits the time for which one gang's repairs keep room idle, however often its members fail."""

from typing import Final

_REST_PER_SECOND: Final = 4
"""Each second of holding is earned back by so many without, so a gang holds a fifth of the time."""


class Allowances:
    def __init__(self) -> None:
        self._earned_back_at: dict[str, float] = {}
        """By gang id, with the latest charge last. It outlives the gang, which may restart."""

    def spent(self, gang_id: str, now: float) -> float:
        """The seconds of holding that the gang has not earned back yet."""
        return max(self._earned_back_at.get(gang_id, 0) - now, 0) / _REST_PER_SECOND

    def charge(self, gang_id: str, began: float, ended: float) -> None:
        times, seconds = self._earned_back_at, self.spent(gang_id, began) + ended - began
        times.pop(gang_id, None)
        while times and times[oldest := next(iter(times))] <= ended:
            del times[oldest]
        times[gang_id] = ended + seconds * _REST_PER_SECOND

"""Limits some work to a fraction of the scheduler's time."""

import math
from typing import Final

_LONGEST_DEBT: Final = 60
"""The longest rest, in seconds, that small charges add up to. One large charge can exceed it."""


class Share:
    """A time budget. Work that has used it up should pause (rest) until `rest_until`."""

    def __init__(self, fraction: float, credit: float, within: "Share | None" = None) -> None:
        """`credit` is the seconds of work that cause no rest. `within` is charged as well."""
        self._rest_per_second = 1 / fraction - 1
        self._credit = credit
        self._within = within
        self.rest_until = -math.inf

    def charge(self, started: float, ended: float) -> None:
        seconds = ended - started
        rest = seconds * self._rest_per_second
        paid_until = max(self.rest_until, started - self._credit * self._rest_per_second)
        owed = min(paid_until + seconds + rest, ended + max(rest, _LONGEST_DEBT))
        self.rest_until = max(self.rest_until, owed)
        if self._within:
            self._within.charge(started, ended)

    def forgive(self, now: float) -> None:
        """Ends the rest."""
        self.rest_until = min(self.rest_until, now)

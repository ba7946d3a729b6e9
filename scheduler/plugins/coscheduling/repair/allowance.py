"""Limits the time for which repairs keep room idle, however often members fail."""

from typing import Final

from scheduler.sdk import Pod

_REST_PER_SECOND: Final = 4
"""Each second of holding is earned back in this many, so room is held a fifth of the time."""


class Allowances:
    """Gives each gang an allowance of hold time, and each namespace too, since new gangs are free.

    A member also earns hold time by running. Only the time beyond that is charged to the namespace,
    so gangs that fail at their start do not shorten the repairs of long-running gangs.
    """

    def __init__(self) -> None:
        self._gangs = _Accounts()
        self._namespaces = _Accounts()

    def left(self, gang_id: str, lost: Pod, longest: float, now: float) -> float:
        """For how many seconds a repair that begins with this loss may hold room."""
        borrowed = max(longest - self._namespaces.spent(lost.namespace, now), 0)
        return min(longest - self._gangs.spent(gang_id, now), _earned(lost, now) + borrowed)

    def charge(self, gang_id: str, lost: Pod, began: float, ended: float) -> None:
        self._gangs.charge(gang_id, began, ended)
        if (unearned_since := began + _earned(lost, began)) < ended:
            self._namespaces.charge(lost.namespace, unearned_since, ended)


def _earned(lost: Pod, gone_at: float) -> float:
    return max(gone_at - (lost.scheduled_time or gone_at), 0) / _REST_PER_SECOND


class _Accounts:
    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, float]] = {}
        """By name, when the last hold ended and the seconds spent by then. The newest is last."""

    def spent(self, name: str, now: float) -> float:
        """The seconds of holding that have not been earned back yet."""
        ended, seconds = self._latest.get(name, (now, 0))
        return max(seconds - max(now - ended, 0) / _REST_PER_SECOND, 0)

    def charge(self, name: str, began: float, ended: float) -> None:
        """Adds a hold's duration to the account. Time during which holds overlap counts once."""
        began = max(began, self._latest.get(name, (began, 0))[0])
        seconds = self.spent(name, began) + max(ended - began, 0)
        self._latest.pop(name, None)
        while self._latest and not self.spent(oldest := next(iter(self._latest)), ended):
            del self._latest[oldest]
        self._latest[name] = max(began, ended), seconds

"""Makes the members of a plan wait for each other between Reserve and Bind."""

import asyncio
from collections.abc import Collection, Sequence

from scheduler.sdk import Plugin, Rejected, WaitingPod


class Barrier:
    """Members wait twice: at Permit, and after the other PreBind plugins, such as VolumeBinding."""

    def __init__(
        self, plugin: Plugin, gang_ids: Sequence[str], uids: Collection[str], deadline: float
    ) -> None:
        self.gang_ids = gang_ids
        self.deadline = deadline
        self.members = set(uids)
        """The members' UIDs. After a failure, only those that have not been unreserved yet."""
        self.failure = ""
        self.at_permit: Sequence[WaitingPod] = ()
        self._plugin = plugin
        self._unready = set(uids)
        self._done = asyncio.Event()

    def allow_if_ready(self) -> None:
        """Allows all members once no other Permit plugin delays any. No event says so: poll it."""
        name = self._plugin.name
        if all(tuple(each.waiting_for) == (name,) for each in self.at_permit):
            for each in self.at_permit:
                each.allow(self._plugin)
            self.at_permit = ()

    def arrive(self, uid: str) -> bool:
        """Marks a member as ready to bind. Returns True for the last one, which releases all."""
        self._unready.discard(uid)
        if self._unready or self._done.is_set():
            return False
        self._done.set()
        return True

    async def outcome(self) -> Rejected | None:
        await self._done.wait()
        return Rejected(self.failure) if self.failure else None

    def abort(self, reason: str) -> None:
        if self._done.is_set():
            return
        self.failure = reason
        self._done.set()
        for each in self.at_permit:
            each.reject(self._plugin, reason)
        self.at_permit = ()

"""The members of a plan between Reserve and Bind: none goes on until all can."""

import asyncio
from collections.abc import Collection, Sequence

from scheduler.sdk import Plugin, Rejected, WaitingPod


class Barrier:
    """They meet twice: at Permit, and again after the PreBind plugins, such as VolumeBinding."""

    def __init__(
        self, plugin: Plugin, gang_ids: Sequence[str], uids: Collection[str], deadline: float
    ) -> None:
        self.gang_ids = gang_ids
        self.deadline = deadline
        self.members = set(uids)
        """By UID. After a failure, those that still have their nodes."""
        self.failure = ""
        self.at_permit: Sequence[WaitingPod] = ()
        self._plugin = plugin
        self._unready = set(uids)
        self._done = asyncio.Event()

    def allow_if_ready(self) -> None:
        """Other Permit plugins do not say when they have allowed a pod, so this is polled."""
        name = self._plugin.name
        if all(tuple(each.waiting_for) == (name,) for each in self.at_permit):
            for each in self.at_permit:
                each.allow(self._plugin)
            self.at_permit = ()

    def arrive(self, uid: str) -> bool:
        """Returns whether it was the last member, and so has released them all."""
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

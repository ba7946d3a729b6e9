"""Makes the members of a plan wait for each other between Reserve and Bind."""

import asyncio
from collections import deque
from collections.abc import Collection, Sequence
from typing import Final

from scheduler.sdk import Plugin, Pod, Rejected, WaitingPod

_RELEASED_PER_TURN: Final = 32
"""Members are released in batches, so that a large gang does not block the event loop."""


class Barrier:
    """Members wait twice: at Permit, and after the other PreBind plugins, such as VolumeBinding."""

    def __init__(
        self, plugin: Plugin, gang_ids: Sequence[str], pods: Collection[Pod], deadline: float
    ) -> None:
        self.gang_ids = gang_ids
        self.deadline = deadline
        self.members = {pod.uid for pod in pods}
        """The members' UIDs. After a failure, only those that have not been unreserved yet."""
        self.failure = ""
        self.at_permit = deque[WaitingPod]()
        self._plugin = plugin
        self._loop = asyncio.get_running_loop()
        self._unready = {pod.uid: pod for pod in pods}
        self._is_past_permit = False
        self._is_decided = False
        self._after_pre_bind = deque[asyncio.Future[None]]()
        self._to_release = deque[WaitingPod | asyncio.Future[None]]()

    def allow_if_ready(self) -> None:
        """Allows all members once no other Permit plugin delays any. The caller must poll this."""
        alone = (self._plugin.name,)
        for position, each in enumerate(self.at_permit):
            if tuple(each.waiting_for) != alone:
                self.at_permit.rotate(-position)  # the next poll asks this member first
                return
        self._is_past_permit = True
        self._release(self.at_permit)

    def awaits_only(self, uid: str) -> bool:
        return len(self._unready) == 1 and uid in self._unready and not self._is_decided

    def arrive(self, uid: str) -> bool:
        """Marks a member as ready to bind. The last member releases all, and gets True."""
        self._unready.pop(uid, None)
        if self._unready or self._is_decided:
            return False
        self._is_decided = True
        self._release(self._after_pre_bind)
        return True

    async def outcome(self) -> Rejected | None:
        if not self._is_decided:
            self._after_pre_bind.append(released := self._loop.create_future())
            await released
        return Rejected(self.failure) if self.failure else None

    def abort(self, reason: str) -> None:
        if not self._is_decided:
            self.failure, self._is_decided = reason, True
            self._release(self._after_pre_bind)
            self._release(self.at_permit)
            for pod in self._unready.values() if self._is_past_permit else ():
                self._plugin.handle.cancel_binding(pod, reason)  # it may be waiting for a volume

    def _release(self, members: deque[WaitingPod] | deque[asyncio.Future[None]]) -> None:
        is_under_way = bool(self._to_release)
        self._to_release.extend(members)
        members.clear()
        if not is_under_way:
            self._release_some()

    def _release_some(self) -> None:
        for _ in range(min(len(self._to_release), _RELEASED_PER_TURN)):
            member = self._to_release.popleft()
            if isinstance(member, asyncio.Future):
                if not member.cancelled():
                    member.set_result(None)
            elif self.failure:
                member.reject(self._plugin, self.failure)
            else:
                member.allow(self._plugin)
        if self._to_release:
            self._loop.call_soon(self._release_some)

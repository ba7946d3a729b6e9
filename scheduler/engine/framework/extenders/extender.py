"""One extender: which pods it handles, and how it is called."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeVar

from scheduler.engine.framework.hooks import HookError
from scheduler.engine.ports import ExtenderTransport
from scheduler.engine.settings import ExtenderSettings
from scheduler.explain.record import CALLS, EXTENDER_CALLS, ExtenderCall
from scheduler.model.errors import BerthError
from scheduler.sdk import Cycle, Pod

log = logging.getLogger(__name__)

T = TypeVar("T")
Verb = Literal["filter", "prioritize", "preempt", "bind"]


class ExtenderError(HookError):
    """A failed call to an extender. The message names its URL and the cause."""


class Extender:
    def __init__(self, settings: ExtenderSettings, transport: ExtenderTransport) -> None:
        self.settings = settings
        self.name = settings.name
        self._transport = transport
        self._last_ignored = ""

    def wants(self, verb: Verb, pod: Pod) -> bool:
        managed = self.settings.managed_resources
        return verb in self.settings.verbs and (not managed or _names_any(pod, managed))

    async def post(self, verb: Verb, body: bytes, read: Callable[[bytes], T]) -> T:
        """Returns the decoded reply. Call it inside `failing`, which adds the URL to errors."""
        reply = await self._transport.post(self.settings, verb, body)
        try:
            return read(reply)
        except ValueError as error:
            raise BerthError(f"its reply {reply[:60]!r} cannot be read: {error}") from None

    @contextmanager
    def failing(self, verb: Verb, cycle: Cycle) -> Iterator[None]:
        """Records a `BerthError` from the block, and raises it as an `ExtenderError`."""
        try:
            yield
        except BerthError as error:
            cause = f"{error!s:.500}"
            self.note(verb, cycle, f"failed: {cause}")
            raise ExtenderError(f"{verb} with extender at URL {self.name}: {cause}") from error

    def raise_unless_ignorable(self, error: ExtenderError) -> None:
        if not self.settings.ignorable:
            raise error
        self.log_ignored(error)

    def log_ignored(self, error: ExtenderError) -> None:
        """Logs a failure that does not fail the attempt, unless it repeats the last one."""
        if str(error) != self._last_ignored:
            self._last_ignored = str(error)
            log.warning("ignoring a failed extender call: %s", error)

    def note(
        self, verb: Verb, cycle: Cycle, outcome: str, reply: Callable[[], object] | None = None
    ) -> None:
        traced = reply() if reply and cycle.get(CALLS) is not None else None
        if (calls := cycle.get(EXTENDER_CALLS)) is not None:  # a plan may build its own decision
            calls.append(ExtenderCall(self.name, verb, outcome, traced))


def _names_any(pod: Pod, resources: frozenset[str]) -> bool:
    if not resources.isdisjoint(pod.requests):
        return True
    if not any(name.encode() in pod.json for name in resources):
        return False
    spec = pod.manifest()["spec"]  # `pod.requests` omits amounts of zero
    return any(
        not resources.isdisjoint(container.get("resources", {}).get(side) or ())
        for container in (*spec.get("containers", ()), *spec.get("initContainers", ()))
        for side in ("requests", "limits")
    )

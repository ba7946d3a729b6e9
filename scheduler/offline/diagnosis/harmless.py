"""In place of the engine's parts that act on the world: these only note what would be done."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, Final

from scheduler.engine.attempts.attempt import Attempt
from scheduler.engine.ports import Event, FailureReport
from scheduler.engine.preemption.evictor import Evictor
from scheduler.engine.scheduling.commit import Committer
from scheduler.model.formats import JSON
from scheduler.sdk import ApiError, Decision, Eviction, Pod, Preemption

Get = Callable[[str], Awaitable[bytes]]
"""Reads a path of the API server."""

_ONLY_READS: Final = "an explanation changes nothing"


@dataclass
class Outcome:
    """What a scheduling cycle would have carried out."""

    decisions: dict[str, Decision] = field(default_factory=dict)
    messages: dict[str, str] = field(default_factory=dict)
    """Both are by UID."""
    preemptions: list[Preemption] = field(default_factory=list)


class ReadOnlyWriter:
    """Implements `Writer`. It refuses every write."""

    def __init__(self, get: Get | None, outcome: Outcome) -> None:
        self._get = get
        self._outcome = outcome

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        raise ApiError(_ONLY_READS, HTTPStatus.FORBIDDEN)

    def report_failure(self, pod: Pod, report: FailureReport) -> None:
        self._outcome.messages[pod.uid] = report.message

    def report_wait(self, pod: Pod, node_name: str) -> None:
        """No binding cycle runs, so no pod waits."""

    def record(self, event: Event) -> None:
        """The failure's report says the same."""

    async def request(
        self, method: str, path: str, body: Any = None, *, content_type: str = JSON
    ) -> bytes:
        if method != "GET" or self._get is None:
            raise ApiError(f"{method} {path}: {_ONLY_READS}", HTTPStatus.FORBIDDEN)
        return await self._get(path)


class NotingCommitter(Committer):
    """Reserve, Permit and what follows may act on the world, so they never run."""

    def __init__(self, outcome: Outcome) -> None:
        self._noted = outcome.decisions

    async def commit(self, attempts: Mapping[Attempt, Decision], planner: str = "") -> None:
        self._noted.update((each.pod.uid, each) for each in attempts.values())


class NotingEvictor(Evictor):
    def __init__(self, outcome: Outcome) -> None:
        self._noted = outcome.preemptions

    def start(self, preemptor: Pod, eviction: Eviction) -> None:
        self._noted.append(eviction.preemption)

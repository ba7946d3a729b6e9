"""Works out how stale a replica's view of the cluster is, and why."""

from collections.abc import Collection
from http import HTTPStatus
from typing import Final

from scheduler.kube import Client, Informer
from scheduler.model.errors import ApiError
from scheduler.server.liveness import LivenessMonitor

TOLERATED_LAG: Final = 4
"""The seconds of lag that are normal, as when a watch is renewed. Also the probe's timeout."""


async def staleness(
    client: Client, informers: Collection[Informer], liveness: LivenessMonitor
) -> tuple[float, str]:
    """Returns the view's age in seconds and a sentence on the cause, or `(0, "")` if current."""
    served = [each for each in informers if each.is_served]
    if unsynced := [each for each in served if not each.synced.is_set()]:
        cause = next((f": {each.problem}" for each in unsynced if each.problem), ".")
        return 0, f"Berth has yet to list {_kinds(unsynced)}, so the picture is partial{cause}"
    if behind := [each for each in served if each.lag > (0 if each.problem else TOLERATED_LAG)]:
        cause = next((f": {each.problem}" for each in behind if each.problem), ".")
        return max(each.lag for each in behind), f"Berth is not following {_kinds(behind)}{cause}"
    if (busy := liveness.unanswered_for) > TOLERATED_LAG:
        return busy, "Berth's scheduling loop is busy, and has not taken in the latest changes."
    # A connection that died without closing looks like a quiet cluster, for up to two minutes.
    if _silence(served) > TOLERATED_LAG and (error := await _probe(client)):
        return _silence(served), f"Berth's watches are silent, and it {error}"
    return 0, ""


def _silence(informers: Collection[Informer]) -> float:
    return min(each.age for each in informers)


async def _probe(client: Client) -> str:
    """Returns why the API server does not answer, or "". A 4xx counts as an answer."""
    try:
        await client.request("GET", "/version", timeout=TOLERATED_LAG)
    except ApiError as error:
        if not error.status:
            return str(error)
        if error.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return f"gets an error: {error}"
    return ""


def _kinds(informers: Collection[Informer]) -> str:
    names = list(dict.fromkeys(each.kind.plural for each in informers))
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more kinds" if len(names) > 3 else "")

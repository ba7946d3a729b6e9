"""Finds out from Leases and Events whether a pod's scheduler runs, and what it has reported."""

from http import HTTPStatus
from typing import Final
from urllib.parse import quote, urlencode

import msgspec

from scheduler.config.leader_election import NAMES_NAMESPACE, lease_name
from scheduler.config.profiles import KUBE_SCHEDULER_NAME
from scheduler.kube import Client
from scheduler.kube.informer.listing import as_number
from scheduler.kube.leader.lease import ELECTION, LEASES, Lease
from scheduler.model.errors import ApiError
from scheduler.model.formats import format_time, parse_time
from scheduler.model.nesting import pruned
from scheduler.offline.diagnosis.cluster import Cluster
from scheduler.offline.diagnosis.verdict import Evidence
from scheduler.sdk import PODS, Pod

_CLOCK_SKEW: Final = 60
"""Seconds by which this machine's clock may be ahead of the clock of the Lease's holder."""
_MOST_NAMES: Final = 5


class _Event(msgspec.Struct):
    metadata: dict[str, object]
    message: str = ""


class _Events(msgspec.Struct):
    items: list[_Event] | None = None


class _Leases(msgspec.Struct):
    items: list[Lease] | None = None


async def evidence_of(client: Client, pod: Pod, cluster: Cluster, *, is_new: bool) -> Evidence:
    evidence = Evidence(is_new=True) if is_new else Evidence.in_status(pod)
    if not (is_new or evidence.report or evidence.is_waiting or pod.scheduling_gates):
        evidence.report = await _last_failure(client, pod)
    name, has_spoken = pod.scheduler_name, bool(evidence.report or evidence.nominated)
    try:
        lease = await _lease_of(client, name)
    except ApiError as error:
        if not (has_spoken or name == KUBE_SCHEDULER_NAME):
            evidence.missing.append(f"Whether a Berth serves {name} is not known. {error}")
        return evidence
    if lease and _is_held(lease, cluster.now):
        evidence.served = True
    elif name == KUBE_SCHEDULER_NAME:
        pass  # kube-scheduler has no Lease for each scheduler name
    elif lease:
        since = f" since {format_time(time)}" if (time := _renewed(lease)) else ""
        evidence.served = False
        evidence.why_unserved = f"the Berth that served the scheduler name {name} is gone{since}"
    elif not has_spoken and _has_seen_any_pod(name, cluster):
        evidence.missing.append(f"No Berth serves {name}, and that scheduler may not be running.")
    elif not has_spoken:
        served = ", ".join((await _served_names(client, cluster.now))[:_MOST_NAMES])
        evidence.served = False
        evidence.why_unserved = f"no scheduler is known to serve the name {name}"
        evidence.why_unserved += f" (Berth serves {served})" if served else ""
    return evidence


async def _last_failure(client: Client, pod: Pod) -> str:
    """Returns the latest Event's note, for a pod whose scheduler has written no condition."""
    fields = f"involvedObject.uid={pod.uid},reason=FailedScheduling"
    query = urlencode({"fieldSelector": fields})
    path = f"/api/v1/namespaces/{quote(pod.namespace, '')}/events?{query}"
    try:
        events = msgspec.json.decode(pruned(await client.request("GET", path)), type=_Events).items
    except ApiError:
        return ""  # Events are optional evidence, since they expire anyway
    events = sorted(events or (), key=lambda e: as_number(str(e.metadata.get("resourceVersion"))))
    return events[-1].message if events else ""


async def _lease_of(client: Client, scheduler: str) -> Lease | None:
    try:
        reply = await client.request("GET", LEASES.path(NAMES_NAMESPACE, lease_name(scheduler)))
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return None
    return msgspec.json.decode(pruned(reply), type=Lease)


async def _served_names(client: Client, now: float) -> list[str]:
    try:
        reply = await client.request("GET", LEASES.path(NAMES_NAMESPACE))
    except ApiError:
        return []
    leases = msgspec.json.decode(pruned(reply), type=_Leases).items or ()
    names = (e.metadata["name"] for e in leases if ELECTION in e.annotations and _is_held(e, now))
    return [each.removeprefix("berth.") for each in names if each.startswith("berth.")]


def _is_held(lease: Lease, now: float) -> bool:
    lasts_until = _renewed(lease) + lease.spec.lease_duration_seconds + _CLOCK_SKEW
    return bool(lease.spec.holder_identity) and now < lasts_until


def _renewed(lease: Lease) -> float:
    return parse_time(lease.spec.renew_time or "") or 0


def _has_seen_any_pod(scheduler: str, cluster: Cluster) -> bool:
    pods = (each for each in cluster.objects[PODS].values() if isinstance(each, Pod))
    conditions = (each.scheduled_condition for each in pods if each.scheduler_name == scheduler)
    return any(each and each.reason != "SchedulingGated" for each in conditions)

"""Evicts what is left of a gang that Berth's own eviction has taken below its minimum."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Final, NamedTuple

from scheduler.plugins.coscheduling.gang import Gang
from scheduler.plugins.coscheduling.groups import Gangs
from scheduler.plugins.coscheduling.objects import gang_of
from scheduler.plugins.coscheduling.spec import Disruption
from scheduler.sdk import PODS, ApiError, Kind, Object, Plugin, Pod

log = logging.getLogger(__name__)

_REASON: Final = "GangEvicted"
_EVICTION_TIMEOUT: Final = 120
"""Seconds after which an eviction that has not happened counts as failed."""
_AT_ONCE: Final = 8


class Cause(NamedTuple):
    plugin: Plugin
    """The Coscheduling plugin of the preemptor's profile."""
    preemptor: str
    """The preemptor, as messages name it after "evicted for"."""
    time: float
    node_name: str = ""
    """The victim's node. The pod's own events lack it if the pod is deleted before it is bound."""


@dataclass(eq=False)
class Remnant:
    """The members of one gang that are to be evicted. The object is also its `reconcile` key."""

    gang: Gang
    victim: Pod
    cause: Cause
    why: str
    subject: tuple[Kind[Object], Object]
    """The object that gets the Event."""
    pods: list[Pod]
    staying: Counter[str]
    """How many members stay for each reason."""
    evicted: int = field(default=0, init=False)

    def __str__(self) -> str:
        return f"the eviction of gang {self.gang.id}"


class Remnants:
    def __init__(self, primary: Plugin, gangs: Gangs) -> None:
        self._primary = primary
        self._handle = primary.handle
        self._gangs = gangs
        self._victims: dict[str, Cause] = {}
        """Victims by UID, newest last. Their gangs stay until they leave, as eviction may fail."""

    def note(self, plugin: Plugin, preemptor: Pod, victims: Sequence[Pod]) -> None:
        known, cause = self._victims, Cause(plugin, f"pod {preemptor}", self._handle.now())
        while known and not self.cause_of(oldest := next(iter(known))):
            del known[oldest]
        for victim in filter(gang_of, victims):
            known.pop(victim.uid, None)
            known[victim.uid] = cause._replace(node_name=victim.node_name)

    def cause_of(self, uid: str) -> Cause | None:
        """Why Berth is evicting this member, if it is."""
        cause = self._victims.get(uid)
        return cause if cause and self._handle.now() < cause.time + _EVICTION_TIMEOUT else None

    def evict_with(self, victim: Pod, gang: Gang, cause: Cause) -> None:
        """Requests the eviction of the victim's gang, and of the others in its gang group."""
        if not (gang.spec and self._handle.schedules(victim)) or _opts_out(gang):
            return
        why = f"pod {victim} of gang {gang.id} was evicted for {cause.preemptor}"
        for each in self._gangs.group_of[gang].gangs:
            if not _opts_out(each) and (remnant := self._remnant(each, victim, cause, why)):
                each.mark_broken()
                self._handle.reconcile(self._primary, remnant)

    def _remnant(self, gang: Gang, victim: Pod, cause: Cause, why: str) -> Remnant | None:
        # Once the barrier has ended, a placed member is either bound or being bound.
        rest = [
            gang.members[uid].pod.replace(node_name=node_name)
            for uid, node_name in gang.placed.items()
            if not self.cause_of(uid) and (gang.members[uid].pod.node_name or not gang.barrier)
        ]
        if not rest:
            return None
        goes_as_one = gang.spec and gang.spec.disruption is Disruption.AS_ONE
        owned = [pod for pod in rest if pod.controller or goes_as_one]
        # The victim counts as their preemptor, so that rules about other teams do not apply.
        vetoes = cause.plugin.handle.protected(victim, owned)
        staying = Counter(veto.reason for veto in vetoes.values())
        staying["no controller would replace them"] = len(rest) - len(owned)
        subject = self._gangs.source_of(gang) or (PODS, rest[0])
        pods = [pod for pod in owned if pod.uid not in vetoes]
        return Remnant(gang, victim, cause, why, subject, pods, +staying)

    async def evict(self, remnant: Remnant) -> None:
        """Evicts the members. After an error, the engine calls this again for the pods left."""
        if not await self._was_evicted(remnant):
            remnant.gang.is_broken = False
            return
        while some := remnant.pods[-_AT_ONCE:]:
            calls = (self._evict_one(remnant, pod) for pod in some)
            errors = await asyncio.gather(*calls, return_exceptions=True)
            remnant.pods[-_AT_ONCE:] = [pod for pod, e in zip(some, errors, strict=True) if e]
            for error in filter(None, errors):
                raise error
        notes = [f"Evicted {remnant.evicted} more member(s), as {remnant.why}."]
        notes += (f"{n} stay: {reason:.200}." for reason, n in remnant.staying.most_common(3))
        log.info("gang %s: %s", remnant.gang.id, note := " ".join(notes))
        remnant.cause.plugin.handle.record_event(*remnant.subject, _REASON, note, warning=True)

    async def _was_evicted(self, remnant: Remnant) -> bool:
        """Returns False if the victim's eviction was refused, and the pod finished by itself."""
        victim = remnant.victim
        if victim.terminating:
            return True
        try:
            reply = await self._handle.request("GET", PODS.path(victim.namespace, victim.name))
        except ApiError as error:
            if self._is_worth_a_retry(remnant, error):
                raise
            return error.status == HTTPStatus.NOT_FOUND
        stored = PODS.decode(reply)
        return stored.uid != victim.uid or stored.terminating

    def _is_worth_a_retry(self, remnant: Remnant, error: ApiError) -> bool:
        is_refusal = error.status and error.status < HTTPStatus.INTERNAL_SERVER_ERROR
        return not is_refusal and self._handle.now() < remnant.cause.time + _EVICTION_TIMEOUT

    async def _evict_one(self, remnant: Remnant, pod: Pod) -> None:
        if pod.uid not in remnant.gang.placed:
            return
        header = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
        body = {**header, "deleteOptions": {"preconditions": {"uid": pod.uid}}}
        handle = remnant.cause.plugin.handle
        try:
            await handle.request("POST", f"{PODS.path(pod.namespace, pod.name)}/eviction", body)
        except ApiError as error:
            if self._is_worth_a_retry(remnant, error):
                raise
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                remnant.staying[str(error).removesuffix(".")] += 1
        else:
            remnant.evicted += 1
            if pod is not remnant.subject[1]:
                handle.record_event(PODS, pod, _REASON, f"Evicted, as {remnant.why}.")


def _opts_out(gang: Gang) -> bool:
    return gang.spec is None or gang.spec.disruption is Disruption.KEEP_REST

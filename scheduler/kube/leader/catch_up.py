"""Keeps a new leader from deciding before it has seen the last leader's binds."""

import asyncio
import logging
import re
import time
from collections.abc import Collection
from dataclasses import replace
from typing import Any, Final

import msgspec

from scheduler.engine.ports import Sink
from scheduler.kube.client.client import Client
from scheduler.kube.client.retry import Backoff, Outage
from scheduler.kube.informer.informer import Informer
from scheduler.kube.informer.known_objects import identify
from scheduler.kube.informer.listing import as_number, pages
from scheduler.model.decode import PODS
from scheduler.model.errors import ApiError
from scheduler.model.kind import Kind, Object
from scheduler.model.pod import Pod

log = logging.getLogger(__name__)

CHECK_PERIOD: Final = 0.05
TIMEOUT: Final = 10.0
"""The seconds in which the watch must catch up with the list, before both are restarted."""


class CatchUp:
    """Forwards informers' objects to the sink, and tracks which pods the sink sees as unbound."""

    def __init__(self, client: Client, sink: Sink, profiles: Collection[str]) -> None:
        self._client = client
        self._sink = sink
        self._profiles = profiles
        self._unbound: set[str] = set()

    def put(self, kind: Kind[Any], obj: Object) -> None:
        if kind is PODS and isinstance(obj, Pod):
            if not obj.node_name and obj.scheduler_name in self._profiles:
                self._unbound.add(obj.uid)
            else:
                self._unbound.discard(obj.uid)
        self._sink.put(kind, obj)

    def delete(self, kind: Kind[Any], obj: Object) -> None:
        if kind is PODS:
            self._unbound.discard(obj.uid)
        self._sink.delete(kind, obj)

    async def wait_for_room(self) -> None:
        await self._sink.wait_for_room()

    async def wait(self, pods: Informer) -> None:
        """Returns when the sink agrees with a fresh list of the profiles' unbound pods."""
        backoff, outage = Backoff(), Outage(log, "catching up with the last leader")
        while True:
            # A dead watch may also have missed bound pods, which the list below cannot reveal.
            await pods.watch_anew()
            try:
                if await self._agrees_in_time(pods):
                    outage.over()
                    return
                outage.failed(f"the watch of pods is still behind after {TIMEOUT:g} s")
            except (ApiError, msgspec.DecodeError) as error:
                outage.failed(error)
            await backoff.wait()

    async def _agrees_in_time(self, pods: Informer) -> bool:
        listed: set[str] = set()
        newest = listed_at = 0
        for profile in self._profiles:
            async for page in pages(self._client, _unbound_pods_of(profile)):
                listed_at = max(listed_at, as_number(page.metadata.resource_version))
                for pod in map(identify, page.items or ()):
                    listed.add(pod.uid)
                    newest = max(newest, as_number(pod.resource_version))
        give_up_at, before = time.monotonic() + TIMEOUT, None
        # A list's version counts writes of every kind, so a watch of pods may never reach it.
        while (seen := pods.version) is None or seen < listed_at:
            if seen is not None and seen == before and seen >= newest and self._unbound <= listed:
                break
            if time.monotonic() >= give_up_at:
                return False
            before = seen
            await asyncio.sleep(CHECK_PERIOD)
        return True


def _unbound_pods_of(profile: str) -> Kind[Pod]:
    name = re.sub(r"[\\,=]", r"\\\g<0>", profile)
    selector = f"{PODS.field_selector},spec.nodeName=,spec.schedulerName={name}"
    return replace(PODS, field_selector=selector)

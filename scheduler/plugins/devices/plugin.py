"""Keeps a pod off the nodes that cannot meet its claims, and allocates their devices."""

import math
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import monotonic
from types import MappingProxyType
from typing import Any, Final

import numpy as np

from scheduler.plugins.devices.binding import Binding
from scheduler.plugins.devices.demand import UnusableClaimError
from scheduler.plugins.devices.describe import DeviceReport
from scheduler.plugins.devices.explaining import explanation
from scheduler.plugins.devices.extended import extended_names
from scheduler.plugins.devices.filtering import (
    IN_USE,
    OUT_OF_REACH,
    RESUME_AFTER,
    TIMED_OUT,
    DeviceFilter,
)
from scheduler.plugins.devices.fitting import DEVICE_ORDER
from scheduler.plugins.devices.grants import grant_for
from scheduler.plugins.devices.hints import DeviceHints
from scheduler.plugins.devices.inventory import Inventory
from scheduler.plugins.devices.ledger import HOLDINGS, ClaimKey, Grant, holdings_of, key_of
from scheduler.plugins.devices.needs import (
    NEEDS,
    cached_claims,
    claims_of,
    needs_of,
    room_for,
    served_resources,
)
from scheduler.plugins.devices.objects import CLASSES, SLICES, TAINT_RULES
from scheduler.plugins.devices.supply import Supply
from scheduler.plugins.devices.writer import ClaimWriter, Release
from scheduler.sdk import (
    DEVICE_ROOM,
    RESOURCE_CLAIMS,
    SERVED_BY_DEVICES,
    SKIP,
    AboutRejection,
    Args,
    Claims,
    ClusterEvent,
    Code,
    Cycle,
    Decision,
    Explanation,
    Failure,
    Handle,
    Node,
    Nodes,
    Plugin,
    PluginError,
    Pod,
    Question,
    Rejected,
    Rejections,
    Skip,
    Slot,
    WakeUp,
    hook,
    paced,
    parse_duration,
    service,
)

_AWAITS_DEALLOCATION: Final = Rejected(
    "waiting for the claims of pods that have left to be deallocated", Code.UNRESOLVABLE
)
_STAND_IN: Final = Rejected(
    "devices cannot be reserved: remove `resourceClaims` from the template", Code.UNRESOLVABLE
)

_LONGEST_RUN: Final = 2
"""Seconds for which one pod's PreFilter or Filter may hold up all other pods."""
_LOOK_AGAIN_AFTER: Final = 30
"""Seconds between retries of a nominated pod that waits for the claim controller."""

_BINDING: Final = Slot[Binding]("DynamicResources' choice of devices")


class DynamicResourcesArgs(Args, frozen=True):
    filter_timeout: str = "10s"
    """How long a pod's search may take on all nodes together. Berth allows two seconds at most."""
    binding_timeout: str = "10m"
    """How long PreBind waits for devices' binding conditions."""

    def __post_init__(self) -> None:
        _check_duration("filterTimeout", self.filter_timeout)
        _check_duration("bindingTimeout", self.binding_timeout)


def _check_duration(field: str, text: str) -> None:
    with suppress(ValueError):
        if parse_duration(text) >= 0:
            return
    raise ValueError(f"`{field}` must be a duration of zero or more, such as 10s")


class DynamicResources(Plugin):
    args: DynamicResourcesArgs
    timeouts = MappingProxyType({"pre_bind": math.inf})  # each of its waits has a limit
    tallies = (HOLDINGS,)
    uses_baseline = True
    watches = (RESOURCE_CLAIMS, SLICES, CLASSES, *TAINT_RULES)

    def __init__(self, args: DynamicResourcesArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._inventory = handle.shared(Inventory, handle)
        self._writer = handle.shared(ClaimWriter, handle, self._inventory)
        self._supply = handle.shared(Supply, handle, self._inventory)
        self._hints = DeviceHints(handle, self._inventory)
        self._report = DeviceReport(handle, self._inventory)
        self._seconds = min(parse_duration(args.filter_timeout) or math.inf, _LONGEST_RUN)
        self._filter = DeviceFilter(handle, self._seconds)
        # Clearing an uncertain grant frees devices without any event on a claim.
        self._writer.on_cleared.append(partial(handle.wake, self, self._hints.uses_devices))

    def pre_enqueue(self, pod: Pod) -> Rejected | None:
        """Holds back a pod with unusable claims. PreFilter reports a missing API or permission."""
        if not pod.claim_refs or pod.stand_in_of:
            return None
        if self._inventory.catalog.classes and not self.handle.why_forbidden(*self.watches):
            try:
                claims_of(pod, self.handle.cluster)
            except UnusableClaimError as error:
                return Rejected(str(error), Code.UNRESOLVABLE)
        return None

    def signature(self, cycle: Cycle) -> object:
        pod = cycle.pod
        may_use = pod.claim_refs or extended_names(pod.requests)
        return None if may_use and self._hints.uses_devices(pod) else ()

    def pre_filter(self, cycle: Cycle) -> Skip | Rejected | Awaitable[Rejected | None]:
        pod, cycle[NEEDS] = cycle.pod, ()
        served = extended_names(pod.requests) and served_resources(pod, self._inventory)
        if not (pod.claim_refs or served):
            return SKIP
        if why := self.handle.why_forbidden(*self.watches):
            return Rejected(why, Code.UNRESOLVABLE)
        return _STAND_IN if pod.stand_in_of else self._prepare(cycle, served)

    async def _prepare(self, cycle: Cycle, served: Sequence[str]) -> Rejected | None:
        """Evaluates new pools and requests in short steps, and caches the results."""
        await _run(self._inventory.catch_up())
        deadline = monotonic() + self._seconds
        try:
            needs = list(needs_of(cycle.pod, cycle.view, self._inventory, served))
        except UnusableClaimError as error:
            return Rejected(str(error), Code.UNRESOLVABLE)
        for fitting in (need.fitting for need in needs):
            fitting.anticipated = self._supply.public.anticipated
            for offers in fitting.offers.values():
                if not await _run(offers.fill_columns(), deadline):
                    self.handle.activate([cycle.pod], after=RESUME_AFTER)
                    return TIMED_OUT
            await _run(fitting.search_ahead(cycle.view, deadline))
        cycle[NEEDS], cycle[SERVED_BY_DEVICES] = needs, frozenset(served)
        cycle[DEVICE_ROOM] = partial(room_for, needs[0].fitting)
        return None

    def filter_nodes(self, cycle: Cycle, nodes: Nodes) -> Rejections | None:
        return self._filter.run(cycle, nodes)

    def post_filter(self, cycle: Cycle, decision: Decision) -> Rejected:
        """Deallocates a claim that keeps the pod off other nodes. The messages are upstream's."""
        needs = cycle.get(NEEDS)
        if needs is None:
            return Rejected("not found", Code.UNRESOLVABLE)
        if not needs or decision.verdicts is None or decision.pre_filter_rejection:
            return Rejected("no new claims to deallocate")
        pod, nodes, failures = cycle.pod, cycle.view.nodes, decision.verdicts.first_failures()
        beyond = next((each[OUT_OF_REACH] for _, each in failures if OUT_OF_REACH in each), False)
        for grant in (each for need in needs for each in need.fitting.granted):
            claim = cycle.view.get(RESOURCE_CLAIMS, grant.claim[1], pod.namespace)
            if grant.is_new or not (claim and grant.node_selector):
                continue
            is_in_the_way = np.any(beyond & ~nodes.matching(grant.node_selector))
            if is_in_the_way and all(each.uid == pod.uid for each in claim.status.reserved_for):
                self._release(grant.claim, Release(pod, is_forced=True))
                return Rejected("deallocation of ResourceClaim completed")
        if self._awaits_deallocation(cycle):
            self.handle.activate([pod], after=_LOOK_AGAIN_AFTER)
            return _AWAITS_DEALLOCATION
        return Rejected("still not schedulable")

    def _awaits_deallocation(self, cycle: Cycle) -> bool:
        """Whether a nominated pod lacks only the devices of pods that have left its node.

        These devices count as free for the rest of the cycle, so the pod keeps its nomination and
        evicts no more pods. This needs no record of the victims, which a restart would lose.
        """
        name = self.handle.nominated_node(cycle.pod)
        if not (name and self._inventory.abandoned(name)):
            return False
        for need in cycle[NEEDS]:
            need.fitting.anticipated = (name,)
        return len(self.handle.dry_run(cycle, [name]).feasible) > 0

    @hook
    def still_holds(self, victim: Pod, preemptor: Pod) -> bool:
        """A victim's devices are free only once the claim controller has released its claims."""
        claims = self.handle.cluster.find(RESOURCE_CLAIMS, victim.uid)
        has_claims = any(each.namespace == victim.namespace for each in claims)
        return has_claims and self._hints.uses_devices(preemptor)

    def claim(self, cycle: Cycle, node: Node) -> Claims | None:
        if not (needs := cycle.get(NEEDS)):
            return None
        _, fitting, extended = next(each for each in needs if each.is_for(node))
        choices = fitting.choose(cycle.view, node, cycle.get(DEVICE_ORDER))
        if choices is None:
            raise PluginError(f"{IN_USE.reason} on node {node}")
        new = [grant_for(claim, choices, node.name) for claim in fitting.demand.claims]
        cycle[_BINDING] = binding = Binding([*fitting.granted, *new], extended)
        return holdings_of(cycle.pod, binding.grants)

    @hook
    def claims_to_keep(self, pod: Pod) -> Claims | None:
        """Holds a lost pod's devices. The grants carry the pod's UID, so they match no claim."""
        kept = []
        for claim in filter(None, cached_claims(pod, self.handle.cluster)):
            devices = (self._inventory.table.by_id.get(each.id) for each in claim.allocated)
            if sites := frozenset(device.site for device in devices if device):
                kept.append(replace(Grant.of(claim), uid=pod.uid, is_new=True, sites=sites))
        return holdings_of(pod, kept)

    def pre_bind(self, cycle: Cycle, node: Node) -> Awaitable[None] | None:
        if binding := cycle.get(_BINDING):
            seconds = parse_duration(self.args.binding_timeout)
            return binding.run(cycle.pod, self.handle, self._writer, seconds)
        return None

    def unreserve(self, cycle: Cycle, node: Node) -> None:
        for grant in binding.written if (binding := cycle.get(_BINDING)) else ():
            self._release(grant.claim, Release(cycle.pod, grant if grant.is_new else None))

    def on_failure(self, pod: Pod, failure: Failure) -> None:
        """Releases claims that were reserved for the pod before a crash, as it no longer fits."""
        for claim in self._inventory.reserved_for(pod):
            self._release(key_of(claim), Release(pod))

    async def reconcile(self, key: ClaimKey) -> None:
        await self._writer.release(key)

    def on_change(self, event: ClusterEvent[Any]) -> Iterator[None] | None:
        if event.kind is RESOURCE_CLAIMS:
            return self._writer.claim_changed(event.old, event.new)
        self._supply.announce()
        return None

    def wake_ups(self) -> Iterable[WakeUp]:
        return self._hints.wake_ups()

    @hook
    def explain(self, question: Question) -> Awaitable[Explanation | None] | None:
        if isinstance(question, AboutRejection) and question.rejected != TIMED_OUT:
            return explanation(question, self._inventory)
        return None

    @service("nodes")
    async def devices_by_node(self) -> dict[str, Any]:
        return await self._report.nodes()

    @service("nodes/{name}")
    async def devices_of_node(self, name: str) -> dict[str, Any] | None:
        return await self._report.node(name)

    @service("claims/{namespace}/{name}")
    async def devices_of_claim(self, namespace: str, name: str) -> dict[str, Any] | None:
        return await self._report.claim(namespace, name)

    def _release(self, key: ClaimKey, release: Release) -> None:
        if not self.handle.is_dry_run:
            self._writer.plan_release(key, release)
            self.handle.reconcile(self, key)


async def _run(steps: Iterator[None], deadline: float = math.inf) -> bool:
    """Runs the steps, and returns False if the deadline cut them short."""
    async for _ in paced(steps):
        if monotonic() > deadline:
            return False
    return True

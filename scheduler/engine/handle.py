"""Implements `Handle`, through which a profile's plugins reach the engine."""

import asyncio
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal

from scheduler.cache.view import CacheView
from scheduler.engine.components import Components
from scheduler.engine.framework.filtering import Filtering, view_of
from scheduler.engine.framework.held_room import HeldRoom
from scheduler.engine.framework.hooks import Hook
from scheduler.engine.ports import Event
from scheduler.engine.preemption_handle import PreemptionHandle
from scheduler.engine.scheduling.plan import Plan
from scheduler.engine.settings import has_hook
from scheduler.explain import messages
from scheduler.model.frozen import EMPTY
from scheduler.sdk import (
    PODS,
    Claims,
    Cycle,
    Decision,
    Failure,
    Hold,
    Kind,
    Object,
    Plugin,
    PluginError,
    Pod,
    View,
    WaitingPod,
)
from scheduler.sdk.decision import Verdicts
from scheduler.sdk.handle import M, T, Ts


class ProfileHandle(PreemptionHandle):
    def __init__(self, profile_name: str, engine: Components) -> None:
        super().__init__(profile_name, engine)
        self._reconcile_hooks: dict[Plugin, Hook] = {}

    @property
    def profile_name(self) -> str:
        return self._profile_name

    @property
    def cluster(self) -> View:
        self._require_loop("cluster")
        return self._engine.cache

    @property
    def is_dry_run(self) -> bool:
        return False

    def now(self) -> float:
        return self._engine.clock.wall()

    def shared(self, cls: Callable[[*Ts], T], *args: *Ts) -> T:
        self._require_loop("shared")
        if cls not in self._engine.shared:
            self._engine.shared[cls] = cls(*args)
        instance: T = self._engine.shared[cls]
        return instance

    def why_forbidden(self, *kinds: Kind[Any]) -> str:
        kind = next(filter(self._engine.handlers.forbidden.__contains__, kinds), None)
        return messages.may_not_list(kind.plural, kind.api_version) if kind else ""

    def permit_plugins(self) -> Collection[str]:
        return [hook.plugin for hook in self._profile.permit]

    def waiting_pods(self) -> Sequence[WaitingPod]:
        self._require_loop("waiting_pods")
        waiting = self._engine.bindings.waiting_pods()
        return [each for each in waiting if each.pod.scheduler_name == self._profile_name]

    def cancel_binding(self, pod: Pod, reason: str) -> bool:
        is_in_time = self._engine.bindings.can_abort(pod.uid)
        self._engine.by_owner(self._engine.bindings.abort, pod.uid, reason)
        return is_in_time

    def schedules(self, pod: Pod) -> bool:
        return pod.scheduler_name in self._engine.profiles

    def activate(self, pods: Iterable[Pod], *, after: float = 0) -> None:
        for pod in pods:
            self._engine.inbox.post(self._engine.queue.activate, pod.uid, after)

    def wake(self, plugin: Plugin, hint: Callable[[Pod], bool] | None = None) -> None:
        engine = self._engine
        engine.prefetcher.note_wake(plugin.name)
        is_global = plugin in engine.transformers.values()
        for profile in engine.profiles if is_global else [self._profile_name]:
            engine.inbox.post(engine.queue.wake, profile, plugin.name, hint)

    def regroup_queue(self) -> None:
        self._engine.by_owner(self._engine.queue.regroup)

    def reconcile(self, plugin: Plugin, key: Hashable, *, after: float = 0) -> None:
        if not has_hook(type(plugin), "reconcile"):
            raise PluginError(f"{plugin.name} has no `reconcile` hook")
        hash(key)  # raises in the caller's task if the key is not hashable
        hook = self._reconcile_hooks.get(plugin)
        if hook is None:  # kopf's thread may race us here, so `setdefault` picks one hook
            hook = Hook(plugin, "reconcile", meters=self._engine.metrics.meters(""))
            hook = self._reconcile_hooks.setdefault(plugin, hook)
        self._engine.inbox.post(self._engine.reconciler.request, hook, key, after)

    def metric(
        self, kind: type[M], name: str, meaning: str, labels: Sequence[str] = (), **options: Any
    ) -> M:
        return self._engine.metrics.of_plugin(kind, name, meaning, labels, options)

    async def decide(self, pod: Pod, view: View) -> Decision:
        if not isinstance(view, CacheView):
            raise PluginError("`decide` needs `cycle.view`, or an overlay of it")
        self._engine.require_owner("decide")
        await self._engine.clock.yield_if_due()
        if self._engine.cycles.plan and self._profile.prefetches:
            self._engine.cycles.plan.require_answers(pod)
        decider, asked = (
            self._engine.deciders[self._profile_name],
            self._engine.cycles.exhaustive_for,
        )
        decision = await decider.decide(pod, view, exhaustive=pod.uid == asked)
        if self._engine.cycles.plan:
            self._engine.cycles.plan.note(decision)
        return decision

    def judge_together(self, pods: Sequence[Pod]) -> Failure | None:
        plan = self._plan("judge_together")
        for hook in self._profile.judge_together:
            if rejected := hook(pods):
                failure = Failure(rejected.reason, {hook.plugin: rejected.code}, rejected.condition)
                plan.note_failure(failure)
                return failure
        return None

    def take(self, pod: Pod) -> Pod | None:
        if taken := self._plan("take").take(pod):
            self._engine.cycles.planned[pod.uid] = None
        return taken

    async def commit(self, decisions: Sequence[Decision]) -> Failure | None:
        failure = await self._plan("commit").commit(decisions)
        self._engine.inbox.post(self._stop_listening, [each.pod.uid for each in decisions])
        return failure

    def nominated_node(self, pod: Pod) -> str:
        return self._engine.queue.nominations.node_of(pod)

    def nominated_pods(self, node_name: str) -> Sequence[Pod]:
        self._require_loop("nominated_pods")
        return self._engine.queue.nominations.on(node_name)

    def with_nominees(self, subject: Cycle | Pod) -> View:
        cache = self._engine.cache
        cycle = subject if isinstance(subject, Cycle) else Cycle(subject, cache.unheld)
        if cache.holds.is_idle:
            return cycle.view
        view = view_of(cycle).unheld
        return HeldRoom(cycle, view).with_all_nominees(view)

    def dry_run(self, cycle: Cycle, node_names: Iterable[str]) -> Verdicts:
        return Filtering(self._profile, cycle).run(cycle, cycle.view.nodes.named(node_names))

    def enqueue(self, plugin: Plugin, pod: Pod) -> Pod:
        stand_in = self._stand_in(plugin, pod, "")
        self._engine.put(PODS, stand_in)
        return stand_in

    def hold(
        self,
        plugin: Plugin,
        pod: Pod,
        node_name: str,
        claims: Claims | None = None,
        terms: Hold | None = None,
    ) -> Pod:
        if not node_name:
            raise PluginError(f"`hold` needs the name of a node for pod {pod}")
        engine, terms = self._engine, terms or Hold(plugin.name)
        if terms.priority is None:
            held = self._stand_in(plugin, pod, node_name)
            engine.inbox.post(engine.place_stand_in, held, claims, terms)
        elif pod.stand_in_of or not pod.uid:
            raise PluginError(f"a hold with a priority needs a real pod with a UID, not {pod}")
        else:
            held = pod.replace(node_name=node_name)
            engine.by_owner(engine.holds.add, held, claims, terms)
        return held

    def claims_to_keep(self, pod: Pod) -> Claims:
        self._require_loop("claims_to_keep")
        answers = filter(None, (hook.notify(pod) for hook in self._profile.claims_to_keep))
        return {tally: amounts for claims in answers for tally, amounts in claims.items()}

    def end_hold(self, terms: Hold, pods: Iterable[Pod] | None = None) -> None:
        uids = None if pods is None else [pod.uid for pod in pods]
        run = self._engine.inbox.post if terms.priority is None else self._engine.by_owner
        run(self._engine.holds.end, terms, uids)

    def holds(self) -> Mapping[Hold, Pod]:
        self._require_loop("holds")
        holds = self._engine.cache.holds
        firsts = (next(iter(holds.planned.at(rank).own)) for rank in holds.planned.ranks(0))
        return {held.hold: held.pod for held in map(holds.pods.__getitem__, firsts)}

    def with_holds(self, cycle: Cycle) -> View:
        view = view_of(cycle).unheld
        return view.plus(HeldRoom(cycle, view).planned)

    def release(self, stand_in: Pod) -> None:
        if not stand_in.stand_in_of:
            raise PluginError(f"{stand_in} is a real pod: pass the result of `hold` or `enqueue`")
        self._engine.delete(PODS, stand_in)

    def record_event(
        self, kind: Kind[Any], about: Object, reason: str, note: str, *, warning: bool = False
    ) -> None:
        severity: Literal["Normal", "Warning"] = "Warning" if warning else "Normal"
        event = Event(self._profile_name, kind, about, severity, reason, "Scheduling", note)
        self._engine.inbox.post(self._engine.writer.record, event)

    async def bind(self, pod: Pod, node_name: str, annotations: Mapping[str, str] = EMPTY) -> None:
        self._require_loop("bind")
        await self._engine.bindings.send_binding(pod, node_name, annotations)

    async def assume(self, kind: Kind[Any], written: Object) -> None:
        self._require_loop("assume")
        engine, is_applied = self._engine, asyncio.Event()
        if engine.is_called_by_owner:
            raise PluginError("`assume` cannot be used in the scheduling cycle: use it in PreBind")
        engine.cache.store(kind)  # raises in the caller's task if the kind is not watched
        engine.inbox.post(engine.handlers.assume, kind, written)
        if not engine.outcomes.is_stopping:  # a stopping owner drains no more until the binds end
            engine.inbox.post(is_applied.set)
            await is_applied.wait()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = "application/json",
    ) -> bytes:
        self._require_loop("request")
        return await self._engine.bindings.request(method, path, body, content_type)

    def _stop_listening(self, uids: Sequence[str]) -> None:
        """Stops wake-ups for the pods that no longer wait on Permit.

        Otherwise each Binding of a plan would run the wake-up hints of all the plan's other pods.
        """
        for uid in uids:
            if not self._engine.bindings.waiting_pod(uid):
                self._engine.queue.stop_listening(uid)

    def _require_loop(self, call: str) -> None:
        if not self._engine.inbox.is_on_its_thread:
            raise PluginError(f"`{call}` cannot be used from a controller: use it in `reconcile`")

    def _plan(self, call: str) -> Plan:
        self._engine.require_owner(call)
        if self._engine.cycles.plan is None:
            raise PluginError(f"`{call}` works only inside the `plan` hook")
        return self._engine.cycles.plan

    def _stand_in(self, plugin: Plugin, pod: Pod, node_name: str) -> Pod:
        # A stand-in needs its own UID, so that a copy of a real pod can hold room for that pod.
        uid = pod.uid if pod.stand_in_of else f"{plugin.name}/{pod.uid or pod}"
        return pod.replace(
            uid=uid,
            stand_in_of=plugin.name,
            scheduler_name=self._profile_name,
            node_name=node_name,
            nominated_node="",
        )

"""Lets extenders review the preemption options."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from typing import Final

import msgspec

from scheduler.engine.framework.extenders import replies, requests
from scheduler.engine.framework.extenders.deciding import filter_with
from scheduler.engine.framework.extenders.extender import Extender, ExtenderError
from scheduler.engine.framework.filtering import view_of
from scheduler.engine.ports import Writer
from scheduler.model.errors import BerthError
from scheduler.sdk import PODS, ApiError, Cycle, Pod, Preemption, Verdicts

_READS_AT_ONCE: Final = 16


def reviewer(
    extenders: Sequence[Extender], cycle: Cycle, writer: Writer
) -> Callable[[Sequence[Preemption]], Awaitable[Sequence[Preemption]]] | None:
    """Returns the function that reviews options, or None if no extender handles this pod."""
    if any(
        each.wants("preempt", cycle.pod) or each.wants("filter", cycle.pod) for each in extenders
    ):
        return partial(_review, extenders, cycle, writer)
    return None


async def _review(
    extenders: Sequence[Extender], cycle: Cycle, writer: Writer, options: Sequence[Preemption]
) -> Sequence[Preemption]:
    """Returns the options that every extender accepts, with the victims that they chose."""
    for extender in extenders:
        if options and extender.wants("preempt", cycle.pod):
            try:
                options = await _preempt(extender, cycle, options, writer)
            except ExtenderError as error:
                extender.raise_unless_ignorable(error)
        elif options and extender.wants("filter", cycle.pod):
            options = await _passing_its_filter(extender, cycle, options)
    return options


async def _passing_its_filter(
    extender: Extender, cycle: Cycle, options: Sequence[Preemption]
) -> list[Preemption]:
    """Drops the options on nodes that the filter of an extender without `preempt` rejects."""
    rows = cycle.view.nodes.named(each.node_name for each in options).nonzero()[0]
    names = view_of(cycle).table.rows.names
    verdicts = await filter_with([extender], cycle, Verdicts(names, (), rows))
    passed = {names[row] for row in verdicts.feasible.tolist()}
    return [each for each in options if each.node_name in passed]


async def _preempt(
    extender: Extender, cycle: Cycle, options: Sequence[Preemption], writer: Writer
) -> list[Preemption]:
    by_uid = extender.settings.node_cache_capable
    offered = {each.node_name: each for each in options}
    with extender.failing("preempt", cycle):
        everyone = [pod for each in options for pod in each.victims]
        sent = (
            {p.uid: {"UID": p.uid} for p in everyone} if by_uid else await _read(everyone, writer)
        )
        victims = {
            name: {
                "Pods": [sent[pod.uid] for pod in each.victims if pod.uid in sent],
                "NumPDBViolations": each.broken_budgets,
            }
            for name, each in offered.items()
        }
        request = requests.preempt(cycle.pod, victims, by_uid=by_uid)
        reply = await extender.post("preempt", request, replies.read_preempt)
        answers = reply.by_node or {}
        outcome = f"kept {len(answers)} of {len(options)} nodes"
        extender.note("preempt", cycle, outcome, lambda: msgspec.to_builtins(reply))
        if unknown := answers.keys() - offered.keys():
            raise BerthError(f"it chose node {min(unknown)!r:.300}, which it was not offered")
        changed = [_as_answered(offered[name], each, cycle) for name, each in answers.items()]
        if not extender.settings.ignorable and (bare := [e for e in changed if not e.victims]):
            raise BerthError(f"it named no victim on node {bare[0].node_name}")
    return [each for each in changed if each.victims]


def _as_answered(option: Preemption, answer: replies.MetaVictims, cycle: Cycle) -> Preemption:
    present = {p.uid: p for p in cycle.view.pods_on(option.node_name) if not p.stand_in_of}
    uids = dict.fromkeys(each.uid for each in answer.pods or ())
    if unknown := uids.keys() - present.keys():
        raise BerthError(f"its victim {min(unknown)!r:.80} is not on node {option.node_name}")
    victims = [present[uid] for uid in uids]
    return replace(option, victims=victims, broken_budgets=answer.violations)


async def _read(pods: Sequence[Pod], writer: Writer) -> dict[str, object]:
    """Fetches bound pods' manifests, which the cache lacks, by UID. Deleted pods are omitted."""
    slots, whole = asyncio.Semaphore(_READS_AT_ONCE), dict[str, object]()

    async def read(pod: Pod) -> None:
        async with slots:
            path = PODS.path(pod.namespace, pod.name)
            whole[pod.uid] = msgspec.Raw(await writer.request("GET", path))

    for error in await asyncio.gather(*map(read, pods), return_exceptions=True):
        if error and not (isinstance(error, ApiError) and error.status == HTTPStatus.NOT_FOUND):
            raise error
    return whole

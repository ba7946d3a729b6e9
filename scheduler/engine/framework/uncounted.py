"""Keeps a plugin from overcommitting a node whose pod made the plugin's tally raise."""

import logging
from collections.abc import Container, Iterable, Iterator
from typing import Any, Final

from scheduler.cache.placed_pods import UNCOUNTED, fault_of
from scheduler.cache.view import CacheView
from scheduler.engine.framework.profile import Profile
from scheduler.engine.settings import PluginSettings
from scheduler.model.frozen import EMPTY
from scheduler.sdk import Claims, Code, Pod, Rejected, Tally
from scheduler.sdk.decision import FilterResult

log = logging.getLogger(__name__)

_FILTER_NAME: Final = "Tallies"
"""The name in the results. It is no plugin's, so any node or pod change retries rejected pods."""


def why_uncountable(profile: Profile, pod: Pod, claims: Claims = EMPTY) -> str:
    """Why the profile must not place this pod, or "" if all its plugins' tallies can count it."""
    for name, plugin in profile.plugins.items():
        for tally in plugin.tallies:
            if fault := fault_of(tally, pod, claims):
                return f'a tally of plugin "{name}" cannot count pod {pod}: {fault!r:.200}'
    return ""


def nodes_to_avoid(
    profile: Profile, view: CacheView, skipped: Container[str]
) -> list[FilterResult]:
    """Rejects the nodes with a pod that a plugin cannot count, unless the plugin is `skipped`."""
    if not (failing := view.keys(UNCOUNTED)):
        return []
    rejections = {
        _rejection(view, name, tally): view.nodes.tally(UNCOUNTED, tally) > 0
        for name, plugin in profile.plugins.items()
        for tally in plugin.tallies
        if tally in failing and name not in skipped
    }
    return [FilterResult(_FILTER_NAME, rejections)] if rejections else []


def _rejection(view: CacheView, plugin: str, tally: Tally[Any]) -> Rejected:
    # The cause may quote another tenant's pod, so it goes only to the log.
    reason = f'node(s) had a pod that plugin "{plugin}" cannot count'
    example = next(_uncounted_pods(view, tally), None)
    return Rejected(f"{reason}, such as {example}" if example else reason, Code.UNRESOLVABLE)


def _uncounted_pods(view: CacheView, tally: Tally[Any]) -> Iterator[Pod]:
    failed_tallies = view.placed_pods.failed_tallies
    for node_name in filter(view.node, view.tally(UNCOUNTED, tally)):
        yield from (pod for pod in view.pods_on(node_name) if tally in failed_tallies(pod.uid))


class TallyLog:
    """Logs the first placed pod that a tally fails on, and no other while such pods remain."""

    def __init__(self, cache: CacheView, plugins: Iterable[PluginSettings]) -> None:
        self._cache = cache
        self._owners = {tally: each.type.name for each in plugins for tally in each.type.tallies}
        self._logged: dict[Tally[Any], str] = {}
        """For each tally, the UID of the pod that was logged last."""

    def pod_placed(self, pod: Pod) -> None:
        for tally in self._cache.placed_pods.failed_tallies(pod.uid):
            totals = self._cache.tally(UNCOUNTED, tally)
            is_alone = len(totals) == 1 and totals[pod.node_name] == 1
            if tally not in self._logged or (is_alone and self._logged[tally] != pod.uid):
                self._logged[tally] = pod.uid
                log.error(
                    "a tally of plugin %s cannot count pod %s, so the plugin's pods avoid node %s "
                    "and every other node with such a pod",
                    *(self._owners.get(tally), pod, pod.node_name),
                    exc_info=fault_of(tally, pod),
                )

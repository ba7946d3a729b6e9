"""Reads quotas' usage from the service that ElasticQuota offers on the debug port."""

from collections.abc import Iterable, Iterator
from typing import Final

import msgspec

from scheduler.engine.settings import Settings
from scheduler.model.quantity import parse_resources
from scheduler.offline.admission.inventory import Inventory
from scheduler.offline.omissions import Omission
from scheduler.offline.simulation.report import QuotaUse
from scheduler.offline.simulation.services import answer_of
from scheduler.sdk import Plugin

_NAME: Final = "ElasticQuota"
"""The name of both the plugin and the kind."""


class _Quota(msgspec.Struct):
    uid: str
    namespace: str
    name: str
    guarantee: dict[str, str]
    max: dict[str, str]
    used: dict[str, str]
    problems: list[str]
    notes: list[str]


class Figures(msgspec.Struct, rename="camel"):
    items: list[_Quota]
    min_runtime_seconds: float

    @property
    def longest_delay(self) -> float:
        """The seconds for which a reclaim may be delayed because its victims have just started."""
        return self.min_runtime_seconds if self.items else 0

    def uses(self, since: "Figures") -> Iterator[QuotaUse]:
        earlier = {each.uid: each.used for each in since.items}
        for each in self.items:
            guarantee, limit = parse_resources(each.guarantee), parse_resources(each.max)
            was, now = parse_resources(earlier.get(each.uid, {})), parse_resources(each.used)
            for name in each.used:
                terms = each.namespace, each.name, name, guarantee.get(name, 0), limit.get(name)
                yield QuotaUse(*terms, before=was.get(name, 0), after=now.get(name, 0))

    def omissions(self) -> Iterator[Omission]:
        for each in self.items:
            title = f"{_NAME} {each.namespace}/{each.name}"
            for text in (*each.problems, *each.notes):
                yield Omission("object", title, f"{title}: {text.removesuffix('.')}.")


async def figures_of(plugins: Iterable[Plugin]) -> Figures:
    return await answer_of(plugins, _NAME, "quotas", Figures) or Figures([], 0)


def unenforced(inventory: Inventory, settings: Settings) -> Iterator[Omission]:
    are_given = _NAME in inventory.skipped or any(key.kind == _NAME for key in inventory.objects)
    if are_given and not any(kind.name == _NAME for kind in settings.kinds):
        reason = f"The quotas in the files do not apply: enable the plugin {_NAME} with --config."
        yield Omission("object", _NAME, reason)

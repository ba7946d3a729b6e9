"""Reads YuniKorn's task groups. Berth plans with the real pods, and creates no placeholders."""

from collections import Counter
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Annotated, Final, NamedTuple

import msgspec

from scheduler.plugins.coscheduling.agreement import agreed
from scheduler.plugins.coscheduling.dialects.dialect import Dialect, Source, Terms, resources
from scheduler.sdk import Frozen, Pod, Quantity

APP_ID: Final = "yunikorn.apache.org/app-id"
TASK_GROUPS: Final = "yunikorn.apache.org/task-groups"
TASK_GROUP: Final = "yunikorn.apache.org/task-group-name"
_OLD_APP_ID: Final = "applicationId"
_SPARK_APP_ID: Final = "spark-app-selector"
APP_ID_KEYS: Final = (APP_ID, _OLD_APP_ID, _SPARK_APP_ID)


class _TaskGroup(Frozen, frozen=True):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    min_member: Annotated[int, msgspec.Meta(ge=1, lt=2**31)]
    min_resource: Mapping[str, Quantity] = {}


class _Settings(NamedTuple):
    task_groups: str
    """The annotation's text. Only one member needs to have the annotation."""
    is_spark: bool


class YuniKorn(Dialect[_Settings]):
    title = "as YuniKorn's task groups"
    prefix = "yunikorn:"
    annotations = (TASK_GROUPS, TASK_GROUP)

    def gang_name(self, pod: Pod) -> str:
        label, annotation = pod.labels.get, pod.annotations.get
        if not (annotation(TASK_GROUP) or annotation(TASK_GROUPS)):
            return ""
        own = label(APP_ID) or annotation(APP_ID) or label(_OLD_APP_ID)
        return own or label(_SPARK_APP_ID, "")

    def role(self, pod: Pod) -> str:
        return pod.annotations.get(TASK_GROUP, "")

    def settings(self, pod: Pod) -> _Settings:
        return _Settings(pod.annotations.get(TASK_GROUPS, ""), _SPARK_APP_ID in pod.labels)

    def read(self, source: Source, members: Collection[_Settings]) -> Terms:
        text = agreed(TASK_GROUPS, (each.task_groups for each in members))
        if not text:
            raise ValueError(f"no member has the annotation {TASK_GROUPS}")
        groups = _parse(text)
        if any(each.is_spark for each in members):
            # The driver creates the executors, so it starts alone once all of them would fit.
            return Terms(1, min_resources=_total(groups))
        roles = {each.name: each.min_member for each in groups}
        return Terms(max(sum(roles.values()), 1), roles)


@lru_cache(maxsize=16)
def _parse(text: str) -> tuple[_TaskGroup, ...]:
    try:
        groups = msgspec.json.decode(text, type=tuple[_TaskGroup, ...])
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"{TASK_GROUPS} is not a JSON list of task groups: {error}") from None
    if len({each.name for each in groups}) < len(groups):
        raise ValueError(f"in {TASK_GROUPS}, two task groups have the same name")
    return groups


def _total(groups: Collection[_TaskGroup]) -> dict[str, int]:
    total = Counter[str]()
    for group in groups:
        for name, amount in resources(group.min_resource, TASK_GROUPS).items():
            total[name] += amount * group.min_member
    return dict(total)

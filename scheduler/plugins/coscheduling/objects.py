"""Finds the gang that a pod belongs to."""

from typing import Any, Final

from scheduler.plugins.coscheduling.dialects import dialect_of
from scheduler.plugins.coscheduling.dialects.dialect import Dialect
from scheduler.sdk import Owner, Pod

RUN: Final = "scheduler.berth/gang-run"
"""This annotation is set with each Binding, to tell a gang from earlier gangs of the same name."""


def gang_of(pod: Pod) -> str:
    """The gang's id, such as `ml/train` or `ml/volcano:train`. Empty for a pod outside gangs."""
    found = dialect_of(pod)
    return gang_id(pod.namespace, *found) if found else ""


def gang_id(namespace: str, dialect: Dialect[Any], name: str) -> str:
    return f"{namespace}/{dialect.prefix}{name}"


def is_marked_alike(one: Pod, other: Pod) -> bool:
    """Whether two versions of a pod declare the same gang. The spec fields for that are fixed."""
    return (one.labels, one.annotations, one.owners) == (
        other.labels,
        other.annotations,
        other.owners,
    )


def controller_of(owners: tuple[Owner, ...]) -> str:
    for owner in owners:
        if owner.controller:
            return owner.uid
    return ""

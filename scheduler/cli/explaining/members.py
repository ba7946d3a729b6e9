"""Tells which pods belong to a workload or a gang, from the pods alone."""

import re
from collections.abc import Iterator
from typing import Final

import msgspec

from scheduler.cli.explaining.subjects import Subject
from scheduler.offline.workloads.owners import workload_of
from scheduler.plugins.coscheduling.dialects import dialect_of
from scheduler.sdk import Owner, Pod

_OF_A_CRON_JOB: Final = re.compile(r"(.+)-\d{8,}")
"""A CronJob names each Job after the minute for which it is due."""
_OF_A_RAY_PARENT: Final = re.compile(r"(.+?)(?:-raycluster)?-[bcdfghj-np-tv-xz24-9]{5}")
"""A RayJob or a RayService names its cluster with five random characters, none of them a vowel."""


def belongs_to(subject: Subject, pod: Pod) -> bool:
    if subject.kind in ("podgroup", "gang"):
        dialect, name = dialect_of(pod) or (None, "")
        return bool(dialect and subject.name in (name, dialect.source_name(pod)))
    return any(_is_named(subject, each) for each in _owners(pod))


def _is_named(subject: Subject, owner: Owner) -> bool:
    kind, (group, _, version) = owner.kind.lower(), owner.api_version.rpartition("/")
    return (
        owner.name == subject.name
        and subject.kind in (kind, f"{kind}s", f"{kind}es")
        and subject.group in ("", group, f"{version}.{group}")
    )


def _owners(pod: Pod) -> Iterator[Owner]:
    """Yields the pod's owners, and their owners as far as names and labels reveal them."""
    yield from pod.owners
    metadata = {"labels": pod.labels, "ownerReferences": msgspec.to_builtins(pod.owners)}
    if workload := workload_of({"metadata": metadata}):
        yield Owner(workload.api_version, workload.kind, workload.name)
    for each in pod.owners:
        if each.kind == "Job" and (match := _OF_A_CRON_JOB.fullmatch(each.name)):
            yield Owner("batch/v1", "CronJob", match[1])
        elif each.kind == "RayCluster" and (match := _OF_A_RAY_PARENT.fullmatch(each.name)):
            yield from (Owner("ray.io/v1", kind, match[1]) for kind in ("RayJob", "RayService"))
    if pod.labels.get("ray.io/originated-from-crd") == "RayJob":  # KubeRay labels a submitter so
        yield Owner("ray.io/v1", "RayJob", pod.labels.get("ray.io/originated-from-cr-name", ""))

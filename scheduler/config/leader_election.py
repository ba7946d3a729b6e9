"""Reads `leaderElection` by kube-scheduler's rules, and names the Leases that Berth holds."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final

from scheduler.config.errors import ConfigError, show
from scheduler.config.schema import BerthConfiguration, LeaderElection
from scheduler.model.formats import parse_duration
from scheduler.model.lease import LeaseTerms
from scheduler.model.names import is_dns_label, is_subdomain

_RETRY_JITTER: Final = 1.2
_KUBE_SCHEDULER_LEASE: Final = "kube-system/kube-scheduler"
NAMES_NAMESPACE: Final = "kube-public"
"""The namespace of the scheduler names' Leases. It always exists, and tenants cannot write it."""


@dataclass(frozen=True)
class Election:
    """The file's `leaderElection`. Its defaults depend on whether Berth runs in a cluster."""

    is_on: bool | None
    """None if the file has no `leaderElection`."""
    terms: LeaseTerms
    """The Lease's terms. An empty namespace means Berth's own."""
    replaces_default_scheduler: bool
    scheduler_names: tuple[str, ...]

    def name_leases(self, election: LeaseTerms | None) -> list[LeaseTerms]:
        """Returns one Lease for each profile. A Berth must hold it to use that scheduler name."""
        shared = replace(self.terms, namespace=NAMES_NAMESPACE, election=str(election or ""))
        return [
            replace(shared, name=lease_name(name), scheduler_name=name)
            for name in sorted(self.scheduler_names)
        ]

    def lease(self, *, in_cluster: bool, own_namespace: str) -> LeaseTerms | None:
        """Returns the election's Lease, or None if there is no election."""
        if not (in_cluster if self.is_on is None else self.is_on):
            return None
        terms = replace(self.terms, namespace=self.terms.namespace or own_namespace)
        if not is_subdomain(terms.name):
            raise ConfigError(
                "leaderElection.resourceName",
                f"{show(terms.name)} cannot name a Lease: set this field to up to 253 lower-case "
                "letters, digits, `-` and `.`",
            )
        if not is_dns_label(terms.namespace):
            raise ConfigError(
                "leaderElection.resourceNamespace",
                f"{show(terms.namespace)} cannot name a namespace: set this field to up to 63 "
                "lower-case letters, digits and `-`",
            )
        if str(terms) == _KUBE_SCHEDULER_LEASE and not self.replaces_default_scheduler:
            raise ConfigError(
                "leaderElection.resourceName",
                f"with the Lease {terms}, Berth would keep the cluster's own scheduler from "
                "running. Choose another name, or add a second document with `apiVersion: "
                f"{BerthConfiguration.API_VERSION}`, `kind: BerthConfiguration` and "
                "`replaceDefaultScheduler: true`",
            )
        return terms


def read_election(
    section: LeaderElection | None, profiles: Sequence[str], own: BerthConfiguration
) -> Election:
    given = section or LeaderElection()
    usual = LeaseTerms(given.resource_namespace, given.resource_name or profiles[0], 15, 10, 2)
    terms = replace(
        usual,
        duration=_seconds(given.lease_duration, "leaseDuration") or usual.duration,
        renew_deadline=_seconds(given.renew_deadline, "renewDeadline") or usual.renew_deadline,
        retry_period=_seconds(given.retry_period, "retryPeriod") or usual.retry_period,
    )
    is_on = section.leader_elect if section else None
    if error := _broken_rule(terms, given.resource_lock):
        if is_on:
            raise error
        terms = usual  # kube-scheduler accepts any times for an election that is off
    election = Election(is_on, terms, own.replace_default_scheduler, tuple(profiles))
    if is_on:
        election.lease(in_cluster=False, own_namespace="default")  # raises on a bad name
    return election


def lease_name(scheduler_name: str) -> str:
    """Returns the Lease's name. A scheduler name that cannot be part of one is hashed."""
    if is_subdomain(name := f"berth.{scheduler_name}"):
        return name
    return f"berth-{hashlib.sha256(scheduler_name.encode()).hexdigest()[:32]}"


def _broken_rule(terms: LeaseTerms, lock: str) -> ConfigError | None:
    lease, renew, retry = terms.duration, terms.renew_deadline, terms.retry_period
    rules = [
        ("retryPeriod", retry > 0, "above zero"),
        ("renewDeadline", renew > _RETRY_JITTER * retry, f"above 1.2 x retryPeriod ({retry:g}s)"),
        ("leaseDuration", lease > renew, f"above renewDeadline ({renew:g}s)"),
        ("resourceLock", lock in ("", "leases"), "leases"),
    ]
    for field, holds, allowed in rules:
        if not holds:
            return ConfigError(f"leaderElection.{field}", f"must be {allowed}")
    return None


def _seconds(text: object, field: str) -> float:
    try:
        return parse_duration(text)
    except ValueError:
        problem = f"must be a duration such as 15s or 1m30s, not {show(text)}"
        raise ConfigError(f"leaderElection.{field}", problem) from None

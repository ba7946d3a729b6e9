"""Reads `leaderElection`: kube-scheduler's rules, with a Lease of Berth's own."""

from dataclasses import dataclass, replace
from typing import Final

from scheduler.config.errors import ConfigError, show
from scheduler.config.schema import BerthConfiguration, LeaderElection
from scheduler.model.formats import parse_duration
from scheduler.model.lease import LeaseTerms
from scheduler.model.names import is_dns_label, is_subdomain

_RETRY_JITTER: Final = 1.2
_KUBE_SCHEDULER_LEASE: Final = "kube-system/kube-scheduler"


@dataclass(frozen=True)
class Election:
    """What the file says. The rest depends on where Berth runs."""

    is_on: bool | None
    """None if the file leaves it open."""
    terms: LeaseTerms
    """The namespace may be empty."""
    replaces_default_scheduler: bool

    def lease(self, *, in_cluster: bool, own_namespace: str) -> LeaseTerms | None:
        """None if there is to be no election."""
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
    section: LeaderElection | None, first_profile: str, own: BerthConfiguration
) -> Election:
    given = section or LeaderElection()
    terms = LeaseTerms(
        namespace=given.resource_namespace,
        name=given.resource_name or first_profile,
        duration=_seconds(given.lease_duration, "leaseDuration") or 15,
        renew_deadline=_seconds(given.renew_deadline, "renewDeadline") or 10,
        retry_period=_seconds(given.retry_period, "retryPeriod") or 2,
    )
    election = Election(
        section.leader_elect if section else None, terms, own.replace_default_scheduler
    )
    if election.is_on:
        _check_rules(terms, given.resource_lock)
        election.lease(in_cluster=False, own_namespace="default")  # so that `berth check` refuses
    return election


def _check_rules(terms: LeaseTerms, lock: str) -> None:
    lease, renew, retry = terms.duration, terms.renew_deadline, terms.retry_period
    rules = [
        ("retryPeriod", retry > 0, "above zero"),
        ("renewDeadline", renew > _RETRY_JITTER * retry, f"above 1.2 x retryPeriod ({retry:g}s)"),
        ("leaseDuration", lease > renew, f"above renewDeadline ({renew:g}s)"),
        ("resourceLock", lock in ("", "leases"), "leases"),
    ]
    for field, holds, allowed in rules:
        if not holds:
            raise ConfigError(f"leaderElection.{field}", f"must be {allowed}")


def _seconds(text: object, field: str) -> float:
    try:
        return parse_duration(text)
    except ValueError:
        problem = f"must be a duration such as 15s or 1m30s, not {show(text)}"
        raise ConfigError(f"leaderElection.{field}", problem) from None

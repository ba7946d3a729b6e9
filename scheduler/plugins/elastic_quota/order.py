"""Ranks the quotas for the queue, at each level of the tree."""

from typing import Final

from scheduler.plugins.elastic_quota.quota import Quota, Use
from scheduler.sdk import Resources

SYSTEM_CRITICAL: Final = 2_000_000_000
"""The lowest priority of Kubernetes' built-in priority classes."""

# The first element of a rank. Pods without a quota come after guaranteed pods, because they are
# never reclaimed, and before borrowers, whose backlog could starve them.
CRITICAL, GUARANTEED, WITHOUT_QUOTA, BORROWING, REFUSED = range(5)


def rank(quota: Quota, wanted: Resources, use: Use) -> tuple[float, ...]:
    """Quotas within their guarantee rank by the fraction used, and borrowers by their share."""
    fill = 0.0
    for resource, guarantee, _, _ in quota.rates:
        if resource in wanted and resource in quota.guarantee:
            used = use((quota, resource)) + wanted[resource]
            if used > guarantee:
                return BORROWING, quota.share(use, wanted)
            fill = max(fill, used / guarantee)
    return (GUARANTEED, fill) if fill else (BORROWING, quota.share(use, wanted))

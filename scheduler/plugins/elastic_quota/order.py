"""The order in which the queue serves quotas, at each level of the tree."""

from typing import Final

from scheduler.plugins.elastic_quota.quota import Quota, Use
from scheduler.sdk import Resources

SYSTEM_CRITICAL: Final = 2_000_000_000
"""The lowest priority of Kubernetes' own priority classes."""

# The first part of a rank. A pod without a quota is never reclaimed, so it must not go before a
# guarantee. A backlog of borrowers must not keep it waiting.
CRITICAL, GUARANTEED, WITHOUT_QUOTA, BORROWING, REFUSED = range(5)


def rank(quota: Quota, wanted: Resources, use: Use) -> tuple[float, ...]:
    """Within their guarantees the least filled goes first, and beyond them the lowest share."""
    fill = 0.0
    for resource, guarantee, _, _ in quota.rates:
        if resource in wanted and resource in quota.guarantee:
            used = use((quota, resource)) + wanted[resource]
            if used > guarantee:
                return BORROWING, quota.share(use, wanted)
            fill = max(fill, used / guarantee)
    return (GUARANTEED, fill) if fill else (BORROWING, quota.share(use, wanted))

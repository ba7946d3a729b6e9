"""Team quotas: limits, guarantees, fair order and reclaim. `plugin.py` has the hooks."""

from scheduler.plugins.elastic_quota.plugin import ElasticQuota

__all__ = ["ElasticQuota"]

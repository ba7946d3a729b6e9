"""Trees of ElasticQuotas, whose pods name them by a label and so can share one namespace."""

from collections.abc import Sequence
from typing import Final

from scheduler.sandbox.api import Object

_PREFIX: Final = "quota.scheduling.koordinator.sh/"
_AMPLE: Final = {"cpu": "100k", "memory": "1Pi"}
"""No limit is reached, so that the same pods are bound with and without the plugin."""


def quota(name: str, parent: str = "", *, is_parent: bool = False, **spec: Object) -> Object:
    labels = {f"{_PREFIX}parent": parent, f"{_PREFIX}is-parent": str(is_parent).lower()}
    return {
        "apiVersion": "scheduling.sigs.k8s.io/v1alpha1",
        "kind": "ElasticQuota",
        "metadata": {"name": name, "namespace": "default", "labels": labels},
        "spec": spec,
    }


def charge(pod: Object, quota_name: str) -> None:
    pod["metadata"]["labels"][f"{_PREFIX}name"] = quota_name


def three_levels(count: int, pods: Sequence[Object]) -> list[Object]:
    """Returns divisions, departments and teams as 1 to 9 to 90, and deals the pods to the teams.

    Each team is guaranteed one core and borrows the rest. Its pods are next to each other, which
    is the best order for a scheduler without quotas.
    """
    divisions, departments = max(count // 100, 1), max(9 * count // 100, 1)
    teams = max(count - divisions - departments, 1)
    for index, pod in enumerate(pods):
        charge(pod, f"team-{index * teams // len(pods)}")
    return [
        *(quota(f"division-{i}", is_parent=True, max=_AMPLE) for i in range(divisions)),
        *(
            quota(f"department-{i}", f"division-{i % divisions}", is_parent=True, max=_AMPLE)
            for i in range(departments)
        ),
        *(
            quota(f"team-{i}", f"department-{i % departments}", min={"cpu": "1"}, max=_AMPLE)
            for i in range(teams)
        ),
    ]

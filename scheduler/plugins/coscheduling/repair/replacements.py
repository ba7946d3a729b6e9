"""Decides from a gang's workload and PodGroup whether a lost member will be replaced."""

from collections.abc import Mapping
from contextlib import suppress

from scheduler.plugins.coscheduling.args import CoschedulingArgs
from scheduler.plugins.coscheduling.dialects.job import job_of, running_size
from scheduler.plugins.coscheduling.dialects.job_set import JobSet
from scheduler.plugins.coscheduling.dialects.pod_group import PodGroup
from scheduler.plugins.coscheduling.gang import Gang
from scheduler.plugins.coscheduling.objects import RUN
from scheduler.plugins.coscheduling.planning.roles import Seats
from scheduler.plugins.coscheduling.spec import Declaration, read_spec
from scheduler.sdk import Pod, View


def is_replacement(gang: Gang, pod: Pod) -> bool:
    """Whether this pending member would bring its gang closer to its minimums."""
    missing = gang.missing
    return missing > 0 and Seats(missing, gang.missing_roles).admits(gang.role_of(pod.uid))


def is_given_up(gang: Gang, lost: Pod, declaration: Declaration, cluster: View) -> bool:
    """Whether the pod's Job has ended, or runs enough pods without it."""
    if isinstance(declaration.dialect, JobSet):  # a JobSet restarts by replacing its Jobs
        return False
    job = job_of(lost)
    return job is not None and running_size(lost, cluster) <= gang.bound_of(job.uid)


def expected(
    gang: Gang,
    lost: Pod,
    declaration: Declaration,
    cluster: View,
    args: Mapping[str, CoschedulingArgs],
) -> int:
    """How many replacements have yet to be bound. `lost` is any one of the lost members."""
    if (size := declaration.dialect.workload_size(lost, cluster)) is not None:
        return size - gang.bound
    if not (gang.bound or _is_restarting(gang, lost, declaration, cluster)):
        return 0
    if gang.members:
        return gang.missing + len(gang.placed) - gang.bound if gang.spec else 0
    with suppress(ValueError):
        return read_spec(gang.id, [declaration], cluster, args).minimum
    return 0


def _is_restarting(gang: Gang, lost: Pod, declaration: Declaration, cluster: View) -> bool:
    """Whether a gang with no bound member is restarting, and has not ended.

    An operator's job has ended if its PodGroup is gone. It has also ended if a member has
    succeeded, because the operator then deletes the workers or executors.
    """
    if job_of(lost):
        return running_size(lost, cluster) > 0
    if gang.successes_in(lost.annotations.get(RUN, "")):
        return False
    found = declaration.dialect.source(cluster, lost.namespace, declaration.source_name)
    return bool(found and isinstance(found[1], PodGroup) and found[1].owner_references)

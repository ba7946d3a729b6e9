"""What the tests of preemption share."""

from scheduler.offline.store import Key
from scheduler.sdk import format_time
from scheduler.sdk.testing import pod


def evicted(cluster):
    """The names of all victims so far, in order."""
    return [e.regarding.name for e in cluster._run.writer.events if e.reason == "Preempted"]


def leave_slowly(cluster, seconds=30):
    """From now on an evicted pod terminates, and stays until the test deletes it."""
    run, request = cluster._run, cluster._run.writer.request

    async def with_grace(method, path, body=None, **options):
        if method != "DELETE":
            return await request(method, path, body, **options)
        ends = {"deletionTimestamp": format_time(cluster.now + seconds)}
        run.store.patch(Key.of(pod(path.rpartition("/")[2])), {"metadata": ends})
        return b"{}"

    run.writer.request = with_grace

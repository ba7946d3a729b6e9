import signal

from benchmarks.failover import measure
from tests.support.leases import SHORT_LEASE


def test_binding_resumes_after_each_signal_and_a_kill_costs_most_of_a_lease(cluster):
    gaps = measure(cluster, SHORT_LEASE)
    assert list(gaps) == [signal.SIGTERM, signal.SIGKILL]
    assert gaps[signal.SIGKILL] > 6

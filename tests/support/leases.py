"""Terms of the election that a slow machine does not break."""

NAME_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-public/leases"

LONG_LEASE = {"leaseDuration": "300s", "renewDeadline": "240s", "retryPeriod": "1s"}
"""No machine is so slow that it loses this one by accident."""
SHORT_LEASE = {"leaseDuration": "12s", "renewDeadline": "11s", "retryPeriod": "500ms"}
"""For a test that waits it out. A leader keeps it through a pause of ten seconds."""
TIGHT_LEASE = {"leaseDuration": "5s", "renewDeadline": "4s", "retryPeriod": "500ms"}
"""For a test in which the leader must keep renewing, whatever else it does."""
BRIEF_LEASE = {"leaseDuration": "1s", "renewDeadline": "900ms", "retryPeriod": "100ms"}
"""For a Berth with no election that a test kills. Such a Berth outlasts a late renewal."""

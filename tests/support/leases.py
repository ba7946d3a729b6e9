"""Terms of the election that a slow machine does not break."""

LONG_LEASE = {"leaseDuration": "300s", "renewDeadline": "240s", "retryPeriod": "1s"}
"""No machine is so slow that it loses this one by accident."""
SHORT_LEASE = {"leaseDuration": "12s", "renewDeadline": "11s", "retryPeriod": "500ms"}
"""For a test that waits it out. A leader keeps it through a pause of ten seconds."""

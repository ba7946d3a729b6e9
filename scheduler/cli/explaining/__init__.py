"""What `berth explain` is asked about, and how it reads a cluster or a snapshot."""

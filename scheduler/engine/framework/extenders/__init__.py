"""HTTP extenders, on kube-scheduler's wire format."""

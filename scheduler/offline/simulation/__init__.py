"""`berth simulate`: schedules all pending pods, and reports the result."""

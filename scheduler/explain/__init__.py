"""Records scheduling attempts, and formats the records as annotations, JSON and log lines."""

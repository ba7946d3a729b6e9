"""The `prefetch` hook, whose calls run beside the cycles while their pods wait."""

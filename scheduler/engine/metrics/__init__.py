"""The engine's Prometheus metrics, and the timers that feed them."""
